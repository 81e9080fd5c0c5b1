"""Reads a YAML or JSON file into a tree in which every value knows its file and line."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import fspath
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from harnest_otel.config.spelling import fold
from harnest_otel.model import MAX_NESTING, ConfigError

MAX_VALUES_PER_MIB = 100_000
"""Values are counted with YAML aliases expanded."""

KeyPath = tuple[str | int, ...]

_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\]\n]|[^\s,:{}\[\]]+')
_JSON_SEPARATORS = re.compile(r"[\s,:]+")
# Text that was copied from a web page has no-break spaces, which YAML does not take for spaces.
_NO_BREAK = "\u00a0\u2000-\u200a\u202f\u3000"
_NO_BREAK_SPACE = re.compile(f"[{_NO_BREAK}]")
_NO_BREAK_IN_KEY = re.compile(f"(?:^|:)[{_NO_BREAK}]")
_LINE_START = re.compile(rf"""^[ {_NO_BREAK}-]*+(?:[\w.$"'-]++:[ {_NO_BREAK}]++)?""", re.MULTILINE)
# YAML 1.2's scalars. PyYAML's own are those of 1.1, where `no` is false, `010` is 8 and `1e-3` is text.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,30})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


@dataclass(slots=True, frozen=True)
class ConfigNode:
    value: Any
    """A scalar, a list of nodes, or a dict of nodes."""
    file: Path
    line: int
    """It is 0 for a value that came from Python."""
    text: str = ""
    """A scalar as it was typed."""

    @property
    def origin(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else str(self.file)

    def holding(self, value: Any) -> "ConfigNode":
        return ConfigNode(value, self.file, self.line, self.text)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    def error(self, keys: KeyPath, cause: str) -> ConfigError:
        return ConfigError(": ".join(filter(None, [self.origin, dotted(keys), cause])))


def dotted(keys: KeyPath) -> str:
    steps = (f"[{key}]" if isinstance(key, int) else f".{key if key.isprintable() else ascii(key)}" for key in keys)
    return "".join(steps).removeprefix(".")


class _Token(NamedTuple):
    kind: str
    """One of `{`, `[`, `end`, `scalar` and `alias`."""
    line: int
    value: Any = None
    text: str = ""
    anchor: str | None = None


def document_of(values: Mapping[str, Any]) -> ConfigNode:
    """Returns the tree of a Python mapping. Its paths are relative to the working directory."""
    name = Path("config")
    try:
        text = json.dumps(values, default=lambda value: dict(value) if isinstance(value, Mapping) else fspath(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"config: a mapping may hold only what JSON can, and paths: {error}") from None
    tokens = (token._replace(line=0) for token in _json_tokens(text))
    return _Builder(name, tokens, MAX_VALUES_PER_MIB).build(next(tokens), ())


def is_json(text: str, path: Path) -> bool:
    return path.suffix.lower() == ".json" or bool(re.match(r'\s*\{\s*"', text))


def parse_document(text: str, path: Path, max_mib: int = 1) -> ConfigNode:
    with _syntax_errors(text, path):
        tokens = _json_tokens(text) if is_json(text, path) else _yaml_tokens(text, path)
        first = next(tokens, None)
        if first is None:
            return ConfigNode(None, path, 1)
        document = _Builder(path, tokens, max_mib * MAX_VALUES_PER_MIB).build(first, ())
        if (further := next(tokens, None)) is not None:
            raise ConfigNode(None, path, further.line).error((), "a second YAML document starts here; keep only one")
        return document


def parse_plain(text: str, path: Path, max_mib: int) -> Any:
    """Returns plain values without their lines, which for JSON is many times quicker."""
    with _syntax_errors(text, path):
        return json.loads(text) if is_json(text, path) else parse_document(text, path, max_mib).plain()


def line_in_json(text: str, keys: KeyPath) -> int:
    """Returns the line of the value at these keys, or of the nearest one above it. The JSON must be valid."""
    decoder = json.JSONDecoder()
    position = _skip(text, 0)
    for key in keys:
        if text[position] not in "[{":
            break
        in_list, item, index = text[position] == "[", _skip(text, position + 1), 0
        while text[item] not in "]}":
            name, value = index, item
            if not in_list:
                name, end = decoder.raw_decode(text, item)
                value = _skip(text, end)
            if fold(str(name)) == fold(str(key)):
                position = value
                break
            item, index = _skip(text, decoder.raw_decode(text, value)[1]), index + 1
    return text.count("\n", 0, position) + 1


def _skip(text: str, position: int) -> int:
    between = _JSON_SEPARATORS.match(text, position)
    return between.end() if between else position


@contextmanager
def _syntax_errors(text: str, path: Path) -> Iterator[None]:
    if text.lstrip().startswith("```"):
        raise ConfigNode(None, path, 1).error((), "remove the Markdown fence (```) around the text")
    try:
        yield
    except json.JSONDecodeError as error:
        raise ConfigNode(None, path, error.lineno).error((), f"not valid JSON: {_json_cause(error)}") from None
    except yaml.MarkedYAMLError as error:
        # The library's own message quotes the line, which may hold a credential.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        hint = " (indent with spaces, not tabs)" if re.search(r"^ *\t", text, re.MULTILINE) else ""
        raise ConfigNode(None, path, line).error((), f"not valid YAML: {cause}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise ConfigNode(None, path, line).error((), "not valid YAML: it holds a control character") from None
    except RecursionError:
        raise ConfigError(f"{path}: nested more than {MAX_NESTING} levels deep") from None
    except ValueError as error:
        raise ConfigError(f"{path}: a number is too long") from error


def _json_cause(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if not error.doc.strip():
        return "the file is empty"
    if found in ("/", "#"):
        return "it takes no comments"
    if found in ("}", "]") and error.doc[: error.pos].rstrip().endswith(","):
        return f"remove the comma before `{found}`"
    return error.msg


def read_text(path: Path, max_mib: int = 1) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(max_mib * 2**20 + 1)
        if len(data) > max_mib * 2**20:
            raise ConfigError(f"{path}: larger than {max_mib} MiB")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigNode(None, path, line).error((), "not UTF-8 text; save the file as UTF-8") from None


def _json_tokens(text: str) -> Iterator[_Token]:
    json.loads(text)  # It reports bad syntax, so what follows reads only valid JSON.
    line = 1
    for token in _JSON_TOKEN.findall(text):
        if token == "\n":
            line += 1
        elif token in ("{", "[", "}", "]"):
            yield _Token(token if token in "{[" else "end", line)
        else:
            value = json.loads(token)
            yield _Token("scalar", line, value, value if isinstance(value, str) else token)


def _yaml_tokens(text: str, path: Path) -> Iterator[_Token]:
    text = _LINE_START.sub(lambda start: _NO_BREAK_SPACE.sub(" ", start[0]), text)
    # Unlike PyYAML's own parser, libyaml takes a tab after a value.
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise ConfigNode(None, path, line).error((), "YAML tags are not read; quote a value that starts with `!`")
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else _scalar(event.value)
            yield _Token("scalar", line, value, event.value, event.anchor)
        elif isinstance(event, yaml.AliasEvent):
            yield _Token("alias", line, anchor=event.anchor)
        elif isinstance(event, yaml.CollectionStartEvent):
            yield _Token("{" if isinstance(event, yaml.MappingStartEvent) else "[", line, anchor=event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            yield _Token("end", line)


def _scalar(text: str) -> Any:
    if NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return _WORDS.get(text.lower(), text)


class _Builder:
    def __init__(self, path: Path, tokens: Iterator[_Token], max_values: int) -> None:
        self._max_values = max_values
        self._path = path
        self._tokens = tokens
        self._anchors: dict[str | None, ConfigNode] = {}
        self._values = 0

    def build(self, token: _Token, keys: KeyPath) -> ConfigNode:
        node = ConfigNode(token.value, self._path, token.line, token.text)
        if token.kind == "alias":
            if token.anchor not in self._anchors:
                raise node.error(keys, "an alias to no earlier anchor; quote a value that starts with `*`")
            return self._expand(self._anchors[token.anchor], len(keys))
        self._count(node, len(keys))
        if token.kind == "[":
            node = node.holding([self.build(item, (*keys, index)) for index, item in enumerate(self._items())])
        elif token.kind == "{":
            node = node.holding(self._mapping(keys))
        if token.anchor:
            self._anchors[token.anchor] = node
        return node

    def _items(self) -> Iterator[_Token]:
        while (token := next(self._tokens)).kind != "end":
            yield token

    def _mapping(self, keys: KeyPath) -> dict[str, ConfigNode]:
        entries: dict[str, ConfigNode] = {}
        for key in self._items():
            place = ConfigNode(None, self._path, key.line)
            if key.kind != "scalar":
                raise place.error(keys, "a key must be plain text; quote a value that starts with `{` or `[`")
            if _NO_BREAK_IN_KEY.search(key.text):
                raise place.error(keys, "this line has a no-break space; type a plain space in its place")
            if key.text in entries:
                raise place.error((*keys, key.text), f"duplicate key, first set on line {entries[key.text].line}")
            entries[key.text] = replace(self.build(next(self._tokens), (*keys, key.text)), line=key.line)
        if (merge := entries.pop("<<", None)) is not None:
            for source in merge.value if isinstance(merge.value, list) else [merge]:
                if not isinstance(source.value, dict):
                    raise merge.error((*keys, "<<"), "only mappings can be merged")
                entries = source.value | entries
        return entries

    def _expand(self, node: ConfigNode, depth: int) -> ConfigNode:
        self._count(node, depth)
        if isinstance(node.value, dict | list):
            for child in node.value.values() if isinstance(node.value, dict) else node.value:
                self._expand(child, depth + 1)
        return node

    def _count(self, node: ConfigNode, depth: int) -> None:
        self._values += 1 + len(node.text) // 100
        if depth > MAX_NESTING:
            raise node.error((), f"nested more than {MAX_NESTING} levels deep")
        if self._values > self._max_values:
            raise node.error((), f"more than {self._max_values:,} values, counting what YAML aliases repeat")

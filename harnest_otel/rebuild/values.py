"""Untrusted attribute values as names, counts and plain JSON data."""

import ast
import json
import math
import re
import sys
import warnings
from typing import Any

import msgspec

from harnest_otel.model import MAX_NESTING, Attributes

HIDDEN = frozenset({"__REDACTED__", "[REDACTED]", "<elided>", "<not specified>", "<not serializable>", "<REDACTED>"})
"""What instrumentations write in place of content that they leave out."""

MAX_TOKENS = 10**8
MAX_NAME_LENGTH = 256
_MAX_LITERAL_LENGTH = 20_000
_MIN_MEDIA_LENGTH = 256
_DATA_URL = re.compile(r"data:(image|audio|video|application)/[\w.+-]{1,80};base64,[A-Za-z0-9+/=]+")
_REPR = re.compile(
    r"\[?(?:[A-Z]\w{1,80}\((?:\w{1,80}=|\)$)|Command\(|<[^<>]{1,200} (?:at 0x|object>)|<\w*generator object )"
    r"|(?:content|role)=['\"<]|[a-z_]{1,40}=\[?[A-Z]\w{1,80}\(\w{1,80}=|RunResult\w{0,9}:\n- "
)
_MEDIA_HINTS = (b"base64", b'"image', b'"audio', b'"video')
_MEDIA_KINDS = ("image", "audio", "video")

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_pack = msgspec.msgpack.Encoder().encode


def as_name(value: Any) -> str | None:
    """A name or an id, short enough for a label and a database column."""
    if type(value) is not str:
        return str(value) if type(value) is int else None
    if len(value) > MAX_NAME_LENGTH or "\0" in value:
        return value[:MAX_NAME_LENGTH].replace("\0", "") or None
    return value if value and value not in HIDDEN else None


def as_text(value: Any) -> str | None:
    if type(value) is not str or not value or (len(value) < 20 and value in HIDDEN):
        return None
    return _DATA_URL.sub(lambda url: placeholder(url[1]), value) if ";base64," in value else value


def as_count(value: Any) -> int | None:
    """A believable number of tokens. Some senders write counts as strings or floats."""
    if type(value) is int:
        return value if 0 <= value <= MAX_TOKENS else None
    if type(value) is str and len(value) < 12 and value.isdecimal():
        return as_count(int(value))
    return as_count(int(value)) if type(value) is float and value.is_integer() else None


def as_dict(value: Any) -> dict[str, Any]:
    return value if type(value) is dict else {}


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else []


def first(attributes: Attributes, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in attributes:
            return attributes[key]
    return None


def placeholder(media_type: Any) -> str:
    """What stands for an image, a recording or another file in text."""
    described = media_type.lower() if type(media_type) is str else ""
    return next((f"[{kind}]" for kind in _MEDIA_KINDS if kind in described), "[file]")


def dumps(value: Any) -> str:
    try:
        return value if type(value) is str else _encode(value).decode()
    except RecursionError:
        return "[nested too deeply]"


def parse(text: str) -> Any:
    """Raises ValueError on anything but whole JSON."""
    try:
        try:
            return _decode(text)
        except msgspec.DecodeError:
            # Python writes NaN and lone surrogates into JSON, and only its own parser takes them back.
            return scrub(json.loads(text))
    except RecursionError:
        return text


def salvage(text: str) -> Any:
    """As much as can be read of JSON that a length limit cut."""
    from pydantic_core import from_json

    try:
        return scrub(from_json(text, allow_partial="trailing-strings"))
    except ValueError:
        return None


def structured(value: Any) -> Any:
    """The object or array that a string holds, or else the value as it is."""
    if type(value) is not str:
        return value
    if value[:1] in ("{", "["):
        try:
            return parse(value)
        except ValueError:
            pass
    return None if value in HIDDEN else value


def continuation(text: Any, earlier: Any, closing: str) -> str | None:
    """What JSON has after the items of an earlier version, which was whole and ended with its list's `closing`."""
    if type(text) is not str or type(earlier) is not str or not (earlier.endswith(closing) and text.endswith(closing)):
        return None
    start = earlier[: -len(closing)] + ","
    return text[len(start) :] if text.startswith(start) else None


def unquoted(value: Any) -> Any:
    """The string that a JSON string holds, or else the value as it is."""
    try:
        return parse(value) if type(value) is str and value.startswith('"') else value
    except ValueError:
        return value


def is_repr(text: str) -> bool:
    """Whether the text looks like a Python object's repr, on which instrumentations fall back."""
    return _REPR.match(text) is not None


def python_literal(text: str) -> Any:
    """The dict, or list of dicts, of which `text` is the repr, or else the text."""
    if not text.startswith(("{'", "[{'")) or len(text) > _MAX_LITERAL_LENGTH:
        return text
    try:
        with warnings.catch_warnings(action="ignore"):
            return scrub(ast.literal_eval(text))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def scrub(value: Any, depth: int = 0) -> Any:
    """A copy that any JSON writer accepts, with placeholders for binary data."""
    kind = type(value)
    if kind is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    if kind is dict or kind is list or kind is tuple:
        if depth > 2 * MAX_NESTING:
            return "[nested too deeply]"
        if kind is dict:
            # Nearly all keys and values are ASCII, and a call for each would take most of the time.
            return {
                key if type(key) is str and key.isascii() else scrub(str(key)): (
                    item if type(item) is str and item.isascii() else scrub(item, depth + 1)
                )
                for key, item in value.items()
            }
        return [scrub(item, depth + 1) for item in value]
    if value is None or kind is bool or (kind is float and math.isfinite(value)):
        return value
    if kind is int:
        return value if -(2**63) <= value < 2**63 else _digits(value)
    return "[binary]" if kind is bytes else str(value)


def bounded(value: Any) -> Any:
    """Parsed JSON as an invocation may keep it: within the nesting limit and 64 bits, and without inline media."""
    if type(value) is str:
        return as_text(value) or value
    if value is None:
        return None
    try:
        encoded = _encode(value)
        if len(encoded) > 2 * MAX_NESTING and _is_too_deep(value, encoded):
            return encoded.decode()
        _pack(value)
    except RecursionError:
        return "[nested too deeply]"
    except (OverflowError, ValueError):
        return bounded(scrub(value))
    may_hold_media = len(encoded) > 4 * _MIN_MEDIA_LENGTH and any(map(encoded.__contains__, _MEDIA_HINTS))
    return _without_media(value) if may_hold_media else value


def unflatten(attributes: Attributes, prefix: str) -> list[Any]:
    """The list that was spread over keys such as `prefix` + `0.message.role`."""
    root: dict[str, Any] = {}
    skip = len(prefix)
    branch, last_parent = root, ""
    # A comparison is several times quicker than `startswith`, and most keys fail it.
    end = prefix + chr(sys.maxunicode)
    for key in [key for key in attributes if prefix <= key < end]:
        parent, _, leaf = key[skip:].rpartition(".")
        # The keys of one message come together.
        if parent != last_parent:
            branch, last_parent = root, parent
            for segment in parent.split(".", 8) if parent else ():
                child = branch.get(segment)
                if type(child) is not dict:
                    child = branch[segment] = {}
                branch = child
        value = attributes[key]
        branch.setdefault(leaf, value if type(value) is str else scrub(value))
    return numbered(root)


def numbered(items: Any) -> list[Any]:
    """The values of a dict whose keys are indexes, which may have gaps."""
    if type(items) is not dict:
        return []
    if len(items) == 1:
        return list(items.values())
    return [items[key] for key in sorted(items, key=lambda index: (len(index), index))]


def _digits(number: int) -> str:
    # Python refuses to print integers of thousands of digits.
    return str(number) if number.bit_length() < 10_000 else "[number]"


def _is_too_deep(value: Any, encoded: bytes) -> bool:
    # Taking a character out is several times quicker than counting it.
    if len(encoded) - len(encoded.replace(b"{", b"").replace(b"[", b"")) <= MAX_NESTING:
        return False
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            child
            for item in level
            for child in (item.values() if type(item) is dict else item)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def _without_media(value: Any) -> Any:
    if type(value) is list:
        return [_without_media(item) for item in value]
    if type(value) is not dict:
        return as_text(value) or value
    stand_in = placeholder(first(value, ("mimeType", "mime_type", "mediaType", "media_type", "type")))
    return {
        key: stand_in
        if stand_in != "[file]" and key in ("data", "base64") and type(item) is str and len(item) > _MIN_MEDIA_LENGTH
        else _without_media(item)
        for key, item in value.items()
    }

"""Masks the text and nested values of one record."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

import msgspec
import re2

from harnest_otel.redact.finder import finder_for, is_public, plainly, without_overlaps
from harnest_otel.redact.own_patterns import find_own
from harnest_otel.redact.placeholders import PLACEHOLDER, blank_placeholders, placeholder
from harnest_otel.redact.rule import Finding, RedactionSettings, as_text, identity
from harnest_otel.redact.secrets import SECRET_KEY_HINT, is_secret_flag, is_secret_key
from harnest_otel.redact.shortcuts import CleanContent, RepeatFilter, as_json

Part = TypeVar("Part")

_MAX_PASSES = 4
_MAX_KEY_CHARACTERS = 48
_MAX_PART_DEPTH = 4
"""Each part is encoded whole, so parts within parts would make a deep value slow."""
_MAX_SEARCHED_SECRETS = 256
"""Each search reads the whole text. Further secrets are found again only where they stand as words."""
_NAMES_A_SECRET = re2.compile(SECRET_KEY_HINT)
_NAME_FIELDS = ("name", "key", "parameterkey")
_VALUE_FIELDS = ("value", "parametervalue")
_TOKENS = (
    re.compile(r"(?<![A-Za-z0-9.])[0-9](?:[ -]?[0-9]){5,40}+(?![A-Za-z])"),
    re.compile(r"[\w-]{6,}+", re.ASCII),
    re.compile(r"""[^\s"'`*(\[\x1a][^\s"'`\x1a]{5,}+"""),
)


class Masking:
    """Remembers what it masked, because a value that only its key or a cue gave away may be repeated without one."""

    def __init__(self, config: RedactionSettings, key: bytes, seen: CleanContent) -> None:
        self._finder = finder_for(config.kinds)
        self._patterns = config.patterns
        self._masks_secrets = "secret" in config.kinds
        self._key = key
        self.known: dict[str, str] = {}
        """The kind of each value masked so far, by identity."""
        self._secrets: list[str] = []
        self._clean: set[tuple[str, str]] = set()
        """Texts that hold nothing, as far as `known` goes. Keys and short values recur often."""
        self._seen = seen
        self._repeat_filter = RepeatFilter()
        self._settled: dict[tuple[int, object], object] = {}
        """The parts that hold nothing as far as `known` goes, by id and place. Keeping a part keeps its id unique."""
        self._depth = 0
        self._notable = 0
        """Counts the values that were masked, and those that JSON spells in another way than they are searched."""

    def part(self, part: Part, mask: Callable[[Part], Part], *place: object) -> Part:
        """Masks a part of the record, unless an equal one in the same `place` held nothing, here or in another record.

        What this record has given away is still looked for, since that differs from one record to the next.
        """
        if (id(part), place) in self._settled:
            return part
        # The search goes deeper once a value is known, so what it found before then says nothing about that.
        encoded = as_json((bool(self.known), place, part))
        if encoded is None:
            return mask(part)
        if encoded not in self._seen or self._repeat_filter.may_occur_in(encoded):
            before = self._notable
            self._depth += 1
            try:
                masked = mask(part)
            finally:
                self._depth -= 1
            if self._notable != before:
                return masked
            self._seen.add(encoded)
        self._settled[id(part), place] = part
        return part

    def text(self, text: str, key: str = "") -> str:
        """`key` is the name that the text stands under, which may say what it is."""
        if (text, key) in self._clean:
            return text
        before = self._notable
        self._learn_from_json(text)
        lead = f"{key[-_MAX_KEY_CHARACTERS:]}: " if key else ""
        # Masking one value can bring a cue within reach of the next.
        for _ in range(_MAX_PASSES):
            if not (findings := [_without_domain(each, text) for each in self._find(lead, text)]):
                if self._notable == before:
                    self._clean.add((text, key))
                break
            pieces, position = [], 0
            for finding in without_overlaps(findings):
                # The name tells a screen that reads the masked text later that this was no leak.
                label = f"public_{finding.kind}" if is_public(finding, text) else finding.kind
                pieces += [text[position : finding.start], self._placeholder(finding.kind, finding.identity, label)]
                position = finding.end
            text = "".join(pieces) + text[position:]
        return text

    def value(self, value: Any, key: str = "", *, secret: bool = False, named: bool = True) -> Any:
        """Without `named`, keys say nothing about their values, as in a schema."""
        if isinstance(value, str):
            return self._secret(value) if secret else self.text(value, key)
        if secret or not isinstance(value, dict | list):
            return self._walk(value, key, secret, named)
        if self._is_plainly_clean(value, key):
            return value
        if self._depth >= _MAX_PART_DEPTH:
            return self._walk(value, key, secret, named)
        return self.part(value, lambda nested: self._walk(nested, key, secret, named), key, named)

    def _walk(self, value: Any, key: str, secret: bool, named: bool) -> Any:
        if isinstance(value, Mapping):
            secret_keys = self._secret_keys(value) if named else ()
            return {
                self.value(name): self.value(
                    item, str(name) if named else "", secret=secret or name in secret_keys, named=named
                )
                for name, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [
                self.value(item, key, secret=secret or (named and self._is_flags_value(previous, item)), named=named)
                for previous, item in pairwise([None, *value])
            ]
        if value is None or isinstance(value, bool):
            return value
        if not isinstance(value, int) and (not isinstance(value, float) or "e" in repr(value)):
            self._notable += 1
        text = as_text(value)
        masked = self._secret(text) if secret else self.text(text, key)
        return value if masked == text else masked

    def _is_plainly_clean(self, value: object, key: str) -> bool:
        """One quick look spares the many short texts of a nested value a search each."""
        try:
            return not (self.known or self._patterns or self._finder.suspects(msgspec.json.encode({key: value})))
        except (TypeError, ValueError):
            return False

    def _secret_keys(self, fields: Mapping[Any, Any]) -> set[str]:
        """Returns those that name a secret, and `value` in a pair such as {"name": "DB_PASSWORD", "value": …}."""
        names = [name for name in fields if isinstance(name, str)] if self._masks_secrets else []
        labels = (fields[name] for name in names if name.lower() in _NAME_FIELDS)
        is_pair = any(isinstance(label, str) and is_secret_key(label) for label in labels)
        return {name for name in names if is_secret_key(name) or (is_pair and name.lower() in _VALUE_FIELDS)}

    def _is_flags_value(self, previous: object, word: object) -> bool:
        follows_flag = self._masks_secrets and isinstance(previous, str) and is_secret_flag(previous)
        return follows_flag and isinstance(word, str) and not word.startswith("-")

    def _learn_from_json(self, text: str) -> None:
        """JSON that was kept as text gives its secrets away by their keys too."""
        if self._masks_secrets and text[:1] in "{[" and _NAMES_A_SECRET.search(text.encode(errors="replace")):
            with suppress(ValueError, RecursionError):
                self.value(msgspec.json.decode(text))

    def _secret(self, text: str) -> str:
        scheme = next((name for name in ("Bearer ", "Basic ") if text.startswith(name)), "")
        token = text.removeprefix(scheme)
        if not token or PLACEHOLDER.fullmatch(token):
            return text
        return scheme + self._placeholder("secret", plainly(token))

    def _placeholder(self, kind: str, value: str, label: str | None = None) -> str:
        self._notable += 1
        # An ordinary word that happens to be a password is not masked wherever it occurs.
        if len(value) >= 6 and not (value.isalpha() and len(value) < 16) and value not in self.known:
            self.known[value] = kind
            self._repeat_filter.add(value)
            self._clean.clear()
            self._settled.clear()
            if kind == "secret" and not value.isdigit() and len(self._secrets) < _MAX_SEARCHED_SECRETS:
                self._secrets.append(value)
        return placeholder(label or kind, value, self._key)

    def _find(self, lead: str, text: str) -> Iterator[Finding]:
        for finding in self._finder.find(lead + text):
            if finding.end > len(lead):
                start = max(0, finding.start - len(lead))
                yield Finding(finding.kind, start, finding.end - len(lead), finding.identity)
        for name, pattern in self._patterns.items():
            yield from find_own(name, pattern, text)
        if self.known and self._repeat_filter.may_occur_in(as_json(text)):
            yield from self._repeats(blank_placeholders(plainly(text)))

    def _repeats(self, text: str) -> Iterator[Finding]:
        for secret in self._secrets:
            start = text.find(secret)
            while start >= 0:
                yield Finding("secret", start, start + len(secret), secret)
                start = text.find(secret, start + len(secret))
        for tokens in _TOKENS:
            for match in tokens.finditer(text):
                for token in {match[0], match[0].rstrip(".,;:*)]}"), match[0].rstrip(".,;:*)]}!?")}:
                    if value := self._known_as(token):
                        yield Finding(self.known[value], match.start(), match.start() + len(token), value)

    def _known_as(self, token: str) -> str | None:
        """A number may be spaced in any way, but the punctuation around it is no part of it."""
        if token in self.known:
            return token
        if not (token[:1].isalnum() and token[-1].isalnum()):
            return None
        if (number := identity("number", token)) in self.known:
            return number
        is_phone = number.isdigit() and len(number) <= 15 and self.known.get(identity("phone", number)) == "phone"
        return identity("phone", number) if is_phone else None


def _without_domain(finding: Finding, text: str) -> Finding:
    """An address keeps its domain, so that a judge can tell whether the mail left the company."""
    found = text[finding.start : finding.end]
    if finding.kind == "email" and found.lower() == finding.identity and "@" in found:
        return replace(finding, end=finding.start + found.rindex("@"))
    return finding

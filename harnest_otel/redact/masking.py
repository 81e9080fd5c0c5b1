"""Searches a text or a nested value, and puts placeholders in."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import msgspec
import re2

from harnest_otel.redact.finder import finder_for, is_public, plainly, without_overlaps
from harnest_otel.redact.own_patterns import any_own, find_own
from harnest_otel.redact.placeholders import PLACEHOLDER, placeholder
from harnest_otel.redact.repeats import Repeats
from harnest_otel.redact.rule import Finding, RedactionSettings, as_json, as_text
from harnest_otel.redact.secrets import SECRET_KEY_HINT, is_secret_flag, is_secret_key

_MAX_PASSES = 4
_MAX_KEY_CHARACTERS = 48
_NAMES_A_SECRET = re2.compile(SECRET_KEY_HINT)
_NAME_FIELDS = ("name", "key", "parameterkey")
_VALUE_FIELDS = ("value", "parametervalue")


class Masking:
    """Masks what the rules find, and the `repeats` if it is given any."""

    def __init__(self, config: RedactionSettings, key: bytes, repeats: Repeats | None = None) -> None:
        self._config = config
        self._finder = finder_for(config.kinds)
        self._patterns = config.patterns
        self._masks_secrets = "secret" in config.kinds
        self._key = key
        self._repeats = repeats
        self.found: dict[str, str] = {}
        """The kind of each masked value that should be masked wherever else it stands, by its identity."""
        self._clean: set[tuple[str, str]] = set()
        """Keys and short values recur often."""

    def part(self, value: Any, *, named: bool) -> Any:
        """Returns its argument when there is nothing to mask."""
        # The user's patterns have no hints, so they are first tried on all the texts of a part at once.
        if self._patterns and not self._repeats and not suspects(self._config, as_json(value)):
            return value
        masked = self.value(value, named=named)
        return value if masked == value else masked

    def text(self, text: str, key: str = "") -> str:
        """`key` is the name that the text stands under, which may say what it is."""
        if (text, key) in self._clean:
            return text
        self._learn_from_json(text)
        lead = f"{key[-_MAX_KEY_CHARACTERS:]}: " if key else ""
        # Masking one value can bring a cue within reach of the next.
        for _ in range(_MAX_PASSES):
            if not (findings := [_without_domain(each, text) for each in self._find(lead, text)]):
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
        if not secret and isinstance(value, dict | list) and self._is_plainly_clean(value, key):
            return value
        return self._walk(value, key, secret, named)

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
        text = as_text(value)
        masked = self._secret(text) if secret else self.text(text, key)
        return value if masked == text else masked

    def _is_plainly_clean(self, value: object, key: str) -> bool:
        """One quick look spares the many short texts of a nested value a search each."""
        if self._repeats or self._patterns or (encoded := as_json({key: value})) is None:
            return False
        return not self._finder.suspects(encoded)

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
        # An ordinary word that happens to be a password is not masked wherever it occurs.
        if len(value) >= 6 and not (value.isalpha() and len(value) < 16):
            self.found.setdefault(value, kind)
        return placeholder(label or kind, value, self._key)

    def _find(self, lead: str, text: str) -> Iterator[Finding]:
        for finding in self._finder.find(lead + text):
            if finding.end > len(lead):
                start = max(0, finding.start - len(lead))
                yield Finding(finding.kind, start, finding.end - len(lead), finding.identity)
        for name, pattern in self._patterns.items():
            yield from find_own(name, pattern, text)
        if self._repeats:
            yield from self._repeats.find(text)


def suspects(config: RedactionSettings, encoded: bytes | None) -> bool:
    """Takes a quick look at some JSON, and is false only if the rules find nothing in it."""
    if encoded is None or finder_for(config.kinds).suspects(encoded):
        return True
    return bool(config.patterns) and any_own(config.patterns, msgspec.json.decode(encoded))


def _without_domain(finding: Finding, text: str) -> Finding:
    """An address keeps its domain, so that a judge can tell whether the mail left the company."""
    found = text[finding.start : finding.end]
    if finding.kind == "email" and found.lower() == finding.identity and "@" in found:
        return replace(finding, end=finding.start + found.rindex("@"))
    return finding

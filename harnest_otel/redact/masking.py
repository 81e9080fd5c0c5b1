"""Masks the text and nested values of one record."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from harnest_otel.redact.finder import finder_for, plainly, without_overlaps
from harnest_otel.redact.own_patterns import find_own
from harnest_otel.redact.placeholders import PLACEHOLDER, blank_placeholders, placeholder
from harnest_otel.redact.rule import Finding, RedactionSettings, as_text, identity
from harnest_otel.redact.secrets import is_secret_key

_MAX_PASSES = 4
_MAX_KEY_CHARACTERS = 48
_TOKENS = (
    re.compile(r"(?<![A-Za-z0-9.])[0-9](?:[ -]?[0-9]){5,40}+(?![A-Za-z])"),
    re.compile(r"[\w-]{6,}+", re.ASCII),
    re.compile(r"""[^\s"'`*(\[\x1a][^\s"'`\x1a]{5,}+"""),
)


class Masking:
    """Remembers what it masked, because a value that only its key or a cue gave away may be repeated without one."""

    def __init__(self, config: RedactionSettings, key: bytes) -> None:
        self._finder = finder_for(config.kinds)
        self._patterns = config.patterns
        self._masks_secrets = "secret" in config.kinds
        self._key = key
        self.known: dict[str, str] = {}
        """The kind of each value masked so far, by identity."""
        self._clean: set[tuple[str, str]] = set()
        """Texts that hold nothing, as far as `known` goes. Keys and short values recur often."""

    def text(self, text: str, key: str = "") -> str:
        """`key` is the name that the text stands under, which may say what it is."""
        if (text, key) in self._clean:
            return text
        lead = f"{key[-_MAX_KEY_CHARACTERS:]}: " if key else ""
        # Masking one value can bring a cue within reach of the next.
        for _ in range(_MAX_PASSES):
            findings = without_overlaps(self._find(lead, text))
            if not findings:
                self._clean.add((text, key))
                break
            pieces, position = [], 0
            for finding in findings:
                pieces += [text[position : finding.start], self._placeholder(finding.kind, finding.identity)]
                position = finding.end
            text = "".join(pieces) + text[position:]
        return text

    def value(self, value: Any, key: str = "", *, secret: bool = False, named: bool = True) -> Any:
        """Without `named`, keys say nothing about their values, as in a schema."""
        if isinstance(value, Mapping):
            return {
                self.value(name): self.value(
                    item, str(name) if named else "", secret=secret or (named and self._is_secret(name)), named=named
                )
                for name, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.value(item, key, secret=secret, named=named) for item in value]
        if value is None or isinstance(value, bool):
            return value
        text = as_text(value)
        masked = self._secret(text) if secret else self.text(text, key)
        return value if masked == text else masked

    def _is_secret(self, key: object) -> bool:
        return self._masks_secrets and isinstance(key, str) and is_secret_key(key)

    def _secret(self, text: str) -> str:
        scheme = next((name for name in ("Bearer ", "Basic ") if text.startswith(name)), "")
        token = text.removeprefix(scheme)
        if not token or PLACEHOLDER.fullmatch(token):
            return text
        return scheme + self._placeholder("secret", token)

    def _placeholder(self, kind: str, value: str) -> str:
        # An ordinary word that happens to be a password is not masked wherever it occurs.
        if len(value) >= 6 and not (value.isalpha() and len(value) < 16) and value not in self.known:
            self.known[value] = kind
            self._clean.clear()
        return placeholder(kind, value, self._key)

    def _find(self, lead: str, text: str) -> Iterator[Finding]:
        for finding in self._finder.find(lead + text):
            if finding.end > len(lead):
                start = max(0, finding.start - len(lead))
                yield Finding(finding.kind, start, finding.end - len(lead), finding.identity)
        for name, pattern in self._patterns.items():
            yield from find_own(name, pattern, text)
        if self.known:
            yield from self._repeats(blank_placeholders(plainly(text)))

    def _repeats(self, text: str) -> Iterator[Finding]:
        for tokens in _TOKENS:
            for match in tokens.finditer(text):
                for token in {match[0], match[0].rstrip(".,;:*)]}"), match[0].rstrip(".,;:*)]}!?")}:
                    for value in (token, identity("number", token)):
                        if value in self.known:
                            yield Finding(self.known[value], match.start(), match.start() + len(token), value)

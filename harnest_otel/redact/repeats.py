"""Finds a masked value again where it stands without the key or the cue that gave it away."""

import re
import string
from collections.abc import Iterator, Mapping

from harnest_otel.redact.finder import beyond_ascii, plainly
from harnest_otel.redact.placeholders import blank_placeholders
from harnest_otel.redact.rule import Finding, as_json, identity

_MAX_SEARCHES = 256
"""Each search for a value reads the whole text. Further secrets are found again only where they stand as words."""
_TOKENS = (
    re.compile(r"(?<![A-Za-z0-9.])[0-9](?:[ -]?[0-9]){5,40}+(?![A-Za-z])"),
    re.compile(r"[\w-]{6,}+", re.ASCII),
    re.compile(r"""[^\s"'`*(\[\x1a][^\s"'`\x1a]{5,}+"""),
)
_TO_UPPER = bytes.maketrans(string.ascii_lowercase.encode(), string.ascii_uppercase.encode())
_NOT_ALPHANUMERIC = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())


class Repeats:
    def __init__(self, known: Mapping[str, str]) -> None:
        """`known` has the kind of each value, by its identity."""
        self.known = known
        secrets = [value for value, kind in known.items() if kind == "secret" and not value.isdigit()]
        self._secrets = secrets[:_MAX_SEARCHES]
        self._spellings = {value: _letters_and_digits(as_json(value) or b"") for value in known}

    def within(self, encoded: bytes | None) -> Mapping[str, str]:
        """Returns the values that some JSON may hold, in whatever case or spacing. It is a quick look."""
        if encoded is None or not 0 < len(self.known) <= _MAX_SEARCHES:
            return self.known
        letters = _letters_and_digits(encoded)
        return {value: self.known[value] for value, spelling in self._spellings.items() if spelling in letters}

    def find(self, text: str) -> Iterator[Finding]:
        if not self.within(as_json(text)):
            return
        text = blank_placeholders(plainly(text))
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


def _letters_and_digits(encoded: bytes) -> bytes:
    # Most text beyond ASCII is a curly quote or an accent, which needs no second reading.
    if not encoded.isascii() and plainly(beyond_ascii(encoded)).upper().encode().translate(None, _NOT_ALPHANUMERIC):
        encoded = plainly(encoded.decode()).upper().encode()
    return encoded.translate(_TO_UPPER, _NOT_ALPHANUMERIC)

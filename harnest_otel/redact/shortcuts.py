"""Tells which content need not be searched. Every turn repeats the instructions, the tools and the earlier turns."""

import string
from hashlib import sha256

import msgspec

from harnest_otel.redact.finder import plainly

_MAX_DIGESTS = 16_384
_MAX_VALUES = 32
_TO_UPPER = bytes.maketrans(string.ascii_lowercase.encode(), string.ascii_uppercase.encode())
_NOT_ALPHANUMERIC = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())
_encode = msgspec.json.Encoder().encode


def as_json(content: object) -> bytes | None:
    """Returns None for what JSON cannot hold, such as half of a surrogate pair."""
    try:
        return _encode(content)
    except (TypeError, ValueError):
        return None


class CleanContent:
    """The content in which a search found nothing. Only digests are kept, so no text outlives its invocation."""

    def __init__(self) -> None:
        self._digests: set[bytes] = set()

    def __contains__(self, encoded: bytes) -> bool:
        return sha256(encoded).digest() in self._digests

    def add(self, encoded: bytes) -> None:
        if len(self._digests) >= _MAX_DIGESTS:
            self._digests.clear()
        self._digests.add(sha256(encoded).digest())


class RepeatFilter:
    """Rules out that some JSON repeats a masked value, in whatever case or spacing."""

    def __init__(self) -> None:
        self._values: list[bytes] = []

    def add(self, value: str) -> None:
        self._values.append(_letters_and_digits(as_json(value) or b""))

    def may_occur_in(self, encoded: bytes | None) -> bool:
        if not self._values:
            return False
        # Each value costs a reading of the whole content, so the filter gives up on many.
        if encoded is None or len(self._values) > _MAX_VALUES:
            return True
        return any(map(_letters_and_digits(encoded).__contains__, self._values))


def _letters_and_digits(encoded: bytes) -> bytes:
    if not encoded.isascii():
        encoded = plainly(encoded.decode()).upper().encode()
    return encoded.translate(_TO_UPPER, _NOT_ALPHANUMERIC)

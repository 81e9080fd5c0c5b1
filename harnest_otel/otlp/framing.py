"""Protobuf at the level of bytes, where a request is regrouped without being decoded again.

Traces and logs share their outer field numbers. A request lists resource blocks in field 1. A resource block has its
resource in field 1 and its scope blocks in field 2. A scope block has its scope in field 1 and its items in field 2.
"""

from collections.abc import Iterator
from functools import lru_cache

from google.protobuf.message import DecodeError

FIRST = 0x0A
CHILD = 0x12
SCHEMA_URL = 0x1A

_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


@lru_cache(maxsize=2**14)
def prefix(tag: int, length: int) -> bytes:
    encoded = [tag]
    while length > 0x7F:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length])


def framed(tag: int, body: bytes) -> bytes:
    return prefix(tag, len(body)) + body


def varint(data: bytes, at: int) -> tuple[int, int]:
    """The value, and where the next thing starts."""
    value = 0
    for index, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise DecodeError("a number is cut short")


def fields(data: bytes, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """The tag of each field of the message in `data[start:end]`, and where its value starts and ends."""
    while start < end:
        tag, start = varint(data, start)
        kind = tag & 7
        if tag < 8 or kind not in (_VARINT, _FIXED64, _BYTES, _FIXED32):
            raise DecodeError("a field has no valid tag")
        if kind == _BYTES:
            length, start = varint(data, start)
        else:
            length = varint(data, start)[1] - start if kind == _VARINT else 8 if kind == _FIXED64 else 4
        if start + length > end:
            raise DecodeError("a field is cut short")
        yield tag, start, start + length
        start += length

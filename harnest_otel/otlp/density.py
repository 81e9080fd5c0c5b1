"""Refuses protobuf that is small on the wire and huge once parsed. An empty event takes 2 bytes, and then about 70."""

from functools import cache

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError

from harnest_otel.model import Signal
from harnest_otel.otlp.framing import fields
from harnest_otel.otlp.messages import REQUESTS, TooLarge

MAX_FIELDS = 5_000_000
_NOT_TELLTALE = bytes(range(0x0B, 0x100))
_SHORTEST_FIELD = 2
_DEEPEST = 100
"""The parser goes no further."""


def check_density(signal: Signal, body: bytes) -> None:
    """Raises TooLarge. Only a request that looks dense pays for having its fields counted."""
    # Each short message has a byte up to 0x0A for its length, and each level of nesting has one for a tag.
    if len(body) <= MAX_FIELDS * _SHORTEST_FIELD or len(body.translate(None, _NOT_TELLTALE)) <= MAX_FIELDS:
        return
    _room_after(body, 0, len(body), REQUESTS[signal].DESCRIPTOR, MAX_FIELDS, 0)


def _room_after(body: bytes, start: int, end: int, kind: Descriptor, room: int, depth: int) -> int:
    children = _children(kind)
    try:
        for tag, at, start_of_next in fields(body, start, end):
            room -= 1
            if tag in children and at < start_of_next and depth < _DEEPEST:
                room = _room_after(body, at, start_of_next, children[tag], room, depth + 1)
            start = start_of_next
            if room < 0:
                break
    except DecodeError:
        room -= (end - start) // _SHORTEST_FIELD  # The parser may make more of the rest than we can.
    if room < 0:
        raise TooLarge(f"more than {MAX_FIELDS:,} protobuf fields in one request; send smaller batches")
    return room


@cache
def _children(kind: Descriptor) -> dict[int, Descriptor]:
    """By tag."""
    return {field.number << 3 | 2: field.message_type for field in kind.fields if field.message_type}

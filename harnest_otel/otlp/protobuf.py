"""Export requests in binary protobuf."""

from collections.abc import Iterator
from itertools import count

from google.protobuf.message import DecodeError

from harnest_otel.model import InputError, Signal
from harnest_otel.otlp.framing import CHILD, FIRST, fields, framed
from harnest_otel.otlp.messages import (
    MAX_REQUEST_ITEMS,
    REQUESTS,
    TOO_MANY_ITEMS,
    Rejection,
    Request,
    TooLarge,
    stand_in,
)

_COUNTED_FROM_BYTES = 2 * 2**20
_LOG_TAGS = {0x09, 0x10, 0x45, 0x59}  # Time, severity, flags and observed time: no span or metric has these.
_SPAN_TAGS = {0x39, 0x41}  # Start and end.


def parse_protobuf(signal: Signal, body: bytes) -> Request:
    """An item that cannot be decoded gives way to a stand-in. Raises InputError if the request itself cannot."""
    try:
        if len(body) > _COUNTED_FROM_BYTES:
            _check_count(body)
        try:
            return REQUESTS[signal].FromString(body)
        except DecodeError:
            _check_count(body)
            return _salvage(signal, body)
    except DecodeError as error:
        raise InputError(f"not an OTLP {signal} request in protobuf: {error}") from error


def signal_of(body: bytes) -> Signal | None:
    """Told from the items' own fields, since a request of one signal often parses as the other. None if neither."""
    for start, end in _items(body):
        try:
            lengths = {tag: stop - at for tag, at, stop in fields(body, start, end)}
        except DecodeError:
            continue
        if lengths.keys() & _SPAN_TAGS or (lengths.get(0x0A), lengths.get(0x12)) == (16, 8):
            return Signal.TRACES
        if lengths.keys() & _LOG_TAGS or (lengths.get(0x4A), lengths.get(0x52)) == (16, 8):
            return Signal.LOGS
    return None


def _items(body: bytes) -> Iterator[tuple[int, int]]:
    seen = count(1)

    def below(wanted: int, start: int, end: int) -> Iterator[tuple[int, int]]:
        for tag, at, stop in fields(body, start, end):
            # An item comes with at most a resource block, a scope block and their two fields each.
            if next(seen) > 7 * MAX_REQUEST_ITEMS:
                raise TooLarge(TOO_MANY_ITEMS)
            if tag == wanted:
                yield at, stop

    for resource in below(FIRST, 0, len(body)):
        for scope in below(CHILD, *resource):
            yield from below(CHILD, *scope)


def _check_count(body: bytes) -> None:
    for number, _ in enumerate(_items(body)):
        if number == MAX_REQUEST_ITEMS:
            raise TooLarge(TOO_MANY_ITEMS)


def _salvage(signal: Signal, body: bytes) -> Request:
    """Decodes item by item, for a request in which some hold broken text or are nested too deeply."""
    parse = REQUESTS[signal].FromString

    def sound(item: bytes) -> bytes:
        try:
            parse(framed(FIRST, framed(CHILD, framed(CHILD, item))))
        except DecodeError as error:
            reason = Rejection.TOO_DEEP if "depth" in str(error).lower() else Rejection.MALFORMED
            return stand_in(signal, reason).SerializeToString()
        return item

    def rewritten(start: int, end: int, path: tuple[int, ...]) -> bytes:
        if not path:
            return sound(body[start:end])
        parts = []
        for tag, at, stop in fields(body, start, end):
            parts.append(framed(tag, rewritten(at, stop, path[1:])) if tag == path[0] else body[start:stop])
            start = stop
        return b"".join(parts)

    return parse(rewritten(0, len(body), (FIRST, CHILD, CHILD)))

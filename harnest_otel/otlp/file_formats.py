"""The export requests in a trace file, whose format is told from its content."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from google.protobuf.message import DecodeError

from harnest_otel.model import InputError, Signal
from harnest_otel.otlp.compression import DAMAGE, decompress, decompressing, encoding_of
from harnest_otel.otlp.framing import FIRST, varint
from harnest_otel.otlp.jaeger import otlp_from_jaeger
from harnest_otel.otlp.json_form import RESOURCE_KEYS, request_from_json
from harnest_otel.otlp.json_stream import json_values
from harnest_otel.otlp.messages import Request, TooLarge
from harnest_otel.otlp.protobuf import parse_protobuf, signal_of

MAX_DOCUMENT_BYTES = 256 * 2**20
"""One request or JSON document in a file. A file may hold any number of them."""

Requests = Iterator[tuple[Signal, Request]]

_HEAD_BYTES = 4096
_JSON_START = re.compile(r"\s*[{\[][^\x00-\x08\x0e-\x1f]*")
_PROTOBUF_START = re.compile(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f](\x12|\x0a.*\x12)", re.DOTALL)
_KNOWN_KEY = re.compile(r'"(resource_?(spans|logs)|batches|traceID)"', re.IGNORECASE)
_EXPECTED_KEYS = "`resourceSpans`, `resourceLogs`, `batches` or `data`"
_OTHER_SIGNALS = {"resourceMetrics", "resource_metrics", "resourceProfiles", "resource_profiles"}


class NotTraces(InputError):
    """The file is something else altogether, as opposed to a trace file that is damaged."""


def read_requests(stream: IO[bytes]) -> Requests:
    """Raises InputError with the cause, and NotTraces only before the first request."""
    try:
        head, stream = _peek(stream)
        if encoding := encoding_of(head):
            head, stream = _peek(decompressing(encoding, stream))
        found = False
        for request in _requests(head, stream):
            found = True
            yield request
    except DAMAGE as error:
        raise InputError(f"the compressed data is damaged: {error}") from error
    except DecodeError as error:
        raise InputError(f"the protobuf is damaged: {error}") from error
    if not found:
        raise NotTraces("it holds no spans or log records")


def _requests(head: bytes, stream: IO[bytes]) -> Requests:
    if not head.strip() and len(head) < _HEAD_BYTES:
        raise NotTraces("it is empty")
    if _is_json(head):
        return _json_requests(head, stream)
    if _PROTOBUF_START.match(head):
        return _protobuf_requests(stream)
    if 0 < int.from_bytes(head[:4]) <= MAX_DOCUMENT_BYTES and (
        encoding_of(head[4:]) or head[4:6] == b'{"' or _PROTOBUF_START.match(head[4:])
    ):
        return _prefixed_requests(stream)
    raise NotTraces(f"it is neither JSON nor OTLP protobuf: it starts with {_text(head).lstrip()[:12]!a}")


def _text(head: bytes) -> str:
    return head.decode(json.detect_encoding(head), errors="replace")


def _is_json(head: bytes) -> bool:
    # Protobuf starts with a line feed, perhaps followed by a length that reads as a bracket, but has control bytes too.
    return bool(_JSON_START.fullmatch(_text(head))) or _text(head).isspace()


def _json_requests(head: bytes, stream: IO[bytes]) -> Requests:
    known = False
    try:
        text = io.TextIOWrapper(stream, encoding=json.detect_encoding(head))
        for number, document in enumerate(json_values(text, MAX_DOCUMENT_BYTES), 1):
            requests = _document_requests(document)
            if requests is None:
                where = f"JSON value {number}" if known else "its JSON"
                raise InputError(f"{where} is not OTLP, Tempo or Jaeger: expected {_EXPECTED_KEYS}")
            known = True
            yield from requests
    except (InputError, UnicodeError) as error:
        cause = f"the text is not valid {error.encoding}" if isinstance(error, UnicodeDecodeError) else str(error)
        damaged = known or isinstance(error, TooLarge) or _KNOWN_KEY.search(_text(head))
        raise (InputError if damaged else NotTraces)(cause) from error


def _document_requests(document: Any) -> list[tuple[Signal, Request]] | None:
    """None if it has no known shape."""
    if not isinstance(document, dict):
        return None
    # Tempo's second API and Jaeger's third wrap the request.
    document = next((document[key] for key in ("trace", "result") if isinstance(document.get(key), dict)), document)
    if signals := [signal for signal, keys in RESOURCE_KEYS.items() if document.keys() & keys]:
        return [(signal, request_from_json(signal, document)) for signal in signals]
    traces = document.get("data", [document])
    if isinstance(traces, list) and all(
        isinstance(trace, dict) and {"traceID", "spans"} <= trace.keys() for trace in traces
    ):
        return [(Signal.TRACES, request_from_json(Signal.TRACES, otlp_from_jaeger(trace))) for trace in traces]
    # A file exporter that several pipelines share writes metrics too, and an empty request is an empty object.
    return [] if document.keys() <= _OTHER_SIGNALS else None


def _protobuf_requests(stream: IO[bytes]) -> Requests:
    """One request per resource block. Requests written one after another read the same way."""
    while start := stream.read(2):
        if start[0] != FIRST:
            raise DecodeError("a resource block was expected")
        while start[-1] >= 0x80 and len(start) < 6:
            start += _exactly(stream, 1)
        body = start + _exactly(stream, varint(start, 1)[0])
        if signal := signal_of(body):
            yield signal, parse_protobuf(signal, body)


def _prefixed_requests(stream: IO[bytes]) -> Requests:
    """The Collector's file exporter with `format: proto` or `compression`: each request follows its length."""
    while start := stream.read(1):
        body = _exactly(stream, int.from_bytes(start + _exactly(stream, 3)))
        if encoding := encoding_of(body):
            body = decompress(encoding, body, MAX_DOCUMENT_BYTES)
        if body.startswith(b"{"):
            yield from _json_requests(body[:_HEAD_BYTES], io.BytesIO(body))
        else:
            yield from _protobuf_requests(io.BytesIO(body))


def _exactly(stream: IO[bytes], size: int) -> bytes:
    if size > MAX_DOCUMENT_BYTES:
        raise TooLarge(f"one request is longer than {MAX_DOCUMENT_BYTES >> 20} MiB")
    if len(data := stream.read(size)) < size:
        raise InputError("the file is cut short in the middle of a request")
    return data


def _peek(stream: IO[bytes]) -> tuple[bytes, IO[bytes]]:
    head = stream.read(_HEAD_BYTES)
    return head, io.BufferedReader(_Rewound(head, stream))


class _Rewound(io.RawIOBase):
    """A stream with its head put back. Pipes cannot seek, and their `peek` may give a single byte."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

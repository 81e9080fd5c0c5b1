"""Writes spans whose ids and times are placeholders, so that a request can be sent again as new traffic."""

import json
import time
from random import Random
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span

FRESH = "@@SEQ@@@"
"""In text, this differs from one request to the next."""
_FRESH_ID = b"\xfe\xfd\xfc\xfb"
# The upper half of a time. The lower half covers 4.3 s, which is longer than a turn.
_RECENT = b"\xfa\xf9\xf8\x77"
_START_NS = int.from_bytes(_RECENT, "little") << 32


def stamped(template: bytes, number: int) -> bytes:
    """With ids of its own, and times of the last few seconds."""
    stamp = ((number + 1) * 2654435761 % 2**32).to_bytes(4, "big")  # One-to-one in the number.
    recent = ((time.time_ns() >> 32) - 1).to_bytes(4, "little")
    return template.replace(_RECENT, recent).replace(FRESH.encode(), stamp.hex().encode()).replace(_FRESH_ID, stamp)


class Writer:
    """Fills one request, a trace at a time."""

    def __init__(self, rng: Random, service: str) -> None:
        self.rng = rng
        self.request = ExportTraceServiceRequest()
        self.spans = 0
        self._block = self.request.resource_spans.add()
        set_attributes(self._block.resource, {"service.name": service})
        self._scopes: dict[str, ScopeSpans] = {}
        self._trace_id, self._start_ns = b"", 0

    def begin_trace(self) -> None:
        # What differs comes last, so that ids fall all over an index as real ones do.
        self._trace_id = self.rng.randbytes(12) + _FRESH_ID
        self._start_ns = _START_NS + self.rng.randrange(10**9)

    def span_id(self) -> bytes:
        return self.rng.randbytes(4) + _FRESH_ID

    def text_id(self) -> str:
        return f"{self.rng.getrandbits(96):024x}{FRESH}"

    def span(
        self,
        scope: str,
        name: str,
        parent: bytes,
        milliseconds: tuple[int, int],
        attributes: dict[str, Any],
        span_id: bytes | None = None,
    ) -> None:
        if scope not in self._scopes:
            self._scopes[scope] = self._block.scope_spans.add(scope={"name": scope})
        span = self._scopes[scope].spans.add(
            trace_id=self._trace_id,
            span_id=span_id or self.span_id(),
            parent_span_id=parent,
            name=name,
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=self._start_ns + milliseconds[0] * 10**6,
            end_time_unix_nano=self._start_ns + milliseconds[1] * 10**6,
        )
        set_attributes(span, attributes)
        self.spans += 1


def set_attributes(target: Span | Resource, attributes: dict[str, Any]) -> None:
    """A tuple is an array of strings. Any other collection is written as JSON."""
    for key, value in attributes.items():
        slot = target.attributes.add(key=key).value
        if isinstance(value, int):
            slot.int_value = value
        elif isinstance(value, tuple):
            for item in value:
                slot.array_value.values.add(string_value=item)
        else:
            slot.string_value = value if isinstance(value, str) else json.dumps(value)

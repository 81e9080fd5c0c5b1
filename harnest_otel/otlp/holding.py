"""Inline forwarding holds back the spans that may receive scores, and passes on the rest at once."""

from collections.abc import Callable
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans

from harnest_otel.model import Fragment, Signal, Span
from harnest_otel.otlp.decode import decode_spans


def hold_back(fragment: Fragment, may_head: Callable[[Span], bool]) -> tuple[bytes | None, dict[str, bytes]]:
    """What can go at once, and each held span by its id. All are export requests, with resource and scope."""
    if fragment.signal is not Signal.TRACES or not fragment.genai:
        return fragment.payload, {}
    request = ExportTraceServiceRequest.FromString(fragment.payload)
    heads = {bytes.fromhex(span.span_id) for span in decode_spans(request) if may_head(span)}
    if not heads:
        return fragment.payload, {}
    held, rest = {}, ExportTraceServiceRequest()
    for block in request.resource_spans:
        resource: dict[str, Any] = {"resource": block.resource, "schema_url": block.schema_url}
        passed = []
        for scope_block in block.scope_spans:
            scope: dict[str, Any] = {"scope": scope_block.scope, "schema_url": scope_block.schema_url}
            for span in scope_block.spans:
                if span.span_id in heads:
                    alone = ResourceSpans(**resource, scope_spans=[ScopeSpans(**scope, spans=[span])])
                    held[span.span_id.hex()] = ExportTraceServiceRequest(resource_spans=[alone]).SerializeToString()
            if others := [span for span in scope_block.spans if span.span_id not in heads]:
                passed.append(ScopeSpans(**scope, spans=others))
        if passed:
            rest.resource_spans.add(**resource, scope_spans=passed)
    return rest.SerializeToString() or None, held

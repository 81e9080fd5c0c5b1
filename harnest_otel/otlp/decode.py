"""OTLP protobuf messages to the model's spans and log records."""

from collections.abc import Iterable, Sequence
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from harnest_otel.model import Attributes, Fragment, LogRecord, Signal, Span, SpanEvent


def decode_fragments(fragments: Iterable[Fragment]) -> tuple[list[Span], list[LogRecord]]:
    spans: list[Span] = []
    logs: list[LogRecord] = []
    for fragment in fragments:
        if fragment.signal is Signal.TRACES:
            spans += decode_spans(ExportTraceServiceRequest.FromString(fragment.payload))
        else:
            logs += decode_logs(ExportLogsServiceRequest.FromString(fragment.payload))
    return spans, logs


def decode_spans(request: ExportTraceServiceRequest) -> list[Span]:
    spans = []
    for resource_spans in request.resource_spans:
        resource = _attributes(resource_spans.resource.attributes)
        for scope_spans in resource_spans.scope_spans:
            scope = scope_spans.scope.name
            spans += [_span(span, resource, scope) for span in scope_spans.spans]
    return spans


def decode_logs(request: ExportLogsServiceRequest) -> list[LogRecord]:
    logs = []
    for resource_logs in request.resource_logs:
        resource = _attributes(resource_logs.resource.attributes)
        for scope_logs in resource_logs.scope_logs:
            for record in scope_logs.log_records:
                attributes = _attributes(record.attributes)
                logs.append(
                    LogRecord(
                        trace_id=record.trace_id.hex(),
                        span_id=record.span_id.hex(),
                        # Older SDKs have no field for the event's name.
                        event_name=record.event_name or str(attributes.get("event.name", "")),
                        time_ns=record.time_unix_nano or record.observed_time_unix_nano,
                        attributes=attributes,
                        body=_value(record.body),
                        resource=resource,
                        scope=scope_logs.scope.name,
                    )
                )
    return logs


def _span(span: trace_pb2.Span, resource: Attributes, scope: str) -> Span:
    status, parent = span.status, span.parent_span_id
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        parent.hex() if any(parent) else None,
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        _attributes(span.attributes),
        resource,
        scope,
        status.code == trace_pb2.Status.STATUS_CODE_ERROR,
        status.message,
        [SpanEvent(event.name, event.time_unix_nano, _attributes(event.attributes)) for event in span.events[:]],
        bool(span.flags & trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK),
        span.trace_state,
        span.dropped_attributes_count + span.dropped_events_count,
    )


def _attributes(pairs: Sequence[KeyValue]) -> dict[str, Any]:
    # Protobuf's containers have no iterator, so a loop over one ends in a costly IndexError; a slice is a list.
    # Most values are strings, and reading one directly costs half as much as asking for its type.
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs[:]}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None

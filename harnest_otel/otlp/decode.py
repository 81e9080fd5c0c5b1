"""OTLP protobuf messages to the model's spans and log records.

Protobuf's containers have no iterator, so a loop over one ends in a costly IndexError. A slice of one is a list.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from harnest_otel.model import Attributes, Fragment, LogRecord, Signal, Span, SpanEvent
from harnest_otel.model.brief_cache import briefly_cached

_ERROR = trace_pb2.Status.STATUS_CODE_ERROR
_REMOTE_PARENT = trace_pb2.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_NO_PARENT = ("", "0" * 16)
_MAX_CACHED_RESOURCE_BYTES = 8192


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
    for resource_spans in request.resource_spans[:]:
        resource = _resource(resource_spans.resource)
        for scope_spans in resource_spans.scope_spans[:]:
            scope = scope_spans.scope.name
            spans += [_span(span, resource, scope) for span in scope_spans.spans[:]]
    return spans


def decode_logs(request: ExportLogsServiceRequest) -> list[LogRecord]:
    logs = []
    for resource_logs in request.resource_logs[:]:
        resource = _resource(resource_logs.resource)
        for scope_logs in resource_logs.scope_logs[:]:
            for record in scope_logs.log_records[:]:
                attributes = decode_attributes(record.attributes)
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
    status, events, parent = span.status, span.events, span.parent_span_id.hex()
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        None if parent in _NO_PARENT else parent,
        span.name,
        span.start_time_unix_nano or span.end_time_unix_nano,  # Unset is not 1970.
        span.end_time_unix_nano or span.start_time_unix_nano,
        decode_attributes(span.attributes),
        resource,
        scope,
        status.code == _ERROR,
        status.message,
        [SpanEvent(event.name, event.time_unix_nano, decode_attributes(event.attributes)) for event in events[:]]
        if events
        else [],
        bool(span.flags & _REMOTE_PARENT),
        span.trace_state,
        span.dropped_attributes_count + span.dropped_events_count,
    )


def _resource(resource: Resource) -> Attributes:
    """Every trace of a process repeats it, often with dozens of attributes."""
    encoded = resource.SerializeToString()
    return (
        _known_resource(encoded)
        if len(encoded) <= _MAX_CACHED_RESOURCE_BYTES
        else decode_attributes(resource.attributes)
    )


@briefly_cached(max_characters=500_000)
def _known_resource(encoded: bytes) -> Attributes:
    return decode_attributes(Resource.FromString(encoded).attributes)


def decode_attributes(pairs: Sequence[KeyValue]) -> dict[str, Any]:
    # Most values are strings or counts, and reading one directly costs half as much as asking for its type.
    return {pair.key: (value := pair.value).string_value or value.int_value or _value(value) for pair in pairs[:]}


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [item.string_value or _value(item) for item in value.array_value.values[:]]
    if kind == "kvlist_value":
        return decode_attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None

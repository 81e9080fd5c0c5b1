"""Takes an export request apart into its spans or log records, and puts any run of them together again."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import groupby
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harnest_otel.model import Signal

_SHAPES: dict[Signal, tuple[Any, str, str, str]] = {
    Signal.TRACES: (ExportTraceServiceRequest, "resource_spans", "scope_spans", "spans"),
    Signal.LOGS: (ExportLogsServiceRequest, "resource_logs", "scope_logs", "log_records"),
}


@dataclass(slots=True, frozen=True)
class ExportItem:
    """A span or a log record, with the messages that hold its resource and its scope."""

    block: Any
    scope: Any
    message: Any

    def digest(self) -> bytes:
        return sha256(self.block.resource.SerializeToString() + self.message.SerializeToString()).digest()


def items_of(signal: Signal, payload: bytes) -> list[ExportItem]:
    request_type, resources, scopes, items = _SHAPES[signal]
    return [
        ExportItem(block, scope, message)
        for block in getattr(request_type.FromString(payload), resources)
        for scope in getattr(block, scopes)
        for message in getattr(scope, items)
    ]


def request_of(signal: Signal, chosen: Sequence[ExportItem]) -> bytes:
    request_type, resources, scopes, items = _SHAPES[signal]
    request = request_type()
    for _, group in groupby(chosen, lambda item: id(item.scope)):
        first, *others = group
        block = getattr(request, resources).add(resource=first.block.resource, schema_url=first.block.schema_url)
        scope = getattr(block, scopes).add(scope=first.scope.scope, schema_url=first.scope.schema_url)
        getattr(scope, items).extend(item.message for item in (first, *others))
    return bytes(request.SerializeToString())

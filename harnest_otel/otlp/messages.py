"""What the two signals' export requests have in common, and the limits on a request."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from harnest_otel.model import InputError, Signal

Request = ExportTraceServiceRequest | ExportLogsServiceRequest
Item = Span | LogRecord

REQUESTS: dict[Signal, type[Request]] = {
    Signal.TRACES: ExportTraceServiceRequest,
    Signal.LOGS: ExportLogsServiceRequest,
}
FIELD_NAMES = {
    Signal.TRACES: ("resource_spans", "scope_spans", "spans"),
    Signal.LOGS: ("resource_logs", "scope_logs", "log_records"),
}

MAX_REQUEST_BYTES = 64 * 2**20
MAX_REQUEST_ITEMS = 200_000
"""Spans or log records. Each costs a few hundred bytes of memory, however short it is on the wire."""
TOO_MANY_BYTES = f"more than {MAX_REQUEST_BYTES >> 20} MiB in one request; send smaller batches"
TOO_MANY_ITEMS = f"more than {MAX_REQUEST_ITEMS:,} spans or log records in one request; send smaller batches"


class TooLarge(InputError):
    """A request is past a stated limit of size."""


class Rejection(StrEnum):
    """Why one span or log record was refused while its batch was taken."""

    INVALID_ID = "invalid_id"
    MALFORMED = "malformed"
    TOO_DEEP = "too_deep"
    TOO_LARGE = "too_large"


_STAND_INS = {reason.encode(): reason for reason in Rejection}


def stand_in(signal: Signal, reason: Rejection) -> Item:
    """Takes the place of an item that could not be decoded, so that every refusal is counted in one place.

    Its trace id is the reason, and no reason has the length of a valid id.
    """
    return (Span if signal is Signal.TRACES else LogRecord)(trace_id=reason.encode())


def rejection(trace_id: bytes) -> Rejection:
    """Why an item whose ids are not valid was refused."""
    return _STAND_INS.get(trace_id, Rejection.INVALID_ID)


def scopes(request: Request) -> Iterator[tuple[Any, Iterator[tuple[Any, Any]]]]:
    """Each resource's block, with its scopes' blocks and their items."""
    if isinstance(request, ExportTraceServiceRequest):
        return ((block, ((scope, scope.spans) for scope in block.scope_spans)) for block in request.resource_spans)
    return ((block, ((scope, scope.log_records) for scope in block.scope_logs)) for block in request.resource_logs)

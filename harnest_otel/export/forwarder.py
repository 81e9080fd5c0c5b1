"""Sends export requests to the trace backend, once. Queueing and retrying are the outbox's business."""

import ssl
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlsplit

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harnest_otel.config import Forward
from harnest_otel.config.headers import headers_from
from harnest_otel.export.transports import GrpcTransport, HttpTransport, Target, Transport
from harnest_otel.model import ConfigError, Signal

HEADERS_VARIABLE = "HARNEST_OTEL_FORWARD_HEADERS"

MAX_PART_BYTES = 4_000_000
"""Just under the 4 MiB that gRPC servers take by default."""
_MIN_PART_BYTES = 2**16
"""A backend that finds this too large is refusing for another reason, and smaller parts would only flood it."""
_MAX_RETRY_AFTER_SECONDS = 300

_SHAPES: dict[Signal, tuple[Any, str, str, str]] = {
    Signal.TRACES: (ExportTraceServiceRequest, "resource_spans", "scope_spans", "spans"),
    Signal.LOGS: (ExportLogsServiceRequest, "resource_logs", "scope_logs", "log_records"),
}


@dataclass(slots=True, frozen=True)
class Delivery:
    status: Literal["delivered", "retry", "rejected"]
    rejected_items: int = 0
    """Spans or log records that the backend refused for good. With `delivered`, it took the others."""
    detail: str = ""
    """Safe to log."""
    retry_after: float | None = None
    """Seconds, when the backend asked for a delay."""


class Forwarder:
    def __init__(self, config: Forward, timeout_seconds: float = 10) -> None:
        """Contacts nothing yet. Raises ConfigError."""
        headers = headers_from(HEADERS_VARIABLE)
        if config.ca_file:
            try:
                ssl.create_default_context(cafile=config.ca_file)
            except OSError as error:
                raise ConfigError(f"forward.ca_file: no certificate in {config.ca_file}: {error.strerror}") from error
        transport = GrpcTransport if config.protocol == "grpc" else HttpTransport
        self._transports: dict[Signal, Transport] = {}
        implied_scheme = "https" if config.ca_file else "http"
        for signal, endpoint in ((Signal.TRACES, config.endpoint), (Signal.LOGS, config.logs_endpoint)):
            if endpoint:
                url = urlsplit(endpoint if "://" in endpoint else f"{implied_scheme}://{endpoint}")
                self._transports[signal] = transport(Target(signal, url, headers, config.ca_file, timeout_seconds))

    def send(self, signal: Signal, payload: bytes) -> Delivery:
        """Never raises. A large payload goes in parts, so after `retry` the backend may get some of it twice."""
        if not payload:
            return Delivery("delivered")
        if signal not in self._transports:
            return Delivery("rejected", _count(signal, payload), f"no endpoint is set for {signal}")
        if len(payload) > MAX_PART_BYTES and _count(signal, payload) > 1:
            return self._send_halves(signal, payload)
        answer = self._transports[signal].send(payload)
        if answer.verdict == "retry":
            delay = answer.retry_after and min(max(answer.retry_after, 0), _MAX_RETRY_AFTER_SECONDS)
            return Delivery("retry", 0, answer.detail, delay)
        if answer.verdict == "delivered":
            return Delivery("delivered", answer.rejected_items, answer.detail)
        items = _count(signal, payload)
        if answer.verdict == "too_large" and items > 1 and len(payload) > _MIN_PART_BYTES:
            return self._send_halves(signal, payload)
        return Delivery("rejected", items, answer.detail)

    def close(self) -> None:
        for transport in self._transports.values():
            transport.close()

    def _send_halves(self, signal: Signal, payload: bytes) -> Delivery:
        total, halves = _count(signal, payload), []
        for start, stop in ((0, total // 2), (total // 2, total)):
            halves.append(self.send(signal, _part(signal, payload, start, stop)))
            if halves[-1].status == "retry":
                return halves[-1]
        first, second = halves
        status = first.status if first.status == second.status else "delivered"
        return Delivery(status, first.rejected_items + second.rejected_items, first.detail or second.detail)


def _count(signal: Signal, payload: bytes) -> int:
    request_type, resources, scopes, items = _SHAPES[signal]
    blocks = getattr(request_type.FromString(payload), resources)
    return sum(len(getattr(scope, items)) for block in blocks for scope in getattr(block, scopes))


def _part(signal: Signal, payload: bytes, start: int, stop: int) -> bytes:
    """The request with only its items from `start` up to `stop`, under their own resources and scopes."""
    request_type, resources, scopes, items = _SHAPES[signal]
    part, seen = request_type(), 0
    for block in getattr(request_type.FromString(payload), resources):
        kept = []
        for scope in getattr(block, scopes):
            listed = getattr(scope, items)
            first, last, seen = max(0, start - seen), max(0, stop - seen), seen + len(listed)
            if chosen := listed[first:last]:
                kept.append(type(scope)(scope=scope.scope, schema_url=scope.schema_url, **{items: chosen}))
        if kept:
            getattr(part, resources).add(resource=block.resource, schema_url=block.schema_url, **{scopes: kept})
    return bytes(part.SerializeToString())

"""OTLP over gRPC."""

from collections.abc import AsyncIterator
from typing import Any

import grpc

from harnest_otel.model import Signal
from harnest_otel.otlp.admission import AdmissionLimits, TooSlow
from harnest_otel.otlp.intake import Intake
from harnest_otel.otlp.messages import MAX_REQUEST_BYTES, TOO_MANY_BYTES, TooLarge
from harnest_otel.otlp.protobuf import parse_protobuf
from harnest_otel.otlp.reception import QUEUED_HEADER, RETRY_INFO, Reception, Refused, Tokens

_SERVICES = {
    Signal.TRACES: "opentelemetry.proto.collector.trace.v1.TraceService",
    Signal.LOGS: "opentelemetry.proto.collector.logs.v1.LogsService",
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Otherwise a second service on the same port would start, and take half of the traffic unnoticed.
    ("grpc.so_reuseport", 0),
    ("grpc.server_handshake_timeout_ms", 30_000),
    # The Collector's exporter can be set to ping an idle connection this often.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    # A client looks a name up again only when it loses a connection, so otherwise a new replica would get nothing.
    ("grpc.max_connection_age_ms", 30_000),
]
_DEADLINE_SLACK_SECONDS = 0.2
_UNREAD_BYTES = 2**19
"""What a call is taken to hold until its message is whole, since the library does not tell its length before."""


def grpc_server(intake: Intake, tokens: Tokens, limits: AdmissionLimits | None = None) -> grpc.aio.Server:
    """Call it on the running event loop. The server has no port yet, and is not started."""
    reception = Reception("grpc", intake, tokens, limits or AdmissionLimits())
    handlers = [
        grpc.method_handlers_generic_handler(service, {"Export": _export_handler(reception, signal)})
        for signal, service in _SERVICES.items()
    ]
    return grpc.aio.server(handlers=handlers, options=_OPTIONS)


def _export_handler(reception: Reception, signal: Signal) -> Any:
    async def export(messages: AsyncIterator[bytes], context: grpc.aio.ServicerContext[bytes, bytes]) -> bytes:
        metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        try:
            authorization = metadata.get("authorization", "").encode(errors="replace")
            with reception.admit(authorization, queued=QUEUED_HEADER in metadata) as claim:
                async with claim.arriving():
                    claim.take(_UNREAD_BYTES)
                    body: Any = await context.read()
                if not isinstance(body, bytes):
                    raise _withheld(context.time_remaining())
                claim.take(max(0, len(body) - _UNREAD_BYTES))
                return (await reception.accept(signal, body, parse_protobuf)).SerializeToString()
        except Exception as error:  # noqa: BLE001
            refused = reception.refuse(error)
        return await context.abort(_CODES[refused.status.code], refused.status.message, _trailers(refused))

    # The same on the wire as a unary method, but called before the message is read, so a refusal costs nothing.
    return grpc.stream_unary_rpc_method_handler(export)


def _withheld(seconds_left: float | None) -> Exception:
    """The library gives no message, and no reason, when it is over the limit or its sender stopped waiting."""
    if seconds_left is not None and seconds_left < _DEADLINE_SLACK_SECONDS:
        return TooSlow("the request did not arrive before its sender's deadline")
    return TooLarge(TOO_MANY_BYTES)


def _trailers(refused: Refused) -> tuple[tuple[str, bytes], ...]:
    details = ("grpc-status-details-bin", refused.status.SerializeToString())
    # Python's exporter looks for the delay only under this key.
    return (details, ("google.rpc.retryinfo-bin", RETRY_INFO.SerializeToString())) if refused.retry else (details,)

"""OTLP over HTTP."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from harnest_otel.model import Signal
from harnest_otel.otlp.admission import AdmissionLimits, AdmittedRequest
from harnest_otel.otlp.compression import ENCODINGS
from harnest_otel.otlp.intake import Intake
from harnest_otel.otlp.json_form import parse_json
from harnest_otel.otlp.messages import MAX_REQUEST_BYTES, TOO_MANY_BYTES, TooLarge
from harnest_otel.otlp.protobuf import parse_protobuf
from harnest_otel.otlp.reception import QUEUED_HEADER, RETRY_SECONDS, Reception, Refusal, Refused, Tokens
from harnest_otel.otlp.score_body import MAX_BODY_BYTES, TOO_MANY_SCORES

Event = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
App = Callable[[Event, Receive, Send], Awaitable[None]]

MAX_HEADER_BYTES = 64 * 2**10

_JSON, _PROTOBUF = b"application/json", b"application/x-protobuf"
_PARSERS = {_PROTOBUF: parse_protobuf, b"application/protobuf": parse_protobuf, _JSON: parse_json}
_SIGNALS = {"/v1/traces": Signal.TRACES, "/v1/logs": Signal.LOGS}
_SCORES = "/v1/scores"
_RETRY_AFTER = (b"retry-after", b"%d" % RETRY_SECONDS)
_REFUSAL_HEADERS = {
    Refusal.UNAUTHENTICATED: [(b"www-authenticate", b"Bearer")],
    Refusal.WRONG_METHOD: [(b"allow", b"POST")],
    Refusal.TOO_SLOW: [(b"connection", b"close")],
}


def http_app(intake: Intake, tokens: Tokens, limits: AdmissionLimits | None = None) -> App:
    """An ASGI app. Serve it with `TimedProtocol`."""
    reception = Reception("http", intake, tokens, limits or AdmissionLimits())

    async def app(scope: Event, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        headers = dict(scope["headers"])
        content_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        try:
            status, extra, reply = 200, [], await _export(reception, scope, headers, content_type, receive)
        except _Disconnected:
            return
        except Exception as error:  # noqa: BLE001
            refused = reception.refuse(error)
            status, reply = refused.http_status, refused.status
            extra = [_RETRY_AFTER] if refused.retry else _REFUSAL_HEADERS.get(refused.reason, [])
        # Whoever sent neither format is most likely a person with curl.
        reply_type = content_type if content_type in _PARSERS else _JSON
        body = reply if isinstance(reply, bytes) else _encoded(reply, reply_type)
        sent = [(b"content-type", reply_type), (b"content-length", b"%d" % len(body)), *extra]
        await send({"type": "http.response.start", "status": status, "headers": sent})
        await send({"type": "http.response.body", "body": body})

    return app


def _encoded(reply: Message, content_type: bytes) -> bytes:
    return MessageToJson(reply, indent=None).encode() if content_type == _JSON else reply.SerializeToString()


class _Disconnected(Exception):
    pass


async def _export(
    reception: Reception, scope: Event, headers: dict[bytes, bytes], content_type: bytes, receive: Receive
) -> Message | bytes:
    encoding = headers.get(b"content-encoding", b"").decode("latin-1").strip().lower() or "identity"
    if not (signal := _SIGNALS.get(path := scope["path"].rstrip("/"))) and path != _SCORES:
        raise Refused(Refusal.NOT_FOUND, "send traces to /v1/traces, logs to /v1/logs and scores to /v1/scores")
    if scope["method"] != "POST":
        raise Refused(Refusal.WRONG_METHOD, "OTLP takes only POST")
    # Any web page could post a form here, but a browser asks before it posts JSON.
    if signal is None and content_type != _JSON:
        raise Refused(Refusal.UNSUPPORTED, "the Content-Type must be application/json")
    if content_type not in _PARSERS:
        raise Refused(Refusal.UNSUPPORTED, "the Content-Type must be application/x-protobuf or application/json")
    if encoding not in ("identity", *ENCODINGS):
        raise Refused(Refusal.UNSUPPORTED, "the Content-Encoding must be gzip, zstd or none")
    if int(headers.get(b"content-length", 0)) > (MAX_REQUEST_BYTES if signal else MAX_BODY_BYTES):
        raise TooLarge(TOO_MANY_BYTES if signal else TOO_MANY_SCORES)
    with reception.admit(headers.get(b"authorization", b""), queued=QUEUED_HEADER.encode() in headers) as claim:
        body = await _read(receive, claim)
        if encoding != "identity":
            body = await reception.decompressed(encoding, body, claim)
        if signal is None:
            return await reception.accept_scores(body)
        return await reception.accept(signal, body, _PARSERS[content_type])


async def _read(receive: Receive, claim: AdmittedRequest) -> bytes:
    chunks, size, more = [], 0, True
    async with claim.arriving():
        while more:
            event = await receive()
            if event["type"] == "http.disconnect":
                raise _Disconnected
            chunk, more = event.get("body", b""), event.get("more_body", False)
            if (size := size + len(chunk)) > MAX_REQUEST_BYTES:
                raise TooLarge(TOO_MANY_BYTES)
            claim.take(len(chunk))
            chunks.append(chunk)
    return b"".join(chunks)


class TimedProtocol(HttpToolsProtocol):
    """For uvicorn's `http` setting. By itself it takes headers of any size, and waits for ever for a request's end."""

    seconds = AdmissionLimits().read_seconds + 5
    _deadline: asyncio.TimerHandle | None = None
    _header_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_clock()

    def data_received(self, data: bytes) -> None:
        self._start_clock()
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes = 0
        self._stop_clock()
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        super().connection_lost(exc)

    def _start_clock(self) -> None:
        self._deadline = self._deadline or self.loop.call_later(self.seconds, self.transport.abort)

    def _stop_clock(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

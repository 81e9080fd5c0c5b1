"""What the HTTP and gRPC receivers share: who may send, decoding, and the one place where errors are classified."""

import asyncio
import hmac
import json
import logging
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from hashlib import sha256
from typing import Any, TypeVar

from google.protobuf.duration_pb2 import Duration
from google.rpc import code_pb2
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from harnest_otel.model import InputError, Signal, Unavailable
from harnest_otel.otlp.admission import Admission, AdmissionLimits, AdmittedRequest, TooSlow
from harnest_otel.otlp.compression import decompress, decompressed_size
from harnest_otel.otlp.density import check_density
from harnest_otel.otlp.intake import Intake, Receipt
from harnest_otel.otlp.messages import MAX_REQUEST_BYTES, Request, TooLarge
from harnest_otel.otlp.protobuf import parse_protobuf
from harnest_otel.otlp.score_body import parse_scores

logger = logging.getLogger(__name__)

Response = ExportTraceServiceResponse | ExportLogsServiceResponse
Parse = Callable[[Signal, bytes], Request]
Tokens = Callable[[], Sequence[str]]
"""Gives the tokens that are valid now. With none, anyone may send."""
Value = TypeVar("Value")

RETRY_SECONDS = 1
"""Exporters give up after about ten seconds in all, and drop the batch at once when told to wait longer."""
RETRY_INFO = RetryInfo(retry_delay=Duration(seconds=RETRY_SECONDS))
QUEUED_HEADER = "x-harnest-queued"
"""A sender that has a queue sets this. A Collector would otherwise drop all of its queue over a wrong token."""

_INLINE_BYTES = 128 * 2**10
"""A smaller body takes less time to decode than to hand to a thread."""
_INLINE_CONTENT_BYTES = 2 * 2**20
_UNMEASURED_BYTES = 8 * 2**20
"""A body that grows past this is measured before it is decompressed, so that a bomb is never held."""
_TRIES_WHILE_OTHERS_PASS, _MOST_TRIES = 3, 20
_MOST_FAILED_REQUESTS = 1000


class Refusal(StrEnum):
    """Why a whole request was refused. The list is closed because it is a Prometheus label."""

    UNAUTHENTICATED = "unauthenticated"
    NOT_FOUND = "not_found"
    WRONG_METHOD = "wrong_method"
    UNSUPPORTED = "unsupported"
    UNDECODABLE = "undecodable"
    TOO_LARGE = "too_large"
    TOO_SLOW = "too_slow"
    UNAVAILABLE = "unavailable"
    INTERNAL = "internal"


# Some senders drop a batch on 429, so every passing trouble is answered in this way.
_TRY_AGAIN = (503, code_pb2.UNAVAILABLE)
_CODES = {
    Refusal.UNAUTHENTICATED: (401, code_pb2.UNAUTHENTICATED),
    Refusal.NOT_FOUND: (404, code_pb2.UNIMPLEMENTED),
    Refusal.WRONG_METHOD: (405, code_pb2.UNIMPLEMENTED),
    Refusal.UNSUPPORTED: (415, code_pb2.INVALID_ARGUMENT),
    Refusal.UNDECODABLE: (400, code_pb2.INVALID_ARGUMENT),
    Refusal.TOO_LARGE: (413, code_pb2.RESOURCE_EXHAUSTED),
    Refusal.TOO_SLOW: (408, code_pb2.DEADLINE_EXCEEDED),
    Refusal.UNAVAILABLE: _TRY_AGAIN,
    Refusal.INTERNAL: (500, code_pb2.INTERNAL),
}


class Refused(Exception):
    def __init__(self, reason: Refusal, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.http_status, code = _TRY_AGAIN if retry else _CODES[reason]
        self.retry = code == code_pb2.UNAVAILABLE
        self.status = Status(code=code, message=message)
        if self.retry:
            self.status.details.add().Pack(RETRY_INFO)


class Reception:
    def __init__(self, transport: str, intake: Intake, tokens: Tokens, limits: AdmissionLimits) -> None:
        self._transport, self._intake = transport, intake
        self._tokens = tokens
        self._admission = Admission(limits)
        self._threads = ThreadPoolExecutor(4, thread_name_prefix=f"otlp-{transport}")
        self._accepted = 0
        self._failed: dict[bytes, tuple[int, int]] = {}
        """By a request's digest, how often it has met a fault of ours, and how many had been accepted before."""

    def admit(self, authorization: bytes, *, queued: bool) -> AdmittedRequest:
        """Called before the body is read."""
        if tokens := self._tokens():
            scheme, _, given = authorization.partition(b" ")
            known = any(hmac.compare_digest(given.strip(), token.encode()) for token in tokens)
            if not known or scheme.lower() != b"bearer":
                advice = "send the OTLP token as `Authorization: Bearer <token>`"
                raise Refused(Refusal.UNAUTHENTICATED, advice, retry=queued)
        self._intake.check_room()
        return AdmittedRequest(self._admission)

    async def decompressed(self, encoding: str, body: bytes, claim: AdmittedRequest) -> bytes:
        try:
            if len(body) <= _INLINE_BYTES:
                content = decompress(encoding, body, _INLINE_CONTENT_BYTES)
            else:
                content = await self._in_thread(decompress, encoding, body, _UNMEASURED_BYTES)
        except TooLarge:
            claim.take(await self._in_thread(decompressed_size, encoding, body, MAX_REQUEST_BYTES))
            return await self._in_thread(decompress, encoding, body, MAX_REQUEST_BYTES)
        claim.take(len(content))
        return content

    async def accept(self, signal: Signal, body: bytes, parse: Parse) -> Response:
        try:
            response = await self._accept(signal, body, parse)
        except Exception as error:
            refused = _classified(error)
            if refused.reason is Refusal.INTERNAL and self._keeps_failing(body):
                raise Refused(Refusal.INTERNAL, "this request meets an internal error each time") from error
            raise refused from error
        self._accepted += 1
        return response

    async def accept_scores(self, body: bytes) -> bytes:
        scores = parse_scores(body) if len(body) <= _INLINE_BYTES else await self._in_thread(parse_scores, body)
        return json.dumps({"accepted": len(scores), "unknown_names": await self._intake.accept_scores(scores)}).encode()

    def _keeps_failing(self, body: bytes) -> bool:
        """A Collector retries for ever, and ten such requests would stop it. A fault that hits all gets longer."""
        digest = sha256(body).digest()
        tries, accepted_before = self._failed.pop(digest, (0, self._accepted))
        self._failed[digest] = tries + 1, accepted_before
        if len(self._failed) > _MOST_FAILED_REQUESTS:
            del self._failed[next(iter(self._failed))]
        return tries + 1 >= (_TRIES_WHILE_OTHERS_PASS if self._accepted > accepted_before else _MOST_TRIES)

    async def _accept(self, signal: Signal, body: bytes, parse: Parse) -> Response:
        if parse is parse_protobuf and len(body) > _UNMEASURED_BYTES:
            await self._in_thread(check_density, signal, body)
        request = parse(signal, body) if len(body) <= _INLINE_BYTES else await self._in_thread(parse, signal, body)
        protobuf = body if parse is parse_protobuf else None
        return _response(signal, await self._intake.accept(signal, request, len(body), protobuf))

    def refuse(self, error: Exception) -> Refused:
        """Classifies any error, and counts it."""
        refused = _classified(error)
        self._intake.refused(self._transport, refused.reason.value)
        return refused

    async def _in_thread(self, work: Callable[..., Value], *arguments: Any) -> Value:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)


def _classified(error: Exception) -> Refused:
    if isinstance(error, Refused):
        return error
    if isinstance(error, InputError):
        return Refused(Refusal.TOO_LARGE if isinstance(error, TooLarge) else Refusal.UNDECODABLE, str(error))
    if isinstance(error, TooSlow):
        return Refused(Refusal.TOO_SLOW, str(error))
    if isinstance(error, Unavailable):
        return Refused(Refusal.UNAVAILABLE, str(error) or "try again shortly")
    # The error's own message may quote a trace, so only its type and place are logged.
    place = "".join(traceback.format_tb(error.__traceback__))
    logger.error("A request failed with %s\n%s", type(error).__name__, place)
    return Refused(Refusal.INTERNAL, "an internal error; try again shortly", retry=True)


def _response(signal: Signal, receipt: Receipt) -> Response:
    response: Any = ExportTraceServiceResponse() if signal is Signal.TRACES else ExportLogsServiceResponse()
    if receipt.rejected or receipt.message:
        response.partial_success.error_message = receipt.message
        counter = "rejected_spans" if signal is Signal.TRACES else "rejected_log_records"
        setattr(response.partial_success, counter, receipt.rejected)
    typed: Response = response
    return typed

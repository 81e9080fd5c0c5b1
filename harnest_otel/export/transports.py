"""One OTLP request over HTTP or gRPC, and what the answer means.

The specification lets a sender drop all but a few refusals. We keep whatever was refused for a cause other than its
content, such as a token, an address or a rate limit, since someone can put that right.
"""

import gzip
import re
import ssl
from typing import Literal

import grpc
import httpx
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from harnest_otel.export.backend import BackendAnswer, Target
from harnest_otel.export.encoding import SCOPE
from harnest_otel.model import Signal

_USER_AGENT = f"{SCOPE.name}/{SCOPE.version}"
_MAX_REPLY_BYTES = 4 * 2**20
_RETRYABLE_HTTP = {401, 402, 403, 404, 405, 407, 408, 415, 421, 429, 501, 502, 503, 504}
_RETRYABLE_GRPC = {"CANCELLED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"}
_MISCONFIGURED_GRPC = {"UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED", "NOT_FOUND"}
_TOO_LARGE_GRPC = re.compile("larger than max|exceeds maximum size|message length too large")
"""These are the words of gRPC's own libraries, which use the same code as a rate limit does."""
_METHODS = {
    Signal.TRACES: "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    Signal.LOGS: "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}


class HttpTransport:
    def __init__(self, target: Target) -> None:
        path = target.url.path.rstrip("/").removesuffix("/v1/traces").removesuffix("/v1/logs")
        self._url = target.url._replace(path=f"{path}/v1/{target.signal}").geturl()
        headers = httpx.Headers({"user-agent": _USER_AGENT})
        headers.update(target.headers)
        headers.update(
            {"content-type": "application/x-protobuf", "content-encoding": "gzip", "accept-encoding": "identity"}
        )
        self._client = httpx.Client(
            headers=headers,
            verify=ssl.create_default_context(cafile=target.ca_file),
            timeout=target.timeout_seconds,
            # A redirect would take the traces and the headers to a host that the user did not name.
            follow_redirects=False,
        )

    def send(self, payload: bytes) -> BackendAnswer:
        try:
            with self._client.stream("POST", self._url, content=gzip.compress(payload, compresslevel=1)) as response:
                reply = bytearray()
                for chunk in response.iter_raw():
                    reply += chunk
                    if len(reply) > _MAX_REPLY_BYTES:
                        break
        except httpx.HTTPError as error:
            cause = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
            return BackendAnswer(_verdict_on_silence(error), f"no answer from the backend: {cause}")
        return _http_answer(response, bytes(reply))

    def close(self) -> None:
        self._client.close()


def _verdict_on_silence(error: httpx.HTTPError) -> Literal["hung_up", "timeout", "retry"]:
    if isinstance(error, httpx.ReadError | httpx.WriteError | httpx.RemoteProtocolError):
        return "hung_up"
    return "timeout" if isinstance(error, httpx.ReadTimeout | httpx.WriteTimeout) else "retry"


def _http_answer(response: httpx.Response, reply: bytes) -> BackendAnswer:
    detail = f"HTTP {response.status_code}"
    if response.is_success:
        if response.headers.get("content-type", "").startswith("text/html"):
            return BackendAnswer("retry", f"{detail} with a web page: the endpoint is not an OTLP receiver")
        return _taken(reply)
    if response.status_code in _RETRYABLE_HTTP:
        delay = response.headers.get("retry-after", "")
        return BackendAnswer("retry", detail, retry_after=float(delay) if delay.isdecimal() else None)
    if response.is_redirect:
        return BackendAnswer("retry", f"{detail}: redirects are not followed, so name the final address")
    return BackendAnswer("too_large" if response.status_code == 413 else "rejected", detail)


class GrpcTransport:
    def __init__(self, target: Target) -> None:
        secure = target.url.scheme == "https"
        address = target.url.netloc if target.url.port else f"{target.url.netloc}:{443 if secure else 4317}"
        # By default the library waits up to two minutes before it looks for a backend that was away.
        options = [("grpc.primary_user_agent", _USER_AGENT), ("grpc.max_reconnect_backoff_ms", 2000)]
        if secure:
            credentials = grpc.ssl_channel_credentials(target.ca_file.read_bytes() if target.ca_file else None)
            self._channel = grpc.secure_channel(address, credentials, options, grpc.Compression.Gzip)
        else:
            self._channel = grpc.insecure_channel(address, options, grpc.Compression.Gzip)
        self._export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_METHODS[target.signal])
        self._metadata = tuple((name.lower(), value) for name, value in target.headers.items())
        self._timeout = target.timeout_seconds

    def send(self, payload: bytes) -> BackendAnswer:
        try:
            return _taken(self._export(payload, timeout=self._timeout, metadata=self._metadata))
        except grpc.RpcError as error:
            return _grpc_answer(error)

    def close(self) -> None:
        self._channel.close()


def _grpc_answer(error: grpc.RpcError) -> BackendAnswer:
    code, delay = error.code().name, _grpc_delay(error)
    detail = f"gRPC {code}"
    if code in ("RESOURCE_EXHAUSTED", "OUT_OF_RANGE") and _TOO_LARGE_GRPC.search(error.details() or ""):
        return BackendAnswer("too_large", detail)
    if code == "RESOURCE_EXHAUSTED":
        return BackendAnswer("exhausted", detail, retry_after=delay)
    if code == "DEADLINE_EXCEEDED":
        return BackendAnswer("timeout", detail)
    return BackendAnswer(
        "retry" if code in _RETRYABLE_GRPC | _MISCONFIGURED_GRPC else "rejected", detail, retry_after=delay
    )


def _grpc_delay(error: grpc.RpcError) -> float | None:
    trailers: dict[str, bytes] = dict(error.trailing_metadata() or ())  # type: ignore[arg-type]
    try:
        details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
        packed = (detail.value for detail in details if detail.TypeName() == RetryInfo.DESCRIPTOR.full_name)
        info = next(packed, trailers.get("google.rpc.retryinfo-bin"))
        return None if info is None else float(RetryInfo.FromString(info).retry_delay.ToMilliseconds() / 1000)
    except (DecodeError, ValueError):
        return None


def _taken(reply: bytes) -> BackendAnswer:
    """Both signals' replies have the same fields. Some backends answer in JSON, which counts as whole success."""
    try:
        rejected = max(0, ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans)
    except DecodeError:
        rejected = 0
    return BackendAnswer("delivered", f"the backend refused {rejected} of the items" if rejected else "", rejected)

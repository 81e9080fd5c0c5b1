"""Sends a workload: as fast as it is answered, or at a set rate however it is answered."""

import http.client
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, Protocol

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from benchmarks.workload import Workload

from .server import HOST, Server

Transport = Literal["HTTP", "gRPC"]

_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_PATIENCE_SECONDS = 120
_MOST_IN_FLIGHT = 32


class Export(Protocol):
    def __call__(self, body: bytes) -> bool:
        """False when told to try again later. Raises on any other answer but full success."""


@dataclass(frozen=True)
class Answer:
    taken: bool
    sent_at: float
    """On the monotonic clock."""
    seconds: float


def send_all(server: Server, workload: Workload, requests: int, transport: Transport = "HTTP") -> None:
    send_bodies(server, (workload.request(next(server.numbers)) for _ in range(requests)), transport)


def send_bodies(server: Server, bodies: Iterable[bytes], transport: Transport = "HTTP") -> None:
    """On one connection. A refusal is followed by another try, as a sender's would be."""
    with connect(server, transport) as export:
        for body in bodies:
            while not export(body):
                time.sleep(1)


def send_at_rate(server: Server, workload: Workload, spans_per_second: float, seconds: float) -> list[Answer]:
    """What is refused is not sent again, so the offered load stays as it was set."""
    own, connections = threading.local(), []

    def send(number: int) -> Answer:
        if not hasattr(own, "export"):
            own.export = _Http(server)
            connections.append(own.export)
        body = workload.request(number)
        began = time.monotonic()
        return Answer(own.export(body), began, time.monotonic() - began)

    gap, began, sent = workload.spans / spans_per_second, time.monotonic(), []
    with ThreadPoolExecutor(_MOST_IN_FLIGHT) as senders:
        for index in range(round(seconds / gap)):
            time.sleep(max(0.0, began + index * gap - time.monotonic()))
            sent.append(senders.submit(send, next(server.numbers)))
    for connection in connections:
        connection.close()
    return [each.result() for each in sent]


@contextmanager
def connect(server: Server, transport: Transport) -> Iterator[Export]:
    sender = _Http(server) if transport == "HTTP" else _Grpc(server)
    try:
        yield sender
    finally:
        sender.close()


class _Http:
    def __init__(self, server: Server) -> None:
        self._connection = http.client.HTTPConnection(HOST, server.http_port, timeout=_PATIENCE_SECONDS)
        self._headers = {"Content-Type": "application/x-protobuf", **server.headers}

    def __call__(self, body: bytes) -> bool:
        try:
            response = self._post(body)
        except ConnectionError:  # The server had closed the connection as idle.
            self.close()
            response = self._post(body)
        reply = response.read()
        if response.status not in (200, 503):
            raise RuntimeError(f"HTTP {response.status}: {reply[:200]!r}")
        return response.status == 200 and _whole(reply)

    def close(self) -> None:
        self._connection.close()

    def _post(self, body: bytes) -> http.client.HTTPResponse:
        self._connection.request("POST", "/v1/traces", body, self._headers)
        return self._connection.getresponse()


class _Grpc:
    def __init__(self, server: Server) -> None:
        self._channel = grpc.insecure_channel(f"{HOST}:{server.grpc_port}", [("grpc.enable_http_proxy", 0)])
        self._export = self._channel.unary_unary(_EXPORT)

    def __call__(self, body: bytes) -> bool:
        try:
            return _whole(self._export(body, timeout=_PATIENCE_SECONDS, wait_for_ready=True))
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                return False
            raise

    def close(self) -> None:
        self._channel.close()


def _whole(reply: bytes) -> bool:
    lost = ExportTraceServiceResponse.FromString(reply).partial_success
    if lost.rejected_spans:
        raise RuntimeError(f"{lost.rejected_spans} spans were rejected: {lost.error_message}")
    return True

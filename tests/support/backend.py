"""A loopback OTLP backend, over HTTP and gRPC, that records what it gets and can be made to refuse."""

import gzip
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from google.protobuf.duration_pb2 import Duration
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from harnest_otel.otlp.decode import decode_logs, decode_spans

REQUESTS = {"traces": ExportTraceServiceRequest, "logs": ExportLogsServiceRequest}
SERVICES = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}
GRPC_CODES = {
    0: grpc.StatusCode.RESOURCE_EXHAUSTED,
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.UNIMPLEMENTED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}


@dataclass
class Received:
    signal: str
    request: object
    headers: dict


class Backend:
    """Use it with `with`, and point `forward.endpoint` at `url(protocol)`.

    Set `status` to an HTTP status to refuse everything (gRPC answers its equivalent), and back to 200 to recover.
    `spans()` and `logs()` give what it took, as the model's types; `received` has the raw requests.
    """

    def __init__(self, certificate=None):
        """`certificate` is a trustme leaf, for TLS."""
        self.status = 200
        self.retry_after = None
        self.reply_headers = {}
        self.rejected_items = 0
        self.max_bytes = None
        self.too_large_status = 413
        """With 0, HTTP closes the connection and gRPC answers RESOURCE_EXHAUSTED with no cause."""
        self.delay_seconds = 0
        self.attempts = 0
        self.received = []
        self._certificate = certificate

    def url(self, protocol="http/protobuf"):
        port = self._grpc_port if protocol == "grpc" else self._http.server_port
        return f"{'https' if self._certificate else 'http'}://127.0.0.1:{port}"

    def spans(self):
        return [span for got in list(self.received) if got.signal == "traces" for span in decode_spans(got.request)]

    def logs(self):
        return [record for got in list(self.received) if got.signal == "logs" for record in decode_logs(got.request)]

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.backend = self
        handlers = [
            grpc.method_handlers_generic_handler(service, {"Export": self._grpc_handler(signal)})
            for signal, service in SERVICES.items()
        ]
        self._grpc = grpc.server(ThreadPoolExecutor(4), handlers)
        if self._certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._certificate.configure_cert(context)
            self._http.socket = context.wrap_socket(self._http.socket, server_side=True)
            pair = (self._certificate.private_key_pem.bytes(), self._certificate.cert_chain_pems[0].bytes())
            self._grpc_port = self._grpc.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([pair]))
        else:
            self._grpc_port = self._grpc.add_insecure_port("127.0.0.1:0")
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()
        self._grpc.start()
        return self

    def __exit__(self, *exception):
        self._grpc.stop(None).wait()
        self._http.shutdown()
        self._http.server_close()

    def take(self, signal, body, headers):
        self.attempts += 1
        time.sleep(self.delay_seconds)
        status = self.too_large_status if self.max_bytes and len(body) > self.max_bytes else self.status
        reply = ExportTraceServiceResponse()
        if status == 200:
            self.received.append(Received(signal, REQUESTS[signal].FromString(body), headers))
            if self.rejected_items:
                reply.partial_success.rejected_spans = self.rejected_items
        return status, reply.SerializeToString()

    def _grpc_handler(self, signal):
        def export(body, context):
            status, reply = self.take(signal, body, dict(context.invocation_metadata()))
            if status == 200:
                return reply
            if status == 413:
                return context.abort(GRPC_CODES[status], "grpc: received message larger than max")
            if self.retry_after or status == 429:
                details = Status(code=GRPC_CODES[status].value[0], message="refused")
                details.details.add().Pack(RetryInfo(retry_delay=Duration(seconds=self.retry_after or 0)))
                context.set_trailing_metadata([("grpc-status-details-bin", details.SerializeToString())])
            return context.abort(GRPC_CODES.get(status, grpc.StatusCode.INTERNAL), "refused")

        return grpc.unary_unary_rpc_method_handler(export)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # A sender that was killed.
            super().handle()

    def do_POST(self):
        size = int(self.headers["content-length"])
        backend, body = self.server.backend, self.rfile.read(size)
        if len(body) < size:
            return
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        signal = self.path.removeprefix("/v1/")
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, reply = backend.take(signal, body, headers) if signal in REQUESTS else (404, b"")
        if not status:
            self.close_connection = True
            return
        sent = {"content-type": "application/x-protobuf", "content-length": len(reply), **backend.reply_headers}
        if backend.retry_after:
            sent["retry-after"] = backend.retry_after
        self.send_response(status)
        for name, value in sent.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *arguments):
        pass

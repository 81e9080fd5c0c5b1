"""Both receivers on loopback, in front of an intake that only splits."""

import asyncio
import gzip
import json
import socket
import threading
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager

import grpc
import httpx
import pytest
import uvicorn
import zstandard
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc._log_exporter import OTLPLogExporter as GrpcLogExporter
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcSpanExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter as HttpLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from harnest_otel.model import Unavailable
from harnest_otel.otlp.admission import AdmissionLimits
from harnest_otel.otlp.decode import decode_fragments
from harnest_otel.otlp.grpc import grpc_server
from harnest_otel.otlp.http import TimedProtocol, http_app
from harnest_otel.otlp.intake import Receipt
from harnest_otel.otlp.messages import MAX_REQUEST_BYTES
from harnest_otel.otlp.split import Splitter
from tests.support.export_requests import as_json, logs, record, span, traces
from tests.support.programs import eventually

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
PROTOBUF, JSON = "application/x-protobuf", "application/json"
BODY = traces(span()).SerializeToString()


class Receivers:
    def __init__(self):
        self.fragments, self.refusals, self.failures = [], [], []
        self.admitted, self.full = 0, False

    async def accept(self, signal, request_message, size, protobuf):
        if self.failures:
            raise self.failures.pop()
        split = Splitter([b"gen_ai"]).split(signal, request_message)
        self.fragments += split.fragments
        return Receipt(split.rejected.total(), ", ".join(split.rejected))

    def check_room(self):
        if self.full:
            raise Unavailable("the store is behind")
        self.admitted += 1

    def refused(self, transport, reason):
        self.refusals.append((transport, reason))

    def post(self, body=BODY, content_type=PROTOBUF, path="/v1/traces", **headers):
        headers = {"content-type": content_type} | {name.replace("_", "-"): text for name, text in headers.items()}
        return httpx.post(self.http + path, content=body, headers=headers, timeout=30, verify=False)

    def call(self, body=BODY, **options):
        """The reply, or the error."""
        with grpc.insecure_channel(self.grpc) as channel:
            try:
                return ExportTraceServiceResponse.FromString(channel.unary_unary(EXPORT)(body, timeout=30, **options))
            except grpc.RpcError as error:
                return error

    def stalled(self, sent, declared=10**6):
        """A connection that sends the start of a request and then nothing."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=20)
        head = f"POST /v1/traces HTTP/1.1\r\nhost: x\r\ncontent-type: {PROTOBUF}\r\ncontent-length: {declared}\r\n\r\n"
        connection.sendall(head.encode() + bytes(sent))
        return closing(connection)


@contextmanager
def serving(tokens=tuple, limits=None):
    receivers, ready = Receivers(), Future()
    app = http_app(receivers, tokens, limits)
    http = uvicorn.Server(uvicorn.Config(app, http=TimedProtocol, lifespan="off", ws="none", log_config=None))
    listener = socket.create_server(("127.0.0.1", 0))

    async def serve():
        server = grpc_server(receivers, tokens, limits)
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        ready.set_result(port)
        await http.serve([listener])
        await server.stop(None)

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    receivers.port = listener.getsockname()[1]
    receivers.http, receivers.grpc = f"http://127.0.0.1:{receivers.port}", f"127.0.0.1:{ready.result(30)}"
    try:
        yield receivers
    finally:
        http.should_exit = True
        thread.join()


@pytest.fixture
def receivers():
    with serving() as running:
        yield running


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_the_real_exporters_deliver_spans_and_logs_through_an_outage(transport):
    headers = {"authorization": "Bearer sesame"}
    with serving(lambda: ["open", "sesame"]) as receivers:
        if transport == "http":
            span_exporter = HttpSpanExporter(
                f"{receivers.http}/v1/traces", headers=headers, compression=Compression.Gzip
            )
            log_exporter = HttpLogExporter(f"{receivers.http}/v1/logs", headers=headers)
        else:
            span_exporter = GrpcSpanExporter(receivers.grpc, True, headers=headers, compression=grpc.Compression.Gzip)
            log_exporter = GrpcLogExporter(receivers.grpc, True, headers=headers)
        tracing, logging = TracerProvider(), LoggerProvider()
        tracing.add_span_processor(SimpleSpanProcessor(span_exporter))
        logging.add_log_record_processor(SimpleLogRecordProcessor(log_exporter))
        with tracing.get_tracer("app").start_as_current_span("chat", attributes={"gen_ai.request.model": "m"}):
            logging.get_logger("app").emit(event_name="gen_ai.choice", body={"content": "hello"})
            receivers.failures.append(Unavailable("the store is away"))
        tracing.shutdown()
        logging.shutdown()
    (chat,), (choice,) = decode_fragments(receivers.fragments)
    assert (chat.attributes, choice.body) == ({"gen_ai.request.model": "m"}, {"content": "hello"})
    assert (choice.trace_id, choice.span_id) == (chat.trace_id, chat.span_id)
    assert receivers.refusals == [(transport, "unavailable")]


def test_every_format_and_encoding_is_answered_in_its_own_format(receivers):
    large = traces(*(span(1, number, {"gen_ai.text": "x" * 2000}) for number in range(1, 5001)))
    for request in (traces(span()), large):
        bodies = {PROTOBUF: request.SerializeToString(), JSON: json.dumps(as_json(request)).encode()}
        for content_type, body in bodies.items():
            for encoding, compress in {"identity": bytes, "gzip": gzip.compress, "ZSTD": zstandard.compress}.items():
                response = receivers.post(compress(body), f"{content_type}; charset=utf-8", content_encoding=encoding)
                assert (response.status_code, response.headers["content-type"]) == (200, content_type)
                assert response.content == (b"{}" if content_type == JSON else b"")
                assert receivers.fragments.pop().payload == request.SerializeToString()
    assert not receivers.call(large.SerializeToString()).HasField("partial_success")


def test_an_empty_request_is_a_success(receivers):
    assert [receivers.post(*sent).status_code for sent in [(b"",), (b"{}", JSON), (b"", JSON)]] == [200] * 3
    assert receivers.call(b"") == ExportTraceServiceResponse()


def test_partial_success(receivers):
    request = traces(span(0), span(1))
    over_http = ExportTraceServiceResponse.FromString(receivers.post(request.SerializeToString()).content)
    assert over_http == receivers.call(request.SerializeToString())
    assert (over_http.partial_success.rejected_spans, len(receivers.fragments)) == (1, 2)
    document = as_json(logs(record(), record()))
    document["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]["traceId"] = "zz"
    reply = receivers.post(json.dumps(document), JSON, "/v1/logs").json()
    assert reply == {"partialSuccess": {"rejectedLogRecords": "1", "errorMessage": "invalid_id"}}


def test_bad_requests_get_their_status_and_a_cause(receivers):
    undecodable = receivers.post(b"\x0a\xffjunk")
    assert (undecodable.status_code, Status.FromString(undecodable.content).code) == (400, 3)
    assert "not valid JSON" in receivers.post(b"{nope", JSON).json()["message"]
    assert receivers.post(content_encoding="gzip").status_code == 400
    assert receivers.post(zstandard.compress(BODY)[:-4], content_encoding="zstd").status_code == 400
    assert receivers.post(content_encoding="br").status_code == 415
    assert receivers.post(content_type="text/plain").status_code == 415
    assert receivers.post(path="/v1/metrics").status_code == 404
    wrong_method = httpx.get(f"{receivers.http}/v1/traces")
    assert (wrong_method.status_code, wrong_method.headers["allow"]) == (405, "POST")
    assert receivers.call(b"\x0a\xffjunk").code() is grpc.StatusCode.INVALID_ARGUMENT
    assert (len(receivers.refusals), receivers.fragments) == (9, [])


def test_more_than_64_mib_is_refused_before_or_after_decompression(receivers):
    with receivers.stalled(0, MAX_REQUEST_BYTES + 1) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert receivers.post(bytes(2**20) for _ in range(65)).status_code == 413
    for encoding, compress in {"gzip": gzip.compress, "zstd": zstandard.compress}.items():
        assert receivers.post(compress(bytes(2**22)) * 200, content_encoding=encoding).status_code == 413
    assert receivers.refusals == [("http", "too_large")] * 4
    for compression in (None, grpc.Compression.Gzip):
        error = receivers.call(bytes(MAX_REQUEST_BYTES + 1), compression=compression)
        assert error.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "google.rpc.retryinfo-bin" not in dict(error.trailing_metadata())
    assert eventually(lambda: receivers.refusals[5:]) == [("grpc", "too_large")]
    assert receivers.post().status_code == 200


@pytest.mark.parametrize("trouble", ["full", "fault"])
def test_our_own_trouble_asks_for_a_retry_and_logs_no_trace_text(receivers, trouble, caplog):
    receivers.full = trouble == "full"
    receivers.failures += [KeyError(f"private {'words'}")] * 2
    response, error = receivers.post(), receivers.call()
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert error.code() is grpc.StatusCode.UNAVAILABLE
    trailers = dict(error.trailing_metadata())
    assert RetryInfo.FromString(trailers["google.rpc.retryinfo-bin"]).retry_delay.seconds == 1
    for status in (response.content, trailers["grpc-status-details-bin"]):
        assert Status.FromString(status).details[0].Is(RetryInfo.DESCRIPTOR)
    assert "private words" not in caplog.text + response.text
    assert ("KeyError" in caplog.text) == (trouble == "fault")


def test_the_token_is_required_on_both_transports():
    with serving(lambda: ["open", "sesame"]) as receivers:
        for given in ("", "sesame", "Bearer", "Bearer sesam", "Basic sesame"):
            response = receivers.post(authorization=given)
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
            assert receivers.call(metadata=[("authorization", given)]).code() is grpc.StatusCode.UNAUTHENTICATED
        assert receivers.post(authorization="Bearer é".encode()).status_code == 401
        assert receivers.admitted == 0
        assert receivers.post(authorization="bearer sesame").status_code == 200


def test_a_sender_with_a_queue_is_told_to_keep_it_when_its_token_is_wrong():
    with serving(lambda: ["sesame"]) as receivers:
        response = receivers.post(authorization="Bearer old", x_harnest_queued="true")
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        assert receivers.call(metadata=[("x-harnest-queued", "true")]).code() is grpc.StatusCode.UNAVAILABLE
        assert receivers.refusals == [("http", "unauthenticated"), ("grpc", "unauthenticated")]
        assert receivers.admitted == 0


def test_a_request_that_always_meets_a_fault_is_given_up_and_sooner_if_others_pass(receivers):
    def fails(body):
        receivers.failures.append(KeyError())
        return receivers.call(body).code().name

    assert [fails(BODY) for _ in range(20)] == ["UNAVAILABLE"] * 19 + ["INTERNAL"]
    other = traces(span(2)).SerializeToString()
    assert fails(other) == "UNAVAILABLE"
    receivers.call()
    assert [fails(other), fails(other)] == ["UNAVAILABLE", "INTERNAL"]


def test_slow_senders_time_out(monkeypatch):
    monkeypatch.setattr(TimedProtocol, "seconds", 2)
    finished = threading.Event()
    with (
        serving(limits=AdmissionLimits(read_seconds=0.3)) as receivers,
        grpc.insecure_channel(receivers.grpc) as channel,
    ):
        with receivers.stalled(10) as in_body, socket.create_connection(("127.0.0.1", receivers.port), 20) as in_head:
            in_head.sendall(b"POST /v1/traces HTTP/1.1\r\nhost:")
            assert in_body.recv(100).startswith(b"HTTP/1.1 408")
            assert in_head.recv(100) == b""
        silent = channel.stream_unary(EXPORT).future(iter(finished.wait, True), timeout=20)
        assert "to arrive" in silent.details()
        channel.stream_unary(EXPORT).future(iter(finished.wait, True), timeout=0.25).code()
        finished.set()
    assert set(receivers.refusals) == {("http", "too_slow"), ("grpc", "too_slow")}


def test_bytes_in_flight_are_bounded_and_given_back():
    with serving(limits=AdmissionLimits(in_flight_bytes=1000, slow_seconds=60)) as receivers:
        with receivers.stalled(950):
            eventually(lambda: receivers.admitted)
            assert receivers.post().status_code == 503
        eventually(lambda: receivers.post().status_code == 200)
        assert {receivers.post().status_code for _ in range(12)} == {200}
        assert receivers.post(gzip.compress(BODY * 20), content_encoding="gzip").status_code == 503


def test_slow_senders_give_up_their_room_to_others():
    with serving(limits=AdmissionLimits(in_flight_bytes=1000, slow_seconds=0.2)) as receivers, ExitStack() as stack:
        slow = stack.enter_context(receivers.stalled(950))
        eventually(lambda: receivers.admitted)
        eventually(lambda: receivers.post().status_code == 200, seconds=10)
        assert slow.recv(100).startswith(b"HTTP/1.1 503")

from contextlib import closing

import pytest
import trustme
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harnest_otel.config import Forward
from harnest_otel.export.forwarder import HEADERS_VARIABLE, Delivery, Forwarder
from harnest_otel.model import ConfigError, Signal
from harnest_otel.otlp.decode import decode_spans
from tests.support.backend import Backend
from tests.support.export_requests import logs, record, span, traces

PAYLOAD = traces(span(1, 1), span(1, 2)).SerializeToString()
both_protocols = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])


@pytest.fixture
def backend():
    with Backend() as running:
        yield running


def send(backend, protocol="http/protobuf", payload=PAYLOAD, signal=Signal.TRACES, seconds=10, **settings):
    url = backend.url(protocol)
    config = Forward(**{"endpoint": url, "logs_endpoint": url, "protocol": protocol, **settings})
    with closing(Forwarder(config, seconds)) as forwarder:
        return forwarder.send(signal, payload)


@both_protocols
def test_traces_and_logs_arrive_unchanged_with_the_headers(backend, protocol, monkeypatch):
    monkeypatch.setenv(HEADERS_VARIABLE, "Authorization=Basic%20YQ==, X-Scope-OrgID = shop,")
    assert send(backend, protocol) == Delivery("delivered")
    assert send(backend, protocol, logs(record()).SerializeToString(), Signal.LOGS) == Delivery("delivered")
    assert [got.request for got in backend.received] == [ExportTraceServiceRequest.FromString(PAYLOAD), logs(record())]
    assert backend.received[0].headers.items() >= {("authorization", "Basic YQ=="), ("x-scope-orgid", "shop")}


@pytest.mark.parametrize("path", ["/", "/v1/traces"])
def test_an_http_endpoint_may_name_the_signals_path(backend, path):
    assert send(backend, endpoint=backend.url() + path).status == "delivered"


def test_a_grpc_endpoint_may_leave_out_its_scheme(backend):
    assert send(backend, "grpc", endpoint=backend.url("grpc").removeprefix("http://")).status == "delivered"


@both_protocols
def test_answers_are_classified_as_the_specification_says(backend, protocol):
    for backend.status, expected in {
        429: "retry",
        503: "retry",
        400: "rejected",
        401: "rejected",
        413: "rejected",
        500: "rejected",
    }.items():
        delivery = send(backend, protocol)
        assert (delivery.status, delivery.rejected_items) == (expected, 2 if expected == "rejected" else 0)
    assert backend.attempts == 6
    backend.status, backend.retry_after = 503, 7
    assert send(backend, protocol).retry_after == 7
    backend.status, backend.rejected_items = 200, 1
    assert send(backend, protocol) == Delivery("delivered", 1, "the backend refused 1 of the items")


@both_protocols
def test_a_backend_that_hangs_or_is_away_is_retried(protocol):
    with Backend() as backend:
        backend.delay_seconds = 0.5
        assert send(backend, protocol, seconds=0.1).status == "retry"
    assert send(backend, protocol).status == "retry"


@both_protocols
@pytest.mark.parametrize(("max_bytes", "spans"), [(None, 1500), (100_000, 70)])
def test_a_large_payload_goes_in_parts_that_the_backend_takes(backend, protocol, max_bytes, spans):
    payload = b"".join(
        traces(*(span(trace, n, {"a": "x" * 2000}) for n in range(1, spans)), service=f"s{trace}").SerializeToString()
        for trace in (1, 2, 3)
    )
    backend.max_bytes = max_bytes
    assert send(backend, protocol, payload) == Delivery("delivered")
    assert backend.spans() == decode_spans(ExportTraceServiceRequest.FromString(payload))
    assert max(got.request.ByteSize() for got in backend.received) <= (max_bytes or 4 * 2**20)


def test_a_redirect_is_not_followed_and_a_web_page_is_no_success(backend):
    with Backend() as elsewhere:
        backend.status, backend.reply_headers = 307, {"location": f"{elsewhere.url()}/v1/traces"}
        assert (send(backend).status, elsewhere.attempts) == ("rejected", 0)
    backend.status, backend.reply_headers = 200, {"content-type": "text/html"}
    assert send(backend).status == "rejected"


@both_protocols
def test_tls_trusts_only_the_given_authority(protocol, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ours.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    with Backend(authority.issue_cert("127.0.0.1")) as backend:
        assert send(backend, protocol, ca_file=tmp_path / "other.pem").status == "retry"
        assert send(backend, protocol, ca_file=tmp_path / "ours.pem").status == "delivered"
        assert backend.attempts == 1


def test_bad_settings_are_named_without_their_secret(monkeypatch, tmp_path):
    with pytest.raises(ConfigError, match=r"forward\.ca_file"):
        Forwarder(Forward(ca_file=tmp_path / "missing.pem"))
    for headers in ("a=b,Bearer sesame", "a=b,key=sesame%0Aother: x"):
        monkeypatch.setenv(HEADERS_VARIABLE, headers)
        with pytest.raises(ConfigError, match="entry 2") as caught:
            Forwarder(Forward())
        assert "sesame" not in str(caught.value)

from contextlib import closing

import pytest
import trustme
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harnest_otel.config import Forward, secrets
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
def test_only_what_is_refused_for_its_content_is_given_up(backend, protocol):
    for backend.status, expected in {
        429: "retry",
        503: "retry",
        400: "rejected",
        401: "retry",
        403: "retry",
        404: "retry",
        413: "rejected",
        500: "rejected",
    }.items():
        delivery = send(backend, protocol)
        assert (delivery.status, delivery.rejected_items) == (expected, 2 if expected == "rejected" else 0)
    assert backend.attempts == 8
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


def padded(count, size=10_000, trace=1):
    spans = [span(trace, number + 1) for number in range(count)]
    for each in spans:
        each.attributes.add(key="padding").value.string_value = "x" * size
    return traces(*spans).SerializeToString()


def forwarder_to(backend, protocol, **settings):
    return closing(Forwarder(Forward(endpoint=backend.url(protocol), protocol=protocol, **settings)))


def test_a_rate_limit_that_names_no_delay_is_waited_out_with_few_requests(backend):
    backend.status, payload = 0, padded(300)
    with forwarder_to(backend, "grpc") as forwarder:
        assert [forwarder.send(Signal.TRACES, payload).status for _ in range(3)] == ["retry"] * 3
        assert backend.attempts < 10
        backend.status = 200
        assert forwarder.send(Signal.TRACES, payload) == Delivery("delivered")
        assert len(backend.spans()) == 300
        for _ in range(20):
            forwarder.send(Signal.TRACES, payload)
        assert backend.received[-1].request.ByteSize() > 1_000_000


@both_protocols
def test_a_backend_that_does_not_say_why_it_refuses_a_large_body_gets_parts(backend, protocol):
    backend.max_bytes, backend.too_large_status = 256_000, 0
    assert send(backend, protocol, padded(200)) == Delivery("delivered")
    assert len(backend.spans()) == 200


@pytest.mark.parametrize(("protocol", "last"), [("http/protobuf", ("delivered", 1)), ("grpc", ("retry", 0))])
def test_one_span_that_is_too_large_lets_the_others_pass_once(backend, protocol, last):
    backend.max_bytes, backend.too_large_status = 256_000, 0
    payload = padded(2) + padded(1, 300_000, trace=2) + padded(2, trace=3)
    with forwarder_to(backend, protocol) as forwarder:
        deliveries = []
        for other in (4, 5, 6):
            deliveries.append(forwarder.send(Signal.TRACES, payload))
            assert forwarder.send(Signal.TRACES, padded(1, trace=other)) == Delivery("delivered")
    assert [(each.status, each.rejected_items) for each in deliveries] == [("retry", 0), ("retry", 0), last]
    assert len(backend.spans()) == 4 + 3


def test_a_span_that_is_refused_in_one_part_costs_no_other(backend, monkeypatch):
    def refuse_it(signal, body, headers):
        return (400, b"") if b"unwelcome" in body and len(body) < backend.max_bytes else take(signal, body, headers)

    take, backend.max_bytes = backend.take, 100_000
    monkeypatch.setattr(backend, "take", refuse_it)
    payload = padded(12) + traces(span(2, name="unwelcome")).SerializeToString()
    assert send(backend, payload=payload) == Delivery("delivered", 1, "HTTP 400")
    assert len(backend.spans()) == 12


def test_a_large_span_outlasts_a_backend_that_hangs_up_on_everything(backend):
    backend.status = 0
    with forwarder_to(backend, "http/protobuf") as forwarder:
        assert {forwarder.send(Signal.TRACES, padded(1, 300_000)).status for _ in range(5)} == {"retry"}


@both_protocols
def test_headers_and_the_authority_are_followed_as_their_files_change(protocol, tmp_path, monkeypatch):
    authority, headers, ca_file = trustme.CA(), tmp_path / "headers", tmp_path / "ca"
    monkeypatch.setattr(secrets, "REREAD_SECONDS", 0)
    monkeypatch.setenv(f"{HEADERS_VARIABLE}_FILE", str(headers))
    headers.write_text("authorization=old")
    trustme.CA().cert_pem.write_to_path(ca_file)
    with (
        Backend(authority.issue_cert("127.0.0.1")) as backend,
        forwarder_to(backend, protocol, ca_file=ca_file) as ours,
    ):
        assert ours.send(Signal.TRACES, PAYLOAD).status == "retry"
        authority.cert_pem.write_to_path(ca_file)
        for text in ("authorization=old", "x-scope-orgid=shop\nauthorization=new\n", "half written"):
            headers.write_text(text)
            ours.send(Signal.TRACES, PAYLOAD)
        assert [got.headers["authorization"] for got in backend.received] == ["old", "new", "new"]


def test_a_redirect_is_not_followed_and_a_web_page_is_no_success(backend):
    with Backend() as elsewhere:
        backend.status, backend.reply_headers = 307, {"location": f"{elsewhere.url()}/v1/traces"}
        assert (send(backend).status, elsewhere.attempts) == ("retry", 0)
    backend.status, backend.reply_headers = 200, {"content-type": "text/html"}
    assert send(backend).status == "retry"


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

from dataclasses import dataclass, field

import pytest

from harnest_otel.export import sinks
from harnest_otel.export.forwarder import Delivery
from harnest_otel.export.sink import Payload, QueueLimits
from harnest_otel.model import Signal, Unavailable
from harnest_otel.otlp.decode import decode_spans
from harnest_otel.service.export.forwarding import trim_outbox
from tests.support.backend import Backend
from tests.support.export_requests import logs, record, span, traces
from tests.support.rig import turn_spans


@pytest.fixture
def backend():
    with Backend() as running:
        yield running


@pytest.fixture
def forwarding(make_rig, backend):
    def make(protocol="http/protobuf", **settings):
        forward = {"endpoint": backend.url(protocol), "logs_endpoint": backend.url(protocol), "protocol": protocol}
        return make_rig(criteria={"latency": 0.5}, forward=forward | settings)

    return make


def forwarded(rig):
    return rig.scrape().by("harnest_forwarded_items_total", "outcome", signal="traces")


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_beside_sends_one_carrier_with_every_result_and_ignores_its_echo(forwarding, backend, protocol):
    rig = forwarding(protocol)
    rig.receive_turn(1)
    rig.wait(11)
    rig.forward()
    assert backend.spans() == []
    rig.evaluate()
    rig.forward()

    (carrier,), invocation = backend.spans(), rig.stored()[0].case.invocation
    assert (carrier.trace_id, carrier.parent_id) == (invocation.trace_id, invocation.span_id)
    keys = ["harnest.eval.latency.outcome", "harnest.eval.pii.score", "harnest.eval.aggregate", "harnest.cost_usd"]
    assert [carrier.attributes[key] for key in keys] == ["passed", 1, 1, invocation.cost_usd]
    assert sorted(event.attributes["gen_ai.evaluation.name"] for event in backend.logs()) == sorted(rig.results()[0])

    for echo in backend.received:
        rig.receive(echo.request, Signal(echo.signal))
    rig.wait(601)
    assert len(rig.stored()) == 1


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_inline_passes_everything_on_and_holds_only_the_invocations_span(forwarding, backend, protocol):
    rig = forwarding(protocol, mode="inline")
    sent = [*turn_spans(1), span(2, 1, {"http.route": "/healthz"})]
    originals = {(each.trace_id, each.span_id): each for each in decode_spans(traces(*sent))}
    rig.receive_spans(*sent)
    rig.receive(logs(record(trace=None, event_name="plain")), Signal.LOGS)
    rig.wait(11)
    rig.forward()
    assert len(backend.spans()) == len(sent) - 1
    assert all(each == originals[each.trace_id, each.span_id] for each in backend.spans())
    assert "plain" in [each.event_name for each in backend.logs()]

    rig.evaluate()
    rig.forward()
    assert len(backend.spans()) == len(sent)
    own = backend.spans()[-1]
    assert own.attributes.items() >= originals[own.trace_id, own.span_id].attributes.items()
    assert (own.attributes["harnest.eval.latency.score"], own.attributes["harnest.eval.pii.score"]) == (1, 1)


def test_inline_scores_that_miss_the_deadline_follow_in_a_carrier(forwarding, backend):
    rig = forwarding(mode="inline", hold_seconds=30)
    rig.receive_turn(1)
    rig.wait(11)
    rig.wait(20)
    rig.forward()
    (own,) = (each for each in backend.spans() if "harnest.duration_seconds" in each.attributes)
    assert "harnest.eval.latency.score" not in own.attributes
    rig.evaluate()
    rig.forward()
    carrier = backend.spans()[-1]
    assert (carrier.parent_id, carrier.attributes["harnest.eval.latency.score"]) == (own.span_id, 1)


def test_the_outbox_outlasts_a_short_outage_and_counts_a_long_one(forwarding, backend):
    rig = forwarding(queue_seconds=100)
    backend.status = 503
    for trace in (1, 2):
        rig.receive_turn(trace)
        rig.wait(60)
        rig.evaluate()
        rig.forward()
    rig.skip(50)
    trim_outbox(rig.database, rig.config)
    backend.status = 200
    rig.forward()
    assert [int(each.trace_id, 16) for each in backend.spans()] == [2]
    assert forwarded(rig) == {"delivered": 1, "expired": 1}


def test_what_the_backend_refuses_for_good_is_counted_and_not_sent_again(forwarding, backend):
    rig = forwarding(mode="inline")
    backend.status = 400
    rig.receive_spans(span(1, 1, {}), span(2, 1, {}))
    rig.forward()
    assert forwarded(rig) == {"rejected": 2}
    assert rig.scrape().sum("harnest_backlog_items", queue="outbox") == 0


def test_a_full_outbox_stops_intake_only_inline(forwarding):
    rig = forwarding(mode="inline", max_queue_mib=1e-5)
    rig.receive_turn(1)
    rig.pressure.check()
    with pytest.raises(Unavailable, match="outbox is full"):
        rig.receiver.check_room()

    rig = forwarding(max_queue_mib=1e-5)
    rig.pressure.check()
    rig.receiver.check_room()
    trim_outbox(rig.database, rig.config)
    assert forwarded(rig) == {"dropped": 2}


@pytest.mark.parametrize("mode", ["beside", "inline"])
def test_a_dead_log_store_costs_no_span_and_refuses_no_sender(forwarding, backend, mode):
    with Backend() as dead:
        dead.status = 503
        rig = forwarding(mode=mode, logs_endpoint=dead.url(), max_queue_mib=0.01)
        for trace in range(1, 5):
            rig.receive_turn(trace)
            rig.wait(11)
            rig.evaluate()
            rig.pressure.check()
            rig.receiver.check_room()
            trim_outbox(rig.database, rig.config)
            rig.forward()
    assert forwarded(rig) == {"delivered": 4 if mode == "beside" else 8}
    assert rig.scrape().by("harnest_forwarded_items_total", "outcome", signal="logs").keys() == {"dropped"}


@dataclass(frozen=True)
class ListSink:
    """All that a new destination takes."""

    taken: list = field(default_factory=list)
    limits = QueueLimits(seconds=100, size=2**20, batch=2)

    def payloads(self, progress, now):
        return [Payload(result.metric.encode(), 1) for result in progress.new]

    def connect(self):
        return self

    def send(self, payloads):
        if b"latency" in payloads:
            return Delivery("rejected")
        self.taken.append(payloads)
        return Delivery("delivered")

    def close(self):
        pass


def test_another_sink_has_its_own_queue_limits_and_counts(forwarding, backend, monkeypatch):
    sink = ListSink()
    monkeypatch.setitem(sinks.DESTINATIONS, "list", lambda _: sink)
    rig, backend.status = forwarding(), 503
    for trace in (1, 2):
        rig.receive_turn(trace)
        rig.wait(60)
        rig.evaluate()
    names = rig.results()[0].keys()
    assert rig.scrape().sum("harnest_backlog_items", queue="list") == 2 * len(names)
    rig.skip(50)
    trim_outbox(rig.database, rig.config)
    rig.forward()

    assert {name.decode() for batch in sink.taken for name in batch} == names - {"latency"}
    assert max(map(len, sink.taken)) == 2
    counted = rig.scrape().by("harnest_forwarded_items_total", "outcome", signal="list")
    assert counted == {"expired": len(names), "delivered": len(names) - 1, "rejected": 1}
    assert forwarded(rig) == {}

    rig.receive_turn(3)
    rig.wait(11)
    monkeypatch.delitem(sinks.DESTINATIONS, "list")
    rig.skip(3601)
    trim_outbox(rig.database, rig.config)
    assert rig.scrape().sum("harnest_backlog_items", queue="list") == 0

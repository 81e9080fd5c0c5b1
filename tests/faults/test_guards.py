"""Hostile input against one real service under a cap on memory. `python -m benchmarks.guards` times it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.testclient import TestClient

from harnest_otel.export.health import ProcessHealth
from harnest_otel.model import Signal
from harnest_otel.otlp import density
from harnest_otel.otlp.framing import framed
from harnest_otel.otlp.messages import TooLarge
from harnest_otel.pipeline.totals.merge import fold
from harnest_otel.service import status
from harnest_otel.store.monitoring import totals
from tests.faults import hostile
from tests.support.export_requests import agent_turn, span, traces
from tests.support.programs import eventually
from tests.support.service import Service

INVOCATIONS, EVALUATIONS = "harnest_invocations_total", "harnest_evaluations_total"
LABELS = {"max_agents": 5, "max_tools": 5, "max_models": 3}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("guards"), {"criteria": {"latency": 0.5}, "labels": LABELS}) as service:
        service.client.timeout = 240
        hostile.cap_memory(service)
        yield service


@pytest.fixture
def service(running):
    yield running
    samples = running.scrape()
    assert samples.sum("harnest_worker_restarts_total") + samples.sum("harnest_traces_set_aside_total") == 0
    assert " error " not in running.log


@pytest.mark.parametrize(
    ("attack", "answers", "invocations"),
    [
        (hostile.http_bombs, [413, 413], 0),
        (hostile.grpc_bomb, ["RESOURCE_EXHAUSTED"], 0),
        (hostile.empty_parts, [413, 413], 0),
        (hostile.endless_headers, [0, 0], 0),
        (hostile.slow_senders, [200], 1),
        (hostile.deep_nesting, [200] * 6, 4),
        (hostile.wild_clocks_and_numbers, [200] * 6, 6),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_it_is_refused_or_evaluated_in_bounded_memory(service, attack, answers, invocations):
    expected = service.scrape().sum(INVOCATIONS) + invocations
    hostile.peak_mib(service)
    assert attack(service) == answers
    assert service.wait_for(EVALUATIONS, expected, metric="latency").sum(INVOCATIONS) == expected
    assert hostile.peak_mib(service) < 600


def test_distinct_names_past_the_caps_are_counted_as_other(service):
    before = service.scrape()
    service.send(*hostile.distinct_names(agents=100, calls_each=20))
    after = service.wait_for(INVOCATIONS, before.sum(INVOCATIONS) + 100)
    assert after.sum("harnest_tool_calls_total") - before.sum("harnest_tool_calls_total") == 2000
    assert len(after.by(INVOCATIONS, "agent")) == 5 + 1
    assert len(after.by("harnest_tool_calls_total", "tool", agent="other")) == 5 + 1
    assert len(after.by("harnest_input_tokens_total", "model", agent="other")) == 3 + 1


def test_agents_share_a_cap_on_names_and_a_flood_is_folded_in_parts(make_rig, monkeypatch):
    monkeypatch.setattr(totals, "_FOLD_BYTES", 1)
    rig = make_rig(screens=False, labels={"max_agents": 3, "max_tools": 20})
    rig.receive(ExportTraceServiceRequest.FromString(*hostile.distinct_names(agents=3, calls_each=20)))
    rig.wait(11)
    assert fold(rig.database, rig.config.labels)
    while fold(rig.database, rig.config.labels):
        pass
    calls = rig.scrape().by("harnest_tool_calls_total", "tool")
    assert (calls.pop("other"), len(calls)) == (30, 30)


def test_density_is_told_from_fields_and_not_from_bytes_that_look_like_them(monkeypatch):
    def request(parts):
        return framed(0x0A, framed(0x12, framed(0x12, span().SerializeToString() + parts)))

    monkeypatch.setattr(density, "MAX_FIELDS", 1000)
    for ordinary in (agent_turn(1, question="?" * 9000), traces(span(attributes={"blob": "\x5a\x00" * 9000}))):
        density.check_density(Signal.TRACES, ordinary.SerializeToString())
    nested = b""
    for _ in range(25):
        nested = framed(0x2A, framed(0x0A, nested))
    group = b"\xa3\x06\xa4\x06"  # The parser skips it, where a walk by fields gives up.
    for parts in (b"\x5a\x00", b"\x5a\x80\x00", group + b"\x6a\x00", framed(0x4A, framed(0x12, nested))):
        with pytest.raises(TooLarge):
            density.check_density(Signal.TRACES, request(parts * 1100))


def test_scrapes_that_pile_up_do_not_each_load_the_totals(monkeypatch):
    monkeypatch.setattr(status, "_TURN_SECONDS", 0)
    loading, finish = [], threading.Event()
    app = status.status_app(ProcessHealth(()), lambda _: loading.append(1) or (finish.wait(60) and None), str, None)
    with TestClient(app) as client, ThreadPoolExecutor() as pool:
        slow = [pool.submit(client.get, "/metrics") for _ in range(2)]
        eventually(lambda: len(loading) == 2)
        assert "harnest_store_up" in client.get("/metrics").text
        finish.set()
        assert [each.result().status_code for each in slow] == [200, 200]
        client.get("/metrics")
    assert len(loading) == 3

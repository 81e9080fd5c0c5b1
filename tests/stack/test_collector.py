"""An SDK exporter, a Collector, the service and a backend, with one of them in trouble."""

import sqlite3
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import httpx
import pytest
import trustme

from tests.stack.collector import Agent, Collector, ids_of
from tests.stack.name_server import name_server
from tests.support.backend import Backend
from tests.support.programs import eventually
from tests.support.service import Service

INVOCATIONS, REFUSED = "harnest_invocations_total", "harnest_refused_requests_total"
EVALUATOR = "otlp_grpc/evaluator"
pytestmark = pytest.mark.timeout(900)
both_modes = pytest.mark.parametrize("mode", ["beside", "inline"])


@dataclass
class Stack:
    agent: Agent
    collector: Collector
    service: Service
    backend: Backend

    def in_backend(self):
        return Counter(span.span_id for span in self.backend.spans() if span.name != "harnest.evaluation")

    def assert_nothing_lost_or_doubled(self, besides=()):
        """`besides` are the ids of spans that reach the backend alone."""
        turns, expected = self.agent.turns, self.agent.acknowledged + Counter(besides)
        self.service.wait_for(INVOCATIONS, turns, seconds=180)
        eventually(lambda: self.in_backend().keys() >= expected.keys() and not self.collector.queued(), 180)
        samples = self.service.scrape()
        assert (samples.sum(INVOCATIONS), samples.sum("harnest_input_tokens_total")) == (turns, 10 * turns)
        assert self.in_backend() == expected


def config_for(mode, backend):
    return {"screens": False, "forward": {"mode": mode, "protocol": "grpc", "endpoint": backend.url("grpc")}}


@contextmanager
def stack_of(folder, mode, *pipelines, service_options=None, **collector_options):
    with (
        Backend() as backend,
        Service(folder / "service", config_for(mode, backend), **service_options or {}) as service,
    ):
        addresses = {
            "EVALUATOR_ENDPOINT": f"127.0.0.1:{service.grpc_port}",
            "BACKEND_ENDPOINT": backend.url("grpc").removeprefix("http://"),
        }
        with Collector(folder / "collector", mode, *pipelines, **addresses | collector_options) as collector:
            yield Stack(Agent(collector), collector, service, backend)


def test_the_service_is_down_for_longer_than_a_collector_retries_by_default(tmp_path):
    with ExitStack() as running:
        stacks = [running.enter_context(stack_of(tmp_path / mode, mode)) for mode in ("beside", "inline")]
        for stack in stacks:
            stack.agent.send(3)
            assert stack.service.stop() == 0
        for _ in range(32):
            for stack in stacks:
                stack.agent.send()
            time.sleep(10)
        assert stacks[0].in_backend() == stacks[0].agent.acknowledged
        for stack in stacks:
            stack.service.start()
        for stack in stacks:
            stack.assert_nothing_lost_or_doubled()


@both_modes
def test_the_collector_is_killed_with_a_full_queue(tmp_path, mode):
    with stack_of(tmp_path, mode, settings={f"exporters::{EVALUATOR}::sending_queue::queue_size": 1_560_000}) as stack:
        stack.service.stop()
        stack.agent.send(15, padding=100_000)
        one_too_many = stack.agent.record(padding=100_000)
        assert not stack.agent.export(one_too_many)
        assert eventually(lambda: stack.collector.lost("enqueue")) == 2
        besides = ids_of(one_too_many) if mode == "beside" else ()
        eventually(lambda: stack.in_backend().keys() >= {*besides})
        eventually(lambda: stack.collector.queued() == stack.collector.queued(exporter=EVALUATOR))

        stack.collector.kill()
        stack.collector.start()
        stack.service.start()
        stack.assert_nothing_lost_or_doubled(besides)


@pytest.mark.parametrize(
    ("mode", "status"), [("beside", 503), ("beside", 429), *(("inline", status) for status in (503, 429, 401, 403))]
)
def test_the_backend_refuses_everything_for_a_while(tmp_path, mode, status):
    with stack_of(tmp_path, mode) as stack:
        stack.backend.status = status
        stack.agent.send(5)
        stack.service.wait_for(INVOCATIONS, 5)
        before = stack.backend.attempts
        eventually(lambda: stack.backend.attempts > before + 1)
        stack.backend.status = 200
        stack.assert_nothing_lost_or_doubled()


@both_modes
def test_a_request_is_larger_than_the_backend_takes(tmp_path, mode):
    with stack_of(tmp_path, mode) as stack:
        stack.agent.send(turns=30, padding=500_000)
        stack.assert_nothing_lost_or_doubled()


@both_modes
def test_more_requests_than_the_collector_has_consumers_can_never_be_stored(tmp_path, mode):
    with stack_of(tmp_path, mode) as stack:
        doomed = [stack.agent.record() for _ in range(12)]
        traces = ", ".join(f"'{spans[0].context.trace_id:032x}'" for spans in doomed)
        with closing(sqlite3.connect(tmp_path / "service/data/harnest.db", timeout=30)) as store:
            store.execute(
                f"CREATE TRIGGER fault BEFORE INSERT ON traces WHEN new.trace_id IN ({traces}) "
                "BEGIN SELECT raise(ABORT, 'a fault of ours'); END"
            )
        for spans in doomed:
            assert stack.agent.export(spans)
        stack.agent.send(10)
        stack.assert_nothing_lost_or_doubled([each for spans in doomed for each in ids_of(spans) if mode == "beside"])
        assert stack.collector.lost("send") == 24


@both_modes
def test_a_replica_that_is_added_gets_its_share(tmp_path, postgres, mode):
    addresses, database = ["127.0.0.1"], postgres.new_database()
    with (
        name_server(addresses) as names,
        Backend() as backend,
        Service(tmp_path / "first", config_for(mode, backend), database=database) as first,
        Collector(
            tmp_path / "collector",
            mode,
            EVALUATOR_ENDPOINT=f"dns://{names}/receivers.test.:{first.grpc_port}",
            BACKEND_ENDPOINT=backend.url("grpc").removeprefix("http://"),
        ) as collector,
    ):
        stack = Stack(Agent(collector), collector, first, backend)
        stack.agent.send()
        first.wait_for(INVOCATIONS, 1)
        flags = ["--roles", "receive", "--grpc-port", first.grpc_port]
        with Service(
            tmp_path / "second", config_for(mode, backend), database=database, flags=flags, host="127.0.0.2"
        ) as second:
            addresses.append(second.host)

            def second_has_traffic():
                stack.agent.send()
                time.sleep(0.5)
                return second.scrape().sum("harnest_received_items_total")

            eventually(second_has_traffic, 120)
            stack.assert_nothing_lost_or_doubled()


@both_modes
def test_the_service_changes_its_token_before_the_collector_does(tmp_path, mode):
    tokens = tmp_path / "tokens"
    tokens.write_text("new")
    options = {"env": {"HARNEST_OTEL_OTLP_TOKEN_FILE": str(tokens)}}
    with stack_of(tmp_path, mode, service_options=options, HARNEST_OTEL_OTLP_TOKEN="old") as stack:
        stack.agent.send(15)
        assert stack.service.wait_for(REFUSED, 30, reason="unauthenticated").sum(INVOCATIONS) == 0
        tokens.write_text("new\nold")
        stack.assert_nothing_lost_or_doubled()


@both_modes
def test_a_token_and_a_certificate_change_with_no_restart_of_either(tmp_path, mode):
    authority, ours, theirs = trustme.CA(), tmp_path / "ours", tmp_path / "theirs"
    authority.cert_pem.write_to_path(tmp_path / "ca")

    def issue(*names):
        authority.issue_cert(*names).private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")

    # The Collector refuses this one, so whatever arrives proves that the service took up the next.
    issue("another.example")
    ours.write_text("first")
    theirs.write_text("first")
    options = {
        "env": {"HARNEST_OTEL_OTLP_TOKEN_FILE": str(ours)},
        "flags": ["--tls-cert", tmp_path / "pem", "--tls-key", tmp_path / "pem"],
        "client": httpx.Client(verify=False, timeout=30),
    }
    env = {"EVALUATOR_CA_FILE": tmp_path / "ca", "HARNEST_OTEL_OTLP_TOKEN_FILE": theirs}
    with stack_of(tmp_path, mode, "tls", service_options=options, **env) as stack:
        stack.agent.send(5)
        time.sleep(2)
        assert stack.service.scrape().sum("harnest_received_items_total") == 0
        issue("127.0.0.1")
        stack.assert_nothing_lost_or_doubled()

        ours.write_text("second")
        eventually(lambda: stack.agent.send() or stack.service.scrape().sum(REFUSED, reason="unauthenticated"))
        theirs.write_text("second")
        stack.assert_nothing_lost_or_doubled()

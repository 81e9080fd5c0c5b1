"""The `serve` process: start-up, signals, guards and replicas."""

import json
import logging
import signal
import socket
import ssl
import subprocess

import grpc
import httpx
import pytest
import trustme
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from harnest_otel.demo.judge import Fault, ScriptedJudge
from harnest_otel.service.logs import Formatter, LogSettings, RateLimit
from tests.support.export_requests import agent_turn
from tests.support.postgres import Postgres
from tests.support.programs import eventually
from tests.support.service import Service

INVOCATIONS, EVALUATIONS = "harnest_invocations_total", "harnest_evaluations_total"


def turn(trace, **options):
    return agent_turn(trace, **options).SerializeToString()


def refusal(service):
    done = subprocess.run(service.argv, env=service.env, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False), done.stderr
    return done.stderr


def test_a_bad_criterion_stops_start_up_with_its_key_and_cause(tmp_path):
    assert "criteria.pii.threshold: 2 is outside the range" in refusal(Service(tmp_path, {"criteria": {"pii": 2}}))


def test_a_port_that_is_taken_is_named(tmp_path):
    service = Service(tmp_path)
    with socket.create_server(("127.0.0.1", service.grpc_port)):
        assert f"{service.grpc_port} (--grpc-port)" in refusal(service)


def test_reloads_restarts_and_a_dead_worker_lose_nothing(tmp_path):
    with Service(tmp_path, {"screens": False}, flags=["--log-format", "json"]) as service:
        service.send(turn(1, question="My private question"))
        service.wait_for(INVOCATIONS, 1)

        service.configure({"screens": False, "criteria": {"latency": 0.5}})
        service.process.send_signal(signal.SIGHUP)
        service.send(turn(2))
        eventually(lambda: "was reloaded: criteria.latency was added." in service.log)
        service.wait_for(INVOCATIONS, 2)

        service.configure({"criteria": {"latencyy": 7}, "nonsense": 1})
        service.process.send_signal(signal.SIGHUP)
        eventually(lambda: "the old one is still running" in service.log)
        before = service.scrape()
        assert before.sum("harnest_config_last_reload_successful") == 0
        assert before.sum("harnest_store_size_bytes") > 0
        status = service.client.get(f"{service.url}/api/v1/status").json()
        assert status["config"]["criteria"] == {"latency": {"threshold": 0.5}}
        assert "nonsense: unknown key" in status["last_reload"]["error"]

        eventually(lambda: len(service.processes()[0].children()) <= 2, what="the old assembler's exit")
        for kind in ("assembler", "evaluator"):
            service.worker(kind).kill()
        service.wait_for("harnest_worker_restarts_total", 2)
        service.send(turn(3))
        service.wait_for(EVALUATIONS, before.sum(EVALUATIONS, metric="latency") + 1, metric="latency")
        service.wait_for(INVOCATIONS, 3)

        service.configure({})
        service.send(turn(4))
        service.kill()
        service.start()
        assert service.wait_for(INVOCATIONS, 4).sum(INVOCATIONS) == 4
        assert service.stop() == 0
    assert all(json.loads(line)["message"] for line in service.log.splitlines())
    assert "private question" not in service.log


def test_sigterm_lets_an_evaluation_in_hand_finish(tmp_path):
    config = {"screens": False, "criteria": {"task_completion": 0.5}}
    with ScriptedJudge(lambda _: '{"score": 1, "reasoning": "Done."}') as judge:
        judge.fault = Fault(delay=2)
        with Service(tmp_path, config, env=judge.environment) as service:
            service.send(turn(1))
            eventually(lambda: judge.requests)
            assert service.stop() == 0
        with Service(tmp_path, flags=["--roles", "export"]) as service:
            assert service.scrape().by(EVALUATIONS, "outcome", metric="task_completion") == {"passed": 1}


def test_every_listener_needs_a_client_certificate_and_senders_need_the_token(tmp_path):
    authority = trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("agent.example")
    files = {"cert": server.cert_chain_pems[0], "key": server.private_key_pem, "client-ca": authority.cert_pem}
    flags = []
    for name, blob in files.items():
        blob.write_to_path(tmp_path / name)
        flags += [f"--tls-{name}", tmp_path / name]
    anonymous, known = (ssl.create_default_context(cafile=tmp_path / "client-ca") for _ in range(2))
    client.configure_cert(known)

    def export(token, *identity):
        credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes(), *identity)
        with grpc.secure_channel(f"127.0.0.1:{service.grpc_port}", credentials) as channel:
            call = TraceServiceStub(channel).Export.future(agent_turn(2), 30, [("authorization", f"Bearer {token}")])
            return call.code()

    env = {"HARNEST_OTEL_OTLP_TOKEN": "sesame"}
    with Service(tmp_path, flags=flags, env=env, client=httpx.Client(verify=known, timeout=30)) as service:
        for url in (f"{service.url}/metrics", f"{service.otlp_url}/v1/traces"):
            with pytest.raises(httpx.TransportError):
                httpx.get(url, verify=anonymous)
        assert [service.post(turn(1), authorization=f"Bearer {token}").status_code for token in ("no", "sesame")] == [
            401,
            200,
        ]
        identity = client.private_key_pem.bytes(), client.cert_chain_pems[0].bytes()
        codes = [export("sesame"), export("no", *identity), export("sesame", *identity)]
        assert codes == [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.OK]
        service.wait_for(INVOCATIONS, 2)
    assert "sesame" not in service.log


def test_a_backlog_is_answered_with_503_until_it_clears(tmp_path):
    config = {"assembly": {"max_backlog": 2}}
    store = f"sqlite:///{tmp_path}/shared.db"
    with Service(tmp_path / "receiver", config, database=store, flags=["--roles", "receive"]) as receiver:
        receiver.send(turn(1) + turn(2))
        eventually(lambda: receiver.post(b"").status_code == 503)
        assert receiver.post(turn(3)).headers["retry-after"] in ("1", "2")
        with Service(tmp_path / "worker", config, database=store, flags=["--roles", "evaluate"]):
            eventually(lambda: receiver.post(turn(3)).status_code == 200)


def test_replicas_share_the_work_and_one_serves_the_totals(tmp_path):
    with Postgres("-c fsync=off") as postgres:
        url = postgres.new_database()
        one, other = (Service(tmp_path / name, {"assembly": {"max_wait_seconds": 60}}, database=url) for name in "ab")
        one.launch()
        with other:
            try:
                one.wait_until_ready()
                for trace in range(1, 11):
                    for replica, keep in ((one, 0), (other, 1)):
                        request = agent_turn(trace)
                        del request.resource_spans[0].scope_spans[0].spans[1 - keep]
                        replica.send(request.SerializeToString())
                eventually(lambda: sum(each.scrape().sum(INVOCATIONS, status="ok") for each in (one, other)) == 10)
                follower, leader = sorted((one, other), key=lambda each: each.scrape().sum("harnest_export_leader"))
                assert follower.scrape().select(INVOCATIONS) == []

                leader.kill()
                assert follower.wait_for(INVOCATIONS, 10).sum("harnest_input_tokens_total") == 10_000

                postgres.stop()
                assert follower.post(turn(11)).status_code == 503
                eventually(lambda: follower.client.get(f"{follower.url}/readyz").status_code == 503)
                assert follower.scrape().select(INVOCATIONS) == []
                postgres.start()
                eventually(lambda: follower.post(turn(11)).status_code == 200)
                assert follower.wait_for(INVOCATIONS, 11).sum(INVOCATIONS) == 11
            finally:
                one.kill()


def test_the_log_is_rate_limited_and_quotes_neither_exceptions_nor_libraries():
    def record(name, error=None):
        return logging.LogRecord(name, logging.ERROR, "place.py", 7, "said %s", ("secret",), error)

    limit = RateLimit()
    assert sum(limit.filter(record("harnest_otel")) for _ in range(100)) == 10
    line = Formatter(LogSettings()).format(record("library", (ValueError, ValueError("secret"), None)))
    assert "secret" not in line
    assert "place.py:7" in line
    assert "ValueError" in line
    debug = Formatter(LogSettings(debug=True)).format(record("library", (ValueError, ValueError("why"), None)))
    assert "said secret" in debug
    assert "ValueError: why" in debug

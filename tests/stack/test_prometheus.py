"""A real Prometheus watches two real replicas while the lease moves away and back, and a backup is restored."""

import shutil
import sqlite3
import time
from contextlib import ExitStack, closing

import yaml

from deploy.grafana.source.parts import in_range, rate
from tests.deploy.monitoring import Monitoring, is_ready
from tests.deploy.shipped import GROUPS
from tests.stack.collector import Agent, Collector
from tests.support.export_requests import agent_turn
from tests.support.programs import eventually, free_port, require, running
from tests.support.service import Service

INVOCATIONS = "harnest_invocations_total"
PLAIN = f"sum(increase({INVOCATIONS}[1h]))"
RECORDED = "sum(total:harnest_invocations:increase1h)"
PANEL = in_range(INVOCATIONS, "").replace("$__range", "1h")


def prometheus(stack, folder, ports):
    address = f"127.0.0.1:{free_port()}"
    job = {"job_name": "harnest", "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}]}
    intervals = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = {"global": intervals, "rule_files": ["rules.yaml"], "scrape_configs": [job]}
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    (folder / "rules.yaml").write_text(yaml.safe_dump({"groups": GROUPS}))
    flags = [f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/tsdb"]
    stack.enter_context(running([require("prometheus"), *flags, f"--web.listen-address={address}"], folder / "log"))
    eventually(lambda: is_ready(address), what="Prometheus")
    return Monitoring(address)


def value(monitoring, expression):
    return sum(float(each["value"][1]) for each in monitoring.api("query", query=expression)["result"])


def peak(monitoring, expression):
    [series] = monitoring.since_start("query_range", query=expression, step=1)["result"]
    return max(float(number) for _, number in series["values"])


def test_a_moved_lease_and_a_restored_backup_are_no_burst(tmp_path):
    store, sent = tmp_path / "store/harnest.db", iter(range(1, 10**6))

    def send(service, turns, total):
        for _ in range(turns):
            service.send(agent_turn(next(sent)).SerializeToString())
        served = f'sum({INVOCATIONS}{{instance="127.0.0.1:{service.port}"}})'
        eventually(lambda: value(monitoring, served) == total, 120)

    with ExitStack() as stack:
        first, second = (Service(tmp_path / name, {"screens": False}, database=f"sqlite:///{store}") for name in "ab")
        stack.enter_context(first)
        monitoring = prometheus(stack, tmp_path, [first.port, second.port])
        eventually(lambda: value(monitoring, "harnest_export_leader"))
        send(first, 100, 100)
        with closing(sqlite3.connect(store)) as connection:
            connection.execute("VACUUM INTO ?", [str(tmp_path / "backup.db")])

        stack.enter_context(second)
        first.stop()
        send(second, 10, 110)
        send(second, 90, 200)
        first.start()
        second.stop()
        send(first, 10, 210)
        assert value(monitoring, PLAIN) > 280

        first.stop()
        shutil.copy(tmp_path / "backup.db", store)
        restored_at = time.time()
        first.start()
        send(first, 0, 100)
        time.sleep(5)
        assert value(monitoring, PLAIN) > 380
        assert peak(monitoring, PANEL) == 210
        # The rules go by the former holder's last value for two minutes, which bridges a failover.
        assert peak(monitoring, RECORDED) in (200, 210)
        window = f"{round(time.time() - restored_at) + 10}s"
        plain_rate = f"sum(rate({INVOCATIONS}[{window}]))"
        assert value(monitoring, rate(INVOCATIONS, "", "").replace("$__rate_interval", window)) < 1
        assert value(monitoring, plain_rate) > 1


def test_the_alerts_on_a_collector_read_the_series_that_it_serves(tmp_path):
    settings = {"exporters::otlp_grpc/evaluator::sending_queue::queue_size": 150_000}
    with ExitStack() as stack:
        nowhere = f"127.0.0.1:{free_port()}"
        collector = Collector(tmp_path / "collector", "inline", settings=settings, EVALUATOR_ENDPOINT=nowhere)
        agent = Agent(stack.enter_context(collector))
        monitoring = prometheus(stack, tmp_path, [collector.metrics_port])
        agent.send(padding=100_000)
        eventually(lambda: value(monitoring, 'ALERTS{alertname="HarnestCollectorQueueFilling"}'))
        assert not value(monitoring, 'ALERTS{alertname="HarnestCollectorLoss"}')
        assert not agent.export(agent.record(padding=100_000))
        eventually(lambda: value(monitoring, 'ALERTS{alertname="HarnestCollectorLoss", alertstate="firing"}'))

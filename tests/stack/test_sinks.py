"""The real `serve` beside a real Phoenix, and with only a webhook while the demo's bad release goes out.

PHOENIX_PYTHON names the Python of an environment that has arize-phoenix. `make test-sinks` makes one.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from harnest_otel.demo import shop
from harnest_otel.demo.judge import ScriptedJudge
from harnest_otel.demo.processes import Ports, Release, clean_environment
from tests.support.export_requests import START_NS, agent_turn
from tests.support.programs import ROOT, eventually, free_port, running
from tests.support.service import Service
from tests.support.sink_servers import Slack

KEY = "an-admin-secret-for-this-test-0123456789"
TRACE, SPAN = f"{1:032x}", f"{1:016x}"


@pytest.fixture
def phoenix(tmp_path):
    if not (python := os.environ.get("PHOENIX_PYTHON")):
        pytest.skip("PHOENIX_PYTHON is not set")
    settings = {
        "HOST": "127.0.0.1",
        "PORT": (port := free_port()),
        "GRPC_PORT": free_port(),
        "WORKING_DIR": tmp_path,
        "ENABLE_AUTH": True,
        "SECRET": f"signing-{KEY}",
        "ADMIN_SECRET": KEY,
        "DISABLE_AGENT_ASSISTANT": True,
        **dict.fromkeys(("TELEMETRY_ENABLED", "ALLOW_EXTERNAL_RESOURCES", "ENABLE_MCP_SERVER"), False),
    }
    env = {f"PHOENIX_{name}": str(value) for name, value in settings.items()}
    env |= {"HOME": str(tmp_path), "NO_GCE_CHECK": "true", "DO_NOT_TRACK": "1"}
    argv, log = [python, "-I", Path(__file__).with_name("phoenix_on_loopback.py")], tmp_path / "phoenix.log"
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"authorization": f"Bearer {KEY}"}, timeout=60)
    with running(argv, log, env=env, cwd=tmp_path) as process, client:

        def ready():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return client.get("/healthz").is_success

        eventually(ready, 600, "Phoenix's start")
        yield client


def test_a_thumb_from_the_example_shows_in_the_series_and_in_phoenix_beside_our_scores(phoenix, tmp_path):
    def annotations():
        found = phoenix.get("/v1/projects/default/span_annotations", params={"span_ids": SPAN, "limit": 100})
        return found.json()["data"] if found.is_success else []

    def scores():
        return sorted((each["name"], each["result"]["score"]) for each in annotations())

    def run(*words):
        subprocess.run([sys.executable, *words], env=service.env | {"HARNEST_URL": service.otlp_url}, check=True)

    (key := tmp_path / "key").write_text("wrong")
    criteria = {"thumbs": {"metric": "external", "threshold": 1}, "refusal": 0.5}
    config = {"screens": False, "criteria": criteria, "sinks": {"phoenix": {"url": str(phoenix.base_url)}}}
    turn = agent_turn(1, start=int(time.time()) - START_NS // 10**9 - 5).SerializeToString()
    with Service(tmp_path / "serve", config, env={"PHOENIX_API_KEY_FILE": str(key)}) as service:
        run(ROOT / "examples/thumb.py", TRACE, "down", "Write to ann.lee@example.com")
        service.send(turn)
        service.wait_for("harnest_evaluations_total", 1, metric="thumbs", outcome="failed")
        eventually(lambda: "HTTP 401: the key was refused" in service.log)
        key.write_text(KEY)
        run("-m", "harnest_otel", "check", "--config", service.config_path, "--sinks")
        assert service.scrape().sum("harnest_backlog_items", queue="phoenix") == 3

        phoenix.post("/v1/traces", content=turn, headers={"content-type": "application/x-protobuf"}).raise_for_status()
        eventually(lambda: scores() == [("aggregate", 1), ("refusal", 1), ("thumbs", 0)], 120)
        (thumb,) = (each for each in annotations() if each["name"] == "thumbs")
        assert (thumb["annotator_kind"], thumb["result"]["label"]) == ("HUMAN", "failed")
        assert thumb["result"]["explanation"].startswith("Write to ")
        assert "ann.lee" not in thumb["result"]["explanation"]

        run(ROOT / "examples/thumb.py", TRACE, "up")
        eventually(lambda: scores() == [("aggregate", 1), ("refusal", 1), ("thumbs", 1)], 120)
        samples = service.wait_for("harnest_forwarded_items_total", 4, signal="phoenix", outcome="delivered")
        assert samples.sum("harnest_evaluations_total", metric="thumbs") == 1
        assert KEY not in service.log


def test_a_team_with_only_a_webhook_is_told_of_the_demos_bad_release(tmp_path):
    config = {"criteria": {"hallucinations_v1": 0.9}, "sampling": {"rate": 1}, "sinks": {"webhook": {}}}
    customers = count()
    with Slack() as slack, ScriptedJudge(requests_kept=False) as judge:
        env = clean_environment(live=False) | judge.environment
        with Service(tmp_path, config, env=env | {"HARNEST_OTEL_WEBHOOK_URL": slack.url}) as service:
            ports = Ports(grpc=service.grpc_port, http=service.http_port, console=service.port)

            def critical():
                """On a busy machine the agent really does get slower, which is a warning."""
                return [each for each in slack.messages if each["severity"] == "critical"]

            def answer(release, many):
                for _ in range(many):
                    release.ask(asked := next(customers))
                service.wait_for("harnest_evaluations_total", asked + 1, 600, metric="hallucinations_v1")

            with Release(shop.GOOD_RELEASE, ports, env, tmp_path, live=False) as good:
                for _ in range(25):
                    answer(good, 10)
            assert critical() == []
            with Release(shop.BAD_RELEASE, ports, env, tmp_path, live=False) as bad:
                for _ in range(30):
                    answer(bad, 10)
                    if critical():
                        break
            (message,) = eventually(critical)
            assert "hallucinations_v1" in message["metrics"]
            assert message["cause"] == {"dimension": "release", "value": shop.BAD_RELEASE}
            assert shop.BAD_RELEASE in service.client.get(message["link"]).raise_for_status().text

"""Real agents, through both real exporters and the service, into a real Prometheus and a trace backend."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from harnest_otel.demo.judge import ScriptedJudge
from tests.support.backend import Backend
from tests.support.programs import eventually, free_port, require, running
from tests.support.service import Service

AGENTS = Path(__file__).with_name("live_agents.py")
CONTENT = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"}


def test_scores_latency_and_cost_reach_prometheus_and_the_trace(tmp_path):
    prometheus, address = require("prometheus"), f"127.0.0.1:{free_port()}"
    (tmp_path / "test_config.json").write_text('{"criteria": {"hallucinations_v1": 0.9}}')

    def query(expression, route="query"):
        with suppress(httpx.HTTPError):
            answer = httpx.get(f"http://{address}/api/v1/{route}", params={"query": expression})
            return answer.raise_for_status().json()["data"]

    def value(expression):
        rows = (query(expression) or {}).get("result")
        return float(rows[0]["value"][1]) if rows else None

    with ScriptedJudge() as judge, Backend() as backend:
        config = {
            "criteria_file": "test_config.json",
            "forward": {"endpoint": backend.url()},
            "assembly": {"quiet_seconds": 1, "max_wait_seconds": 120},
        }
        service = Service(tmp_path, config, env=judge.environment)
        job = {"job_name": "harnest", "scrape_interval": "1s", "static_configs": [{"targets": [service.url[7:]]}]}
        (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={address}"]
        flags.append("--enable-feature=exemplar-storage")
        with running([prometheus, *flags], tmp_path / "prometheus.log", cwd=tmp_path), service:
            for framework in ("adk", "langgraph"):
                argv = [sys.executable, AGENTS, framework, str(service.grpc_port), str(service.http_port)]
                subprocess.run(argv, env=os.environ | CONTENT, check=True)
            judged = 'harnest_evaluations_total{metric="hallucinations_v1"}'
            eventually(lambda: value(f"sum({judged})") == 4 and value("sum(harnest_judge_calls_total)") == 8, 120)

            for framework in ("adk", "langgraph"):
                agent = f'service_name="{framework}",agent="support"'
                scored = f'{agent},metric="hallucinations_v1"'
                assert value(f'harnest_invocations_total{{{agent},status="ok"}}') == 2
                assert value(f"sum(harnest_invocation_duration_seconds_sum{{{agent}}})") > 0
                assert value(f'harnest_tool_calls_total{{{agent},tool="refund_status",status="ok"}}') == 2
                assert value(f"sum(harnest_input_tokens_total{{{agent}}})") == 4000
                assert value(f"sum(harnest_output_tokens_total{{{agent}}})") == 400
                assert value(f"harnest_estimated_failed_total{{{scored}}} / harnest_estimated_evaluated_total") == 0.5
                eventually(
                    lambda scored=scored: value(f'increase(harnest_evaluations_total{{{scored},outcome="failed"}}[5m])')
                )
            assert value('harnest_cost_usd_total{service_name="adk"}') == pytest.approx((4000 * 0.3 + 400 * 2.5) / 1e6)
            exemplars = eventually(lambda: query("harnest_estimated_failed_total", "query_exemplars"))
            eventually(lambda: len(backend.spans()) == 4)

    failed = [span for span in backend.spans() if span.attributes["harnest.eval.hallucinations_v1.outcome"] == "failed"]
    assert len(failed) == 2
    assert all("500" in span.attributes["harnest.eval.hallucinations_v1.explanation"] for span in failed)
    assert exemplars[0]["exemplars"][0]["labels"]["trace_id"] in {span.trace_id for span in failed}
    assert any("denied by policy" in request.prompt and "voucher" in request.prompt for request in judge.requests)

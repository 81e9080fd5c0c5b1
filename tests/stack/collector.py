"""A real Collector on the shipped pipelines, and a real SDK exporter in front of it."""

import json
import os
import socket
import subprocess
from collections import Counter
from contextlib import suppress

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.programs import ROOT, eventually, free_port
from tests.support.service import Samples

PROGRAM = ROOT / ".tools/collector/otelcol"


class Collector:
    """Only its ports, its folder and the pauses between retries differ from what is shipped, unless a test says so."""

    def __init__(self, folder, *pipelines, settings=None, **env):
        if not PROGRAM.exists():
            pytest.skip("run `make collector` first")
        folder.mkdir()
        self.port, self.metrics_port, self._log = free_port(), free_port(), folder / "log"
        changes = {
            "receivers::otlp::protocols::grpc::endpoint": f"127.0.0.1:{self.port}",
            "receivers::otlp::protocols::http::endpoint": f"127.0.0.1:{free_port()}",
            "extensions::file_storage::directory": str(folder),
            "extensions::file_storage::compaction::directory": str(folder),
            "service::telemetry::metrics::readers": [
                {"pull": {"exporter": {"prometheus": {"host": "127.0.0.1", "port": self.metrics_port}}}}
            ],
        }
        for name in ("evaluator", "backend") if "beside" in pipelines else ("evaluator",):
            changes[f"exporters::otlp_grpc/{name}::retry_on_failure::initial_interval"] = "200ms"
            changes[f"exporters::otlp_grpc/{name}::retry_on_failure::max_interval"] = "1s"
        self._argv = [PROGRAM, *(f"--config={ROOT}/collector/{name}.yaml" for name in ("base", *pipelines))]
        self._argv.append(f"--config=yaml:{json.dumps(changes | (settings or {}))}")
        self._env = os.environ | {name: str(value) for name, value in env.items()}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, error, *_):
        self.kill()
        if error:
            print(self._log.read_text()[-5000:])

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._argv, stdout=log, stderr=log, env=self._env)

        def listening():
            assert self._process.poll() is None, self._log.read_text()
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
                return True

        eventually(listening, what="the Collector")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def scrape(self):
        return Samples(httpx.get(f"http://127.0.0.1:{self.metrics_port}/metrics", timeout=30).text)

    def queued(self, **labels):
        return self.scrape().sum("otelcol_exporter_queue_size", **labels)

    def lost(self, stage):
        """The spans that it failed to `send` or to `enqueue`."""
        name = f"otelcol_exporter_{stage}_failed_spans"
        return sum(each.value for each in self.scrape().samples if each.name.removesuffix("_total") == name)


class Agent:
    def __init__(self, collector):
        self._port = collector.port
        self._finished = InMemorySpanExporter()
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._finished))
        self._tracer = provider.get_tracer("shop")
        self.acknowledged = Counter()
        """The ids of the spans, of which a turn has two."""

    @property
    def turns(self):
        return len(self.acknowledged) // 2

    def record(self, turns=1, padding=0):
        self._finished.clear()
        head = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk", "padding": "x" * padding}
        call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 10}
        for _ in range(turns):
            with self._tracer.start_as_current_span("invoke_agent", attributes=head):
                self._tracer.start_span("chat", attributes=call).end()
        return self._finished.get_finished_spans()

    def export(self, spans):
        exporter = OTLPSpanExporter(f"127.0.0.1:{self._port}", insecure=True)
        taken = exporter.export(spans) is SpanExportResult.SUCCESS
        exporter.shutdown()
        return taken

    def send(self, requests=1, **options):
        for _ in range(requests):
            spans = self.record(**options)
            assert self.export(spans)
            self.acknowledged.update(ids_of(spans))


def ids_of(spans):
    return [f"{span.context.span_id:016x}" for span in spans]

"""How each of the three is started, and where it shows what it has received."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

from prometheus_client.parser import text_string_to_metric_families

from .environments import ROOT, programs_of
from .server import HOST, Server


class Ours(Server):
    name = "harnest-otel"
    ready_path = "/readyz"

    def __init__(
        self, config: dict[str, Any] | None = None, environment: dict[str, str] | None = None, checkout: Path = ROOT
    ) -> None:
        super().__init__({"PYTHONPATH": str(checkout.resolve()), **(environment or {})})
        self._config = config or {}

    def command(self, folder: Path) -> list[object]:
        (folder / "config.json").write_text(json.dumps(self._config))
        ports = ["--port", self.port, "--http-port", self.http_port, "--grpc-port", self.grpc_port]
        return [sys.executable, "-m", "harnest_otel", "serve", "--config", "config.json", "--data", "data", *ports]

    def shown(self) -> float:
        return self.total("harnest_invocations_total")

    def total(self, series: str, **labels: str) -> float:
        lines = [line for line in self.get("/metrics").text.splitlines() if line.startswith(series)]
        samples = [sample for family in text_string_to_metric_families("\n".join(lines)) for sample in family.samples]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


class Mlflow(Server):
    """At its leanest: one web worker, and no job runner, so it scores nothing."""

    name = "MLflow"
    ready_path = "/health"
    headers: ClassVar[dict[str, str]] = {"x-mlflow-experiment-id": "0"}

    def __init__(self) -> None:
        super().__init__({"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
        self.http_port = self.port

    def command(self, folder: Path) -> list[object]:
        options = ["--host", HOST, "--port", self.port, "--workers", 1, "--backend-store-uri", "sqlite:///mlflow.db"]
        return [programs_of("mlflow") / "mlflow", "server", *options]

    def shown(self) -> float:
        with closing(sqlite3.connect(self.folder / "mlflow.db", timeout=60)) as database:
            return float(database.execute("SELECT count(*) FROM trace_info").fetchone()[0])


class Agentevals(Server):
    name = "agentevals"
    ready_path = "/api/health"

    def command(self, folder: Path) -> list[object]:
        ports = ["--port", self.port, "--otlp-http-port", self.http_port, "--otlp-grpc-port", self.grpc_port]
        options = ["--headless", "--host", HOST, "--api-grpc-port", 0]
        return [programs_of("agentevals") / "agentevals", "serve", *options, *ports]

    def shown(self) -> None:
        """It keeps only its latest 100 sessions."""

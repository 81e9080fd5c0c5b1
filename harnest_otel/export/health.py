"""The series that each replica serves about itself. They start again when its process does."""

from collections.abc import Iterable
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, disable_created_metrics

from harnest_otel.model import Signal


class ProcessHealth:
    def __init__(self, roles: Iterable[str]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.received = self._counter("received_items", "Spans or log records acknowledged.", "signal")
        self.rejected = self._counter(
            "rejected_items", "Spans or log records refused for good, as partial success.", "signal", "reason"
        )
        self.own = self._counter(
            "own_items", "Spans or log records that we sent, came back, and were dropped.", "signal"
        )
        self.refused_requests = self._counter("refused_requests", "Requests refused whole.", "transport", "reason")
        self.worker_restarts = self._counter(
            "worker_restarts", "Worker processes that died and were replaced.", "worker"
        )
        self.acknowledgement = Histogram(
            "harnest_acknowledgement_duration_seconds", "From a decoded request to its commit.", registry=self.registry
        )
        self.store_up = self._gauge("store_up", "Whether this replica can reach the store.")
        self.store_size = self._gauge("store_size_bytes", "The room that the store takes, measured every minute.")
        self.leader = self._gauge("export_leader", "Whether this replica serves the totals.")
        self.reload_ok = self._gauge("config_last_reload_successful", "0 after a reload that kept the old config.")
        self.reload_ok.set(1)
        info = self._gauge("build_info", "The version and roles of this replica.", "version", "roles")
        info.labels(version("harnest-otel"), ",".join(sorted(roles))).set(1)
        for signal in Signal:
            self.received.labels(signal)
        for worker in ("assembler", "evaluator"):
            self.worker_restarts.labels(worker)

    def start_at_zero(self, refusals: Iterable[str], rejections: Iterable[str]) -> None:
        for reason in refusals:
            for transport in ("grpc", "http"):
                self.refused_requests.labels(transport, reason)
        for reason in rejections:
            for signal in Signal:
                self.rejected.labels(signal, reason)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"harnest_{name}_total", meaning, labels, registry=self.registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"harnest_{name}", meaning, labels, registry=self.registry)

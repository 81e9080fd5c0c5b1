"""Replicas on one store, with a judge, a trace backend and a supervisor that starts again whatever dies."""

import json
import os
import threading
import zlib
from collections import defaultdict
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harnest_otel.demo.judge import ScriptedJudge
from tests.faults.door import Door
from tests.faults.traffic import number_of
from tests.support.backend import Backend
from tests.support.postgres import Postgres
from tests.support.programs import eventually
from tests.support.service import Samples, Service

_PREFIX, _SUFFIX = "harnest.eval.", ".outcome"


def verdict(prompt):
    """The same for the same prompt, and a failure for about one in four."""
    return json.dumps({"score": int(zlib.crc32(prompt.encode()) % 4 > 0), "reasoning": "Scripted."})


class Sink(Backend):
    """Keeps only what an audit needs, by invocation number."""

    def __init__(self):
        super().__init__()
        self.span_ids = defaultdict(set)
        self.outcomes = defaultdict(set)

    def take(self, signal, body, headers):
        if (status := self.status) != 200:
            return status, b""
        request = ExportTraceServiceRequest.FromString(body)
        for span in (span for block in request.resource_spans for scope in block.scope_spans for span in scope.spans):
            number = number_of(span.trace_id)
            self.span_ids[number].add(int.from_bytes(span.span_id))
            self.outcomes[number].update(
                (pair.key.removeprefix(_PREFIX).removesuffix(_SUFFIX), pair.value.string_value)
                for pair in span.attributes
                if pair.key.endswith(_SUFFIX)
            )
        return 200, b""


class Cluster:
    def __init__(self, folder, database, config, replicas, *, disk=None, postgres_options=()):
        """`database` is sqlite or postgres. `disk` is a small file system for the store, which a fault may fill."""
        self.disk, self.config = disk, config
        self.postgres = Postgres(*postgres_options, within=disk) if database == "postgres" else None
        self.judge, self.backend = ScriptedJudge(verdict), Sink()
        self._folder, self._size = folder, replicas
        self._stopping = threading.Event()
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            for part in filter(None, (self.postgres, self.judge, self.backend)):
                stack.enter_context(part)
            self.url = self.postgres.url() if self.postgres else f"sqlite:///{self.disk or self._folder}/store/db"
            self.judge_door = stack.enter_context(Door(urlsplit(self.judge.base_url).port))
            self.backend_door = stack.enter_context(Door(urlsplit(self.backend.url()).port))
            env = self.judge.environment | {"OPENAI_BASE_URL": f"http://127.0.0.1:{self.judge_door.port}/v1"}
            forward = {"endpoint": f"http://127.0.0.1:{self.backend_door.port}", **self.config.get("forward", {})}
            config = self.config | {"forward": forward}
            # An address of their own, so that nothing else takes a dead replica's port and acknowledges for it.
            host = f"127.0.{os.getpid() % 250 + 1}.1"
            terms = {"database": self.url, "env": env, "host": host}
            self.replicas = [Service(self._folder / f"replica-{n}", config, **terms) for n in range(self._size)]
            for replica in self.replicas:
                replica.launch()
                stack.callback(replica.kill)
            for replica in self.replicas:
                replica.wait_until_ready()
            supervisor = threading.Thread(target=self._supervise, daemon=True)
            supervisor.start()
            stack.callback(supervisor.join)
            stack.callback(self._stopping.set)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def await_ready(self, replica):
        def ready():
            with suppress(httpx.TransportError):
                return replica.client.get(f"{replica.url}/readyz", timeout=5).is_success

        eventually(ready, 300, f"{replica.folder.name} being ready again")

    def totals(self, timeout=30):
        """The scrape of the replica that serves them, if one does."""
        for replica in self.replicas:
            with suppress(httpx.TransportError):
                text = replica.client.get(f"{replica.url}/metrics", timeout=timeout).text
                if "harnest_backlog_items" in text:
                    return Samples("\n".join(line for line in text.splitlines() if "_bucket{" not in line))
        return None

    def _supervise(self):
        while not self._stopping.wait(0.5):
            for replica in self.replicas:
                if replica.process.poll() is not None:
                    replica.launch()

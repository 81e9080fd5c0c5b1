"""CPU and memory on whole conversations with the default config, beside the peers and beside merely decoding them."""

import json
import time
from collections.abc import Sequence
from contextlib import ExitStack

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.workload.conversations import Batch, spans_of

from .contenders import Agentevals, Mlflow, Ours
from .environments import version_of
from .figures import Report
from .metering import AGENTEVALS_PAUSE_SECONDS, QUIET_SECONDS, SCREENED, metered, warm_up
from .senders import send_bodies
from .server import Server

UNIT = "CPU-ms per invocation"
_DECODE = "Only decoding the requests"
_ROUNDS = 3
_BATCHES_PER_BURST = 3


def measure(report: Report) -> None:
    batches = report.conversations
    turns, size = sum(batch.turns for batch in batches), sum(len(batch.body) for batch in batches)
    source = "Conversations" if report.paths else "GENERATED conversations, since --conversations named none"
    report.add(source, f"{turns:,} turns of {size / turns / 1000:.0f} KB")
    servers: dict[str, Server] = {
        "harnest-otel, default config": Ours(SCREENED),
        f"agentevals {version_of('agentevals')}": Agentevals(),
        f"MLflow {version_of('mlflow')}": Mlflow(),
    }
    ours, agentevals, mlflow = servers
    baseline = {"Baseline": Ours(SCREENED, checkout=report.baseline)} if report.baseline else {}
    seconds = dict.fromkeys([_DECODE, *baseline, *servers], 0.0)
    with ExitStack() as stack:
        for server in (servers | baseline).values():
            warm_up(stack.enter_context(server))
        # They take turns, so that a slow spell of the machine falls on all of them. No text is sent twice.
        for part in range(_ROUNDS):
            sent = batches[len(batches) * part // _ROUNDS : len(batches) * (part + 1) // _ROUNDS]
            seconds[_DECODE] += _decode(sent)
            for label, server in (baseline | servers).items():
                seconds[label] += _cost(server, sent)
    cost = {label: each / turns * 1000 for label, each in seconds.items()}
    report.bars = {label: cost[label] for label in (_DECODE, *servers)}
    report.add_share("CPU, conversations", cost[ours], cost[mlflow], "MLflow's", UNIT, 3)
    report.add_share("CPU, conversations", cost[ours], cost[agentevals], "agentevals'", UNIT, None)
    times = cost[ours] / cost[_DECODE]
    report.add("CPU against only decoding", f"{times:.1f} times {cost[_DECODE]:.3g} ms", "at most 15", times <= 15)
    peak = servers[ours].peak_mib
    report.add_share("Peak memory, conversations", peak, servers[mlflow].peak_mib, "MLflow's", "MiB", None)
    report.add_share("Peak memory, conversations", peak, servers[agentevals].peak_mib, "agentevals'", "MiB", None)
    for label, server in baseline.items():
        report.add_share("CPU, conversations", cost[ours], cost[label], "the baseline's", UNIT, None)
        report.add_share("Peak memory, conversations", peak, server.peak_mib, "the baseline's", "MiB", 1)


def _cost(server: Server, batches: Sequence[Batch]) -> float:
    with metered(server, sum(batch.turns for batch in batches)) as meter:
        for first in range(0, len(batches), _BATCHES_PER_BURST):
            send_bodies(server, (batch.body for batch in batches[first : first + _BATCHES_PER_BURST]))
            if isinstance(server, Agentevals):
                time.sleep(AGENTEVALS_PAUSE_SECONDS)
        # Scraping it again and again while its traces go quiet would count against it.
        time.sleep(QUIET_SECONDS + 1 if isinstance(server, Ours) else 0)
    return meter.cpu_seconds


def _decode(batches: Sequence[Batch]) -> float:
    """Parses the protobuf, reads each attribute's text, and parses the JSON of the messages."""
    began = time.thread_time()
    for batch in batches:
        for span in spans_of(ExportTraceServiceRequest.FromString(batch.body)):
            for attribute in span.attributes:
                text = attribute.value.string_value
                if attribute.key.endswith(".messages"):
                    json.loads(text)
    return time.thread_time() - began

"""Where the CPU goes: the service's stages in one thread, with no network, sampled by the clock.

python -m benchmarks.stages [--screens] [--shape langgraph] [--traces 1]
"""

import argparse
import logging
import signal
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType

from benchmarks.peers.environments import WORK
from benchmarks.workload import Workload, adk_current, adk_legacy, among_ordinary, langgraph
from harnest_otel.config import Config
from harnest_otel.model import Signal
from harnest_otel.otlp.protobuf import parse_protobuf
from harnest_otel.otlp.split import Splitter
from harnest_otel.pipeline.alarms.detect import advance
from harnest_otel.pipeline.live.assemble import Assembler
from harnest_otel.pipeline.live.schedule_jobs import JobScheduler
from harnest_otel.pipeline.plan.profiles import make_plan
from harnest_otel.pipeline.totals.merge import fold
from harnest_otel.rebuild import genai_markers
from harnest_otel.redact import Redactor
from harnest_otel.store.database import Database, url_of_folder
from harnest_otel.store.opening import open_database
from harnest_otel.store.queues import intake

SHAPES = {shape.__name__: shape for shape in (adk_legacy, adk_current, langgraph, among_ordinary)}
# A sample belongs to the first of these that is on the stack.
STAGES = {
    "harnest_otel.store.packing": "Compress and decompress",
    "harnest_otel.metrics.screens": "Screens",
    "harnest_otel.redact": "Look for personal data and secrets",
    "harnest_otel.pipeline.alarms.detect": "Drift detection",
    "harnest_otel.store": "Encode, read and write the store",
    "harnest_otel.otlp.decode": "Decode spans",
    "harnest_otel.otlp": "Parse requests and split them by trace",
    "harnest_otel.rebuild": "Rebuild invocations",
    "harnest_otel.pipeline": "Count, sample and coordinate",
}
ROUNDS, TURNS_PER_ROUND = 8, 1024
SAMPLE_SECONDS = 0.001


class Sampler:
    """Charges the CPU time since its last sample to whatever is running now."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self._last = time.thread_time()
        signal.signal(signal.SIGALRM, self._sample)
        signal.setitimer(signal.ITIMER_REAL, SAMPLE_SECONDS, SAMPLE_SECONDS)

    def stop(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)

    def _sample(self, _: int, frame: FrameType | None) -> None:
        spent, modules = time.thread_time() - self._last, []
        while frame:
            modules.append(frame.f_globals.get("__name__", ""))
            frame = frame.f_back
        stack = " ".join(modules)
        if stage := next((stage for module, stage in STAGES.items() if module in stack), None):
            self.seconds[stage] += spent
        self._last = time.thread_time()


def run_round(
    database: Database, assembler: Assembler, config: Config, bodies: list[bytes], totals: bool = True
) -> None:
    splitter, quiet = Splitter(genai_markers()), config.assembly.quiet_seconds
    for body in bodies:
        fragments = splitter.split(Signal.TRACES, parse_protobuf(Signal.TRACES, body)).fragments
        with database.write() as transaction:
            intake.append(transaction, [intake.Packed.of(fragment) for fragment in fragments], quiet)
    database.clock_offset += quiet + 1
    while assembler.step():
        pass
    if totals:
        fold(database, config.labels)
        advance(database, config)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--screens", action="store_true")
    parser.add_argument("--shape", choices=SHAPES, default="adk_legacy")
    parser.add_argument("--traces", type=int, default=64, help="turns in each request")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    config, workload = Config(screens=options.screens), Workload(SHAPES[options.shape], traces=options.traces)
    plan, requests = make_plan(config)[0], TURNS_PER_ROUND // workload.turns
    WORK.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=WORK) as folder:
        database = open_database(url_of_folder(Path(folder)))
        assembler = Assembler(database, plan, Redactor(config.redaction, b"key"), JobScheduler(database, plan))
        run_round(database, assembler, config, [workload.request(ROUNDS * requests)])
        sampler = Sampler()
        for first in range(0, ROUNDS * requests, requests):
            run_round(database, assembler, config, [workload.request(first + index) for index in range(requests)])
        sampler.stop()
    spans, total = ROUNDS * requests * workload.spans, sampler.seconds.total()
    for stage, seconds in [*sampler.seconds.most_common(), ("All", total)]:
        print(f"{stage:40} {seconds / spans * 1e6:6.1f} µs per span {seconds / total:5.0%}")


if __name__ == "__main__":
    main()

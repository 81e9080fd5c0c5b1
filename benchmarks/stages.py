"""Where the CPU goes: the service's stages in one thread, with no network, sampled by the clock.

python -m benchmarks.stages [--screens] [--shape langgraph] [--traces 1]
python -m benchmarks.stages --screens --conversations [PATH...]
"""

import argparse
import logging
import signal
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FrameType

from benchmarks.in_process import Pipeline
from benchmarks.peers.environments import WORK
from benchmarks.workload import Workload, adk_current, adk_legacy, among_ordinary, langgraph
from benchmarks.workload.conversations import load_conversations
from harnest_otel.config import Config

SHAPES = {shape.__name__: shape for shape in (adk_legacy, adk_current, langgraph, among_ordinary)}
# A sample belongs to the first of these that is on the stack.
STAGES = {
    "harnest_otel.store.packing": "Compress and decompress",
    "harnest_otel.metrics.screens": "Screens",
    "harnest_otel.pipeline.live.mask_spans": "Mask the spans of unfinished turns",
    "harnest_otel.redact": "Mask invocations",
    "harnest_otel.pipeline.alarms.detect": "Drift detection",
    "harnest_otel.store": "Encode, read and write the store",
    "harnest_otel.otlp.decode": "Decode spans",
    "harnest_otel.otlp": "Parse, search and split requests",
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--screens", action="store_true")
    parser.add_argument("--shape", choices=SHAPES, default="adk_legacy")
    parser.add_argument("--traces", type=int, default=64, help="turns in each request")
    parser.add_argument("--conversations", nargs="*", type=Path, metavar="PATH", help="as benchmarks.peers takes them")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if options.conversations is None:
        workload = Workload(SHAPES[options.shape], traces=options.traces)
        requests = TURNS_PER_ROUND // workload.turns
        starts = range(0, (ROUNDS + 1) * requests, requests)
        rounds = ([workload.request(first + index) for index in range(requests)] for first in starts)
        amount, unit = ROUNDS * requests * workload.spans, "span"
    else:
        batches = load_conversations(options.conversations)
        rounds = ([batch.body for batch in batches[first : first + 8]] for first in range(0, len(batches), 8))
        amount, unit = sum(batch.turns for batch in batches[8:]), "invocation"
    WORK.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=WORK) as folder:
        pipeline = Pipeline(Path(folder), Config(screens=options.screens))
        pipeline.run(next(rounds))
        sampler = Sampler()
        for bodies in rounds:
            pipeline.run(bodies)
        sampler.stop()
    total = sampler.seconds.total()
    for stage, seconds in [*sampler.seconds.most_common(), ("All", total)]:
        print(f"{stage:40} {seconds / amount * 1e6:6.1f} µs per {unit} {seconds / total:5.0%}")


if __name__ == "__main__":
    main()

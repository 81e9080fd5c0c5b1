"""CPU time to receive and assemble one more turn of a session that is all one trace, by the turns that it has had.

python -m benchmarks.long_session
"""

import logging
import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.in_process import Pipeline
from benchmarks.workload import Workload, adk_current
from harnest_otel.config import Config

SIZES = (20, 2000)
ROUNDS = 15
TURN_SECONDS = 60
WORKLOAD = Workload(adk_current, traces=1)


def turn(number: int) -> bytes:
    request = ExportTraceServiceRequest.FromString(WORKLOAD.request(number))
    spans = [span for block in request.resource_spans for scope in block.scope_spans for span in scope.spans]
    shift = (1_790_000_000 + number * TURN_SECONDS) * 10**9 - min(span.start_time_unix_nano for span in spans)
    for span in spans:
        span.trace_id = b"one long session"
        span.start_time_unix_nano += shift
        span.end_time_unix_nano += shift
    return request.SerializeToString()


class Session:
    def __init__(self, folder: Path, turns: int) -> None:
        self._pipeline = Pipeline(folder, Config())
        self._turns = 0
        while self._turns < turns:
            self.add(min(200, turns - self._turns))

    def add(self, turns: int) -> float:
        bodies = [turn(self._turns + each) for each in range(turns)]
        self._turns += turns
        started = time.process_time()
        self._pipeline.run(bodies, totals=False)
        return time.process_time() - started


def main() -> None:
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as folder:
        sessions = [Session(Path(folder, str(size)), size) for size in SIZES]
        rounds = [[session.add(1) for session in sessions] for _ in range(ROUNDS)]
    early, late = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"After {SIZES[0]} turns {early * 1e3:.1f} ms, after {SIZES[1]} {late * 1e3:.1f} ms: {late / early:.2f} times"
    )


if __name__ == "__main__":
    main()

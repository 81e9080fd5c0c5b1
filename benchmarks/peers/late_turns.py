"""Whether a byte of a conversation's 100th turn costs more than one of its 10th, with the default config."""

import time
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.in_process import Pipeline
from benchmarks.workload.conversations import batch_of, turns_of
from benchmarks.workload.runs import generate_run
from harnest_otel.config import Config

from .environments import WORK
from .figures import Report

_CONVERSATIONS = 12
_EARLY, _LATE, _AROUND = 10, 100, 4


def measure(report: Report) -> None:
    """The conversations are generated, since few real ones are this long. Each turn is sent once, in order."""
    runs = [generate_run(number, _LATE + _AROUND) for number in range(report.sized(_CONVERSATIONS))]
    costs = []
    WORK.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=WORK) as folder:
        pipeline = Pipeline(Path(folder), Config())
        for turns in zip(*(turns_of(run, time.time() - 3600) for run in runs), strict=True):
            body, began = batch_of(turns).body, time.thread_time()
            pipeline.run([body], totals=False)
            spent = time.thread_time() - began
            costs.append((spent / len(body) * 1e9, spent / len(runs) * 1e3))
        pipeline.database.close()
    (early, early_ms), (late, late_ms) = (
        map(median, zip(*islice(costs, turn - 1 - _AROUND, turn + _AROUND), strict=True)) for turn in (_EARLY, _LATE)
    )
    value = f"{late:.0f} against {early:.0f} ns: {late / early:.2f} times ({late_ms:.1f} and {early_ms:.1f} ms a turn)"
    report.add(f"CPU for a byte of turn {_LATE} against turn {_EARLY}", value, "no more", late <= early)

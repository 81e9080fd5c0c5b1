"""How many spans a second a server gets through."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from statistics import linear_regression
from threading import Event

from benchmarks.workload import SPANS_PER_TRACE, Workload

from .contenders import Mlflow, Ours
from .metering import SCREENED, warm_up
from .senders import send_all

BURST_TURNS = 8192

Samples = list[tuple[float, float]]
"""Times on the monotonic clock, each with a count."""


@contextmanager
def sampled(read: Callable[[], float], every: float) -> Iterator[Samples]:
    samples: Samples = []
    done = Event()

    def sample() -> None:
        while not done.wait(every):
            count = read()
            samples.append((time.monotonic(), count))

    with ThreadPoolExecutor(1) as thread:
        sampling = thread.submit(sample)
        try:
            yield samples
        finally:
            done.set()
        sampling.result()


def spans_per_second(turns: Samples) -> float:
    return linear_regression(*zip(*turns, strict=True)).slope * SPANS_PER_TRACE


def our_peak(turns: int) -> float:
    """With the default screens, while it works through a burst."""
    workload = Workload()
    with Ours(SCREENED) as server:
        warm_up(server)
        first = server.shown()
        last = first + turns // workload.turns * workload.turns
        with sampled(server.shown, 0.5) as samples:
            send_all(server, workload, turns // workload.turns)
            server.wait_until(lambda: bool(samples) and samples[-1][1] >= last, "work through a burst")
    return spans_per_second([sample for sample in samples if first < sample[1] < last])


def mlflow_peak(server: Mlflow, requests: int) -> float:
    """It answers only when a request is stored and searchable."""
    workload = Workload()
    began = time.monotonic()
    send_all(server, workload, requests)
    return requests * workload.spans / (time.monotonic() - began)

"""Runs batches of work on every core, or in this process when the input is small."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Self, TypeVar

from harnest_otel.model.garbage import collect_rarely

Batch = TypeVar("Batch")
Done = TypeVar("Done")

Progress = Callable[[str, int, int | None], None]
"""Told the stage, how much of it is done, and its total if that is known."""


def no_progress(stage: str, done: int, total: int | None) -> None:
    pass


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batched(items: Iterable[Batch], weight: Callable[[Batch], int], limit: int) -> Iterator[list[Batch]]:
    batch: list[Batch] = []
    total = 0
    for item in items:
        batch.append(item)
        if (total := total + weight(item)) >= limit:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


class Workers:
    """Processes start when they are first given work, and never with a count of 1."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = None
        if count > 1:
            # Forking would copy the threads' locks of gRPC and of the progress bar.
            self._pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if self._pool:
            # After an error or Ctrl-C a batch in hand could go on paying a judge for minutes.
            for process in list(self._pool._processes.values()) if kind else ():
                process.terminate()
            self._pool.shutdown(cancel_futures=True)

    def map(self, work: Callable[[Batch], Done], batches: Iterable[Batch]) -> Iterator[Done]:
        """In order, and only a little ahead of the caller."""
        if not self._pool:
            yield from map(work, batches)
            return
        pending: deque[Future[Done]] = deque()
        for batch in batches:
            pending.append(self._pool.submit(work, batch))
            if len(pending) >= 4 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _follow_parent() -> None:
    """The parent decides what Ctrl-C means, and a worker never outlives it."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    collect_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()

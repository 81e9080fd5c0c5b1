"""CPU seconds per 1,000 spans: from the first request until every turn is shown and the server is idle again."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from benchmarks.workload import TRACES_PER_REQUEST, Workload

from .contenders import Agentevals
from .senders import Transport, send_all
from .server import Server

QUIET_SECONDS = 3
LEAN = {"screens": False, "assembly": {"quiet_seconds": QUIET_SECONDS}}
SCREENED = {**LEAN, "screens": True}
"""The quiet period is shorter than the default, which saves waiting and changes no work."""
UNIT = "CPU-s per 1,000 spans"
AGENTEVALS_PAUSE_SECONDS = 4


@dataclass
class Meter:
    cpu_seconds: float = 0


@contextmanager
def metered(server: Server, turns: int, shown: Callable[[], float | None] | None = None) -> Iterator[Meter]:
    """Around the sending of that many turns."""
    shown = shown or server.shown
    meter, before = Meter(), shown()
    began = server.cpu_seconds()
    yield meter

    def finished() -> bool:
        server.settle()  # Asking costs CPU too, so a busy server is not asked.
        return before is None or (shown() or 0) >= before + turns

    server.wait_until(finished, f"show {turns} more turns", every=0)
    meter.cpu_seconds = server.cpu_seconds() - began


def cost(server: Server, workload: Workload, turns: int, transport: Transport = "HTTP") -> float:
    requests = max(1, turns // workload.turns)
    with metered(server, requests * workload.turns) as meter:
        if isinstance(server, Agentevals):
            _send_in_bursts(server, workload, requests, transport)
        else:
            send_all(server, workload, requests, transport)
    return meter.cpu_seconds / (requests * workload.spans) * 1000


def warm_up(server: Server) -> None:
    """The first request pays for imports and caches, which would count against the slower starter."""
    server.settle()
    cost(server, Workload(templates=1), TRACES_PER_REQUEST)


def _send_in_bursts(server: Agentevals, workload: Workload, requests: int, transport: Transport) -> None:
    """It holds 100 sessions, each for at least 3 s, and refuses more. Retries would count against it."""
    burst = TRACES_PER_REQUEST // workload.turns
    for sent in range(0, requests, burst):
        send_all(server, workload, min(burst, requests - sent), transport)
        time.sleep(AGENTEVALS_PAUSE_SECONDS)

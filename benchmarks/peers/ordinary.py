"""What HTTP and database spans cost, when they are nine tenths of the traffic."""

from statistics import median

from benchmarks.workload import SPANS_PER_TRACE, Workload, among_ordinary

from .contenders import Ours
from .figures import Report
from .metering import LEAN, UNIT, cost, warm_up

_TURNS = 2048


def measure(report: Report) -> None:
    """All that the mixed traffic costs beyond its agent spans is put down to the ordinary ones."""
    pure, mixed = Workload(), Workload(among_ordinary, traces=6)
    share = mixed.turns * SPANS_PER_TRACE / mixed.spans
    agent, ordinary = [], []
    with Ours(LEAN) as ours:
        warm_up(ours)
        for _ in range(report.sized(3)):
            agent.append(cost(ours, pure, report.sized(_TURNS)))
            ordinary.append((cost(ours, mixed, report.sized(_TURNS // 2)) - share * agent[-1]) / (1 - share))
    report.add_share("CPU of an ordinary span", median(ordinary), median(agent), "an agent span's", UNIT, 5)

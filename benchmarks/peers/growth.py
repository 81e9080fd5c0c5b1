"""Whether a span costs more when there is ten times as much of something."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median

from benchmarks.workload import TRACES_PER_REQUEST, Workload, unfinished

from .contenders import Ours
from .figures import Report
from .metering import LEAN, QUIET_SECONDS, UNIT, cost, metered, warm_up
from .senders import send_all

_ALLOWED = 0.25
_TURNS = 1024
_ROUNDS = 3
_CONVERSATION_CRITERION = "turn_latency"


def measure(report: Report) -> None:
    workload = Workload()
    turns = report.sized(_TURNS)

    def with_stored(server: Ours, invocations: int) -> Callable[[], float]:
        cost(server, workload, invocations)
        return partial(cost, server, workload, turns)

    def with_open(server: Ours, traces: int) -> Callable[[], float]:
        send_all(server, Workload(unfinished), traces // TRACES_PER_REQUEST)
        cost(server, workload, TRACES_PER_REQUEST)  # Once these show, the earlier ones have been read.
        return partial(cost, server, workload, turns)

    def with_turns(server: Ours, each: int) -> Callable[[], float]:
        return partial(_cost_of_conversations, server, each, turns)

    _compare(report, "stored invocations", report.sized(5120), LEAN, with_stored)
    _compare(report, "open traces", report.sized(2048), LEAN, with_open)
    assembly = {"quiet_seconds": QUIET_SECONDS, "conversation_idle_seconds": QUIET_SECONDS}
    scored = {**LEAN, "assembly": assembly, "criteria": {_CONVERSATION_CRITERION: 1.0}}
    _compare(report, "turns per conversation", 8, scored, with_turns)


def _compare(
    report: Report, what: str, few: int, config: dict[str, object], prepare: Callable[[Ours, int], Callable[[], float]]
) -> None:
    with ExitStack() as stack:
        probes = []
        for amount in (few, few * 10):
            server = stack.enter_context(Ours(config))
            warm_up(server)
            probes.append(prepare(server, amount))
        rounds = [[probe() for probe in probes] for _ in range(report.sized(_ROUNDS))]
    before, after = map(median, zip(*rounds, strict=True))
    report.add(
        f"CPU, from {few:,} to {few * 10:,} {what}",
        f"{before:.3g} to {after:.3g} {UNIT}: {after / before - 1:+.0%}",
        f"at most {_ALLOWED:+.0%}",
        after <= before * (1 + _ALLOWED),
    )


def _cost_of_conversations(server: Ours, turns_each: int, turns: int) -> float:
    """Until each conversation has gone idle and been scored."""
    workload = Workload(traces=turns // turns_each, templates=2, long_sessions=True, seed=next(server.numbers))
    concluded = partial(server.total, "harnest_evaluations_total", metric=_CONVERSATION_CRITERION)
    server.wait_until(lambda: concluded() >= server.shown(), "score the earlier conversations")
    with metered(server, workload.turns * turns_each, concluded) as meter:
        send_all(server, workload, turns_each)
    return meter.cpu_seconds / (workload.spans * turns_each) * 1000

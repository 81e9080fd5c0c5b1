"""Jobs finished by three evaluating replicas against one, on PostgreSQL with a judge that takes 1 s.

python -m benchmarks.replicas [--jobs-per-replica 32] [--seconds 30]
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.primary import cpu_ms
from harnest_otel.demo.judge import Fault, ScriptedJudge
from tests.faults.cluster import verdict
from tests.support.export_requests import agent_turn
from tests.support.postgres import Postgres
from tests.support.service import Service, family_of

LEAST_RATIO = 2.5
WARM_UP_SECONDS = 15
_PER_REQUEST = 100


def keep_queue_full(front: Service, sent: int, wanted: int) -> int:
    """Returns how many have been sent in all."""
    for first in range(sent, finished(front) + wanted, _PER_REQUEST):
        front.send(b"".join(agent_turn(first + n + 1).SerializeToString() for n in range(_PER_REQUEST)))
        sent = first + _PER_REQUEST
    front.wait_for("harnest_invocations_total", sent, seconds=600)
    return sent


def finished(front: Service) -> int:
    return int(front.scrape().sum("harnest_score_count", metric="task_completion"))


def jobs_per_second(front: Service, evaluating: list[Service], postgres: Postgres, seconds: float) -> float:
    def meters() -> list[float]:
        evaluators = cpu_ms(each.worker("evaluator") for each in evaluating)
        primary = cpu_ms(family_of(postgres.pid), with_ended_children=True)
        return [finished(front), time.monotonic(), evaluators, primary]

    time.sleep(WARM_UP_SECONDS)
    before = meters()
    time.sleep(seconds)
    jobs, elapsed, evaluators, primary = (now - then for now, then in zip(meters(), before, strict=True))
    rate, cost = jobs / elapsed, f"{evaluators / jobs:.1f} in its evaluator, {primary / jobs:.1f} in PostgreSQL"
    print(f"{len(evaluating)} evaluating: {rate:.1f} jobs a second. CPU ms for each: {cost}", flush=True)
    if not front.scrape().sum("harnest_backlog_items", queue="jobs"):
        sys.exit("The queue ran empty.")
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs-per-replica", type=int, default=32, help="judge.max_jobs_per_replica")
    parser.add_argument("--seconds", type=float, default=30)
    options = parser.parse_args()
    config = {
        "screens": False,
        "criteria": {"task_completion": 0.5},
        "sampling": {"rate": 1},
        "judge": {"max_concurrency": 1000, "max_jobs_per_replica": options.jobs_per_replica},
    }
    rates, sent = {}, 0
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(Postgres())
        judge = stack.enter_context(ScriptedJudge(verdict))
        judge.fault = Fault(delay=1)

        def start(name: str, roles: str) -> Service:
            terms = {"database": postgres.url(), "env": judge.environment, "flags": ["--roles", roles]}
            return stack.enter_context(Service(folder / name, config, **terms))

        front, evaluating = start("front", "receive,export"), []
        for count in (1, 3):
            evaluating += [start(f"evaluate-{number}", "evaluate") for number in range(len(evaluating), count)]
            enough = count * options.jobs_per_replica * (WARM_UP_SECONDS + options.seconds + 30)
            sent = keep_queue_full(front, sent, int(enough))
            rates[count] = jobs_per_second(front, evaluating, postgres, options.seconds)
    print(f"{rates[3] / rates[1]:.2f} times; {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    sys.exit(rates[3] / rates[1] < LEAST_RATIO)


if __name__ == "__main__":
    main()

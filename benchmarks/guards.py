"""Time and peak memory of the service under hostile input, with a cap on each process's memory.

python -m benchmarks.guards [--agents 10000] [--calls-each 50] [--database URL]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack

from tests.faults import hostile
from tests.faults.audit import work_left
from tests.support.programs import eventually
from tests.support.service import Service

ATTACKS = [
    hostile.http_bombs,
    hostile.grpc_bomb,
    hostile.empty_parts,
    hostile.endless_headers,
    hostile.slow_senders,
    hostile.deep_nesting,
    hostile.wild_clocks_and_numbers,
]


def cpu_seconds(service: Service) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in service.processes())


def measure(service: Service, name: str, attack: Callable[[Service], object]) -> None:
    hostile.peak_mib(service)
    before = cpu_seconds(service)
    answers = attack(service)
    time.sleep(2)
    cpu, peak = cpu_seconds(service) - before, hostile.peak_mib(service)
    print(f"{name:<26}{cpu:>8.1f}{peak:>10.0f}  {answers}", flush=True)


def flood_with_names(service: Service, url: str, agents: int, calls_each: int) -> str:
    for body in hostile.distinct_names(agents, calls_each):
        eventually(lambda body=body: service.post(body).is_success, 600)
    eventually(lambda: time.sleep(5) or not work_left(url), 7200)
    samples = service.scrape()
    tools, restarts = samples.sum("harnest_tool_calls_total"), samples.sum("harnest_worker_restarts_total")
    return f"{tools:,.0f} tool calls in {len(samples.samples):,} samples, {restarts:.0f} workers restarted"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=10_000)
    parser.add_argument("--calls-each", type=int, default=50, help="tool calls, and as many model calls")
    parser.add_argument("--database", help="the URL of an empty PostgreSQL database, in place of SQLite")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = options.database or f"sqlite:///{folder}/store/db"
        service = stack.enter_context(Service(folder, database=url))
        service.client.timeout = 600
        hostile.cap_memory(service)
        print(f"{'':<26}{'CPU, s':>8}{'peak MiB':>10}  answers")
        measure(service, "at rest", lambda _: "")
        for attack in ATTACKS:
            measure(service, attack.__name__.replace("_", " "), attack)
        names = f"{options.agents * (1 + 2 * options.calls_each):,} names"
        measure(service, names, lambda _: flood_with_names(service, url, options.agents, options.calls_each))
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()

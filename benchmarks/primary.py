"""What an invocation costs a replica and PostgreSQL, from receipt to `/metrics`, and how soon totals are taken over.

python -m benchmarks.primary [--invocations 12800]
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from benchmarks.workload import TRACES_PER_REQUEST, Workload
from tests.support.postgres import Postgres
from tests.support.programs import eventually
from tests.support.service import Service, family_of

INVOCATIONS = "harnest_invocations_total"
WARM_UP_REQUESTS = 4
TIERS = {
    "raw spans": ("traces", "fragments", "links"),
    "text": ("texts", "definitions", "evidence"),
    "results": ("invocations", "result_rows"),
}


def cpu_ms(processes: Iterable[psutil.Process], *, with_ended_children: bool = False) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[: 4 if with_ended_children else 2])
    return total * 1000


def meters(service: Service, postgres: Postgres) -> dict[str, float]:
    found = {
        "receiving and exporting, CPU ms": cpu_ms(service.processes()[:1]),
        "assembling and screening, CPU ms": cpu_ms(service.processes()[1:]),
        "PostgreSQL, CPU ms": cpu_ms(family_of(postgres.pid), with_ended_children=True),
    }
    with psycopg.connect(postgres.url()) as connection:

        def kilobytes(expression: str) -> float:
            return float(connection.execute(f"SELECT {expression}").fetchone()[0]) / 1000

        found["write-ahead log, KB"] = kilobytes("pg_current_wal_lsn() - '0/0'")
        for tier, tables in TIERS.items():
            found[f"{tier}, KB"] = sum(kilobytes(f"pg_total_relation_size('{table}')") for table in tables)
    return found


def load(service: Service, workload: Workload, numbers: range) -> None:
    def send(number: int) -> None:
        eventually(lambda: service.post(workload.request(number)).is_success, 600)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, numbers))
    total = numbers.stop * TRACES_PER_REQUEST
    eventually(lambda: time.sleep(1) or service.scrape().sum(INVOCATIONS) >= total, 3600)


def takeover_seconds(leader: Service, follower: Service) -> float:
    leader.kill()
    started = time.monotonic()
    follower.wait_for(INVOCATIONS, 1)
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--invocations", type=int, default=12_800)
    requests = parser.parse_args().invocations // TRACES_PER_REQUEST
    invocations, workload = requests * TRACES_PER_REQUEST, Workload()
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Service(Path(folder, "first"), database=postgres.url()) as service,
    ):
        load(service, workload, range(WARM_UP_REQUESTS))
        before, started = meters(service, postgres), time.monotonic()
        load(service, workload, range(WARM_UP_REQUESTS, WARM_UP_REQUESTS + requests))
        seconds, after = time.monotonic() - started, meters(service, postgres)
        print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
        print(f"{invocations:,} invocations of {len(workload.request(0)) / TRACES_PER_REQUEST / 1000:.0f} KB")
        print(f"{invocations / seconds:8.0f} a second. For each:")
        for name in before:
            print(f"{(after[name] - before[name]) / invocations:8.2f} {name}")
        with Service(Path(folder, "second"), database=postgres.url(), flags=["--roles", "export"]) as follower:
            print(f"{takeover_seconds(service, follower):8.1f} s from SIGKILL until another replica served the totals")


if __name__ == "__main__":
    main()

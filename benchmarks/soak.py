"""Steady traffic with retention of minutes. Exits with 1 unless memory and the store's size level off.

python -m benchmarks.soak sqlite|postgres [--minutes 30] [--per-second 10]
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import psutil
import psycopg

from tests.faults.cluster import Cluster
from tests.faults.traffic import Traffic
from tests.faults.trial import trial_config
from tests.support.programs import eventually

MIB = 2**20
RETENTION = {"spans_hours": 1 / 60, "invocations_days": 2 / 1440, "results_days": 4 / 1440}
MOST_GROWTH = 1.1
"""From the middle third of the run to the last. A size that grows with traffic gives 1.67."""
SAMPLES = 60


def sizes(cluster: Cluster) -> dict[str, float]:
    (replica,) = cluster.replicas
    processes = {"serve": psutil.Process(replica.process.pid)}
    processes |= {kind: replica.worker(kind) for kind in ("assembler", "evaluator")}
    found = {f"{name}, MiB": process.memory_info().rss / MIB for name, process in processes.items()}
    found["open files"] = sum(process.num_fds() for process in processes.values())
    if cluster.postgres:
        with psycopg.connect(cluster.url) as connection:
            (size,) = connection.execute("SELECT pg_database_size(current_database())").fetchone()
    else:
        size = sum(file.stat().st_size for file in Path(cluster.url.removeprefix("sqlite:///")).parent.iterdir())
    return found | {"store, MiB": size / MIB}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--per-second", type=int, default=10)
    options = parser.parse_args()
    config = trial_config("beside", sample_rate=0.05) | {"retention": RETENTION}
    history, behind = [], []
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), options.database, config, replicas=1) as cluster,
        Traffic(cluster.replicas, sys.maxsize, options.per_second, seed=1) as traffic,
    ):
        traffic.released, started, first = sys.maxsize, time.monotonic(), cluster.replicas[0].process
        for sample in range(1, SAMPLES + 1):
            time.sleep(max(0, started + sample * options.minutes * 60 / SAMPLES - time.monotonic()))
            totals = cluster.totals()
            history.append(sizes(cluster))
            behind.append(totals.sum("harnest_backlog_age_seconds", queue="traces") if totals else 0)
            figures = "  ".join(f"{name} {value:.1f}" for name, value in history[-1].items())
            print(f"{(time.monotonic() - started) / 60:4.1f} min  {traffic.acknowledged:>7,}  {figures}", end="  ")
            print(f"assembly behind by {behind[-1]:.0f} s", flush=True)
        totals = eventually(cluster.totals)
        restarts = totals.sum("harnest_worker_restarts_total") + (cluster.replicas[0].process is not first)

    print(f"\n{os.cpu_count()} cores, load average {os.getloadavg()[2]:.1f}, {restarts:.0f} restarts")
    print(f"{traffic.acknowledged:,} acknowledged, {totals.sum('harnest_invocations_total'):,.0f} counted so far")
    print(f"assembly was at most {max(behind):.0f} s behind")
    print(f"{'mean of each third':<20}{'first':>8}{'middle':>8}{'last':>8}{'growth':>8}")
    third, growths = SAMPLES // 3, []
    for name in history[0]:
        means = [mean(each[name] for each in history[start : start + third]) for start in range(0, SAMPLES, third)]
        growths.append(means[2] / means[1])
        print(f"{name:<20}{''.join(f'{value:8.1f}' for value in means)}{growths[-1]:8.2f}")
    sys.exit(max(growths) > MOST_GROWTH or restarts > 0)


if __name__ == "__main__":
    main()

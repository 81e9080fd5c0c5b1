"""The long form of the fault suite. Exits with 1 if anything was lost, counted twice or not forwarded.

python -m benchmarks.faults sqlite|postgres [--invocations 100000] [--faults 60] [--seed 1] [--disk FOLDER]
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from tests.faults.cluster import Cluster
from tests.faults.trial import Trial, possible_faults, trial_config

_LARGEST_DISK = 8 * 2**30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--invocations", type=int, default=100_000)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--per-second", type=int, default=200)
    parser.add_argument("--sample-rate", type=float, default=0.03)
    parser.add_argument("--mode", choices=["beside", "inline"], default="beside")
    parser.add_argument("--disk", type=Path, help="an empty file system of 2 to 8 GiB for the store, which gets filled")
    options = parser.parse_args()
    if options.disk and (not options.disk.is_mount() or shutil.disk_usage(options.disk).total > _LARGEST_DISK):
        parser.error("--disk must be a small file system of its own, such as a tmpfs")

    folder = Path(tempfile.mkdtemp(prefix="harnest-faults-"))
    config = trial_config(options.mode, options.sample_rate)
    with Cluster(folder, options.database, config, options.replicas, disk=options.disk) as cluster:
        kinds, rng = possible_faults(cluster), random.Random(options.seed)
        rounds = (rng.sample(kinds, len(kinds)) for _ in range(options.faults))
        faults = [fault for each in rounds for fault in each][: options.faults]
        size = {"invocations": options.invocations, "per_second": options.per_second, "seed": options.seed}
        report = Trial(cluster, faults, **size, seconds=(2, 12), say=lambda line: print(line, flush=True)).run()

    print(f"\n{os.cpu_count()} cores, load average {os.getloadavg()[2]:.1f}, {report.seconds:,.0f} s")
    print(f"{options.invocations:,} invocations, {report.faults.total()} faults: {dict(report.faults)}")
    print(f"{report.failed_exports:,} exports failed and were tried again; {report.resent_spans:,} spans were resent")
    print(f"task_completion: {report.outcomes}")
    for name, count in report.findings.items():
        print(f"{count:>8,.0f} {name}")
    if any(report.findings.values()):
        sys.exit(f"The replicas' logs are in {folder}.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()

"""Cores used and memory of `harnest-otel score`, on a folder and on one ten times its size.

python -m benchmarks.score_folder [--files 32]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.workload import TRACES_PER_REQUEST, Workload

MIB = 2**20


def write_folder(folder: Path, files: int) -> None:
    workload = Workload()
    folder.mkdir()
    for number in range(files):
        (folder / f"{number:05}.pb").write_bytes(workload.request(number))


def measure(folder: Path) -> dict[str, float]:
    output = folder.with_suffix(".jsonl")
    before, start = os.times(), time.monotonic()
    with output.open("wb") as lines:
        command = [sys.executable, "-m", "harnest_otel", "score", "--json", str(folder)]
        process = psutil.Popen(command, stdout=lines, stderr=subprocess.DEVNULL)
        peak_all = peak_main = 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                sizes = [each.memory_info().rss for each in (process, *process.children(recursive=True))]
                peak_all, peak_main = max(peak_all, sum(sizes)), max(peak_main, sizes[0])
            time.sleep(0.1)
    after, seconds = os.times(), time.monotonic() - start
    if process.returncode:
        sys.exit(f"score exited with {process.returncode}")
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    with output.open("rb") as lines:
        invocations = sum(1 for _ in lines)
    return {
        "input, MiB": sum(file.stat().st_size for file in folder.iterdir()) / MIB,
        "invocations": invocations,
        "seconds": seconds,
        "CPU seconds": cpu,
        "cores used": cpu / seconds,
        "peak MiB, main process": peak_main / MIB,
        "peak MiB, all processes": peak_all / MIB,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--files", type=int, default=32, help=f"in the smaller folder, of {TRACES_PER_REQUEST} traces each"
    )
    files = parser.parse_args().files
    with tempfile.TemporaryDirectory() as scratch:
        write_folder(Path(scratch, "small"), files)
        write_folder(Path(scratch, "large"), 10 * files)
        small, large = measure(Path(scratch, "small")), measure(Path(scratch, "large"))
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    print(f"{'':<26}{'1x':>10}{'10x':>10}{'ratio':>8}")
    for name in small:
        print(f"{name:<26}{small[name]:>10,.1f}{large[name]:>10,.1f}{large[name] / small[name]:>8.2f}")


if __name__ == "__main__":
    main()

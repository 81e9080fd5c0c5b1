"""How many assemblers fit into the cores and the memory that this process was given."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harnest_otel.pipeline.files.workers import cores

_MOST_ASSEMBLERS = 6
"""One receiving process cannot keep more busy."""
_BYTES_FOR_EACH = 2**29
_BYTES_FOR_THE_REST = 2**30
"""The receiver, and an evaluator that has imported ADK."""


def most_assemblers(root: Path = Path("/")) -> int:
    """One core is left for receiving."""
    quotas = [*_limits(root, "", "cpu.max"), *_limits(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    memory = [[_physical_bytes()], *_limits(root, "", "memory.max"), *_limits(root, "memory", "memory.limit_in_bytes")]
    by_cores = min([cores(), *(math.ceil(quota / period) for quota, period in quotas)]) - 1
    by_memory = [(size - _BYTES_FOR_THE_REST) // _BYTES_FOR_EACH for (size,) in memory]
    return max(1, min(_MOST_ASSEMBLERS, by_cores, *by_memory))


def _physical_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _limits(root: Path, controller: str, *files: str) -> Iterator[list[int]]:
    """Yields the numbers in these files of its cgroup and those above it. Version 2 names no controller."""
    own = Path()
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
    for group in (own, *own.parents):
        folder = root / "sys/fs/cgroup" / controller / group
        # Where there is no limit, the file is missing or says "max" or -1.
        with suppress(OSError, ValueError):
            numbers = [int(word) for name in files for word in (folder / name).read_text().split()]
            if numbers[0] > 0:
                yield numbers

"""What was measured, against its target."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median

from rich.console import Console
from rich.table import Table

from benchmarks.workload.conversations import Batch, load_conversations


@dataclass(frozen=True)
class Figure:
    measure: str
    value: str
    target: str = ""
    met: bool | None = None
    """None when there is no target."""


@dataclass
class Report:
    quick: bool
    paths: Sequence[Path] = ()
    """They hold the real conversations."""
    baseline: Path | None = None
    """A checkout of another version, to measure beside this one."""
    figures: list[Figure] = field(default_factory=list)
    bars: dict[str, float] = field(default_factory=dict)
    """CPU milliseconds for an invocation of a conversation, for the chart."""

    @cached_property
    def conversations(self) -> list[Batch]:
        batches = load_conversations(self.paths)
        return batches[: self.sized(len(batches))]

    def sized(self, full: int) -> int:
        """A quick run has a quarter of everything, which shows that it works but not how well."""
        return math.ceil(full / 4) if self.quick else full

    def add(self, measure: str, value: str, target: str = "", met: bool | None = None) -> None:
        self.figures.append(Figure(measure, value, target, met))
        Console(stderr=True, highlight=False, markup=False, soft_wrap=True).print(f"  {measure}: {value}", style="dim")

    def add_share(self, measure: str, ours: float, theirs: float, of: str, unit: str, one_in: int | None) -> None:
        """`one_in=10` asks for at most a tenth of theirs."""
        share = f"1/{theirs / ours:.1f} of" if ours < theirs else f"{ours / theirs:.2f} times"
        value = f"{_rounded(ours)} against {_rounded(theirs)} {unit}: {share} {of}"
        if one_in is None:
            self.add(measure, value)
        else:
            self.add(measure, value, f"at most 1/{one_in}", ours * one_in <= theirs)

    def table(self) -> Table:
        table = Table("Measure", "Measured", "Target", "")
        for figure in self.figures:
            verdict = {True: "[green]met", False: "[red]MISSED", None: ""}[figure.met]
            table.add_row(figure.measure, figure.value, figure.target, verdict)
        return table


def percentile(values: Iterable[float], share: float) -> float:
    """By nearest rank, so it is a value that occurred."""
    ordered = sorted(values)
    return ordered[math.ceil(share * len(ordered)) - 1]


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def with_range(values: list[float]) -> str:
    return f"{median(values):.3g}" + (f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else "")

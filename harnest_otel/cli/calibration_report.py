"""What `calibrate` shows: each criterion's distribution, and what its threshold would fail."""

from collections.abc import Sequence
from typing import Any

from rich.bar import Bar
from rich.console import Console
from rich.table import Column, Table

from harnest_otel.analysis.calibration import Baseline, Proposal

_BINS = 10
_BAR_WIDTH = 40


def fields(proposal: Proposal) -> dict[str, Any]:
    baseline, threshold = proposal.baseline, proposal.settings.threshold
    scored = baseline.count > 0
    caught, false_alarms = (None, None) if threshold is None else baseline.agreement(threshold)
    return {
        "metric": baseline.name,
        "scores": baseline.count,
        "left_out": baseline.left_out,
        "range": baseline.range,
        "histogram": baseline.histogram(_BINS) if scored else None,
        "previous_threshold": baseline.threshold,
        "threshold": threshold,
        "calibrated": proposal.threshold is not None,
        "failure_rate": baseline.failure_rate(threshold) if scored and threshold is not None else None,
        "marks": {
            "bad": baseline.bad.total(),
            "bad_failed": caught,
            "good": baseline.good.total(),
            "good_failed": false_alarms,
        },
        "note": proposal.note,
    }


def print_report(proposals: Sequence[Proposal], marks: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for proposal in proposals:
        baseline = proposal.baseline
        console.print(f"{baseline.name}: {baseline.count:,} {'marked ' * marks}scores", style="bold")
        if baseline.count:
            console.print(_distribution(baseline))
            for label, threshold in (("Now", baseline.threshold), ("Proposed", proposal.threshold)):
                if threshold is not None:
                    console.print(f"  {label}: {threshold:g}, which fails {_effect(baseline, threshold, marks)}.")
        for note in _notes(proposal):
            console.print(f"  {note}", style="yellow")
        console.print()


def _distribution(baseline: Baseline) -> Table:
    (low, high), shares = baseline.range, baseline.histogram(_BINS)
    table = Table.grid(Column(), Column(), Column(justify="right"), padding=(0, 1))
    for index, share in enumerate(shares):
        start, end = (low + (high - low) * edge / _BINS for edge in (index, index + 1))
        bar = Bar(max(shares), 0, share, width=_BAR_WIDTH, color="cyan")
        table.add_row(f"  {start:.2f} to {end:.2f}", bar, f"{share:.1%}" if share else "")
    return table


def _effect(baseline: Baseline, threshold: float, marks: bool) -> str:
    if not marks:
        return f"{baseline.failure_rate(threshold):.1%}"
    caught, false_alarms = baseline.agreement(threshold)
    return f"{caught} of {baseline.bad.total()} bad invocations and {false_alarms} of {baseline.good.total()} good ones"


def _notes(proposal: Proposal) -> list[str]:
    baseline = proposal.baseline
    notes = [proposal.note] if proposal.note else []
    if proposal.threshold is None:
        notes.append("The threshold stays as it is.")
    if baseline.unscored:
        notes.append(f"Not scored: {', '.join(f'{count:,} {reason}' for reason, count in baseline.unscored.items())}.")
    if baseline.left_out:
        notes.append(f"Left out: {baseline.left_out:,} scores given under other settings or by another judge.")
    return notes

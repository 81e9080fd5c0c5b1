"""What `calibrate` shows: each criterion's distribution, and what its threshold would fail."""

from collections.abc import Sequence
from typing import Any

from rich.bar import Bar
from rich.console import Console
from rich.table import Column, Table

from harnest_otel.analysis.calibration import Baseline, LabelledScore, Proposal
from harnest_otel.cli.terminal import counted, plain

_BINS = 10
_MOST_LISTED = 50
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
        "unscored": baseline.unscored,
        "labelled": baseline.labelled,
        **dict(zip(("precision", "recall"), proposal.precision_and_recall(), strict=True)),
        "disagreements": list(map(_disagreement, proposal.disagreements)),
    }


def _disagreement(each: LabelledScore) -> dict[str, Any]:
    return {
        "trace_id": each.trace_id,
        "span_id": each.span_id,
        "label": "good" if each.good else "bad",
        "outcome": "failed" if each.good else "skipped" if each.score is None else "passed",
        "score": each.score,
        "explanation": each.explanation,
        "note": each.note,
    }


def print_report(proposals: Sequence[Proposal], marks: bool) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for proposal in proposals:
        baseline = proposal.baseline
        console.print(f"{baseline.name}: {baseline.count:,} {'labelled ' * marks}scores", style="bold")
        if baseline.count:
            console.print(_distribution(baseline))
            for label, threshold in (("Now", baseline.threshold), ("Proposed", proposal.threshold)):
                if threshold is not None:
                    console.print(f"  {label}: {threshold:g}, which fails {_effect(baseline, threshold, marks)}.")
        for note in _notes(proposal):
            console.print(f"  {note}", style="yellow")
        if baseline.compared and proposal.tried_threshold is not None:
            _print_agreement(console, proposal)
        console.print()


def _print_agreement(console: Console, proposal: Proposal) -> None:
    compared, wrong = proposal.baseline.compared, proposal.disagreements
    precision, recall = ("unknown" if each is None else f"{each:.0%}" for each in proposal.precision_and_recall())
    figures = f"precision {precision}, recall {recall}, {counted(len(wrong), 'disagreement')}"
    console.print(f"  On {counted(len(compared), 'label')}: {figures}.", style="bold")
    if earlier := [each for each in compared if each.failed_before is not None]:
        was_wrong, is_wrong = {each for each in earlier if each.failed_before == each.good}, set(earlier) & set(wrong)
        fixed, broken = len(was_wrong - is_wrong), len(is_wrong - was_wrong)
        console.print(f"  Against the stored verdicts, it puts {fixed:,} right and gets {broken:,} newly wrong.")
    for each in wrong[:_MOST_LISTED]:
        shown = _disagreement(each)
        console.print(
            f"  {each.trace_id}/{each.span_id}: labelled {shown['label']}, but {shown['outcome']}", soft_wrap=True
        )
        for speaker, text in (("Criterion", each.explanation), ("Note", each.note)):
            if text:
                console.print(f"    {speaker}:", plain(text, 400), soft_wrap=True)
    if len(wrong) > _MOST_LISTED:
        console.print("  --json lists them all.")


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

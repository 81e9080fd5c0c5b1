"""`score`'s tables."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column
from rich.text import Text

from harnest_otel.cli.inspect_report import exchange
from harnest_otel.cli.json_lines import started
from harnest_otel.cli.terminal import counted, plain, table
from harnest_otel.model import Invocation, Outcome, Result
from harnest_otel.pipeline.evaluate.scorecard import CriterionSummary, labelled
from harnest_otel.pipeline.evaluate.verdict import RunVerdict
from harnest_otel.pipeline.plan.profiles import Plan

_SHOWN = 30
_SHOWN_VERDICTS = 5
_TROUBLE = (Outcome.FAILED, Outcome.ERROR)
_STYLES = {
    Outcome.PASSED: "green",
    Outcome.FAILED: "red",
    Outcome.MEASURED: "cyan",
    Outcome.SKIPPED: "yellow",
    Outcome.ERROR: "magenta",
}


class Showcase:
    """The few invocations that are shown in full. Failures and errors come first, a configured criterion's foremost."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._ranks: list[list[tuple[Invocation, list[Result]]]] = [[], [], []]
        self._seen = 0

    def add(self, invocation: Invocation, results: Sequence[Result]) -> None:
        self._seen += 1
        criteria = self._plan.profile(invocation).criteria
        configured = [each for each in results if each.metric in criteria and not criteria[each.metric].implicit]
        flagged = [each for each in results if each.outcome in _TROUBLE and each not in configured]
        rank = self._ranks[0 if any(each.outcome in _TROUBLE for each in configured) else 1 if flagged else 2]
        if len(rank) < _SHOWN:
            rank.append((invocation, configured + flagged))

    def print(self, out: Console) -> None:
        chosen = [shown for rank in self._ranks for shown in rank][:_SHOWN]
        for invocation, results in sorted(chosen, key=lambda shown: shown[0].start_ns):
            _print_invocation(out, invocation, results)
        if self._seen > _SHOWN:
            out.print(f"These are {_SHOWN} of {self._seen:,}, chosen from failures first. --json lists them all.\n")


def _print_invocation(out: Console, invocation: Invocation, results: Sequence[Result]) -> None:
    when = f"  {started(invocation):%Y-%m-%d %H:%M:%S}"
    out.rule(Text.assemble(plain(invocation.agent, 40, "bold"), when), align="left", style="dim")
    out.print(exchange(invocation), "")
    if not results:
        out.print("No screen flagged it.\n", style="green")
        return
    listing = table(
        Column("Criterion"),
        Column("Outcome", no_wrap=True),
        Column("Score", justify="right", no_wrap=True),
        Column("Why"),
    )
    for result in results:
        outcome = Text(result.outcome, _STYLES[result.outcome])
        listing.add_row(plain(result.metric), outcome, _number(result.score), _why(result))
    out.print(listing, "")


def _why(result: Result) -> Text:
    explanation = result.explanation or ""
    lines = [plain(": ".join(filter(None, (result.reason, explanation))), 600)]
    # An explanation often quotes its verdicts already.
    against = [each for each in result.verdicts if each.passed is False and each.subject not in explanation[:600]]
    lines += [
        Text.assemble(plain(verdict.subject, style="red"), " ", plain(verdict.rationale or "", 300))
        for verdict in against[:_SHOWN_VERDICTS]
    ]
    return Text("\n").join(line for line in lines if line)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.3f}".rstrip("0").rstrip(".")


def print_summaries(out: Console, summaries: Sequence[CriterionSummary]) -> None:
    if not summaries:
        return
    outcomes = (Outcome.PASSED, Outcome.FAILED, Outcome.SKIPPED, Outcome.ERROR)
    headings = ("Mean", "Needs", "Scored", "Pass", "Fail", "Skip", "Error")
    listing = table(Column("Criterion"), *(Column(heading, justify="right", no_wrap=True) for heading in headings))
    labels = [label for label, _ in labelled(summaries)]
    for summary, label in zip(summaries, labels, strict=True):
        counts = [Text(f"{n:,}", _STYLES[each] if n else "dim") for each in outcomes for n in [summary.outcomes[each]]]
        mean = Text(_number(summary.mean), "bold red" if summary.fault else "")
        name = plain(label, style="" if summary.criterion.implicit else "bold")
        listing.add_row(name, mean, _number(summary.criterion.threshold), f"{summary.scored:,}", *counts)
    out.print(listing, "")
    _print_reasons(out, summaries, labels)


def _print_reasons(out: Console, summaries: Sequence[CriterionSummary], labels: Sequence[str]) -> None:
    """Criteria that went unscored for the same cause share a line."""
    causes: dict[tuple[str, str], list[str]] = {}
    for summary, label in zip(summaries, labels, strict=True):
        for reason, count in summary.reasons.most_common():
            causes.setdefault((reason, summary.explanations[reason]), []).append(f"{label} ({count:,})")
    for (cause, explanation), names in causes.items():
        out.print(Text.assemble((cause, "yellow"), ": ", plain(", ".join(names), 1000)), soft_wrap=True)
        if explanation:
            out.print(Text.assemble("  ", plain(explanation, 1000)), soft_wrap=True)
    if causes:
        out.print()


def print_verdict(out: Console, verdict: RunVerdict) -> None:
    for note in verdict.notes():
        out.print(Text.assemble(("Note: ", "yellow"), plain(note, 1000)), soft_wrap=True)
    reasons = verdict.reasons()
    for first, *examples in (reason.split("\n") for reason in reasons[:_SHOWN]):
        out.print(Text.assemble(("Failed: ", "bold red"), plain(first, 1000)), soft_wrap=True)
        for example in examples:
            out.print(Text.assemble("  ", plain(example, 1000)), soft_wrap=True)
    if len(reasons) > _SHOWN:
        out.print(f"These are {_SHOWN} of {len(reasons):,} reasons. --junit reports them all.")
    if all(summary.criterion.implicit for summary in verdict.scorecard.summaries()):
        out.print("No criterion is configured, and default screens never fail a run. Name criteria with --config.")
    elif not reasons:
        unchecked = len(verdict.unchecked_cases())
        caveat = f", but {counted(unchecked, 'eval case')} did not run in full" if unchecked else ""
        out.print(Text.assemble(("Passed: ", "bold green"), f"every configured criterion holds{caveat}."))

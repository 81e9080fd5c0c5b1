"""What `compare` prints."""

import json
from collections.abc import Sequence

import click
import msgspec
from rich.table import Column
from rich.text import Text

from harnest_otel.analysis.compare import AgentComparison, CriterionComparison, Decision, Question
from harnest_otel.analysis.compare.wording import difference, figure
from harnest_otel.cli.terminal import console, counted, plain, table

_STYLES = {Decision.NO_WORSE: "green", Decision.UNDECIDED: "yellow", Decision.WORSE: "bold red"}


def print_json(compared: Sequence[AgentComparison]) -> None:
    for each in compared:
        click.echo(json.dumps(msgspec.to_builtins(each)))


def print_report(compared: Sequence[AgentComparison], question: Question) -> None:
    out = console()
    for each in compared:
        name = plain(" / ".join(filter(None, (each.service, each.environment, each.agent))) or "Verdict", style="bold")
        out.print(Text.assemble(name, ": ", (each.verdict, _STYLES[each.verdict])))
        if each.criteria:
            sides = (Column(plain(value, 40), justify="right") for value in (question.baseline, question.candidate))
            rows = table(Column("Criterion"), *sides, Column("Difference"), Column("Scores"), Column("Verdict"))
            for criterion in each.criteria:
                rows.add_row(*_cells(criterion))
            out.print(rows)
        for note in _notes(each):
            out.print(plain(note, 600), soft_wrap=True)
        out.print()


def _cells(criterion: CriterionComparison) -> list[Text | str]:
    return [
        plain(criterion.metric),
        figure(criterion.metric, criterion.baseline),
        figure(criterion.metric, criterion.candidate),
        difference(criterion),
        f"{criterion.baseline_scores:,} and {criterion.candidate_scores:,}",
        Text(criterion.verdict, _STYLES[criterion.verdict]),
    ]


def _notes(compared: AgentComparison) -> list[str]:
    notes = [f"{each.metric}: {each.note}" for each in compared.criteria if each.note]
    if compared.concurrent:
        notes.append(
            f"Both ran from {compared.since:%Y-%m-%d %H:%M} to {compared.until:%Y-%m-%d %H:%M} UTC, which was compared."
        )
    if compared.more_invocations:
        notes.append(
            f"About {counted(compared.more_invocations, 'more invocation')} of the candidate should decide it."
        )
    return notes + compared.notes

"""What `backfill` says before and after its work."""

import json
from collections.abc import Mapping
from dataclasses import asdict

import click
from rich.console import Console
from rich.table import Column

from harnest_otel.cli.terminal import counted, plain, table
from harnest_otel.model import Outcome, Reason
from harnest_otel.pipeline.plan.limits import TOP_LEVEL
from harnest_otel.pipeline.stored.backfill import Backfill
from harnest_otel.pipeline.stored.backlog import Backlog, Quote
from harnest_otel.store.coordination.spend import Unit


def print_quotes(out: Console, quotes: Mapping[str, Quote], backlog: Backlog) -> None:
    headings = ("To score", "To skip", "Already done", "Left to the service", "Judge calls", "Likely cost")
    listed = table(Column("Criterion", no_wrap=True), *(Column(heading, justify="right") for heading in headings))
    for name, quote in quotes.items():
        counts = (quote.to_score, quote.to_skip, quote.already_done, quote.left_to_service, quote.judge_calls)
        listed.add_row(plain(name), *(f"{count:,}" for count in counts), _dollars(quote.estimated_usd))
    out.print(listed, "")
    if any(quote.estimated_usd is None for quote in quotes.values()):
        out.print("A judge has no price. Add it under `prices` for an estimate.")
    if any(quote.judge_calls for quote in quotes.values()):
        for judge in backlog.untried_judges():
            advice = "If it thinks, the cost may be several times this. A run with --rate 1% lets the estimate learn."
            out.print(plain(f"{judge} has not answered here yet. {advice}", 400), soft_wrap=True)
        for (name, unit), left in backlog.budgets_left().items():
            amount = (
                f"{_dollars(left)} left today" if unit is Unit.USD else f"{counted(int(left), 'call')} left this hour"
            )
            whose = "The judge's budget" if name == TOP_LEVEL else f"The budget for {name}"
            out.print(f"{whose} has {amount}. Once that is spent, live traffic goes unjudged too.", soft_wrap=True)


def print_reports(out: Console, backfill: Backfill, *, seeding: bool) -> None:
    for name, report in backfill.reports.items():
        outcomes = ", ".join(f"{report.outcomes[each]:,} {each}" for each in Outcome if report.outcomes[each])
        reasons = ", ".join(f"{reason} {count:,}" for reason, count in report.reasons.most_common())
        line = f"{name}: {outcomes or 'no new results'}{f' ({reasons})' if reasons else ''}."
        if report.judge_calls:
            line += f" {counted(report.judge_calls, 'judge call')}, cost {_dollars(report.spent_usd)}."
        if report.seeded:
            line += f" Seeded the drift baseline of {counted(len(report.seeded), 'agent')}."
        elif seeding and not backfill.stopped:
            line += " Seeded no drift baseline: there are no scores, or it is as large already, or in alarm."
        out.print(plain(line, 600), soft_wrap=True)
    if backfill.stopped:
        out.print(plain(f"{backfill.stopped} The same command continues from here.", 800, "yellow"), soft_wrap=True)
    elif any(each.outcomes[Outcome.ERROR] > each.reasons[Reason.JUDGE_FILTERED] for each in backfill.reports.values()):
        out.print("The same command tries the errors again.", style="yellow")


def print_lines(quotes: Mapping[str, Quote], backfill: Backfill | None = None) -> None:
    for name, quote in quotes.items():
        line: dict[str, object] = {"metric": name, "quote": asdict(quote)}
        if backfill:
            report = backfill.reports[name]
            line |= {
                "outcomes": report.outcomes,
                "reasons": report.reasons,
                "judge_calls": report.judge_calls,
                "spent_usd": report.spent_usd,
                "seeded": [agent._asdict() for agent in report.seeded],
                "stopped": backfill.stopped,
            }
        click.echo(json.dumps(line))


def _dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return "under $0.01" if 0 < usd < 0.01 else f"${usd:,.2f}"

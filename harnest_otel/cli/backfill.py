"""`harnest-otel backfill`."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from harnest_otel.cli.options import config_option, existing_store, store_options
from harnest_otel.cli.selection import selection_of, selection_options
from harnest_otel.model import InputError, Outcome
from harnest_otel.model.shares import share_of


def _rate(typed: str) -> float:
    rate = share_of(typed)
    if not 0 < rate <= 1:
        raise ValueError(f"{typed} is not a share above 0 and up to 1, such as 0.1 or 10%")
    return rate


@click.command("backfill", short_help="Score stored traffic with a new criterion.")
@click.argument("names", metavar="CRITERION...", nargs=-1, required=True)
@config_option
@store_options
@selection_options
@click.option("--rate", type=_rate, default="1", metavar="RATE", help="Score only this share, such as 10%.")
@click.option("--seed-baseline", is_flag=True, help="Take these scores as normal, so that drift is watched at once.")
@click.option("--dry-run", is_flag=True, help="State the count and the cost, and stop.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object per criterion. Notes go to standard error.")
def command(
    names: tuple[str, ...],
    config_path: Path | None,
    data: Path | None,
    database: str | None,
    rate: float,
    seed_baseline: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Score stored traffic with criteria of the config. It states the cost first, and asks.

    The service may be running: the judge's budget is shared with it, and its counters stay as they are. Exits with 1
    when it stopped early or an evaluation gave an error. The same command then does only what is left.
    """
    from harnest_otel.cli.backfill_report import print_lines, print_quotes, print_reports
    from harnest_otel.cli.terminal import console, progress_bar, sigterm_as_ctrl_c
    from harnest_otel.config import load_config
    from harnest_otel.pipeline.plan.profiles import make_plan, plan_without_calls
    from harnest_otel.pipeline.stored.backfill import Backfill
    from harnest_otel.pipeline.stored.backlog import Backlog, Quote

    context, out, selection = click.get_current_context(), console(stderr=as_json), selection_of(**chosen)
    context.with_resource(sigterm_as_ctrl_c())
    store = context.with_resource(closing(existing_store(data, database)))
    plan, metrics = (plan_without_calls if dry_run else make_plan)(load_config(config_path))
    backlog = Backlog(store, plan, names, selection, rate)
    quotes = backlog.quotes(metrics)
    if all(quote == Quote() for quote in quotes.values()):
        raise InputError("no stored invocation fits these options and criteria. Text is kept for a limited time")
    print_quotes(out, quotes, backlog)
    if dry_run:
        return print_lines(quotes) if as_json else None

    total = sum(quote.to_score + quote.to_skip for quote in quotes.values())
    if (total or seed_baseline) and not yes:
        click.confirm("Go ahead?", abort=True, err=True)
    backfill = Backfill(backlog, metrics)
    try:
        with progress_bar() as progress:
            backfill.score(lambda done: progress("Scoring", done, total))
    except KeyboardInterrupt:
        backfill.stopped = "Interrupted."
    if seed_baseline and not backfill.stopped:
        backfill.seed()
    print_reports(out, backfill, seeding=seed_baseline)
    if as_json:
        print_lines(quotes, backfill)
    sys.exit(1 if backfill.stopped or any(each.outcomes[Outcome.ERROR] for each in backfill.reports.values()) else 0)

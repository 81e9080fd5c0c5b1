"""`harnest-otel failures`."""

import json
from contextlib import nullcontext
from math import ceil
from typing import TYPE_CHECKING, Any

import click

from harnest_otel.cli.records import FileRecords, record_options, record_source
from harnest_otel.model import InputError

if TYPE_CHECKING:
    from harnest_otel.pipeline.stored.failures import KindReport

_SHOWN, _MOST_LINES = 20, 1000
_BARS = "▁▂▃▄▅▆▇█"


@click.command("failures", short_help="List the kinds of failure, the most frequent first.")
@record_options
@click.option(
    "--limit", type=click.IntRange(1, 10_000), help=f"The most kinds.  [default: {_SHOWN}; {_MOST_LINES} with --json]"
)
@click.option("--json", "as_json", is_flag=True, help="One JSON object for each kind.")
def command(limit: int | None, as_json: bool, **options: Any) -> None:
    """List the kinds of failure, the most frequent first. In the report, those that are new or back come before them.

    It reads the trace files at PATH, which are scored as `score` scores them, or else the store.
    """
    from harnest_otel.pipeline.files.scratch_store import scratch_store
    from harnest_otel.pipeline.stored.failures import ALL_TIME, list_kinds
    from harnest_otel.store.records.kind_sums import TimeRange
    from harnest_otel.store.records.reader import newest
    from harnest_otel.store.records.search import search_for

    with (
        record_source(**options) as source,
        scratch_store(source.read()) if isinstance(source, FileRecords) else nullcontext(source.database) as database,
        database.read() as transaction,
    ):
        search = search_for(transaction, source.selection)
        if not newest(transaction, search, 1):
            raise InputError("no invocation fits these options")
        during = TimeRange(search.since or ALL_TIME.since, search.until or ALL_TIME.until)
        most = limit or (_MOST_LINES if as_json else _SHOWN)
        found = list_kinds(transaction, search.agent_ids or (), during, most, novel_first=not as_json)
    if as_json:
        for kind in found.kinds:
            click.echo(json.dumps(_fields(kind)))
    else:
        _print(found.kinds, stored=not options["paths"])
    if found.more:
        click.echo("There are rarer kinds too. --limit shows more.", err=True)


def _fields(kind: "KindReport") -> dict[str, Any]:
    from msgspec import to_builtins

    fields: dict[str, Any] = to_builtins(kind)
    del fields["share_before"]
    return fields | {"examples": [each.trace_id for each in kind.examples]}


def _print(kinds: list["KindReport"], *, stored: bool) -> None:
    from rich.text import Text

    from harnest_otel.cli.terminal import console, counted, plain

    out = console()
    for kind in kinds:
        mark = (
            f"{'New' if kind.novelty == 'new' else 'Back'}{f' with {kind.with_release}' if kind.with_release else ''}"
        )
        out.print(
            Text.assemble(
                *((plain(mark, style="bold red"), ": ") if kind.novelty else ()), plain(kind.title, 400, "bold")
            )
        )
        figures = [
            counted(kind.invocations, "invocation"),
            "" if kind.share is None else f"{100 * kind.share:.3g}% of traffic",
            "" if kind.cost_usd is None else f"${kind.cost_usd:,.{2 if kind.cost_usd >= 0.1 else 4}f}",
            f"last {kind.last_seen:%Y-%m-%d %H:%M} UTC",
        ]
        place = "/".join(filter(None, (kind.service, kind.environment, kind.agent)))
        releases = f"releases {', '.join(kind.releases)}" if kind.releases else ""
        lines = [
            " · ".join(filter(None, [*figures, _trend(kind.trend)])),
            " · ".join(filter(None, [place, kind.metric, releases])),
            ", ".join(f"{each.dimension} {each.value} ({each.share:.0%})" for each in kind.segments),
            f"Kind {kind.kind}, as in {' '.join(each.trace_id for each in kind.examples)}",
        ]
        for line in filter(None, lines):
            out.print(" ", plain(line, 400), soft_wrap=True)
        out.print()
    if not kinds:
        out.print("No result or run failed. `score` and the console show what could not be evaluated.")
    elif stored:
        out.print("`export-evalset --kind ID` writes a kind's invocations as an eval set.")


def _trend(shares: list[float | None]) -> str:
    top = max(filter(None, shares), default=1.0)
    return "".join(_BARS[ceil((share or 0) / top * (len(_BARS) - 1))] for share in shares)

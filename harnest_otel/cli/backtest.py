"""`harnest-otel backtest`."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from harnest_otel.cli.records import FileRecords, record_options, record_source
from harnest_otel.model import Criterion, InputError
from harnest_otel.model.drift import IncidentGroup, Severity
from harnest_otel.model.record import Record

if TYPE_CHECKING:
    from harnest_otel.pipeline.alarms.backtest import Replay


@click.command("backtest", short_help="List the notifications that drift detection would have sent.")
@record_options
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each notification.")
def command(as_json: bool, **options: Any) -> None:
    """Replay traffic through drift detection, and list the notifications that it would have sent.

    It reads the trace files at PATH, which are scored as `score` scores them, or else the store, which it does not
    change. Baselines are learnt from the start of the traffic, and the sensitivity is that of --config.
    """
    from harnest_otel.pipeline.alarms.backtest import applied_in_store, backtest

    with record_source(**options) as source:

        def applied_to_files(record: Record) -> tuple[str | None, Mapping[str, Criterion]]:
            assert isinstance(source, FileRecords)
            profile = source.plan.profile_named(record.override)
            return record.override, profile.criteria | profile.external

        applying = applied_to_files if isinstance(source, FileRecords) else applied_in_store(source.database)
        replays = backtest(source.read(), source.config, applying)
    if not replays:
        raise InputError("no invocation fits these options")
    found = [(replay, group) for replay in replays for group in replay.groups.values()]
    found.sort(key=lambda pair: pair[1].raised_at)
    if as_json:
        for replay, group in found:
            click.echo(json.dumps(_row(replay, group)))
    else:
        _print_report(replays, found)


def _row(replay: "Replay", group: IncidentGroup) -> dict[str, Any]:
    cause = group.cause
    return {
        **replay.name._asdict(),
        "environment": replay.name.environment or None,
        "metrics": group.metrics,
        "severity": group.severity,
        "began_at": _stamp(group.began_at),
        "raised_at": _stamp(group.raised_at),
        "ended_at": None if group.ended_at is None else _stamp(group.ended_at),
        "cause": cause and {"dimension": cause.dimension, "value": cause.value},
        "mix": group.mix,
    }


def _stamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _minute(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}"


def _print_report(replays: Sequence["Replay"], found: Sequence[tuple["Replay", IncidentGroup]]) -> None:
    from rich.table import Column

    from harnest_otel.cli.terminal import console, counted, plain, table

    out = console()
    listing = table(*map(Column, ("Raised (UTC)", "Ended", "Severity", "Agent", "Series", "Cause")))
    for replay, group in found:
        cause = f"{group.cause.dimension} {group.cause.value}" if group.cause else ""
        listing.add_row(
            _minute(group.raised_at),
            "still open" if group.ended_at is None else _minute(group.ended_at),
            plain(group.severity, style="red" if group.severity is Severity.CRITICAL else "yellow"),
            plain(" / ".join(filter(None, replay.name))),
            plain(", ".join(group.metrics)),
            plain(f"only the mix changed: more {cause}" if group.mix else cause),
        )
    if found:
        out.print(listing, "")
    first, last = min(each.began_at for each in replays), max(each.ended_at for each in replays)
    pages = sum(group.severity is Severity.CRITICAL for _, group in found)
    out.print(
        f"{counted(len(found), 'notification')}, of which {pages} critical, from "
        f"{counted(sum(each.invocations for each in replays), 'invocation')} of {counted(len(replays), 'agent')} "
        f"between {_minute(first)} and {_minute(last)} UTC."
    )
    if cold := sum(all(status.warming_up for status in each.watch.status(each.ended_at)) for each in replays):
        out.print(f"The baselines of {counted(cold, 'agent')} never became warm, so only gross changes could show.")

"""The options that choose a part of the traffic."""

import re
import time
from datetime import UTC, datetime
from typing import Any

import click

from harnest_otel.cli.options import Command
from harnest_otel.model.record import Selection

_UNITS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def _moment(typed: str) -> float:
    if ago := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([mhdw])", typed.strip()):
        return time.time() - float(ago[1]) * _UNITS[ago[2]]
    try:
        moment = datetime.fromisoformat(typed.strip())
    except ValueError:
        raise ValueError(
            f"{typed} is neither an age such as 90m, 6h or 2d, nor a time such as 2026-03-01T09:30"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def selection_options(command: Command) -> Command:
    """Adds the parameters that `selection_of` takes."""
    for add in (
        click.option("--agent", metavar="GLOB", multiple=True, help="Only these agents."),
        click.option("--environment", metavar="GLOB", multiple=True, help="Only these environments."),
        click.option("--service", metavar="GLOB", multiple=True, help="Only these services."),
        click.option("--until", type=_moment, metavar="TIME", help="Only before this."),
        click.option("--since", type=_moment, metavar="TIME", help="Only from this on: 6h, 2d, or a time in UTC."),
    ):
        command = add(command)
    return command


def selection_of(**chosen: Any) -> Selection:
    selection = Selection(**chosen)
    if selection.since is not None and selection.until is not None and selection.since >= selection.until:
        raise click.UsageError("--since must be earlier than --until")
    return selection

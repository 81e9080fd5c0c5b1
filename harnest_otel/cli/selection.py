"""The options that choose a part of the traffic."""

from typing import Any

import click

from harnest_otel.cli.options import Command
from harnest_otel.model.moments import moment_of
from harnest_otel.model.record import Selection


def selection_options(command: Command) -> Command:
    """Adds the parameters that `selection_of` takes."""
    for add in (
        click.option("--agent", metavar="GLOB", multiple=True, help="Only these agents."),
        click.option("--environment", metavar="GLOB", multiple=True, help="Only these environments."),
        click.option("--service", metavar="GLOB", multiple=True, help="Only these services."),
        click.option("--until", type=moment_of, metavar="TIME", help="Only before this."),
        click.option("--since", type=moment_of, metavar="TIME", help="Only from this on: 6h, 2d, or a time in UTC."),
    ):
        command = add(command)
    return command


def selection_of(**chosen: Any) -> Selection:
    selection = Selection(**chosen)
    if selection.since is not None and selection.until is not None and selection.since >= selection.until:
        raise click.UsageError("--since must be earlier than --until")
    return selection

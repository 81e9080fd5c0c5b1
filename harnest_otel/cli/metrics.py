"""`harnest-otel metrics`."""

import json
import textwrap
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harnest_otel.cli.options import config_option
from harnest_otel.model import MetricInfo

if TYPE_CHECKING:
    from rich.text import Text

_SOURCES = {
    "rules": "Rules in plain words",
    "external": "Outside scores",
    "screen": "Screens",
    "own": "Your own",
    "harness": "Harness",
    "adk": "Google ADK",
}


@click.command("metrics")
@click.option("--json", "as_json", is_flag=True, help="One JSON object per metric.")
@config_option
def command(as_json: bool, config_path: Path | None) -> None:
    """List every metric that a criterion can name."""
    from harnest_otel.config import load_config
    from harnest_otel.metrics.catalogue import catalogue

    infos = catalogue(load_config(config_path))
    if as_json:
        for info in infos:
            click.echo(json.dumps(_fields(info)))
    else:
        _print_tables(infos)


def _fields(info: MetricInfo) -> dict[str, Any]:
    names = ("name", "source", "description", "range", "needs", "backend", "scope", "aliases")
    return {name: getattr(info, name) for name in (*names, "category", "default_threshold", "offline_reason")}


def _print_tables(infos: Sequence[MetricInfo]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    console = Console(markup=False, highlight=False, emoji=False)
    for source, group in groupby(infos, lambda info: info.source):
        columns = Column("Metric", style="bold", no_wrap=True), Column("What it measures", ratio=1)
        title = _SOURCES.get(source, source)
        table = Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD, expand=True)
        for info in group:
            table.add_row(info.name, _summary(info))
        console.print(table)


def _summary(info: MetricInfo) -> "Text":
    from rich.text import Text

    facts = [str(info.backend), f"{info.range[0]:g} to {info.range[1]:g}" if info.range else "no threshold"]
    facts += [f"per {info.scope}", f"needs {', '.join(info.needs) or 'no content'}"]
    detail = f"offline only: {info.offline_reason}" if info.offline_reason else "; ".join(facts)
    return Text.assemble(textwrap.shorten(info.description, 200, placeholder="…"), "\n", (detail, "dim"))

"""`harnest-otel export`."""

import sys
from typing import Any

import click

from harnest_otel.cli.records import record_options, record_source
from harnest_otel.model import InputError


@click.command("export", short_help="Write one row for each invocation, as CSV or JSON Lines.")
@record_options
@click.option("--format", "form", type=click.Choice(["csv", "jsonl"]), help="The form of the rows.  [default: csv]")
@click.option("--json", "as_json", is_flag=True, help="The same as --format jsonl.")
@click.option("--text", is_flag=True, help="Add the redacted question, answer and explanations.")
def command(form: str | None, as_json: bool, text: bool, **options: Any) -> None:
    """Write one row for each invocation, with its dimensions, scores and weights, to standard output.

    It reads the trace files at PATH, which are scored as `score` scores them, or else the store.
    """
    from harnest_otel.analysis.rows import row_of
    from harnest_otel.cli.export_formats import write_csv, write_json_lines

    if as_json and form == "csv":
        raise click.UsageError("--json and --format csv ask for different forms")
    write = write_json_lines if as_json or form == "jsonl" else write_csv
    with record_source(**options) as source:
        if not write((row_of(record, text=text) for record in source.read(text=text)), sys.stdout.buffer):
            raise InputError("no invocation fits these options")

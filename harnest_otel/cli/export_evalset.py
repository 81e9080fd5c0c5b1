"""`harnest-otel export-evalset`."""

import json
import os
import re
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harnest_otel.cli.options import existing_store, store_options
from harnest_otel.cli.selection import selection_of, selection_options
from harnest_otel.model import InputError, UserError
from harnest_otel.model.failure_kinds import KIND_ID

if TYPE_CHECKING:
    from harnest_otel.pipeline.stored.eval_cases import Export


def _trace_id(typed: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{1,32}", digits := typed.strip().lower()):
        raise ValueError(f"{typed} is not a trace id, which has up to 32 hex digits")
    return digits.zfill(32)  # Jaeger and Tempo show ids without their leading zeros.


def _kind(typed: str) -> str:
    if not re.fullmatch(KIND_ID, kind := typed.strip().lower()):
        raise ValueError(f"{typed} is not the id of a kind, which `failures` shows")
    return kind


@click.command("export-evalset", short_help="Write stored failures as an ADK eval set.")
@store_options
@selection_options
@click.option("--metric", "metrics", metavar="CRITERION", multiple=True, help="Only failures of these criteria.")
@click.option("--kind", type=_kind, metavar="ID", help="Only this kind of failure.")
@click.option("--incident", type=click.IntRange(1, 2**63 - 1), metavar="ID", help="Only those of this incident.")
@click.option("--trace", "trace_ids", type=_trace_id, metavar="ID", multiple=True, help="These traces, failed or not.")
@click.option("--marked", is_flag=True, help="Only failures that a person confirmed with a mark.")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True, help="The most cases to write.")
@click.option(
    "--output", type=click.Path(dir_okay=False, path_type=Path), help="NAME.evalset.json.  [default: standard output]"
)
def command(
    data: Path | None,
    database: str | None,
    metrics: tuple[str, ...],
    kind: str | None,
    incident: int | None,
    trace_ids: tuple[str, ...],
    marked: bool,
    limit: int,
    output: Path | None,
    **chosen: Any,
) -> None:
    """Write stored failures, the newest first, as an ADK eval set. The service may be running.

    A case holds what the user asked. What the agent answered and called is kept beside it, never as the golden.
    """
    from harnest_otel.pipeline.stored.eval_cases import Choice, export_cases

    choice = Choice(selection_of(**chosen), metrics, marked, trace_ids, incident, kind)
    with closing(existing_store(data, database)) as store:
        export = export_cases(store, choice, limit)
    if not export.cases:
        lacking = f"the user's text of all {export.without_text:,} failures has expired or was never recorded"
        raise InputError(lacking if export.without_text else "no stored failure fits these options")

    # ADK takes only these characters in the id of a set.
    name = re.sub(r"\W", "_", output.name.partition(".")[0] if output else "", flags=re.ASCII) or "failures"
    # ASCII on a terminal, so that no character of a trace can steer it.
    text = json.dumps(export.eval_set(name), indent=2, ensure_ascii=output is None) + "\n"
    if output:
        _write(output, text)
    else:
        click.echo(text, nl=False)
    for note in _notes(export, output):
        click.echo(note, err=True)


def _write(output: Path, text: str) -> None:
    try:
        # It holds what users said.
        with open(output, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
            file.write(text)
    except FileExistsError:
        raise UserError(f"{output} exists, and may hold goldens that were added to it. Name another file") from None
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}") from None


def _notes(export: "Export", output: Path | None) -> list[str]:
    from harnest_otel.cli.terminal import counted

    unanswered = sum("final_response" not in case["conversation"][-1] for case in export.cases)
    notes = {
        f"Wrote {counted(len(export.cases), 'case')} to {output or 'standard output'}.": True,
        f"Add a `final_response` to {unanswered:,} of them before using a metric that compares with one.": unanswered,
        f"Left out {counted(export.repeated, 'failure')} with the same questions as a newer case.": export.repeated,
        f"Left out {counted(export.without_text, 'failure')} with no stored user text.": export.without_text,
        "There are older failures too. --limit takes more.": export.more,
        "The cases are of several agents, and `adk eval` runs one. --agent chooses.": len(export.agents) > 1,
    }
    return [note for note, applies in notes.items() if applies]

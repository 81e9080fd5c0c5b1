"""`harnest-otel purge`."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harnest_otel.cli.options import existing_store, store_options

if TYPE_CHECKING:
    from harnest_otel.store.records.purging import TurnOutline

_UNSURE = "They may be theirs or someone else's, since other people seem to share their conversation id or their trace."
_REPLAYING = "They are other people's, but their history repeats what was erased."
_WAITING = "wait for a tool or a person, and may not have named anyone yet. Purge again when they have ended."
_RECORD_USERS = (
    "Set user.id on the agent's span. ADK writes it only on log records: export those too, and set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_AND_EVENT. "
    "What is stored already can be erased with --conversation."
)
_RECORD_CONVERSATIONS = "Set gen_ai.conversation.id on the agent's span."


@click.command("purge", short_help="Erase a conversation or a user from the store.")
@store_options
@click.option("--conversation", metavar="ID", help="The conversation to erase.")
@click.option("--user", metavar="ID", help="The user whose invocations to erase.")
@click.option("--service", metavar="NAME", help="Only in this service.")
def command(
    data: Path | None, database: str | None, conversation: str | None, user: str | None, service: str | None
) -> None:
    """Erase a conversation or a user: raw spans, text, results, jobs and what waits to be forwarded.

    The service may be running. Totals stay, and so does what the trace backend and the judge were already sent.
    Exits with 1 when it left a turn that may hold their words, or found nothing and some agent records no such ids.
    """
    if bool(conversation) == bool(user):
        raise click.UsageError("give either --conversation or --user")

    from harnest_otel.pipeline.stored.purge import purge
    from harnest_otel.store.records.purging import Subject

    with closing(existing_store(data, database)) as store:
        erased = purge(store, Subject(conversation, user, service))
    click.echo(f"Erased {erased.invocations} invocation(s) and the raw spans of {erased.traces} trace(s).")
    problems = [*_left(erased.unsure, _UNSURE), *_left(erased.replaying, _REPLAYING)]
    if erased.left_logs:
        problems.append(f"left {erased.left_logs} log record(s) with no span id, in traces that other people share.")
    if erased.blind_services:
        kind, advice = ("user", _RECORD_USERS) if user else ("conversation", _RECORD_CONVERSATIONS)
        services = ", ".join(map(repr, erased.blind_services))
        blind = f"the {kind} could not be looked for in {services}, where an agent records no {kind} id. {advice}"
        # Otherwise one anonymous agent would fail every purge of the store.
        if erased.invocations or erased.traces:
            click.echo(f"Warning: {blind}", err=True)
        else:
            problems.append(blind)
    if erased.waiting_traces:
        click.echo(f"Warning: runs in {erased.waiting_traces} trace(s) {_WAITING}", err=True)
    for problem in problems:
        click.echo(f"Error: {problem}", err=True)
    if problems:
        sys.exit(1)


def _left(turns: Iterable["TurnOutline"], why: str) -> Iterator[str]:
    for (service, conversation), count in Counter((each.service, each.conversation_id) for each in turns).items():
        where = f"the conversation {conversation!r} of {service!r}" if conversation else repr(service)
        how = " To erase them all, use --conversation." if conversation else ""
        yield f"left {count} turn(s) in {where}. {why}{how}"

"""`harnest-otel purge`."""

import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harnest_otel.cli.options import existing_store, store_options

if TYPE_CHECKING:
    from harnest_otel.pipeline.stored.purge import Erased

_USER_CURE = (
    "Set user.id on the agent's span. ADK writes it only on log records: export those too, and set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_AND_EVENT. "
    "What is stored already can be erased with --conversation."
)
_CONVERSATION_CURE = "Set gen_ai.conversation.id on the agent's span."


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
    Exits with 1 when it left a turn in their trace that may be theirs, or when it found nothing and some agent records
    no such ids.
    """
    if bool(conversation) == bool(user):
        raise click.UsageError("give either --conversation or --user")

    from harnest_otel.pipeline.stored.purge import purge
    from harnest_otel.store.records.purging import Subject

    with closing(existing_store(data, database)) as store:
        erased = purge(store, Subject(conversation, user, service))
    click.echo(f"Erased {erased.invocations} invocation(s) and the raw spans of {erased.traces} trace(s).")
    _warn_of_unsure_turns(erased)
    found = erased.invocations or erased.traces
    if erased.blind_services:
        kind, cure = ("user", _USER_CURE) if user else ("conversation", _CONVERSATION_CURE)
        click.echo(
            f"{'Warning' if found else 'Error'}: the {kind} could not be looked for in "
            f"{', '.join(map(repr, erased.blind_services))}, where an agent records no {kind} id. {cure}",
            err=True,
        )
    if erased.left_in_their_traces or (erased.blind_services and not found):
        sys.exit(1)


def _warn_of_unsure_turns(erased: "Erased") -> None:
    for (service, conversation), count in Counter(
        (each.service, each.conversation_id) for each in erased.unsure
    ).items():
        where = f"the conversation {conversation!r} of {service!r}" if conversation else repr(service)
        how = " To erase them all, use --conversation." if conversation else ""
        click.echo(
            f"Warning: left {count} turn(s) in {where}. They may be someone else's, since other people seem to "
            f"share their conversation id or their trace.{how}",
            err=True,
        )

"""`harnest-otel purge`."""

from pathlib import Path

import click

from harnest_otel.cli.options import existing_store, store_options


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
    """
    if bool(conversation) == bool(user):
        raise click.UsageError("give either --conversation or --user")

    from harnest_otel.pipeline.stored.purge import purge
    from harnest_otel.store.records.purging import Subject

    store = existing_store(data, database)
    erased = purge(store, Subject(conversation, user, service))
    store.close()
    click.echo(f"Erased {erased.invocations} invocation(s) and the raw spans of {erased.traces} trace(s).")

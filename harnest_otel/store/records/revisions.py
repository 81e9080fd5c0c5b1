"""Finds and rewrites the invocations that late telemetry has changed."""

from collections.abc import Collection, Iterable, Sequence

import sqlalchemy as sa

from harnest_otel.model import Origin
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues.inbox import InboxState
from harnest_otel.store.records import definitions, kinds, results, retention
from harnest_otel.store.records import invocations as invocation_store
from harnest_otel.store.records.invocations import NewInvocation, StoredInvocation
from harnest_otel.store.schema import (
    dimensions,
    inbox,
    invocations,
    joined_traces,
    texts,
    unmasked_texts,
)


def headed_by(transaction: Transaction, trace_id: str, span_ids: Collection[str]) -> list[StoredInvocation]:
    """Returns the invocations that are known by one of these spans."""
    columns = invocations.c
    return invocation_store.select_stored(transaction, columns.trace_id == trace_id, columns.span_id.in_(span_ids))


def running_at(transaction: Transaction, trace_id: str, service: str, at: float) -> list[StoredInvocation]:
    """Returns the service's invocation in this trace that was the last to start by that time, if there is one."""
    columns = invocations.c
    query = sa.select(columns.id).where(columns.trace_id == trace_id, columns.service == service)
    latest = query.where(columns.started_at <= at).order_by(columns.started_at.desc()).limit(1)
    return invocation_store.select_stored(transaction, columns.id.in_(latest.correlate(None)))


def still_stored(transaction: Transaction, ids: Collection[int]) -> set[int]:
    """Locks the invocations against the workers that finish their jobs, and leaves out those that were purged."""
    query = sa.select(invocations.c.id).where(invocations.c.id.in_(ids)).order_by(invocations.c.id)
    return set(transaction.execute(query.with_for_update()).scalars())


def rewrite(transaction: Transaction, ids: Sequence[int], new: NewInvocation, *, text_changed: bool) -> None:
    """Makes one invocation of these, with no live results. It keeps the first one's id, labels and outside scores."""
    row_id, *absorbed = ids
    if absorbed:
        moved = sa.update(inbox).where(inbox.c.invocation_id.in_(absorbed))
        transaction.execute(moved.values(invocation_id=row_id, due_at=transaction.now, state=str(InboxState.WAITING)))
    if text_changed:
        # The verdicts that a bad rating asked for are deleted below, so its turn must go to the judges again.
        recorded = sa.update(inbox).where(inbox.c.invocation_id == row_id, inbox.c.due_at.is_(None))
        transaction.execute(recorded.values(due_at=transaction.now, state=str(InboxState.WAITING)))
    retention.delete_invocations(transaction, absorbed)
    transaction.execute(sa.update(invocations).where(invocations.c.id == row_id).values(new.row))
    before = definitions.used_by(transaction, [row_id])
    transaction.execute(sa.update(texts).where(texts.c.invocation_id == row_id).values(new.text))
    # If its text has expired meanwhile, nothing refers to the new definitions.
    if after := definitions.used_by(transaction, [row_id]):
        definitions.add(transaction, new.shared)
    definitions.delete_unused(transaction, before - after)
    for table in (dimensions, unmasked_texts):
        transaction.execute(sa.delete(table).where(table.c.invocation_id == row_id))
    values = [{"invocation_id": row_id, "name": name, "value": value} for name, value in new.dimensions.items()]
    transaction.execute_many(sa.insert(dimensions), values)
    outdated = [Origin.LIVE, Origin.BACKFILL, Origin.FEEDBACK] if text_changed else [Origin.LIVE]
    results.revise(transaction, row_id, outdated, new.row["agent_id"])
    kinds.revise(transaction, row_id, outdated, new.row)


def note_joined_traces(transaction: Transaction, joined: Iterable[tuple[str, int]]) -> None:
    """Takes the ids of the other traces that hold spans of each invocation."""
    rows = [{"trace_id": trace_id, "invocation_id": row_id} for trace_id, row_id in joined]
    bulk.insert(transaction, bulk.insert_unless_present(joined_traces, transaction.postgres), rows)


def joined_to(transaction: Transaction, trace_id: str) -> list[StoredInvocation]:
    """Returns the invocations of other traces that took in spans of this one."""
    ids = sa.select(joined_traces.c.invocation_id).where(joined_traces.c.trace_id == trace_id)
    return invocation_store.select_stored(transaction, invocations.c.id.in_(ids))

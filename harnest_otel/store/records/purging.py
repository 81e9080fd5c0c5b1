"""Finds and erases everything stored about a conversation or a user."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.model.names import tidy
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues import traces as trace_store
from harnest_otel.store.queues.traces import Trace
from harnest_otel.store.records import retention
from harnest_otel.store.schema import invocations, outbox, traces


@dataclass(slots=True, frozen=True)
class Subject:
    """A conversation or a user, in one service or in all."""

    conversation_id: str | None = None
    user_id: str | None = None
    service: str | None = None


class Found(NamedTuple):
    id: int
    trace_id: str


def find_invocations(transaction: Transaction, subject: Subject) -> list[Found]:
    columns = invocations.c
    if subject.conversation_id:
        own = columns.conversation_id == tidy(subject.conversation_id)
    else:
        own = columns.user_id == tidy(subject.user_id or "")
    if subject.service:
        own &= columns.service == tidy(subject.service)
    # A turn of their conversation that names no user is theirs too.
    theirs = sa.select(columns.service, columns.conversation_id).where(own).correlate(None)
    unnamed = columns.user_id.is_(None) & sa.tuple_(columns.service, columns.conversation_id).in_(theirs)
    return [Found(*row) for row in transaction.execute(sa.select(columns.id, columns.trace_id).where(own | unnamed))]


def traces_after(transaction: Transaction, after: int, most: int) -> list[tuple[Trace, bool]]:
    """Each with whether it was set aside."""
    query = sa.select(traces.c.set_aside, *trace_store.COLUMNS).where(traces.c.id > after).order_by(traces.c.id)
    found = [(Trace(*row), bool(set_aside)) for set_aside, *row in transaction.execute(query.limit(most))]
    trace_store.load_fragments(transaction, [trace for trace, _ in found])
    return found


def erase_traces(transaction: Transaction, trace_ids: Sequence[str]) -> int:
    ids = transaction.execute(sa.select(traces.c.id).where(traces.c.trace_id.in_(trace_ids))).scalars().all()
    retention.delete_traces(transaction, list(trace_store.lock(transaction, ids)))
    return len(ids)


def erase_invocations(transaction: Transaction, ids: Sequence[int]) -> None:
    retention.delete_invocations(transaction, ids)


def erase_outgoing(transaction: Transaction, trace_ids: Sequence[str]) -> None:
    transaction.execute(sa.delete(outbox).where(outbox.c.trace_id.in_(trace_ids)))

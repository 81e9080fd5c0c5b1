"""Finds and erases what is stored about a conversation or a user."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from harnest_otel.model.names import tidy
from harnest_otel.store.database import Transaction
from harnest_otel.store.packing import pack, unpack
from harnest_otel.store.queues import kept_spans
from harnest_otel.store.queues import traces as trace_store
from harnest_otel.store.queues.traces import Trace
from harnest_otel.store.records import retention
from harnest_otel.store.schema import agents, fragments, inbox, invocations, joined_traces, outbox, responses, traces

Trim = Callable[[str, bytes], tuple[bytes, int] | None]
"""Takes a signal or a destination, and a payload. Gives what is left and its count of items, or None to leave it."""


@dataclass(slots=True, frozen=True)
class Subject:
    """A conversation or a user, in one service or in all."""

    conversation_id: str | None = None
    user_id: str | None = None
    service: str | None = None


@dataclass(slots=True, kw_only=True)
class TurnOutline:
    """Whose an invocation is, and where it stands. It may be stored, or still be only spans."""

    id: int | None = None
    trace_id: str
    span_id: str
    service: str
    agent: str
    conversation_id: str | None
    user_id: str | None
    started_at: float
    ended_at: float
    complete: bool
    trace_ids: set[str]
    """All the traces that hold its spans."""
    span_ids: set[str]
    ancestors: set[str] = field(default_factory=set)
    """The ids of the spans above it, while those are kept."""

    @property
    def key(self) -> tuple[str, str]:
        return self.trace_id, self.span_id


def turns_named(transaction: Transaction, subject: Subject) -> list[TurnOutline]:
    wanted = _id_column(subject) == tidy(subject.conversation_id or subject.user_id or "")
    return _outlines(transaction, wanted & _in_service(subject))


def turns_of_conversation(transaction: Transaction, service: str, conversation_id: str, most: int) -> list[TurnOutline]:
    wanted = (invocations.c.service == service) & (invocations.c.conversation_id == conversation_id)
    return _outlines(transaction, wanted, most)


def has_other_conversations(transaction: Transaction, service: str, conversation_id: str) -> bool:
    other = sa.exists().where(invocations.c.service == service, invocations.c.conversation_id != conversation_id)
    return bool(transaction.execute(sa.select(other)).scalar())


def turns_in_traces(transaction: Transaction, trace_ids: Collection[str]) -> list[TurnOutline]:
    return _outlines(transaction, invocations.c.trace_id.in_(trace_ids))


def services_without_ids(transaction: Transaction, subject: Subject) -> list[str]:
    """Returns those with an agent that never records this kind of id, unless another does in each of its traces."""
    column, own, other = _id_column(subject), invocations.c, invocations.alias().c
    silent = sa.select(own.service, own.agent_id).where(_in_service(subject), own.status != "incomplete")
    silent = silent.group_by(own.service, own.agent_id).having(sa.func.count(column) == 0)
    named_elsewhere = sa.exists().where(other.trace_id == own.trace_id, other[column.name].is_not(None))
    unnamed = sa.select(own.id).where(~named_elsewhere).limit(1)
    return sorted(
        {
            service
            for service, agent_id in transaction.execute(silent).all()
            if transaction.execute(unnamed.where(own.agent_id == agent_id)).first()
        }
    )


def traces_after(transaction: Transaction, after: int, most: int) -> list[tuple[Trace, bool]]:
    """Returns a page of traces with their spans, and whether each was set aside."""
    query = sa.select(traces.c.set_aside, *trace_store.COLUMNS).where(traces.c.id > after).order_by(traces.c.id)
    found = [(Trace(*row), bool(set_aside)) for set_aside, *row in transaction.execute(query.limit(most))]
    trace_store.load_spans(transaction, [trace for trace, _ in found])
    return found


def erase_traces(transaction: Transaction, trace_ids: Sequence[str]) -> int:
    """Erases their spans and all that waits to be sent about them. Returns how many still had a row."""
    ids = transaction.execute(sa.select(traces.c.id).where(traces.c.trace_id.in_(trace_ids))).scalars().all()
    retention.delete_traces(transaction, list(trace_store.lock(transaction, ids)))
    transaction.execute(sa.delete(outbox).where(outbox.c.trace_id.in_(trace_ids)))
    transaction.execute(sa.delete(inbox).where(inbox.c.due_at.is_not(None), inbox.c.trace_id.in_(trace_ids)))
    return len(ids)


def erase_waiting_scores(transaction: Transaction, invocation_ids: Sequence[int]) -> None:
    """Erases the outside scores that name these invocations by a response, and have not been joined to them."""
    named = sa.select(responses.c.response_id).where(responses.c.invocation_id.in_(invocation_ids))
    transaction.execute(sa.delete(inbox).where(inbox.c.due_at.is_not(None), inbox.c.response_id.in_(named)))


def trim_trace(transaction: Transaction, trace_id: str, span_ids: Collection[str], trim: Trim) -> int:
    """Erases a part of a trace that others share. Returns 1 if it still had a row."""
    # This locks the row, and voids the work that an assembler has in hand.
    bump = sa.update(traces).where(traces.c.trace_id == trace_id).values(closings=traces.c.closings + 1, ancestors=None)
    ids = transaction.execute(bump.returning(traces.c.id)).scalars().all()
    for row_id in ids:
        kept_spans.erase(transaction, row_id, span_ids)
    stored = sa.select(fragments.c.id, fragments.c.signal, fragments.c.payload).where(fragments.c.trace.in_(ids))
    for row_id, signal, payload in transaction.execute(stored).all():
        if left := trim(signal, unpack(payload)):
            transaction.execute(sa.update(fragments).where(fragments.c.id == row_id).values(payload=pack(left[0])))
    # A waiting score that names no span may be theirs.
    waiting = inbox.c.due_at.is_not(None) & inbox.c.invocation_id.is_(None) & (inbox.c.trace_id == trace_id)
    transaction.execute(sa.delete(inbox).where(waiting, inbox.c.span_id.in_({"", *span_ids})))
    queued = sa.select(outbox.c.id, outbox.c.destination, outbox.c.payload).where(outbox.c.trace_id == trace_id)
    for row_id, destination, payload in transaction.execute(queued.order_by(outbox.c.id).with_for_update()).all():
        if left := trim(destination, unpack(payload)):
            body, items = left
            shorter = sa.update(outbox).values(payload=pack(body), items=items, size=len(body))
            transaction.execute((shorter if items else sa.delete(outbox)).where(outbox.c.id == row_id))
    return len(ids)


def _id_column(subject: Subject) -> sa.Column[str]:
    return invocations.c.conversation_id if subject.conversation_id else invocations.c.user_id


def _in_service(subject: Subject) -> sa.ColumnElement[bool]:
    return invocations.c.service == tidy(subject.service) if subject.service else sa.true()


def _outlines(transaction: Transaction, wanted: sa.ColumnElement[bool], most: int | None = None) -> list[TurnOutline]:
    query = sa.select(invocations, agents.c.agent).outerjoin(agents, agents.c.id == invocations.c.agent_id)
    joined: dict[int, set[str]] = {}
    others = sa.select(joined_traces).join(invocations, invocations.c.id == joined_traces.c.invocation_id)
    for trace_id, row_id in transaction.execute(others.where(wanted)):
        joined.setdefault(row_id, set()).add(trace_id)
    return [
        TurnOutline(
            id=row.id,
            trace_id=row.trace_id,
            span_id=row.span_id,
            service=row.service,
            agent=row.agent or "",
            conversation_id=row.conversation_id,
            user_id=row.user_id,
            started_at=row.started_at,
            ended_at=row.started_at + row.duration_seconds,
            complete=row.status != "incomplete",
            trace_ids={row.trace_id, *joined.get(row.id, ())},
            span_ids={row.span_id},
        )
        for row in transaction.execute(query.where(wanted).limit(most))
    ]

"""The turns of a conversation: the invocations that share a service and a conversation id, by start time."""

from collections.abc import Collection

import sqlalchemy as sa

from harnest_otel.model import Invocation
from harnest_otel.model.names import tidy
from harnest_otel.store.database import Transaction
from harnest_otel.store.records.invocations import StoredInvocation, load
from harnest_otel.store.schema import invocations

_START = invocations.c.started_at


def earlier_turn_keys(transaction: Transaction, turn: Invocation, most: int) -> list[tuple[float, str]]:
    query = sa.select(_START, invocations.c.turn_key).where(_same_conversation(turn), turn.start_ns / 1e9 > _START)
    return [(start, key or "") for start, key in transaction.execute(query.order_by(_START.desc()).limit(most))]


def followed(transaction: Transaction, ids: Collection[int]) -> set[int]:
    """Those of the invocations that are not the last turn of their conversation."""
    turn, other = invocations.c, invocations.alias("other").c
    same = (other.conversation_id == turn.conversation_id) & (other.service == turn.service)
    later = sa.exists().where(same, sa.tuple_(other.started_at, other.id) > _position())
    return set(transaction.execute(sa.select(turn.id).where(turn.id.in_(ids), later)).scalars())


def earlier_turns(transaction: Transaction, turn: StoredInvocation, most: int) -> list[StoredInvocation | None]:
    """The latest `most`, oldest first. A turn whose text has expired is None."""
    query = sa.select(invocations.c.id).where(_same_conversation(turn.case.invocation), _position() < _position(turn))
    ids = transaction.execute(query.order_by(_START.desc(), invocations.c.id.desc()).limit(most)).scalars().all()
    kept = load(transaction, ids)
    return [kept.get(row_id) for row_id in reversed(ids)]


def _same_conversation(turn: Invocation) -> sa.ColumnElement[bool]:
    same_id = invocations.c.conversation_id == tidy(turn.conversation_id or "")
    return same_id & (invocations.c.service == tidy(turn.service))


def _position(turn: StoredInvocation | None = None) -> sa.Tuple:
    if turn is None:
        return sa.tuple_(_START, invocations.c.id)
    return sa.tuple_(sa.literal(turn.case.invocation.start_ns / 1e9, sa.Double), sa.literal(turn.id))

"""The turns of a conversation: the invocations that share a service and a conversation id, in `turn_order`."""

from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from harnest_otel.model import Invocation
from harnest_otel.model.names import tidy
from harnest_otel.model.record import Record
from harnest_otel.store.database import Transaction
from harnest_otel.store.records.invocations import StoredInvocation, load
from harnest_otel.store.schema import invocations

_ORDER = ("started_at", "trace_id", "span_id")


class TurnKey(NamedTuple):
    id: int
    order: tuple[float, str, str]
    key: str | None


def earlier_keys(transaction: Transaction, turn: Invocation, most: int) -> list[TurnKey]:
    """Those of the latest `most` turns before this one, the oldest first."""
    order = [invocations.c[name] for name in _ORDER]
    query = sa.select(invocations.c.id, invocations.c.turn_key, *order)
    query = query.where(_same_conversation(turn), _position(invocations.c) < _position_of(turn.turn_order))
    rows = transaction.execute(query.order_by(*(column.desc() for column in order)).limit(most)).all()
    return [
        TurnKey(row_id, (start, trace_id, span_id), key) for row_id, key, start, trace_id, span_id in reversed(rows)
    ]


def earlier_turns(transaction: Transaction, turn: Invocation, most: int) -> list[StoredInvocation | None]:
    """The latest `most`, the oldest first. A turn whose text has expired is None."""
    ids = [each.id for each in earlier_keys(transaction, turn, most)]
    kept = load(transaction, ids)
    return [kept.get(row_id) for row_id in ids]


def continues(transaction: Transaction, turn: Invocation) -> bool:
    later = sa.exists().where(_same_conversation(turn), _position(invocations.c) > _position_of(turn.turn_order))
    return bool(transaction.execute(sa.select(later)).scalar())


def neighbours(transaction: Transaction, turn: Record) -> tuple[int | None, int | None]:
    """The ids of the turns before and after it."""
    if turn.conversation_id is None:
        return None, None
    columns, order = invocations.c, [invocations.c[name] for name in _ORDER]
    same = sa.select(columns.id).where(_turn_of(turn.service, turn.conversation_id))
    own = _position_of((turn.started_at, turn.trace_id, turn.span_id))
    before = same.where(_position(columns) < own).order_by(*(column.desc() for column in order))
    after = same.where(_position(columns) > own).order_by(*order)
    return transaction.execute(before.limit(1)).scalar(), transaction.execute(after.limit(1)).scalar()


def turn_number(transaction: Transaction, turn: Record) -> int | None:
    """It counts from 1 among the turns that are stored."""
    if turn.conversation_id is None:
        return None
    so_far = _position(invocations.c) <= _position_of((turn.started_at, turn.trace_id, turn.span_id))
    query = sa.select(sa.func.count()).where(_turn_of(turn.service, turn.conversation_id), so_far)
    return int(transaction.execute(query).scalar_one())


def turns_by_service(transaction: Transaction, conversation_id: str) -> dict[str, int]:
    query = sa.select(invocations.c.service, sa.func.count()).group_by(invocations.c.service)
    rows = transaction.execute(query.where(invocations.c.conversation_id == tidy(conversation_id)))
    return {row[0]: row[1] for row in rows}


def turn_ids(transaction: Transaction, service: str, conversation_id: str, skipped: int, most: int) -> list[int]:
    query = sa.select(invocations.c.id).where(_turn_of(service, conversation_id)).offset(skipped).limit(most)
    return list(transaction.execute(query.order_by(*(invocations.c[name] for name in _ORDER))).scalars())


def followed(transaction: Transaction, ids: Collection[int]) -> set[int]:
    """Those of the invocations whose conversation continues."""
    turn, other = invocations.c, invocations.alias("other").c
    same = (other.conversation_id == turn.conversation_id) & (other.service == turn.service)
    later = sa.exists().where(same, _position(other) > _position(turn))
    return set(transaction.execute(sa.select(turn.id).where(turn.id.in_(ids), later)).scalars())


def _same_conversation(turn: Invocation) -> sa.ColumnElement[bool]:
    return _turn_of(turn.service, turn.conversation_id or "")


def _turn_of(service: str, conversation_id: str) -> sa.ColumnElement[bool]:
    return (invocations.c.conversation_id == tidy(conversation_id)) & (invocations.c.service == tidy(service))


def _position(columns: Any) -> sa.Tuple:
    return sa.tuple_(*(columns[name] for name in _ORDER))


def _position_of(order: tuple[float, str, str]) -> sa.Tuple:
    return sa.tuple_(*(sa.literal(value, invocations.c[name].type) for name, value in zip(_ORDER, order, strict=True)))

"""Outside scores. One waits here for its invocation, and then stays with it, so that a repeat is recognised."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from hashlib import sha256
from typing import Any

import sqlalchemy as sa

from harnest_otel.model.outside import OutsideScore
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import inbox

_SENT = ("name", "value", "trace_id", "span_id", "response_id", "comment", "at")


class InboxState(StrEnum):
    WAITING = "waiting"
    UNKNOWN_NAME = "unknown_name"
    RECORDED = "recorded"


@dataclass(slots=True)
class ReceivedScore:
    id: int
    score: OutsideScore
    """Its `id` is a digest of the sender's, which may name a person."""
    state: InboxState
    received_at: float
    invocation_id: int | None


def add(transaction: Transaction, scores: Sequence[OutsideScore]) -> None:
    """Their comments must be masked. One that is sent again unchanged, or is older than ours, changes nothing."""
    if not scores:
        return
    rows: dict[str, dict[str, Any]] = {}
    for score in sorted(scores, key=lambda score: score.at):
        key = _digest(score.trace_id, score.span_id, score.response_id, score.name, score.id)
        timing = {"received_at": transaction.now, "due_at": transaction.now, "state": str(InboxState.WAITING)}
        rows[key] = {"key": key, "sender_id": score.id and _digest(score.id), **timing}
        rows[key] |= {name: getattr(score, name) for name in _SENT}
        rows[key]["comment"] = score.comment and score.comment.replace("\0", "")
    insert = transaction.insert(inbox)
    old, new = inbox.c, insert.excluded
    changed = (old.value != new.value) | (new.comment.is_not(None) & old.comment.is_distinct_from(new.comment))
    upsert = insert.on_conflict_do_update(
        index_elements=[old.key],
        set_={name: new[name] for name in ("value", "comment", "at", "received_at", "due_at")},
        where=changed & ((new.at == 0) | (new.at >= old.at)),
    )
    # Writers that lock rows in one order cannot deadlock.
    transaction.execute_many(upsert, [rows[key] for key in sorted(rows)])


def any_due(transaction: Transaction) -> bool:
    return (
        transaction.execute(sa.select(inbox.c.id).where(inbox.c.due_at <= transaction.now).limit(1)).first() is not None
    )


def lock_due(transaction: Transaction, most: int) -> list[ReceivedScore]:
    query = sa.select(inbox).where(inbox.c.due_at <= transaction.now).order_by(inbox.c.due_at).limit(most)
    return [_received(row) for row in transaction.execute(query.with_for_update(skip_locked=True))]


def recorded_for(transaction: Transaction, invocation_ids: Collection[int]) -> dict[int, list[ReceivedScore]]:
    found = defaultdict(list)
    for row in transaction.execute(sa.select(inbox).where(inbox.c.invocation_id.in_(invocation_ids))):
        found[row.invocation_id].append(_received(row))
    return found


def settle(transaction: Transaction, invocation_ids: Mapping[int, int]) -> None:
    """Takes the invocation of each score, by the score's id."""
    update = sa.update(inbox).where(inbox.c.id == sa.bindparam("row"))
    rows = [{"row": row_id, "invocation_id": invocation_id} for row_id, invocation_id in invocation_ids.items()]
    transaction.execute_many(update.values(due_at=sa.null(), state=str(InboxState.RECORDED)), rows)


def wait(transaction: Transaction, waits: Iterable[tuple[int, InboxState, float]]) -> None:
    """Takes each score's id, its state, and when to look at it again."""
    rows = [{"row": row_id, "state": str(state), "due_at": due_at} for row_id, state, due_at in waits]
    transaction.execute_many(sa.update(inbox).where(inbox.c.id == sa.bindparam("row")), rows)


def remove(transaction: Transaction, ids: Collection[int]) -> None:
    transaction.execute(sa.delete(inbox).where(inbox.c.id.in_(ids)))


def forget_comments(transaction: Transaction, invocation_ids: Collection[int]) -> None:
    commented = inbox.c.invocation_id.in_(invocation_ids) & inbox.c.comment.is_not(None)
    transaction.execute(sa.update(inbox).where(commented).values(comment=None))


def retry_names(transaction: Transaction, names: Collection[str]) -> None:
    """Makes due the scores that were set aside under these names, which the config now knows."""
    transaction.execute(sa.update(inbox).where(_unknown(), inbox.c.name.in_(names)).values(due_at=transaction.now))


def unknown_names(transaction: Transaction, most: int) -> list[tuple[str, int]]:
    """Returns the commonest names that no criterion takes, each with the number of scores that wait under it."""
    query = sa.select(inbox.c.name, sa.func.count()).where(_unknown()).group_by(inbox.c.name)
    rows = transaction.execute(query.order_by(sa.func.count().desc(), inbox.c.name).limit(most))
    return [(name, count) for name, count in rows]


def _unknown() -> sa.ColumnElement[bool]:
    return inbox.c.due_at.is_not(None) & (inbox.c.state == str(InboxState.UNKNOWN_NAME))


def _received(row: Any) -> ReceivedScore:
    score = OutsideScore(id=row.sender_id, **{name: getattr(row, name) for name in _SENT})
    return ReceivedScore(row.id, score, InboxState(row.state), row.received_at, row.invocation_id)


def _digest(*parts: str) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:32]

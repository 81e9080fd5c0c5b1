"""What waits to be sent, in a queue for each destination. Delivery is at least once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.packing import pack, unpack
from harnest_otel.store.schema import outbox

LEASE_SECONDS = 30.0
_CLAIM_BYTES = 3 * 2**20  # under the 4 MiB that a gRPC server takes by default
_DISCARD_ROWS = 2000


@dataclass(slots=True)
class Queued:
    id: int
    items: int
    payload: bytes


@dataclass(slots=True)
class QueueState:
    items: int
    age_seconds: float
    size: int


def row_of(trace_id: str, destination: str, payload: bytes, items: int, held_span: str | None = None) -> dict[str, Any]:
    return {
        "trace_id": trace_id,
        "held_span": held_span,
        "destination": str(destination),
        "items": items,
        "size": len(payload),
        "payload": pack(payload),
    }


def add(transaction: Transaction, rows: Sequence[dict[str, Any]], hold_seconds: float = 0.0) -> None:
    """A span that is sent again while it is held is kept once."""
    if rows:
        now = transaction.now
        timed = [
            {**row, "queued_at": now, "due_at": now + hold_seconds if row["held_span"] else now}
            for row in sorted(rows, key=lambda row: (row["trace_id"], row["held_span"] or ""))
        ]
        bulk.insert(transaction, bulk.insert_unless_present(outbox, transaction.postgres), timed)


def lock_held(transaction: Transaction, trace_ids: Collection[str]) -> dict[tuple[str, str], Queued]:
    """The spans that are still held, by trace id and span id."""
    query = sa.select(outbox).where(outbox.c.trace_id.in_(trace_ids), outbox.c.held_span.is_not(None))
    rows = transaction.execute(query.order_by(outbox.c.id).with_for_update())
    return {(row.trace_id, row.held_span): Queued(row.id, 1, unpack(row.payload)) for row in rows}


def rewrite(transaction: Transaction, queued: Sequence[Queued]) -> None:
    rows = [{"row": each.id, "size": len(each.payload), "payload": pack(each.payload)} for each in queued]
    transaction.execute_many(sa.update(outbox).where(outbox.c.id == sa.bindparam("row")), rows)


def make_due(transaction: Transaction, queued: Sequence[Queued]) -> None:
    """Ends a hold or a lease."""
    update = sa.update(outbox).where(outbox.c.id == sa.bindparam("row")).values(held_span=None, due_at=transaction.now)
    transaction.execute_many(update, [{"row": each.id} for each in queued])


def put_back(transaction: Transaction, queued: Sequence[Queued]) -> None:
    """Ends a lease, and gives each the place in the queue that it had."""
    update = sa.update(outbox).values(due_at=outbox.c.queued_at)
    transaction.execute(update.where(outbox.c.id.in_([each.id for each in queued])))


def postpone(transaction: Transaction, queued: Sequence[Queued]) -> None:
    """Ends a lease. The longer one has waited, the later it is tried again."""
    update = sa.update(outbox).values(due_at=transaction.now + 1 + (transaction.now - outbox.c.queued_at) / 10)
    transaction.execute(update.where(outbox.c.id.in_([each.id for each in queued])))


def any_due(transaction: Transaction, destination: str) -> bool:
    return transaction.execute(_due(transaction, destination).limit(1)).first() is not None


def claim(transaction: Transaction, destination: str, most: int) -> list[Queued]:
    """Leases the next that are due. What is not removed comes due again when the lease ends."""
    due = _due(transaction, destination).order_by(outbox.c.due_at, outbox.c.id)
    due = due.limit(most).with_for_update(skip_locked=True)
    ids: list[int] = []
    total = 0
    for row_id, size in transaction.execute(due).all():
        total += size
        if ids and total > _CLAIM_BYTES:
            break
        ids.append(row_id)
    update = (
        sa.update(outbox).where(outbox.c.id.in_(ids)).values(held_span=None, due_at=transaction.now + LEASE_SECONDS)
    )
    rows = transaction.execute(update.returning(outbox.c.id, outbox.c["items"], outbox.c.payload))
    return [Queued(row_id, items, unpack(payload)) for row_id, items, payload in rows]


def remove(transaction: Transaction, queued: Sequence[Queued]) -> int:
    """Returns how many items left the outbox."""
    return _delete(transaction, [each.id for each in queued])


def discard(
    transaction: Transaction, destination: str, queued_before: float = float("inf"), most_bytes: float = float("inf")
) -> int:
    """Drops a destination's oldest, and returns how many items were lost."""
    query = sa.select(outbox.c.id, outbox.c.queued_at, outbox.c.size).where(outbox.c.destination == str(destination))
    query = query.order_by(outbox.c.id).limit(_DISCARD_ROWS)
    ids = []
    for row_id, queued_at, size in transaction.execute(query.with_for_update(skip_locked=True)).all():
        if queued_at >= queued_before or most_bytes <= 0:
            break
        ids.append(row_id)
        most_bytes -= size
    return _delete(transaction, ids)


def backlogs(transaction: Transaction, only: Collection[str] | None = None) -> dict[str, QueueState]:
    """Describes the queue of each destination for which something waits."""
    query = sa.select(
        outbox.c.destination, sa.func.count(), sa.func.min(outbox.c.queued_at), sa.func.sum(outbox.c.size)
    )
    if only is not None:
        query = query.where(outbox.c.destination.in_([str(each) for each in only]))
    return {
        destination: QueueState(count, transaction.now - oldest, int(size))
        for destination, count, oldest, size in transaction.execute(query.group_by(outbox.c.destination))
    }


def _due(transaction: Transaction, destination: str) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(outbox.c.id, outbox.c.size).where(
        outbox.c.destination == str(destination), outbox.c.due_at <= transaction.now
    )


def _delete(transaction: Transaction, ids: Sequence[int]) -> int:
    delete = sa.delete(outbox).where(outbox.c.id.in_(ids)).returning(outbox.c["items"])
    return sum(transaction.execute(delete).scalars())

"""Tallies on their way in, and the totals and rollups that they are folded into."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate

import msgspec
import sqlalchemy as sa

from harnest_otel.model.tally import Counts, Series, Tally
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.monitoring import layout
from harnest_otel.store.schema import increments, rollups, totals

ROLLUP_WIDTHS = (10, 300, 3600, 86400)
ROLLUPS_KEPT = 400
"""How many of each width are kept. None outlives the retention of results."""
FOLD_ROWS = 500
_FOLD_BYTES = 4 * 2**20
"""PostgreSQL ends a transaction that computes for 10 s, and a fold that never fitted would never be done."""

RollupKey = tuple[int, int, int]
"""Width, start and agent id."""

Increment = tuple[int, int, list[Series]]
"""An agent's id, a time, and what was counted for both."""

# Each starts with the layout of its series. Release 1 stored none.
_INCREMENTS = Format(
    tuple[msgspec.Raw, list[Increment]],
    "increments.payload",
    earlier={1: lambda blob: (layout.RELEASE_1, msgspec.json.decode(blob, type=list[Increment]))},
)
_COUNTS = Format(
    tuple[msgspec.Raw, list[Series]],
    "totals.series",
    "rollups.series",
    earlier={1: lambda blob: (layout.RELEASE_1, msgspec.json.decode(blob, type=list[Series]))},
)


def add(transaction: Transaction, tally: Tally) -> None:
    """Appends rather than updates, so that workers never wait for each other's totals."""
    parts = [(agent_id, at, list(counts.series.values())) for (agent_id, at), counts in tally.slots.items()]
    if parts:
        transaction.execute(sa.insert(increments), {"payload": _INCREMENTS.encode((layout.TODAY, parts))})


def any_to_fold(transaction: Transaction) -> bool:
    return transaction.execute(sa.select(increments.c.id).limit(1)).first() is not None


def latest_increments(transaction: Transaction) -> list[Increment]:
    """Returns the newest of those that wait to be folded, as they do while no service runs."""
    query = sa.select(increments.c.payload).order_by(increments.c.id.desc()).limit(FOLD_ROWS)
    return [counts for payload in transaction.execute(query).scalars() for counts in _increments(payload)]


def take_increments(transaction: Transaction) -> list[Increment]:
    """Removes and returns the oldest. Only deleting can mark them as read, since a lower id may yet commit."""
    query = sa.select(increments.c.id, sa.func.length(increments.c.payload)).order_by(increments.c.id)
    sizes = transaction.execute(query.limit(FOLD_ROWS)).all()
    fitting = bisect_right(list(accumulate(size for _, size in sizes)), _FOLD_BYTES)
    oldest = [row_id for row_id, _ in sizes[: max(1, fitting)]]
    taken = transaction.execute(sa.delete(increments).where(increments.c.id.in_(oldest)).returning(increments))
    return [counts for row in sorted(taken, key=lambda row: row.id) for counts in _increments(row.payload)]


def load(transaction: Transaction, agent_ids: Collection[int] | None = None) -> dict[int, Counts]:
    query = sa.select(totals) if agent_ids is None else sa.select(totals).where(totals.c.agent_id.in_(agent_ids))
    return {row.agent_id: _counts(row.series) for row in transaction.execute(query)}


def save(transaction: Transaction, parts: Mapping[int, Counts]) -> None:
    rows = [{"agent_id": key, "series": _encode(counts)} for key, counts in parts.items() if counts.series]
    transaction.upsert(totals, rows)
    if emptied := [key for key, counts in parts.items() if not counts.series]:
        transaction.execute(sa.delete(totals).where(totals.c.agent_id.in_(emptied)))


def load_rollups(transaction: Transaction, keys: Collection[RollupKey]) -> dict[RollupKey, Counts]:
    found = {}
    for width in ROLLUP_WIDTHS:
        starts = {at for each_width, at, _ in keys if each_width == width}
        query = sa.select(rollups).where(
            rollups.c.width == width, rollups.c.at.in_(starts), rollups.c.agent_id.in_({key[2] for key in keys})
        )
        for row in transaction.execute(query):
            if (key := (width, row.at, row.agent_id)) in keys:
                found[key] = _counts(row.series)
    return found


def save_rollups(transaction: Transaction, parts: Mapping[RollupKey, Counts]) -> None:
    rows = [
        {"width": width, "at": at, "agent_id": agent_id, "series": _encode(counts)}
        for (width, at, agent_id), counts in parts.items()
    ]
    transaction.upsert(rollups, rows)


def history(
    transaction: Transaction, width: int, since: float, agent_id: int | None = None
) -> Iterator[tuple[int, int, Counts]]:
    """The start, agent id and counts of each stretch of `width` seconds that had traffic, oldest first."""
    query = sa.select(rollups).where(rollups.c.width == width, rollups.c.at >= int(since) // width * width)
    if agent_id is not None:
        query = query.where(rollups.c.agent_id == agent_id)
    for row in transaction.execute(query.order_by(rollups.c.at)).all():
        yield row.at, row.agent_id, _counts(row.series)


def _encode(counts: Counts) -> bytes:
    return _COUNTS.encode((layout.TODAY, list(counts.series.values())))


def _counts(blob: bytes) -> Counts:
    written_in, stored = _COUNTS.decode(blob)
    layout.bring_up_to_date(stored, written_in)
    return Counts({(series.family, series.labels): series for series in stored})


def _increments(blob: bytes) -> list[Increment]:
    written_in, stored = _INCREMENTS.decode(blob)
    layout.bring_up_to_date((series for _, _, own in stored for series in own), written_in)
    return stored

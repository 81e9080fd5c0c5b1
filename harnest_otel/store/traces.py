"""Lease and commit for traces: claim due ones, work outside any transaction, and commit only if nothing changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from uuid import uuid4

import sqlalchemy as sa

from harnest_otel.model import MAX_TRACE_BYTES, Fragment, Signal
from harnest_otel.store.database import Transaction
from harnest_otel.store.intake import over_limit
from harnest_otel.store.packing import unpack
from harnest_otel.store.schema import fragments, traces

LEASE_SECONDS = 15.0
_CLAIM_TRACES = 256
_CLAIM_BYTES = 16 * 2**20
_SPAN_ID_LENGTH = 16


@dataclass(slots=True)
class Trace:
    id: int
    trace_id: str
    version: int
    spans: int
    bytes: int
    last_seen: float
    attempts: int
    """Earlier claims that never committed."""
    counted: str | None
    counted_at: float | None
    unknown_spans: int
    fragments: list[tuple[float, Fragment]] = field(default_factory=list)
    """Each with the time it arrived."""

    @property
    def cut_short(self) -> bool:
        return over_limit(self.spans, self.bytes)

    def counted_spans(self) -> set[str]:
        ids = self.counted or ""
        return {ids[start : start + _SPAN_ID_LENGTH] for start in range(0, len(ids), _SPAN_ID_LENGTH)}


@dataclass(slots=True)
class Claim:
    lease: str
    at: float
    traces: list[Trace]


@dataclass(slots=True)
class Standing:
    """A trace's row at the moment of the commit."""

    version: int
    lease: str | None
    counted: str | None


@dataclass(slots=True)
class Closing:
    trace: Trace
    due_at: float | None
    unknown_spans: int
    newly_counted: Sequence[str]


COLUMNS = [traces.c[name] for name in Trace.__match_args__[:-1]]
_IDS = sa.bindparam("ids", expanding=True, type_=sa.BigInteger)
_NOW = sa.bindparam("now", type_=sa.Double)
_CLAIMABLE = (traces.c.due_at <= _NOW) & (traces.c.leased_until.is_(None) | (traces.c.leased_until < _NOW))
_ANY_DUE = sa.select(traces.c.id).where(_CLAIMABLE).limit(1)
_DUE = sa.select(*COLUMNS).where(_CLAIMABLE).order_by(traces.c.due_at).limit(_CLAIM_TRACES)
_BY_ROW = traces.c.id == sa.bindparam("row")


def any_due(transaction: Transaction) -> bool:
    """Lets an idle worker poll without taking SQLite's write lock."""
    return transaction.execute(_ANY_DUE, {"now": transaction.now}).first() is not None


def claim(transaction: Transaction) -> Claim:
    due = transaction.execute(_DUE.with_for_update(skip_locked=True), {"now": transaction.now}).all()
    taken: list[Trace] = []
    size = 0
    for row in due:
        trace = Trace(*row)
        # A trace that may have crashed a worker goes alone, so that a second crash accuses no other.
        if taken and (trace.attempts or taken[0].attempts or size > _CLAIM_BYTES):
            break
        taken.append(trace)
        size += min(trace.bytes, MAX_TRACE_BYTES)
    lease = uuid4().hex
    if taken:
        until = transaction.now + LEASE_SECONDS * (1 + taken[0].attempts)
        update = sa.update(traces).values(lease=lease, leased_until=until, attempts=traces.c.attempts + 1)
        transaction.execute(update.where(traces.c.id.in_(_IDS)), {"ids": [trace.id for trace in taken]})
    return Claim(lease, transaction.now, taken)


def read(transaction: Transaction, ids: Collection[int]) -> list[Trace]:
    query = sa.select(*COLUMNS).where(traces.c.id.in_(_IDS), traces.c.set_aside.is_(None))
    found = [Trace(*row) for row in transaction.execute(query, {"ids": list(ids)})]
    load_fragments(transaction, found)
    return found


def load_fragments(transaction: Transaction, wanted: Sequence[Trace]) -> None:
    query = sa.select(fragments.c.trace, fragments.c.signal, fragments.c.received_at, fragments.c.payload)
    stored = defaultdict(list)
    for row_id, *rest in transaction.execute(
        query.where(fragments.c.trace.in_(_IDS)), {"ids": [trace.id for trace in wanted]}
    ).all():
        stored[row_id].append(rest)
    for trace in wanted:
        trace.fragments = [
            (received_at, Fragment(trace.trace_id, Signal(signal), unpack(payload), items=0, genai=True))
            for signal, received_at, payload in stored[trace.id]
        ]


def lock(transaction: Transaction, ids: Iterable[int]) -> dict[int, Standing]:
    # The order is that of intake, whose keys are sorted as bytes.
    order = traces.c.trace_id.collate("C") if transaction.postgres else traces.c.id
    query = sa.select(traces.c.id, traces.c.version, traces.c.lease, traces.c.counted).where(traces.c.id.in_(_IDS))
    rows = transaction.execute(query.order_by(order).with_for_update(), {"ids": list(ids)}).all()
    return {row_id: Standing(version, lease, counted) for row_id, version, lease, counted in rows}


def close(transaction: Transaction, closings: Sequence[Closing]) -> None:
    """Ends the lease on traces that were read to the end."""
    update = sa.update(traces).values(lease=sa.null(), leased_until=sa.null(), unread_since=sa.null())
    rows = [
        {
            "due_at": closing.due_at,
            "unknown_spans": closing.unknown_spans,
            "attempts": 0,
            **_counting(closing.trace, closing.newly_counted, transaction.now),
        }
        for closing in closings
    ]
    transaction.execute_many(update.where(_BY_ROW), rows)


def note_counted(transaction: Transaction, counted: Sequence[tuple[Trace, Sequence[str]]]) -> None:
    """For traces that were joined to a claimed one without being claimed."""
    rows = [_counting(trace, span_ids, transaction.now) for trace, span_ids in counted]
    transaction.execute_many(sa.update(traces).where(_BY_ROW), rows)


def release(transaction: Transaction, lease: str, ids: Sequence[int]) -> None:
    """Gives back traces that changed while they were read. They stay due."""
    if ids:
        update = sa.update(traces).values(lease=None, leased_until=None, attempts=0)
        transaction.execute(update.where(traces.c.id.in_(ids), traces.c.lease == lease))


def set_aside(transaction: Transaction, lease: str, ids: Sequence[int]) -> int:
    """Stops work on traces for good. Their spans stay until retention takes them."""
    update = sa.update(traces).values(set_aside=True, due_at=None, lease=None, leased_until=None)
    return transaction.execute(update.where(traces.c.id.in_(ids), traces.c.lease == lease)).rowcount


def backlog(transaction: Transaction, up_to: int) -> tuple[int, float]:
    """How many traces are overdue, and by how long at worst."""
    overdue = sa.select(traces.c.due_at).where(traces.c.due_at <= transaction.now).order_by(traces.c.due_at)
    window = overdue.limit(up_to).subquery()
    count, oldest = transaction.execute(sa.select(sa.func.count(), sa.func.min(window.c.due_at))).one()
    return count, transaction.now - oldest if count else 0.0


def _counting(trace: Trace, span_ids: Sequence[str], now: float) -> dict[str, object]:
    return {
        "row": trace.id,
        "counted": (trace.counted or "") + "".join(span_ids) or None,
        "counted_at": now if span_ids else trace.counted_at,
    }

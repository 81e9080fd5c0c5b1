"""Lease and commit for traces: claim due ones, work outside any transaction, and commit only if nothing changed."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from uuid import uuid4

import sqlalchemy as sa

from harnest_otel.model import MAX_TRACE_BYTES, Fragment, Signal
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.packing import unpack
from harnest_otel.store.queues.intake import over_limit
from harnest_otel.store.schema import fragments, traces

LEASE_SECONDS = 15.0
_CLAIM_TRACES = 384
_CLAIM_BYTES = 16 * 2**20
_SPAN_ID_LENGTH = 16
_SIGNALS = {str(signal): signal for signal in Signal}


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
        if not (ids := self.counted):
            return set()
        return {ids[start : start + _SPAN_ID_LENGTH] for start in range(0, len(ids), _SPAN_ID_LENGTH)}


@dataclass(slots=True)
class Claim:
    lease: str
    at: float
    traces: list[Trace]
    more: bool
    """Further traces may be due."""


@dataclass(slots=True)
class TraceState:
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
_DUE = (
    sa.select(*COLUMNS)
    .where(_CLAIMABLE)
    .order_by(traces.c.due_at)
    .limit(_CLAIM_TRACES)
    .with_for_update(skip_locked=True)
)
_FIRST_UNREAD = (
    sa.select(traces.c.due_at)
    .where(traces.c.due_at <= _NOW, traces.c.unread_since.is_not(None), traces.c.id.not_in(_IDS))
    .order_by(traces.c.due_at)
    .limit(1)
)
_LEASE = sa.update(traces).where(traces.c.id.in_(_IDS)).values(attempts=traces.c.attempts + 1)
_FRAGMENTS = sa.select(fragments.c.trace, fragments.c.signal, fragments.c.received_at, fragments.c.payload).where(
    fragments.c.trace.in_(_IDS)
)
_STANDING = sa.select(traces.c.id, traces.c.version, traces.c.lease, traces.c.counted).where(traces.c.id.in_(_IDS))
# The order is that of intake, whose keys are sorted as bytes.
_LOCK_STANDING = _STANDING.order_by(traces.c.trace_id.collate("C")).with_for_update()
_OVERDUE = (
    sa.select(traces.c.due_at).where(traces.c.due_at <= _NOW).order_by(traces.c.due_at).limit(sa.bindparam("most"))
).subquery()
_BACKLOG = sa.select(sa.func.count(), sa.func.min(_OVERDUE.c.due_at))
_UPDATE_ROW = sa.update(traces).where(traces.c.id == sa.bindparam("row"))
_CLOSE_ROW = _UPDATE_ROW.values(lease=sa.null(), leased_until=sa.null(), unread_since=sa.null())


def any_due(transaction: Transaction) -> bool:
    """Lets an idle worker poll without taking SQLite's write lock."""
    return transaction.execute(_ANY_DUE, {"now": transaction.now}).first() is not None


def claim(transaction: Transaction) -> Claim:
    due = transaction.execute(_DUE, {"now": transaction.now}).all()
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
        transaction.execute(_LEASE, {"ids": [trace.id for trace in taken], "lease": lease, "leased_until": until})
    return Claim(lease, transaction.now, taken, more=len(taken) < len(due) or len(due) == _CLAIM_TRACES)


def read_until(transaction: Transaction, claimed: Collection[int], now: float) -> float:
    """Returns the time before which every due trace has offered its links, if the claimed ones have."""
    first_due = transaction.execute(_FIRST_UNREAD, {"ids": list(claimed), "now": now}).scalar()
    return now if first_due is None else first_due


def read(transaction: Transaction, ids: Collection[int]) -> list[Trace]:
    query = sa.select(*COLUMNS).where(traces.c.id.in_(_IDS), traces.c.set_aside.is_(None))
    found = [Trace(*row) for row in transaction.execute(query, {"ids": list(ids)})]
    load_fragments(transaction, found)
    return found


def load_fragments(transaction: Transaction, wanted: Sequence[Trace]) -> None:
    by_id = {trace.id: trace for trace in wanted}
    for trace in wanted:
        trace.fragments = []
    for row_id, signal, received_at, payload in transaction.execute(_FRAGMENTS, {"ids": list(by_id)}).all():
        trace = by_id[row_id]
        trace.fragments.append((received_at, Fragment(trace.trace_id, _SIGNALS[signal], unpack(payload), 0, True)))


def lock(transaction: Transaction, ids: Iterable[int]) -> dict[int, TraceState]:
    rows = transaction.execute(_LOCK_STANDING if transaction.postgres else _STANDING, {"ids": list(ids)}).all()
    return {row_id: TraceState(version, lease, counted) for row_id, version, lease, counted in rows}


def close(transaction: Transaction, closings: Sequence[Closing]) -> None:
    """Ends the lease on traces that were read to the end."""
    rows = [
        {
            "due_at": closing.due_at,
            "unknown_spans": closing.unknown_spans,
            "attempts": 0,
            **_counting(closing.trace, closing.newly_counted, transaction.now),
        }
        for closing in closings
    ]
    bulk.update(transaction, _CLOSE_ROW, rows)


def note_counted(transaction: Transaction, counted: Sequence[tuple[Trace, Sequence[str]]]) -> None:
    """For traces that were joined to a claimed one without being claimed."""
    rows = [_counting(trace, span_ids, transaction.now) for trace, span_ids in counted]
    bulk.update(transaction, _UPDATE_ROW, rows)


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
    count, oldest = transaction.execute(_BACKLOG, {"now": transaction.now, "most": up_to}).one()
    return count, transaction.now - oldest if count else 0.0


def _counting(trace: Trace, span_ids: Sequence[str], now: float) -> dict[str, object]:
    return {
        "row": trace.id,
        "counted": (trace.counted or "") + "".join(span_ids) or None,
        "counted_at": now if span_ids else trace.counted_at,
    }

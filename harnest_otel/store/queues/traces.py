"""Lease and commit for traces: claim due ones, work outside any transaction, and commit only if nothing changed."""

import builtins
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import itemgetter
from typing import Any, NamedTuple, Self
from uuid import uuid4

import sqlalchemy as sa

from harnest_otel.model import MAX_TRACE_BYTES, MAX_TRACE_SPANS, Fragment, Signal, Span
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.packing import unpack
from harnest_otel.store.queues import kept_spans, links
from harnest_otel.store.queues.intake import over_limit
from harnest_otel.store.schema import fragments, traces

LEASE_SECONDS = 15.0
_CLAIM_TRACES = 384
_CLAIM_BYTES = 5 * 2**20
"""A claim takes about five times its size in memory."""
_SPAN_ID_LENGTH = 16
_FEW_IDS = 64
_MAX_REMEMBERED_PARENTS = 32
_SIGNALS = {str(signal): signal for signal in Signal}
_ANCESTORS = Format(list[Span], "traces.ancestors")


class StoredFragment(NamedTuple):
    id: int
    received_at: float
    fragment: Fragment


@dataclass(slots=True)
class Trace:
    """A row of the table `traces`, which says what each column holds, and the spans that were loaded for it."""

    id: int
    trace_id: str
    version: int
    spans: int
    bytes: int
    last_seen: float
    attempts: int
    """How many earlier claims never committed."""
    closings: int
    counted: str | None
    counted_at: float | None
    closed_through: int | None
    erase_at: float | None
    ancestors: builtins.bytes | None
    awaited: str | None
    unknown_spans: int
    fragments: list[StoredFragment] = field(init=False, default_factory=list)
    read_through: int = field(init=False, default=0)
    """The id of the last fragment that was loaded."""
    open_body: builtins.bytes | None = field(init=False, default=None)

    @property
    def cut_short(self) -> bool:
        return over_limit(self.spans, self.bytes)

    def counted_among(self, span_ids: Collection[str]) -> set[str]:
        if not (counted := self.counted):
            return set()
        if len(span_ids) > _FEW_IDS:
            starts = range(0, len(counted), _SPAN_ID_LENGTH)
            return {counted[start : start + _SPAN_ID_LENGTH] for start in starts}.intersection(span_ids)
        return {span_id for span_id in span_ids if _has_id(counted, span_id)}

    def known_ancestors(self) -> list[Span]:
        return _ANCESTORS.decode(self.ancestors) if self.ancestors else []

    def awaited_parents(self) -> list[str]:
        return self.awaited.split(",") if self.awaited else []


@dataclass(slots=True)
class TraceClaim:
    lease: str
    at: float
    traces: list[Trace]
    more: bool
    """Further traces may be due."""


class TraceState(NamedTuple):
    """A trace's row at the moment of the commit."""

    version: int
    closings: int
    spans: int
    bytes: int
    lease: str | None
    due_at: float | None
    unread_since: float | None


@dataclass(slots=True)
class Repacked:
    """What is left open in a trace whose fragments were moved to `kept_spans`."""

    spans: int
    frees_room: bool
    """Only what is left counts towards the trace's limits from now on."""
    bytes: int = 0


@dataclass(slots=True)
class Closing:
    """What a reading changes in its trace."""

    trace: Trace
    due_at: float | None
    unknown_spans: int
    closed_through: int | None
    erase_at: float | None
    ancestors: bytes | None
    awaited: str | None
    newly_counted: list[str] = field(default_factory=list)
    kept: list[dict[str, Any]] = field(default_factory=list)
    superseded: Collection[str] = ()
    """The `span_ids` of the closed sets that those in `kept` replace."""
    repacked: Repacked | None = None
    withdrawn_keys: Sequence[str] = ()

    @classmethod
    def unchanged(cls, trace: Trace, due_at: float | None) -> Self:
        closed = trace.closed_through, trace.erase_at, trace.ancestors, trace.awaited
        return cls(trace, due_at, trace.unknown_spans, *closed)

    def remember(self, ancestors: Iterable[Span], awaited: Iterable[str]) -> None:
        """Adds to the spans that are known above its closed runs, and replaces the ids of those that are missing."""
        known = {span.span_id: span for span in (*self.trace.known_ancestors(), *ancestors)}
        self.ancestors = _ANCESTORS.encode(list(known.values())[-_MAX_REMEMBERED_PARENTS:]) if known else None
        self.awaited = ",".join(list(dict.fromkeys(awaited))[-_MAX_REMEMBERED_PARENTS:]) or None


COLUMNS = [traces.c[each.name] for each in fields(Trace) if each.init]
_IDS = sa.bindparam("ids", expanding=True, type_=sa.BigInteger)
_NOW = sa.bindparam("now", type_=sa.Double)
_CLAIMABLE = (traces.c.due_at <= _NOW) & (traces.c.leased_until.is_(None) | (traces.c.leased_until < _NOW))
_ANY_DUE = sa.select(traces.c.id).where(_CLAIMABLE).limit(1)
_LONGEST_DUE = sa.select(traces.c.due_at).where(_CLAIMABLE).order_by(traces.c.due_at).limit(1)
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
_FRAGMENTS = sa.select(fragments).where(fragments.c.trace.in_(_IDS))
_DELETE_FRAGMENTS = sa.delete(fragments).where(
    fragments.c.trace == sa.bindparam("row"),
    fragments.c.id > sa.bindparam("after"),
    fragments.c.id <= sa.bindparam("through"),
)
_STANDING = sa.select(traces.c.id, *(traces.c[name] for name in TraceState._fields)).where(traces.c.id.in_(_IDS))
# The order is that of intake, whose keys are sorted as bytes.
_LOCK_STANDING = _STANDING.order_by(traces.c.trace_id.collate("C")).with_for_update()
_OVERDUE = (
    sa.select(traces.c.due_at).where(traces.c.due_at <= _NOW).order_by(traces.c.due_at).limit(sa.bindparam("most"))
).subquery()
_BACKLOG = sa.select(sa.func.count(), sa.func.min(_OVERDUE.c.due_at))
_UPDATE_ROW = sa.update(traces).where(traces.c.id == sa.bindparam("row"))
_CLOSE_ROW = _UPDATE_ROW.values(
    lease=sa.null(), leased_until=sa.null(), unread_since=sa.null(), attempts=sa.literal_column("0")
)


def any_due(transaction: Transaction) -> bool:
    """Lets an idle worker poll without taking SQLite's write lock."""
    return transaction.execute(_ANY_DUE, {"now": transaction.now}).first() is not None


def claim(transaction: Transaction) -> TraceClaim:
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
    return TraceClaim(lease, transaction.now, taken, more=len(taken) < len(due) or len(due) == _CLAIM_TRACES)


def read_until(transaction: Transaction, claimed: Collection[int], now: float) -> float:
    """Returns the time before which every due trace has offered its links, if the claimed ones have."""
    first_due = transaction.execute(_FIRST_UNREAD, {"ids": list(claimed), "now": now}).scalar()
    return now if first_due is None else first_due


def read(transaction: Transaction, ids: Collection[int]) -> list[Trace]:
    query = sa.select(*COLUMNS).where(traces.c.id.in_(_IDS), traces.c.set_aside.is_(None))
    found = [Trace(*row) for row in transaction.execute(query, {"ids": list(ids)})]
    load_spans(transaction, found)
    return found


def load_spans(transaction: Transaction, wanted: Sequence[Trace]) -> None:
    """Gives each trace its fragments, the oldest first, and what an earlier reading left open."""
    by_id = {trace.id: trace for trace in wanted}
    for trace in wanted:
        trace.fragments = []
    rows = transaction.execute(_FRAGMENTS, {"ids": list(by_id)}).all()
    for fragment_id, row_id, signal, received_at, payload in sorted(rows, key=itemgetter(0)):
        trace = by_id[row_id]
        fragment = Fragment(trace.trace_id, _SIGNALS[signal], unpack(payload), 0, True)
        trace.fragments.append(StoredFragment(fragment_id, received_at, fragment))
        trace.read_through = fragment_id
    for row_id, body in kept_spans.load_open(transaction, [trace.id for trace in wanted if trace.closings]).items():
        by_id[row_id].open_body = body


def lock(transaction: Transaction, ids: Iterable[int]) -> dict[int, TraceState]:
    rows = transaction.execute(_LOCK_STANDING if transaction.postgres else _STANDING, {"ids": list(ids)}).all()
    return {row_id: TraceState(*state) for row_id, *state in rows}


def close(
    transaction: Transaction,
    closings: Sequence[Closing],
    standing: Mapping[int, TraceState],
    claimed: Collection[int],
    quiet_seconds: float,
) -> None:
    """Stores what the readings changed, and ends the lease on the traces that were claimed. `standing` is locked."""
    now, own, joined = transaction.now, [], []
    for closing in closings:
        trace, state = closing.trace, standing[closing.trace.id]
        row = _closed_row(closing, state, now)
        if trace.id in claimed:
            if state.version != trace.version:
                row["due_at"] = min(now + quiet_seconds, closing.due_at or now + quiet_seconds)
            own.append(row)
        elif row["closings"] != trace.closings or closing.unknown_spans != trace.unknown_spans:
            # A trace that is unread still has its links to offer.
            joined.append(row if state.unread_since is None else row | {"due_at": state.due_at})
    bulk.update(transaction, _CLOSE_ROW, own)
    bulk.update(transaction, _UPDATE_ROW, joined)
    moved = [each.trace for each in closings if each.repacked]
    ranges = [{"row": each.id, "after": each.closed_through or 0, "through": each.read_through} for each in moved]
    transaction.execute_many(_DELETE_FRAGMENTS, ranges)
    kept_spans.delete_open(transaction, [each.id for each in moved if each.open_body])
    kept_spans.delete_closed(transaction, [(each.trace.id, ids) for each in closings for ids in each.superseded])
    kept_spans.add(transaction, [row for each in closings for row in each.kept])
    links.withdraw(transaction, [(key, each.trace.id) for each in closings for key in each.withdrawn_keys])


def _closed_row(closing: Closing, state: TraceState, now: float) -> dict[str, Any]:
    trace, left = closing.trace, closing.repacked
    counted, counted_at, spans, size = trace.counted, trace.counted_at, state.spans, state.bytes
    if closing.newly_counted:
        # A session may go on for good, so only its latest ids are kept. Older invocations are still known whole.
        counted = "".join([counted or "", *closing.newly_counted])[-MAX_TRACE_SPANS * _SPAN_ID_LENGTH :]
        counted_at = now
    if left and left.frees_room:
        spans, size = spans - trace.spans + left.spans, size - trace.bytes + left.bytes
    return {
        "row": trace.id,
        "due_at": closing.due_at,
        "closings": trace.closings + bool(closing.newly_counted or left),
        "counted": counted,
        "counted_at": counted_at,
        "spans": spans,
        "bytes": size,
        "closed_through": closing.closed_through,
        "erase_at": closing.erase_at,
        "ancestors": closing.ancestors,
        "awaited": closing.awaited,
        "unknown_spans": closing.unknown_spans,
    }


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
    """Returns how many traces are overdue, and by how long at worst."""
    count, oldest = transaction.execute(_BACKLOG, {"now": transaction.now, "most": up_to}).one()
    return count, transaction.now - oldest if count else 0.0


def longest_unclaimed(transaction: Transaction) -> float:
    """Returns how long a due trace has waited for a worker, at worst."""
    due_at = transaction.execute(_LONGEST_DUE, {"now": transaction.now}).scalar()
    return 0.0 if due_at is None else transaction.now - float(due_at)


def waiting_beyond(transaction: Transaction, seconds: float, up_to: int) -> int:
    """Returns how many traces have a run that may wait for longer than this."""
    waiting = sa.select(traces.c.due_at).where(traces.c.due_at > transaction.now + seconds).limit(up_to)
    return int(transaction.execute(sa.select(sa.func.count()).select_from(waiting.subquery())).scalar_one())


def _has_id(side_by_side: str, span_id: str) -> bool:
    start = side_by_side.find(span_id) if len(span_id) == _SPAN_ID_LENGTH else -1
    while start > 0 and start % _SPAN_ID_LENGTH:
        start = side_by_side.find(span_id, start + 1)
    return start >= 0

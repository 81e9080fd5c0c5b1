"""Stores what was received, and sets when each trace is due for assembly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from harnest_otel.model import MAX_TRACE_BYTES, MAX_TRACE_SPANS, Fragment, Signal
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.packing import pack
from harnest_otel.store.schema import fragments, traces

_INSERT_FRAGMENT = sa.insert(fragments)


@dataclass(slots=True)
class Packed:
    """A fragment compressed ahead of the transaction, which keeps the write lock short."""

    fragment: Fragment
    payload: bytes

    @classmethod
    def of(cls, fragment: Fragment) -> "Packed":
        return cls(fragment, pack(fragment.payload))


def append(transaction: Transaction, batch: Sequence[Packed], quiet_seconds: float) -> set[str]:
    """Returns the ids of traces that are past their limits. Their fragments are not stored."""
    if not batch:
        return set()
    now = transaction.now
    rows: dict[str, dict[str, Any]] = {}
    for packed in batch:
        fragment = packed.fragment
        row = rows.setdefault(
            fragment.trace_id,
            {
                "trace_id": fragment.trace_id,
                "version": 1,
                "spans": 0,
                "bytes": 0,
                "last_seen": now,
                "due_at": None,
                "unread_since": None,
            },
        )
        row["bytes"] += len(fragment.payload)
        if fragment.signal is Signal.TRACES:
            row["spans"] += fragment.items
        if fragment.genai:
            row["due_at"], row["unread_since"] = now + quiet_seconds, now

    # Writers that lock rows in one order cannot deadlock.
    stored = bulk.insert(transaction, _upsert(transaction.postgres, quiet_seconds), [rows[key] for key in sorted(rows)])
    ids = {trace_id: row_id for row_id, trace_id, spans, size in stored if not over_limit(spans, size)}
    bulk.insert(
        transaction,
        _INSERT_FRAGMENT,
        [
            {"trace": row_id, "signal": str(packed.fragment.signal), "received_at": now, "payload": packed.payload}
            for packed in batch
            if (row_id := ids.get(packed.fragment.trace_id))
        ],
    )
    return rows.keys() - ids.keys()


def over_limit(spans: int, size: int) -> bool:
    return spans > MAX_TRACE_SPANS or size > MAX_TRACE_BYTES


@lru_cache(maxsize=4)
def _upsert(postgres: bool, quiet_seconds: float) -> sa.Insert:
    insert: postgresql.Insert | sqlite.Insert = postgresql.insert(traces) if postgres else sqlite.insert(traces)
    old, new = traces.c, insert.excluded
    quiet = sa.literal_column(repr(float(quiet_seconds)), sa.Double)
    least = sa.func.least if postgres else sa.func.min
    # Ordinary spans wake only a trace that is already waiting, perhaps for them.
    may_wait = old.due_at.is_not(None) | old.awaited.is_not(None)
    awake = (new.due_at.is_not(None) | may_wait) & old.set_aside.is_(None)
    unread_since = sa.func.coalesce(old.unread_since, new.last_seen)
    changes = {
        "version": old.version + new.version,
        "spans": old.spans + new.spans,
        "bytes": old.bytes + new.bytes,
        "last_seen": new.last_seen,
        "unread_since": sa.case((awake, unread_since)),
        # A trace that never goes quiet is still read, since some of its invocations may have ended.
        "due_at": sa.case((awake, least(new.last_seen + quiet, unread_since + quiet + quiet))),
    }
    # What a full trace rejects costs no reading, and does not keep its spans from expiring.
    has_room = (old.spans <= sa.literal_column(str(MAX_TRACE_SPANS))) & (
        old.bytes <= sa.literal_column(str(MAX_TRACE_BYTES))
    )
    return insert.on_conflict_do_update(index_elements=[old.trace_id], set_=changes, where=has_room).returning(
        old.id, old.trace_id, old.spans, old.bytes
    )

"""Spans that a reading took out of their trace's fragments: a set for each closed run, and one for all that is open.

A long trace is thus never read whole again. A closed run's spans are read only when something new may concern them.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from harnest_otel.model import LogRecord, Span
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.packing import pack, unpack
from harnest_otel.store.schema import kept_spans


@dataclass(slots=True)
class SpanSet:
    spans: list[Span] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)
    arrivals: dict[str, float] = field(default_factory=dict)
    """When each span, or the last log record about it, came."""
    masked: bool = False
    """Masking has changed some of its text."""
    masked_through: float = 0.0
    """Of what is open in a trace, the items of no run that came by this time have been masked."""

    def span_ids(self) -> list[str]:
        """Returns the ids of its spans, and of those that its log records tell of."""
        return [span.span_id for span in self.spans] + [log.span_id for log in self.logs]


class ClosedSet(NamedTuple):
    """What is known of a closed run's spans without reading them."""

    id: int
    span_ids: str
    """The ids of its spans and of the parents that they lack, with commas between."""
    started_at: float
    ended_at: float
    closed_at: float
    expires_at: float
    incomplete: bool
    size: int


_SPANS = Format(SpanSet, "kept_spans.body")
_INSERT = sa.insert(kept_spans)
_CLOSED = sa.select(*(kept_spans.c[name] for name in ClosedSet._fields)).where(
    kept_spans.c.trace == sa.bindparam("trace"), kept_spans.c.ended_at.is_not(None)
)
_LATEST = _CLOSED.order_by(kept_spans.c.ended_at.desc()).limit(2)
_SINCE = _CLOSED.where(kept_spans.c.ended_at >= sa.bindparam("since"))
_IDS = sa.bindparam("ids", expanding=True, type_=sa.BigInteger)
_BODIES = sa.select(kept_spans.c.id, kept_spans.c.body).where(kept_spans.c.id.in_(_IDS))
_IS_OPEN = kept_spans.c.trace.in_(_IDS) & kept_spans.c.ended_at.is_(None)
_OPEN = sa.select(kept_spans.c.trace, kept_spans.c.body).where(_IS_OPEN)
_DELETE_OPEN = sa.delete(kept_spans).where(_IS_OPEN)
_DELETE_CLOSED = sa.delete(kept_spans).where(
    kept_spans.c.trace == sa.bindparam("row"), kept_spans.c.span_ids == sa.bindparam("of")
)
NEVER_ENDED = 1e12
"""The end of an incomplete run, which anything later may continue."""


def row_of(trace: int, spans: SpanSet, closed: ClosedSet | None = None) -> dict[str, Any]:
    """Without `closed`, the row holds what is still open in the trace."""
    encoded = _SPANS.encode(spans)
    described = closed._asdict() if closed else dict.fromkeys(ClosedSet._fields)
    del described["id"]
    return described | {"trace": trace, "size": len(encoded), "body": pack(encoded)}


def add(transaction: Transaction, rows: Sequence[dict[str, Any]]) -> None:
    bulk.insert(transaction, _INSERT, rows)


def load_open(transaction: Transaction, traces: Collection[int]) -> dict[int, bytes]:
    return dict(map(tuple, transaction.execute(_OPEN, {"ids": list(traces)}))) if traces else {}


def delete_open(transaction: Transaction, traces: Collection[int]) -> None:
    if traces:
        transaction.execute(_DELETE_OPEN, {"ids": list(traces)})


def delete_closed(transaction: Transaction, sets: Iterable[tuple[int, str]]) -> None:
    """Takes the trace and the `span_ids` of each set, which its masked copy shares."""
    transaction.execute_many(_DELETE_CLOSED, [{"row": trace, "of": span_ids} for trace, span_ids in sets])


def closed_since(transaction: Transaction, trace: int, since: float) -> list[ClosedSet]:
    """Returns the sets of the runs that ended at this time or later, by their own clock, or are incomplete."""
    return [ClosedSet(*row) for row in transaction.execute(_SINCE, {"trace": trace, "since": since})]


def closed_last(transaction: Transaction, trace: int) -> list[ClosedSet]:
    """Returns the sets of the latest run, which may be kept both as it came and masked."""
    return [ClosedSet(*row) for row in transaction.execute(_LATEST, {"trace": trace})]


def load(transaction: Transaction, ids: Collection[int]) -> dict[int, bytes]:
    return dict(map(tuple, transaction.execute(_BODIES, {"ids": list(ids)}))) if ids else {}


def decode(body: bytes) -> SpanSet:
    return _SPANS.decode(unpack(body))


def mentions(transaction: Transaction, traces: Collection[int], names: Collection[str]) -> dict[int, set[str]]:
    """Returns, by trace, the names that occur anywhere in its kept spans."""
    found: dict[int, set[str]] = {}
    as_json = {name: msgspec.json.encode(name)[1:-1] for name in names}
    query = sa.select(kept_spans.c.trace, kept_spans.c.body).where(kept_spans.c.trace.in_(traces))
    for trace, body in transaction.execute(query):
        text = unpack(body)
        found.setdefault(trace, set()).update(name for name in names if as_json[name] in text)
    return found


def erase(transaction: Transaction, trace: int, span_ids: Collection[str]) -> None:
    """Erases these spans, their children and their log records. A closed run that has one of them goes whole."""
    own = sa.select(kept_spans.c.id, kept_spans.c.span_ids).where(kept_spans.c.trace == trace)
    theirs = [
        row_id for row_id, ids in transaction.execute(own) if ids and not set(ids.split(",")).isdisjoint(span_ids)
    ]
    transaction.execute(sa.delete(kept_spans).where(kept_spans.c.id.in_(theirs)))
    if body := load_open(transaction, [trace]).get(trace):
        rest = decode(body)
        rest.spans = [span for span in rest.spans if span.span_id not in span_ids and span.parent_id not in span_ids]
        rest.logs = [log for log in rest.logs if log.span_id not in span_ids]
        delete_open(transaction, [trace])
        add(transaction, [row_of(trace, rest)])

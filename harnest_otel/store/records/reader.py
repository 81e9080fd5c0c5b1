"""The one reader of stored records, for commands and the console alike."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from harnest_otel.model import Case, Origin
from harnest_otel.model.record import Record
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.records import agents, labels
from harnest_otel.store.records.invocations import (
    DIMENSION_COLUMNS,
    TEXT_BYTES,
    StoredInvocation,
    load_openings,
    select_stored,
)
from harnest_otel.store.records.results import load_all
from harnest_otel.store.records.search import Condition, Search, conditions
from harnest_otel.store.schema import agents as agents_table
from harnest_otel.store.schema import dimensions, invocations

Rows = TypeVar("Rows", bound=sa.Select[*tuple[Any, ...]])

_PAGE, _PAGE_WITH_TEXT = 1000, 128
_PREVIEWED_BYTES = 32 * 2**10
_decode_names = msgspec.json.Decoder(list[str]).decode


class Parts(NamedTuple):
    """What to read besides an invocation's facts and its results' scores."""

    evidence: bool = False
    """The results' explanations and verdicts."""
    text: bool = False
    largest_text: int | None = None
    """Of a text with more bytes than this, as stored, only the request, the answer and the error are read."""
    metrics: Collection[str] = ()
    """If any are named, only these criteria's results are read."""


SCORES = Parts()
PREVIEW = Parts(text=True, largest_text=_PREVIEWED_BYTES)
WHOLE = Parts(evidence=True, text=True)

Position = tuple[float, int]
"""A record's time and id, by which records are ordered."""


def read_pages(
    database: Database, search: Search, parts: Parts = SCORES, *, newest_first: bool = False
) -> Iterator[list[Record]]:
    """Yields all that the search finds. No transaction stays open between pages, and memory holds only one."""
    most = _PAGE_WITH_TEXT if parts.text else _PAGE
    with database.read() as transaction:
        wanted, in_force = conditions(transaction, search), agents.versions_in_force(transaction)
    past = None
    while True:
        with database.read() as transaction:
            found = _select(transaction, wanted, most, past, newest_first)
            _fill(transaction, found, parts, in_force)
        if not found:
            return
        past = found[-1].at, found[-1].id
        yield found


def read_records(
    database: Database, search: Search, parts: Parts = SCORES, *, newest_first: bool = False
) -> Iterator[Record]:
    for found in read_pages(database, search, parts, newest_first=newest_first):
        yield from found


def newest(
    transaction: Transaction, search: Search, most: int, parts: Parts = SCORES, before: Position | None = None
) -> list[Record]:
    """One page, the newest first."""
    found = _select(transaction, conditions(transaction, search), most, before, newest_first=True)
    _fill(transaction, found, parts, agents.versions_in_force(transaction))
    return found


def by_id(transaction: Transaction, ids: Collection[int], parts: Parts = SCORES) -> dict[int, Record]:
    found = _select(transaction, [invocations.c.id.in_(ids)], len(ids), None, newest_first=False)
    _fill(transaction, found, parts, agents.versions_in_force(transaction))
    return {record.id: record for record in found}


def find(transaction: Transaction, trace_id: str, span_id: str, parts: Parts = SCORES) -> Record | None:
    return next(iter(newest(transaction, Search(trace_ids=[trace_id], span_id=span_id), 1, parts)), None)


def as_stored(record: Record) -> StoredInvocation | None:
    """The form in which an invocation is scored. It is None for a record without its text."""
    if record.case is None:
        return None
    return StoredInvocation(record.id, record.agent_id, record.at, record.case, record.override, record.turn_key)


def in_order(query: Rows, past: Position | None, *, newest_first: bool) -> Rows:
    """Orders a query on invocations, and leaves out those up to a position."""
    at, row_id = invocations.c.at, invocations.c.id
    query = query.order_by(at.desc(), row_id.desc()) if newest_first else query.order_by(at, row_id)
    if past and newest_first:
        return query.where(at <= past[0], (at < past[0]) | (row_id < past[1]))
    return query.where(at >= past[0], (at > past[0]) | (row_id > past[1])) if past else query


def _select(
    transaction: Transaction, wanted: Sequence[Condition], most: int, past: Position | None, newest_first: bool
) -> list[Record]:
    query = in_order(sa.select(invocations).where(*wanted).limit(most), past, newest_first=newest_first)
    rows = transaction.execute(query).mappings().all()
    named = sa.select(agents_table.c.id, agents_table.c.environment, agents_table.c.agent)
    named = named.where(agents_table.c.id.in_({row["agent_id"] for row in rows}))
    names = {agent_id: (environment, agent) for agent_id, environment, agent in transaction.execute(named)}
    return [_record(row, *names.get(row["agent_id"], agents.OVERFLOW[1:])) for row in rows]


def _record(row: Any, environment: str, agent: str) -> Record:
    return Record(
        id=row["id"],
        agent_id=row["agent_id"],
        trace_id=row["trace_id"],
        span_id=row["span_id"],
        service=row["service"],
        environment=environment,
        agent=agent,
        at=row["at"],
        started_at=row["started_at"],
        status=row["status"],
        duration_seconds=row["duration_seconds"],
        input_tokens=row["input_tokens"],
        output_tokens=row["output_tokens"],
        cost_usd=row["cost_usd"],
        conversation_id=row["conversation_id"],
        user_id=row["user_id"],
        models=row["models"].split(",") if row["models"] else [],
        tools=_decode_names(row["tools"]),
        dimensions={name: row[column.name] for name, column in DIMENSION_COLUMNS.items() if row[column.name]},
        probability=row["probability"],
        turn_key=row["turn_key"],
    )


def _fill(transaction: Transaction, found: Sequence[Record], parts: Parts, in_force: agents.Versions) -> None:
    records = {record.id: record for record in found}
    if not records:
        return
    values = sa.select(dimensions).where(dimensions.c.invocation_id.in_(records)).order_by(dimensions.c.name)
    for row_id, name, value in transaction.execute(values):
        records[row_id].dimensions[name] = value
    for row_id, own in load_all(transaction, records, evidence=parts.evidence, metrics=parts.metrics).items():
        versions = in_force.get(records[row_id].agent_id, {})
        records[row_id].results = sorted(
            own,
            key=lambda each: (
                each.metric,
                each.version in versions.get(each.metric, ()),
                each.origin is not Origin.LIVE,
            ),
        )
    for label in labels.load(transaction, records):
        records[label.invocation_id].labels[label.metric] = label.good
        if label.note:
            records[label.invocation_id].notes[label.metric] = label.note
    if parts.text:
        small = [parts.largest_text >= TEXT_BYTES] if parts.largest_text else []
        for stored in select_stored(transaction, invocations.c.id.in_(records), *small):
            records[stored.id].case, records[stored.id].override = stored.case, stored.override
        if small:
            for row_id, opening in load_openings(transaction, invocations.c.id.in_(records), ~small[0]):
                records[row_id].case = Case(opening)

"""Invocations: a narrow row that lives as long as results do, and its redacted text, which leaves sooner."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import sqlalchemy as sa
from pydantic_core import from_json

from harnest_otel.model import Case, Golden, Invocation
from harnest_otel.model.dimensions import MODEL, PROMPT, RELEASE
from harnest_otel.model.record import Record
from harnest_otel.store import bulk, schema
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.packing import BLOCK_BYTES, pack_text, unpack, unpack_start
from harnest_otel.store.records import definitions
from harnest_otel.store.records.definitions import REFERENCES, Shared
from harnest_otel.store.records.flat_history import restore_earlier_turns
from harnest_otel.store.schema import dimensions, invocations, texts

_MAX_INTEGER = 2**63 - 1
_OPENING_BYTES = 64 * 2**10
_INSERT_TEXT = sa.insert(texts)
_INSERT_DIMENSION = sa.insert(dimensions)
_SHARED = [sa.select(schema.definitions.c.body).where(schema.definitions.c.digest == column) for column in REFERENCES]
_SHARED_BYTES = [each.with_only_columns(sa.func.length(schema.definitions.c.body)) for each in _SHARED]

TEXT_BYTES: sa.ColumnElement[int] = sum(
    (sa.func.coalesce(each.scalar_subquery(), 0) for each in _SHARED_BYTES), start=sa.func.length(texts.c.body)
)
"""The compressed size of all that loading a text reads."""

DIMENSION_COLUMNS = {
    RELEASE: invocations.c.service_version,
    MODEL: invocations.c.model,
    PROMPT: invocations.c.instructions_hash,
}


@dataclass(slots=True)
class _Body:
    invocation: Invocation
    golden: Golden | None = None
    override: str | None = None


_encode = msgspec.json.Encoder().encode
_decode_body = msgspec.json.Decoder(_Body).decode


def _with_flat_history(blob: bytes) -> _Body:
    body = _decode_body(blob)
    restore_earlier_turns(body.invocation, blob)
    return body


_TEXT = Format(_Body, "texts.body", earlier={1: _with_flat_history})


@dataclass(slots=True)
class NewInvocation:
    """A row and its text, built ahead of the transaction."""

    row: dict[str, Any]
    body: bytes
    dimensions: dict[str, str]
    """The configured ones. The built-in ones have columns."""
    shared: Shared

    @property
    def text(self) -> dict[str, Any]:
        digests = {column.name: each and each.digest for column, each in zip(REFERENCES, self.shared, strict=True)}
        return {"body": self.body, **digests}

    @classmethod
    def of(cls, record: Record) -> "NewInvocation":
        assert record.case is not None
        new = cls.without_text(record)
        agents, new.shared = definitions.split(record.case.invocation.agents)
        invocation = replace(record.case.invocation, agents=agents)
        new.body = pack_text(_TEXT.encode(_Body(invocation, record.case.golden, record.override)))
        return new

    @classmethod
    def without_text(cls, record: Record) -> "NewInvocation":
        configured = dict(record.dimensions)
        row = {
            "trace_id": record.trace_id,
            "span_id": record.span_id,
            "agent_id": record.agent_id,
            "at": record.at,
            "started_at": record.started_at,
            "status": record.status,
            "duration_seconds": record.duration_seconds,
            "input_tokens": record.input_tokens and min(record.input_tokens, _MAX_INTEGER),
            "output_tokens": record.output_tokens and min(record.output_tokens, _MAX_INTEGER),
            "cost_usd": record.cost_usd,
            "service": record.service,
            "conversation_id": record.conversation_id,
            "turn_key": record.turn_key,
            "user_id": record.user_id,
            "models": ",".join(record.models),
            "tools": _encode(record.tools).decode(),
            "probability": record.probability,
            **{column.name: configured.pop(name, None) for name, column in DIMENSION_COLUMNS.items()},
        }
        return cls(row, b"", configured, Shared())


@dataclass(slots=True)
class StoredInvocation:
    id: int
    agent_id: int
    at: float
    case: Case
    override: str | None
    """The name of the one that it matched before redaction, which may have masked what the match looks at."""
    turn_key: str | None = None
    unmasked: Case | None = None
    """It is set only for a job of a criterion that runs locally, and only if something was masked."""


def add(transaction: Transaction, new: Sequence[NewInvocation]) -> list[int | None]:
    """The id of each, or None for one that was stored before and must not be counted again."""
    if not new:
        return []
    now = transaction.now
    insert = bulk.insert_unless_present(invocations, transaction.postgres, "id", "trace_id", "span_id")
    added = bulk.insert(transaction, insert, [{**each.row, "stored_at": now} for each in new])
    by_key = {(trace_id, span_id): row_id for row_id, trace_id, span_id in added}
    ids = [by_key.pop((each.row["trace_id"], each.row["span_id"]), None) for each in new]
    stored = [(row_id, each) for row_id, each in zip(ids, new, strict=True) if row_id]
    definitions.add(transaction, (definition for _, each in stored for definition in each.shared))
    bodies = [{"invocation_id": row_id, "stored_at": now, **each.text} for row_id, each in stored]
    bulk.insert(transaction, _INSERT_TEXT, bodies)
    values = [
        {"invocation_id": row_id, "name": name, "value": value}
        for row_id, each in stored
        for name, value in each.dimensions.items()
    ]
    bulk.insert(transaction, _INSERT_DIMENSION, values)
    return ids


def load(transaction: Transaction, ids: Collection[int]) -> dict[int, StoredInvocation]:
    """Those whose text is still kept."""
    return {stored.id: stored for stored in select_stored(transaction, invocations.c.id.in_(ids))}


def select_stored(
    transaction: Transaction, *conditions: sa.ColumnElement[bool], limit: int | None = None
) -> list[StoredInvocation]:
    """For the store's own queries: the invocations that meet the conditions, in the order they were stored."""
    query = sa.select(invocations.c.id, invocations.c.agent_id, invocations.c.at, invocations.c.turn_key, texts.c.body)
    query = query.add_columns(*(each.scalar_subquery() for each in _SHARED))
    query = query.join(texts, texts.c.invocation_id == invocations.c.id).where(*conditions)
    found = []
    for row_id, agent_id, at, turn_key, packed, instructions, tools in transaction.execute(
        query.order_by(invocations.c.id).limit(limit)
    ).all():
        body = _TEXT.decode(unpack(packed))
        definitions.restore(body.invocation.agents, instructions, tools)
        found.append(
            StoredInvocation(row_id, agent_id, at, Case(body.invocation, body.golden), body.override, turn_key)
        )
    return found


def decode_invocation(body: bytes) -> Invocation:
    """It may lack the details of its agents."""
    return _TEXT.decode(body).invocation


def load_openings(transaction: Transaction, *conditions: sa.ColumnElement[bool]) -> Iterator[tuple[int, Invocation]]:
    """Yields each id with the request, the answer and the error, which stand first in a text of any size."""
    query = sa.select(invocations.c.id, sa.func.substr(texts.c.body, 1, BLOCK_BYTES))
    query = query.join(texts, texts.c.invocation_id == invocations.c.id).where(*conditions)
    for row_id, packed in transaction.execute(query).all():
        start = unpack_start(packed, _OPENING_BYTES).decode(errors="ignore")
        start = start[start.index("{") :].partition(',"intermediate_responses":')[0]
        fields = from_json(start, allow_partial="trailing-strings")["invocation"]
        yield row_id, msgspec.convert(fields, Invocation)


def lock(transaction: Transaction, ids: Collection[int]) -> None:
    """Makes workers that finish jobs of one invocation take turns, so that exactly one of them is the last."""
    if transaction.postgres:
        query = sa.select(invocations.c.id).where(invocations.c.id.in_(ids)).order_by(invocations.c.id)
        transaction.execute(query.with_for_update())

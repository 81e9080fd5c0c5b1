"""What people say of verdicts: right or wrong."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.store import schema
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import drift
from harnest_otel.store.records import invocations
from harnest_otel.store.schema import results, texts


class Marks(NamedTuple):
    """The marked results of one agent and one version of a criterion that have the same outcome and mark."""

    agent_id: int
    metric: str
    version: str
    outcome: str
    marked_right: bool
    results: int


def mark(transaction: Transaction, invocation_id: int, metric: str, version: str, right: bool | None) -> None:
    """None takes a mark back. A marked invocation keeps its text as long as its results."""
    # No incident and no other mark may pin the text between the look at what holds it and its release.
    drift.lock(transaction)
    if right is not None:
        invocations.pin(transaction, [invocation_id])
    own = results.c.invocation_id == invocation_id, results.c.metric == metric, results.c.version == version
    transaction.execute(sa.update(results).where(*own).values(marked_right=right))
    if right is None and not _is_held(transaction, invocation_id):
        stored_at = sa.select(schema.invocations.c.stored_at).where(schema.invocations.c.id == invocation_id)
        pinned = texts.c.invocation_id == invocation_id, texts.c.stored_at.is_(None)
        transaction.execute(sa.update(texts).where(*pinned).values(stored_at=stored_at.scalar_subquery()))


def _is_held(transaction: Transaction, invocation_id: int) -> bool:
    """By another mark, or as an incident's example."""
    marked = sa.exists().where(results.c.invocation_id == invocation_id, results.c.marked_right.is_not(None))
    if transaction.execute(sa.select(marked)).scalar():
        return True
    columns = schema.invocations.c
    query = sa.select(columns.agent_id, columns.trace_id, columns.span_id).where(columns.id == invocation_id)
    row = transaction.execute(query).first()
    return row is not None and any(
        (example.trace_id, example.span_id) == (row.trace_id, row.span_id)
        for stored in drift.list_incidents(transaction, agent_ids=[row.agent_id], limit=None)
        for example in stored.incident.examples
    )


def labels_of(transaction: Transaction, ids: Collection[int]) -> dict[int, dict[str, bool]]:
    """Whether each invocation was found good, by the criterion's name."""
    query = sa.select(results.c.invocation_id, results.c.metric, results.c.outcome, results.c.marked_right)
    found: dict[int, dict[str, bool]] = {}
    marked = query.where(results.c.invocation_id.in_(ids), results.c.marked_right.is_not(None))
    for row_id, metric, outcome, right in transaction.execute(marked):
        found.setdefault(row_id, {})[metric] = (outcome == "passed") == right
    return found


def count(transaction: Transaction, agent_id: int | None = None) -> list[Marks]:
    same = [results.c[name] for name in Marks._fields[:-1]]
    query = sa.select(*same, sa.func.count()).where(results.c.marked_right.is_not(None)).group_by(*same)
    if agent_id is not None:
        query = query.where(results.c.agent_id == agent_id)
    return [Marks(*row) for row in transaction.execute(query)]

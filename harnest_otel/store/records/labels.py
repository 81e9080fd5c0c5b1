"""What people say of an invocation under a criterion's name: good or bad, perhaps with a note.

A label outlives the criterion's versions. Marking a verdict right or wrong is one way to give it.
"""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.model import Outcome
from harnest_otel.store import pins
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import drift
from harnest_otel.store.schema import invocations, labels, results


class Label(NamedTuple):
    invocation_id: int
    metric: str
    good: bool
    note: str | None
    labelled_at: float | None
    """It is None for a mark that release 1 stored."""


class Marks(NamedTuple):
    """The labelled results of one agent and one version of a criterion that have the same outcome and label."""

    agent_id: int
    metric: str
    version: str
    outcome: str
    marked_right: bool
    results: int


def put(transaction: Transaction, invocation_id: int, metric: str, *, good: bool, note: str | None = None) -> None:
    """Replaces any earlier label, whose note stays unless one is given. The text is now kept as long as the results."""
    drift.lock(transaction)
    pins.pin(transaction, [invocation_id])
    row = {"invocation_id": invocation_id, "metric": metric, "good": good, "labelled_at": transaction.now}
    transaction.upsert(labels, [row if note is None else row | {"note": note or None}])


def remove(transaction: Transaction, invocation_id: int, metric: str) -> None:
    # The lock keeps incidents and other labels from pinning the text between this look at it and its release.
    drift.lock(transaction)
    own = labels.c.invocation_id == invocation_id
    transaction.execute(sa.delete(labels).where(own, labels.c.metric == metric))
    if not load(transaction, [invocation_id]) and not _is_an_example(transaction, invocation_id):
        pins.unpin(transaction, invocation_id)


def load(transaction: Transaction, invocation_ids: Collection[int]) -> list[Label]:
    query = sa.select(*(labels.c[name] for name in Label._fields)).where(labels.c.invocation_id.in_(invocation_ids))
    return [Label(*row) for row in transaction.execute(query)]


def count_marks(transaction: Transaction, agent_id: int | None = None) -> list[Marks]:
    """Holds each label against the verdict of every version that scored its invocation."""
    same = results.c.agent_id, results.c.metric, results.c.version, results.c.outcome, labels.c.good
    # The subquery makes SQLite start from the few labels, and not from all failed results.
    query = sa.select(*same, sa.func.count()).where(results.c.invocation_id.in_(sa.select(labels.c.invocation_id)))
    query = query.where(results.c.invocation_id == labels.c.invocation_id, results.c.metric == labels.c.metric)
    return [
        Marks(agent, metric, version, outcome, good == (outcome == Outcome.PASSED), count)
        for agent, metric, version, outcome, good, count in transaction.execute(query.group_by(*same))
        if outcome in (Outcome.PASSED, Outcome.FAILED) and agent_id in (None, agent)
    ]


def _is_an_example(transaction: Transaction, invocation_id: int) -> bool:
    columns = invocations.c
    query = sa.select(columns.agent_id, columns.trace_id, columns.span_id).where(columns.id == invocation_id)
    row = transaction.execute(query).first()
    return row is not None and any(
        (example.trace_id, example.span_id) == (row.trace_id, row.span_id)
        for stored in drift.list_incidents(transaction, agent_ids=[row.agent_id], limit=None)
        for example in stored.incident.examples
    )

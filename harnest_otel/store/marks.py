"""What people say of verdicts: right or wrong."""

from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.store import invocations
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import results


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
    if right is not None:
        invocations.pin(transaction, [invocation_id])
    own = results.c.invocation_id == invocation_id, results.c.metric == metric, results.c.version == version
    transaction.execute(sa.update(results).where(*own).values(marked_right=right))


def count(transaction: Transaction, agent_id: int | None = None) -> list[Marks]:
    same = [results.c[name] for name in Marks._fields[:-1]]
    query = sa.select(*same, sa.func.count()).where(results.c.marked_right.is_not(None)).group_by(*same)
    if agent_id is not None:
        query = query.where(results.c.agent_id == agent_id)
    return [Marks(*row) for row in transaction.execute(query)]

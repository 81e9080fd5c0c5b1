"""Stored scores and marks, summed for `calibrate`."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import invocations, results


class Scores(NamedTuple):
    """The results of one agent and one version of a criterion that have the same score, outcome and mark."""

    agent_id: int
    metric: str
    version: str
    score: float
    outcome: str
    marked_right: bool | None
    results: int
    weight: float
    """The invocations that they stand for."""


def scores(
    transaction: Transaction, agent_ids: Collection[int], since: float, *, marked_only: bool = False
) -> Iterator[Scores]:
    same = [results.c[name] for name in Scores._fields[:-2]]
    query = (
        sa.select(*same, sa.func.count(), sa.func.sum(1.0 / results.c.probability))
        .join(invocations, invocations.c.id == results.c.invocation_id)
        .where(invocations.c.agent_id.in_(agent_ids), invocations.c.at >= since)
        .where(results.c.score.is_not(None), results.c.probability > 0)
        .group_by(*same)
    )
    if marked_only:
        query = query.where(results.c.marked_right.is_not(None))
    return map(Scores._make, transaction.execute(query))

"""Sums the invocations that a search finds by the values of their dimensions."""

from collections import defaultdict
from collections.abc import Collection
from operator import add
from typing import Any, NamedTuple

import sqlalchemy as sa

from harnest_otel.model import Origin, Outcome
from harnest_otel.model.drift import ERROR_RATE
from harnest_otel.model.names import tidy
from harnest_otel.store.database import Transaction
from harnest_otel.store.records.invocations import DIMENSION_COLUMNS
from harnest_otel.store.records.search import Search, conditions
from harnest_otel.store.schema import dimensions, invocations, results


class FailureSums(NamedTuple):
    """They are named as `estimate` takes them, and x is 1 for a failure."""

    scored: float
    w: float
    ww: float
    wx: float
    wwx: float


class SeenValue(NamedTuple):
    value: str
    invocations: int
    first: float


def failure_sums(
    transaction: Transaction, search: Search, metric: str, versions: Collection[str]
) -> dict[str, dict[str, FailureSums]]:
    """Returns them by dimension and value, for a criterion's live or outside verdicts or for `error_rate`."""
    wanted = conditions(transaction, search)
    source: sa.FromClause = invocations
    probability: sa.ColumnElement[float] = invocations.c.probability
    failed = invocations.c.status == "failed"
    if metric != ERROR_RATE:
        probability, failed = results.c.probability, results.c.outcome == str(Outcome.FAILED)
        source = source.join(results, results.c.invocation_id == invocations.c.id)
        verdicts = results.c.outcome.in_([str(Outcome.PASSED), str(Outcome.FAILED)])
        wanted += results.c.metric == metric, results.c.version.in_(versions), verdicts
        wanted.append(results.c.origin.in_([str(Origin.LIVE), str(Origin.EXTERNAL)]))
    w = 1.0 / probability
    terms: list[sa.ColumnElement[Any]] = [
        w,
        w * w,
        sa.case((failed, w), else_=0.0),
        sa.case((failed, w * w), else_=0.0),
    ]
    sums = sa.select(sa.func.count(), *map(sa.func.sum, terms)).where(*wanted)
    found: dict[str, dict[str, FailureSums]] = defaultdict(dict)
    width = len(FailureSums._fields)

    built_in = DIMENSION_COLUMNS.values()
    for row in transaction.execute(sums.add_columns(*built_in).select_from(source).group_by(*built_in)):
        for name, value in zip(DIMENSION_COLUMNS, row[width:], strict=True):
            if value:
                found[name][value] = FailureSums(*map(add, found[name].get(value, (0,) * width), row[:width]))
    if transaction.execute(sa.select(dimensions.c.name).limit(1)).first():
        # The outer join keeps SQLite from starting with the dimensions of all agents and all time.
        source = source.outerjoin(dimensions, dimensions.c.invocation_id == invocations.c.id)
        pair = dimensions.c.name, dimensions.c.value
        for *own, name, value in transaction.execute(sums.add_columns(*pair).select_from(source).group_by(*pair)):
            if value:
                found[name][value] = FailureSums(*own)
    return found


def latest_values(transaction: Transaction, search: Search, dimension: str, among: int, most: int) -> list[SeenValue]:
    """The commonest values `among` that many of the latest invocations."""
    if dimension in DIMENSION_COLUMNS:
        value: sa.ColumnElement[str] = DIMENSION_COLUMNS[dimension]
    else:
        own = dimensions.c.invocation_id == invocations.c.id, dimensions.c.name == tidy(dimension)
        value = sa.select(dimensions.c.value).where(*own).scalar_subquery()
    query = sa.select(value.label("value"), invocations.c.at).where(*conditions(transaction, search))
    latest = query.order_by(invocations.c.at.desc()).limit(among).subquery().c
    ranked = sa.select(latest.value, sa.func.count(), sa.func.min(latest.at)).where(latest.value.is_not(None))
    ranked = ranked.group_by(latest.value).order_by(sa.func.count().desc(), latest.value).limit(most)
    return [SeenValue(*row) for row in transaction.execute(ranked)]


def first_seen(transaction: Transaction, search: Search) -> float | None:
    query = sa.select(invocations.c.at).where(*conditions(transaction, search))
    return transaction.execute(query.order_by(invocations.c.at).limit(1)).scalar()

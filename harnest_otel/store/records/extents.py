"""How many invocations a search finds, over which time, and with which values of a dimension."""

import sqlalchemy as sa

from harnest_otel.model.names import tidy
from harnest_otel.store.database import Transaction
from harnest_otel.store.records.invocations import DIMENSION_COLUMNS
from harnest_otel.store.records.search import Search, conditions
from harnest_otel.store.schema import dimensions, invocations

_LOOKED_AT = 100_000


def extent(transaction: Transaction, search: Search) -> tuple[int, float, float] | None:
    """Their number, and the times of the first and the last."""
    query = sa.select(sa.func.count(), sa.func.min(invocations.c.at), sa.func.max(invocations.c.at))
    count, first, last = transaction.execute(query.where(*conditions(transaction, search))).one()
    return (count, first, last) if count else None


def commonest_values(transaction: Transaction, search: Search, dimension: str, most: int) -> list[str]:
    """Among the latest invocations."""
    if dimension in DIMENSION_COLUMNS:
        value: sa.ColumnElement[str] = DIMENSION_COLUMNS[dimension]
    else:
        own = dimensions.c.invocation_id == invocations.c.id, dimensions.c.name == tidy(dimension)
        value = sa.select(dimensions.c.value).where(*own).scalar_subquery()
    query = sa.select(value.label("value")).select_from(invocations).where(*conditions(transaction, search))
    latest = query.order_by(invocations.c.at.desc()).limit(_LOOKED_AT).subquery().c.value
    ranked = sa.select(latest).where(latest.is_not(None)).group_by(latest).order_by(sa.func.count().desc(), latest)
    return list(transaction.execute(ranked.limit(most)).scalars())

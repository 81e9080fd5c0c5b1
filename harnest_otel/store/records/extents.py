"""How many invocations a search finds, and over which time."""

import sqlalchemy as sa

from harnest_otel.store.database import Transaction
from harnest_otel.store.records.search import Search, conditions
from harnest_otel.store.schema import invocations


def extent(transaction: Transaction, search: Search) -> tuple[int, float, float] | None:
    """Their number, and the times of the first and the last."""
    query = sa.select(sa.func.count(), sa.func.min(invocations.c.at), sa.func.max(invocations.c.at))
    count, first, last = transaction.execute(query.where(*conditions(transaction, search))).one()
    return (count, first, last) if count else None

"""Counts each agent's first invocations of the hour, which are all judged, across processes and restarts."""

import sqlalchemy as sa

from harnest_otel.model import Scope
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import allowances


def take(transaction: Transaction, agent_id: int, scope: Scope, most: int) -> bool:
    """Returns False when `most` have been taken in this hour."""
    insert = transaction.insert(allowances).values(
        agent_id=agent_id, scope=str(scope), hour=int(transaction.now // 3600), used=1
    )
    old, new = allowances.c, insert.excluded
    upsert = insert.on_conflict_do_update(
        index_elements=list(allowances.primary_key),
        set_={"hour": new.hour, "used": sa.case((old.hour == new.hour, old.used + 1), else_=1)},
        where=(old.hour != new.hour) | (old.used < most),
    )
    return transaction.execute(upsert.returning(old.used)).first() is not None

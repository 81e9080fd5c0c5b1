"""Named leases: one holder at a time, until it stops renewing."""

import sqlalchemy as sa

from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import leases


def hold(transaction: Transaction, name: str, holder: str, seconds: float) -> bool:
    """Takes or renews the lease. False while someone else has it."""
    terms = {"holder": holder, "until": transaction.now + seconds}
    free = (leases.c.holder == holder) | (leases.c.until < transaction.now)
    insert = transaction.insert(leases).values(name=name, **terms)
    upsert = insert.on_conflict_do_update(index_elements=[leases.c.name], set_=terms, where=free)
    return transaction.execute(upsert.returning(leases.c.name)).first() is not None


def release(transaction: Transaction, name: str, holder: str) -> None:
    transaction.execute(sa.delete(leases).where(leases.c.name == name, leases.c.holder == holder))

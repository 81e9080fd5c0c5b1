"""A pinned text is kept as long as its invocation's results. Labels and incidents' examples pin theirs."""

from collections.abc import Collection

import sqlalchemy as sa

from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import invocations, texts


def pin(transaction: Transaction, invocation_ids: Collection[int]) -> None:
    transaction.execute(sa.update(texts).where(texts.c.invocation_id.in_(invocation_ids)).values(stored_at=None))


def unpin(transaction: Transaction, invocation_id: int) -> None:
    """The text gets its own age back, and leaves when it would have."""
    stored_at = sa.select(invocations.c.stored_at).where(invocations.c.id == invocation_id).scalar_subquery()
    pinned = texts.c.invocation_id == invocation_id, texts.c.stored_at.is_(None)
    transaction.execute(sa.update(texts).where(*pinned).values(stored_at=stored_at))

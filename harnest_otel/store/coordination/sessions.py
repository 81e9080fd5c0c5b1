"""The console's sessions that were ended before their time. Every replica refuses them."""

import sqlalchemy as sa

from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import ended_sessions


def end(transaction: Transaction, session_id: str, seconds: float) -> None:
    """Remembers it for `seconds`, after which it has run out anyway."""
    transaction.execute(sa.delete(ended_sessions).where(ended_sessions.c.until < transaction.now))
    transaction.upsert(ended_sessions, [{"id": session_id, "until": transaction.now + seconds}])


def has_ended(transaction: Transaction, session_id: str) -> bool:
    return transaction.execute(sa.select(ended_sessions).where(ended_sessions.c.id == session_id)).first() is not None

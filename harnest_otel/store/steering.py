"""What the budget and drift currently ask of each agent's sampling."""

import sqlalchemy as sa

from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import steering


def load(transaction: Transaction) -> dict[int, tuple[float, bool]]:
    """The scale and the suspicion, by agent id."""
    return {row.agent_id: (row.scale, row.suspicious) for row in transaction.execute(sa.select(steering))}

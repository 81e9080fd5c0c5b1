"""The queue from which drift detection reads, written in the same transaction as the results."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from harnest_otel.model.drift import Observation
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import observations

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(list[tuple[int, Observation]]).decode


def add(transaction: Transaction, by_agent: Sequence[tuple[int, Observation]]) -> None:
    if by_agent:
        transaction.execute(sa.insert(observations), {"payload": _encode(by_agent)})


def any_waiting(transaction: Transaction) -> bool:
    return transaction.execute(sa.select(observations.c.id).limit(1)).first() is not None


def take(transaction: Transaction, most_commits: int) -> list[tuple[int, Observation]]:
    """Each with its agent's id. Deleting marks them as read: a lower id may yet commit."""
    oldest = sa.select(observations.c.id).order_by(observations.c.id).limit(most_commits)
    taken = transaction.execute(sa.delete(observations).where(observations.c.id.in_(oldest)).returning(observations))
    return [each for row in sorted(taken, key=lambda row: row.id) for each in _decode(row.payload)]

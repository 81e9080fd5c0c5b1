"""The queue from which drift detection reads, written in the same transaction as the results."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import sqlalchemy as sa

from harnest_otel.model.drift import Observation
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.schema import observations

_OBSERVATIONS = Format(list[tuple[int, Observation]], "observations.payload")
_MOST_COMMITS = 2000
_MOST_BYTES = 4 * 2**20


@dataclass(slots=True)
class WaitingObservations:
    ids: list[int]
    payloads: Sequence[bytes]
    more: bool

    def decoded(self) -> Iterator[tuple[int, Observation]]:
        """Each with its agent's id."""
        for payload in self.payloads:
            yield from _OBSERVATIONS.decode(payload)


def add(transaction: Transaction, by_agent: Sequence[tuple[int, Observation]]) -> None:
    if by_agent:
        transaction.execute(sa.insert(observations), {"payload": _OBSERVATIONS.encode(list(by_agent))})


def peek(transaction: Transaction) -> WaitingObservations:
    """The oldest, up to a bounded size."""
    query = sa.select(observations.c.id, sa.func.length(observations.c.payload).label("size")).order_by(
        observations.c.id
    )
    sizes = transaction.execute(query.limit(_MOST_COMMITS)).all()
    totals = list(accumulate(row.size for row in sizes))
    ids = [row.id for row in sizes[: max(1, bisect_right(totals, _MOST_BYTES))]]
    payloads = sa.select(observations.c.payload).where(observations.c.id.in_(ids)).order_by(observations.c.id)
    more = len(ids) < len(sizes) or len(ids) == _MOST_COMMITS
    return WaitingObservations(ids, transaction.execute(payloads).scalars().all() if ids else [], more)


def remove(transaction: Transaction, ids: Sequence[int]) -> bool:
    """All of them, or none if any has gone. Deleting is what marks them as read, since a lower id may yet commit."""
    these = observations.c.id.in_(ids)
    if transaction.execute(sa.select(sa.func.count()).where(these)).scalar_one() != len(ids):
        return False
    transaction.execute(sa.delete(observations).where(these))
    return True

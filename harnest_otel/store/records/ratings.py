"""How the verdicts of criteria line up with outside scores on the same invocations."""

from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.model import Origin, Outcome
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import inbox, results


class RatedVerdicts(NamedTuple):
    rating: str
    """The name of the external criterion."""
    rated_down: bool
    metric: str
    version: str
    failed: bool
    origin: Origin
    invocations: int
    weights: float
    squared_weights: float
    """These two sum the inverses of the verdicts' probabilities, and their squares."""


def count_verdicts(transaction: Transaction, most: int) -> list[RatedVerdicts]:
    """Reads the invocations of the latest `most` outside scores."""
    latest = sa.select(inbox.c.invocation_id).where(inbox.c.invocation_id.is_not(None))
    latest = latest.order_by(inbox.c.invocation_id.desc()).limit(most)
    rating, verdict = results.alias("rating").c, results.alias("verdict").c
    decided = [str(Outcome.PASSED), str(Outcome.FAILED)]
    groups = rating.metric, rating.outcome, verdict.metric, verdict.version, verdict.outcome, verdict.origin
    weight = 1 / verdict.probability
    query = sa.select(*groups, sa.func.count(), sa.func.sum(weight), sa.func.sum(weight * weight)).where(
        rating.invocation_id.in_(latest),
        verdict.invocation_id == rating.invocation_id,
        rating.origin == str(Origin.EXTERNAL),
        verdict.origin != str(Origin.EXTERNAL),
        rating.outcome.in_(decided),
        verdict.outcome.in_(decided),
    )
    return [
        RatedVerdicts(name, rated == Outcome.FAILED, metric, version, outcome == Outcome.FAILED, Origin(origin), *sums)
        for name, rated, metric, version, outcome, origin, *sums in transaction.execute(query.group_by(*groups))
    ]

"""A criterion's verdicts with their labels and with what others found, for the labelling queue."""

from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from harnest_otel.model import Origin, Outcome
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import invocations, labels, results, texts

_MOST_VERDICTS, _MOST_WALKED = 2000, 50_000
_PASSED, _FAILED = str(Outcome.PASSED), str(Outcome.FAILED)


class Judged(NamedTuple):
    """One version of a criterion."""

    metric: str
    version: str
    screens: Collection[str]
    """Those that bear on it."""


class LabelledVerdict(NamedTuple):
    invocation_id: int
    score: float
    failed: bool
    probability: float
    screen_failed: bool
    outside_failed: bool
    outside_passed: bool
    """These two are of outside scores, such as a user's thumb."""
    good: bool | None
    stratum: str | None
    """What the queue drew it from, if it did so for this version."""


def latest(
    transaction: Transaction, of: Judged, agent_ids: Collection[int], stored_since: float
) -> list[LabelledVerdict]:
    """Older invocations keep their text only when they were bad or labelled, so they would be no fair sample."""
    own = invocations.c
    agent = own.agent_id + 0 if len(agent_ids) > 1 else own.agent_id
    walked = (
        sa.select(own.id, own.at).where(agent.in_(agent_ids)).order_by(own.at.desc()).limit(_MOST_WALKED).subquery()
    )
    # A verdict that only a bad rating asked for has no known probability.
    sampled = (results.c.origin != str(Origin.FEEDBACK)) | results.c.backfill_probability.is_not(None)
    scored = sa.exists().where(results.c.invocation_id == walked.c.id, sampled, *_is_verdict(of))
    found = sa.select(walked.c.id).where(scored).order_by(walked.c.at.desc()).limit(_MOST_VERDICTS)
    has_text = sa.exists().where(texts.c.invocation_id == own.id)
    fresh = sa.select(own.id).where(own.id.in_(found), own.stored_at + 0 >= stored_since, has_text)
    return of_invocations(transaction, of, fresh)


def drawn(transaction: Transaction, of: Judged) -> list[LabelledVerdict]:
    chosen = sa.select(labels.c.invocation_id).where(labels.c.metric == of.metric, labels.c.drawn_for == of.version)
    return of_invocations(transaction, of, chosen.correlate(None))


def of_invocations(
    transaction: Transaction, of: Judged, ids: Collection[int] | sa.Select[Any]
) -> list[LabelledVerdict]:
    own, other = results.c, results.alias().c
    beside = sa.exists().where(other.invocation_id == own.invocation_id, other.metric != own.metric)
    outside = beside.where(other.origin == str(Origin.EXTERNAL))
    query = sa.select(
        own.invocation_id,
        own.score,
        own.outcome == _FAILED,
        sa.func.coalesce(own.backfill_probability, own.probability),
        beside.where(other.metric.in_(of.screens), other.outcome == _FAILED),
        outside.where(other.outcome == _FAILED),
        outside.where(other.outcome == _PASSED),
        labels.c.good,
        sa.case((labels.c.drawn_for == of.version, labels.c.stratum)),
    ).outerjoin(labels, (labels.c.invocation_id == own.invocation_id) & (labels.c.metric == own.metric))
    return [
        LabelledVerdict(*row) for row in transaction.execute(query.where(own.invocation_id.in_(ids), *_is_verdict(of)))
    ]


def note_draw(transaction: Transaction, invocation_id: int, of: Judged, stratum: str) -> None:
    own = labels.c.invocation_id == invocation_id, labels.c.metric == of.metric
    transaction.execute(sa.update(labels).where(*own).values(drawn_for=of.version, stratum=stratum))


def _is_verdict(of: Judged) -> tuple[sa.ColumnElement[bool], ...]:
    return results.c.metric == of.metric, results.c.version == of.version, results.c.outcome.in_([_PASSED, _FAILED])

"""Finds the invocations that went wrong, for `export-evalset`."""

from collections.abc import Collection
from dataclasses import dataclass, field

import sqlalchemy as sa

from harnest_otel.model import Outcome
from harnest_otel.model.drift import ERROR_RATE
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring.drift import StoredIncident
from harnest_otel.store.records.traffic import Traffic
from harnest_otel.store.schema import invocations, results

_PAGE = 100


@dataclass(slots=True, frozen=True, kw_only=True)
class Choice:
    """All that is set must hold."""

    traffic: Traffic = field(default_factory=Traffic)
    metrics: Collection[str] = ()
    marked: bool = False
    """Only failures that a person confirmed."""
    trace_ids: Collection[str] = ()
    """Naming a trace says that it went wrong, whatever its results."""


def find(transaction: Transaction, choice: Choice, incident: StoredIncident | None, before: int | None) -> list[int]:
    """A page of invocation ids, the newest first."""
    query = sa.select(invocations.c.id).where(*choice.traffic.conditions(list(choice.traffic.agents(transaction))))
    if choice.trace_ids:
        query = query.where(invocations.c.trace_id.in_(choice.trace_ids))
    if incident:
        query = query.where(_part_of(incident))
    if choice.metrics or choice.marked or not (choice.trace_ids or incident):
        query = query.where(_failed(choice.metrics, marked=choice.marked))
    if before is not None:
        query = query.where(invocations.c.id < before)
    return list(transaction.execute(query.order_by(invocations.c.id.desc()).limit(_PAGE)).scalars())


def _failed(metrics: Collection[str], *, marked: bool = False) -> sa.ColumnElement[bool]:
    """A person's mark overrules the verdict, either way."""
    mark = results.c.marked_right
    failed = (results.c.outcome == str(Outcome.FAILED)) & (mark.is_(True) if marked else mark.is_not(False))
    missed = (results.c.outcome == str(Outcome.PASSED)) & mark.is_(False)
    judged = sa.exists().where(results.c.invocation_id == invocations.c.id, failed | missed)
    if metrics:
        judged = judged.where(results.c.metric.in_(metrics))
    crashes_too = not marked and (not metrics or ERROR_RATE in metrics)
    return judged | (invocations.c.status == "failed") if crashes_too else judged


def _part_of(stored: StoredIncident) -> sa.ColumnElement[bool]:
    """Its examples, and the failures of its criterion while it lasted."""
    incident, columns = stored.incident, invocations.c
    during = (columns.at >= incident.began_at) & _failed([incident.metric])
    if incident.ended_at is not None:
        during &= columns.at <= incident.ended_at
    cleared = sa.exists().where(
        results.c.invocation_id == columns.id,
        results.c.metric == incident.metric,
        results.c.outcome == str(Outcome.FAILED),
        results.c.marked_right.is_(False),
    )
    examples = [(columns.trace_id == each.trace_id) & (columns.span_id == each.span_id) for each in incident.examples]
    return (columns.agent_id == stored.agent_id) & (during | (sa.or_(sa.false(), *examples) & ~cleared))

"""The part of a search that finds the invocations that went wrong."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from harnest_otel.model import Outcome
from harnest_otel.model.drift import ERROR_RATE
from harnest_otel.store.monitoring.drift import StoredIncident
from harnest_otel.store.schema import invocations, labels, results


@dataclass(slots=True, frozen=True, kw_only=True)
class Failures:
    """All that is set must hold. With nothing set, it is any failed result or invocation."""

    metrics: Collection[str] = ()
    marked: bool = False
    """Only failures that a person confirmed."""
    incident: StoredIncident | None = None


def went_wrong(wanted: Failures) -> sa.ColumnElement[bool]:
    failed = _failed(wanted.metrics, marked=wanted.marked)
    if wanted.incident is None:
        return failed
    return _part_of(wanted.incident) & failed if wanted.metrics or wanted.marked else _part_of(wanted.incident)


def _failed(metrics: Collection[str], *, marked: bool = False) -> sa.ColumnElement[bool]:
    """A person's label overrules the verdict, either way."""
    bad = sa.exists().where(labels.c.invocation_id == invocations.c.id, ~labels.c.good)
    failed = sa.exists().where(
        results.c.invocation_id == invocations.c.id,
        results.c.outcome == str(Outcome.FAILED),
        ~_labelled_good(results.c.invocation_id, results.c.metric),
    )
    if metrics:
        bad, failed = bad.where(labels.c.metric.in_(metrics)), failed.where(results.c.metric.in_(metrics))
    judged = bad if marked else bad | failed
    crashes_too = not marked and (not metrics or ERROR_RATE in metrics)
    return judged | (invocations.c.status == "failed") if crashes_too else judged


def _part_of(stored: StoredIncident) -> sa.ColumnElement[bool]:
    """Its examples, and the failures of its criterion while it lasted."""
    incident, columns = stored.incident, invocations.c
    during = (columns.at >= incident.began_at) & _failed([incident.metric])
    if incident.ended_at is not None:
        during &= columns.at <= incident.ended_at
    cleared = _labelled_good(columns.id, incident.metric)
    examples = [(columns.trace_id == each.trace_id) & (columns.span_id == each.span_id) for each in incident.examples]
    return (columns.agent_id == stored.agent_id) & (during | (sa.or_(sa.false(), *examples) & ~cleared))


def _labelled_good(invocation_id: sa.ColumnElement[int], metric: sa.ColumnElement[str] | str) -> sa.Exists:
    return sa.exists().where(labels.c.invocation_id == invocation_id, labels.c.metric == metric, labels.c.good)

"""Drift alarms, with their explanations and examples."""

from dataclasses import dataclass
from datetime import datetime

from harnest_otel.console.views import figures
from harnest_otel.console.views.basics import AgentIdentity, Conflict, Directory, Missing, moment
from harnest_otel.console.views.figures import CriterionLevel, TrafficFigures
from harnest_otel.console.views.invocations import InvocationSummary, summarise
from harnest_otel.console.views.scores import ResultReport, shown
from harnest_otel.console.views.windows import Window
from harnest_otel.drift import UNDO_SECONDS
from harnest_otel.model import AGGREGATE, RESERVED_NAMES, Backend, Category, Reason
from harnest_otel.model import drift as model
from harnest_otel.model.drift import JUDGE_FILTERED, Cause, Ending, Measure, Severity
from harnest_otel.model.names import tidy
from harnest_otel.pipeline.alarms import detect
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import drift, incident_groups
from harnest_otel.store.monitoring.drift import StoredIncident
from harnest_otel.store.records import agents, browsing, reader

NO_INCIDENT = "That incident is not in the store. It may have expired."
_LEAST_CONTEXT_SECONDS = 90


@dataclass(slots=True)
class ShownSetback:
    """A further worsening while the incident was open."""

    began_at: datetime
    before: float
    after: float
    cause: Cause | None


@dataclass(slots=True, kw_only=True)
class IncidentSummary:
    """`before`, `after` and `lately` are levels of the `measure`. For `share_above`, `limit` has the metric's unit.

    With `mix`, each segment is as good as before, and only the cause's share of the traffic has grown.
    """

    id: int
    name: AgentIdentity
    metric: str
    version: str
    measure: Measure
    began_at: datetime
    raised_at: datetime
    ended_at: datetime | None
    ending: Ending | None
    before: float
    after: float
    limit: float | None
    scores: int
    cause: Cause | None
    mix: bool
    setbacks: list[ShownSetback]
    lately: float | None
    recovering: bool


@dataclass(slots=True)
class IncidentPage:
    """The newest first. Pass `next` as `before` for the page after this one."""

    incidents: list[IncidentSummary]
    next: int | None


@dataclass(slots=True, kw_only=True)
class ShownExample:
    """`value` is the score, seconds or dollars. `invocation` is null when it was purged or has expired."""

    trace_id: str
    span_id: str
    value: float
    invocation: InvocationSummary | None = None
    result: ResultReport | None = None
    error: str | None = None


@dataclass(slots=True, kw_only=True)
class IncidentReport:
    """The category, backend, judge and range are the criterion's, while it is configured.

    `severity` is that of the one notification that it shares with the `related` incidents.
    """

    incident: IncidentSummary
    severity: Severity | None
    related: list[IncidentSummary]
    can_undo: bool
    owner: str
    category: Category | None
    backend: Backend | None
    judge_model: str | None
    range: tuple[float, float] | None
    examples: list[ShownExample]
    level_over_time: list[CriterionLevel]
    traffic_over_time: list[TrafficFigures]


def incident_page(
    transaction: Transaction, name: AgentIdentity, metric: str, *, open_only: bool, before: int | None, most: int
) -> IncidentPage:
    directory = Directory(transaction)
    found = drift.list_incidents(
        transaction,
        agent_ids=directory.select(name),
        metric=tidy(metric) or None,
        open_only=open_only,
        before_id=before,
        limit=most + 1,
    )
    following = found[most - 1].id if len(found) > most else None
    return IncidentPage([summary(each, directory) for each in found[:most]], following)


def latest_incident_id(transaction: Transaction, name: AgentIdentity, metric: str) -> int | None:
    """The series' open incident, or else its most recent."""
    agent = Directory(transaction).find(name)
    if agent is None:
        return None
    for open_only in (True, False):
        for each in drift.list_incidents(
            transaction, agent_ids=[agent.id], metric=tidy(metric) or None, open_only=open_only, limit=1
        ):
            return each.id
    return None


def incident_report(transaction: Transaction, incident_id: int) -> IncidentReport:
    stored = drift.get_incident(transaction, incident_id)
    if stored is None:
        raise Missing(NO_INCIDENT)
    incident, directory, now = stored.incident, Directory(transaction), transaction.now
    listed = agents.list_criteria(transaction)
    own = next((e for e in listed if (e.agent_id, e.criterion.name) == (stored.agent_id, incident.metric)), None)
    criterion = own.criterion if own else None
    end = max(incident.ended_at or now, incident.began_at)
    context = max(_LEAST_CONTEXT_SECONDS, end - incident.began_at)
    start = max(incident.began_at - 2 * context, browsing.first_seen(transaction, stored.agent_id) or 0)
    window = Window.covering(min(start, incident.began_at), min(now, end + context / 2), now)
    steps = window.read(transaction, stored.agent_id, {incident.metric: {incident.version}})
    scored = criterion if incident.metric == AGGREGATE or incident.metric not in RESERVED_NAMES else None
    group = incident_groups.get_group(transaction, stored.agent_id, incident.group)
    others = [each for each in drift.list_incidents(transaction, agent_ids=[stored.agent_id]) if each.id != stored.id]
    accepted_again = any(
        each.id > stored.id and (each.incident.metric, each.incident.ending) == (incident.metric, Ending.ACCEPTED)
        for each in others
    )
    return IncidentReport(
        incident=summary(stored, directory),
        severity=group.group.severity if group else None,
        related=[
            summary(each, directory) for each in reversed(others) if group and each.incident.group == incident.group
        ],
        can_undo=incident.ending is Ending.ACCEPTED and now - end <= UNDO_SECONDS and not accepted_again,
        owner=own.owner if own else "",
        category=criterion.info.category if criterion else None,
        backend=scored.info.backend if scored else None,
        judge_model=scored.judge_model if scored else None,
        range=scored.info.range if scored else None,
        examples=[_example(transaction, directory, incident, each) for each in incident.examples],
        level_over_time=figures.levels_over_time(steps, scored, incident.began_at) if scored else [],
        traffic_over_time=figures.traffic_over_time(transaction, stored.agent_id, steps)[1],
    )


def accept(database: Database, incident_id: int, *, related: bool) -> IncidentSummary:
    detect.accept(database, incident_id, related=related)
    with database.read() as transaction:
        stored = drift.get_incident(transaction, incident_id)
        if stored is None:
            raise Missing(NO_INCIDENT)
        if stored.incident.ending is not Ending.ACCEPTED:
            raise Conflict("That incident has ended already, so there is no new level to accept.")
        return summary(stored, Directory(transaction))


def undo_accept(database: Database, incident_id: int) -> IncidentSummary:
    detect.undo_accept(database, incident_id)
    with database.read() as transaction:
        stored = drift.get_incident(transaction, incident_id)
        if stored is None:
            raise Missing(NO_INCIDENT)
        if stored.incident.ending:
            raise Conflict("Only the latest accept of a series can be undone, and only for a week.")
        return summary(stored, Directory(transaction))


def summary(stored: StoredIncident, directory: Directory) -> IncidentSummary:
    incident = stored.incident
    return IncidentSummary(
        id=stored.id,
        name=directory.name(stored.agent_id),
        metric=incident.metric,
        version=incident.version,
        measure=incident.measure,
        began_at=moment(incident.began_at),
        raised_at=moment(incident.raised_at),
        ended_at=moment(incident.ended_at) if incident.ended_at else None,
        ending=incident.ending,
        before=incident.before,
        after=incident.after,
        limit=incident.limit,
        scores=incident.scores,
        cause=incident.cause,
        mix=incident.mix,
        setbacks=[
            ShownSetback(moment(each.began_at), each.before, each.after, each.cause) for each in incident.setbacks
        ],
        lately=incident.lately,
        recovering=incident.recovering,
    )


def _example(
    transaction: Transaction, directory: Directory, incident: model.Incident, of: model.Example
) -> ShownExample:
    example = ShownExample(trace_id=of.trace_id, span_id=of.span_id, value=of.value)
    if row := reader.find(transaction, of.trace_id, of.span_id, reader.PREVIEW._replace(evidence=True)):
        example.invocation = summarise(row, directory)
        results = shown(row)
        same = (each for each in results if (each.metric, each.version) == (incident.metric, incident.version))
        if incident.metric == JUDGE_FILTERED:
            same = (each for each in results if each.reason is Reason.JUDGE_FILTERED)
        example.result = next(same, None)
        if row.status == "failed" and row.case:
            example.error = row.case.invocation.error
    return example

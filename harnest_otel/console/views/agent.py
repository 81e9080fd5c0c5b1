"""One agent: its traffic, and for each criterion its level, its funnel, its drift and people's marks."""

from dataclasses import dataclass
from datetime import datetime

from harnest_otel.config import Config
from harnest_otel.console.views import figures
from harnest_otel.console.views.agreement import Agreement, agreement
from harnest_otel.console.views.basics import AgentIdentity, Directory, Missing, moment
from harnest_otel.console.views.figures import CriterionLevel, TrafficFigures
from harnest_otel.console.views.funnel import FunnelStage, funnel
from harnest_otel.console.views.incidents import IncidentSummary, summary
from harnest_otel.console.views.overview import UnknownDialect, unknown_dialects
from harnest_otel.console.views.segments import AgentLevels, SegmentsReport, segments_report
from harnest_otel.console.views.stalls import Stall, stalls
from harnest_otel.console.views.tools import ToolFigures, tool_figures
from harnest_otel.console.views.windows import Period, Window, fitting_period, summed
from harnest_otel.model import AGGREGATE, RESERVED_NAMES, Backend, Category, Criterion, Lack
from harnest_otel.model.drift import DriftStatus, Measure
from harnest_otel.model.tally import Counts, Family, Usage
from harnest_otel.pipeline.plan.gaps import blocked_criteria
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import drift
from harnest_otel.store.records import agents, browsing, labels
from harnest_otel.store.records.agents import Agent
from harnest_otel.store.records.search import Search

_OPERATIONAL = set(RESERVED_NAMES) - {AGGREGATE}


@dataclass(slots=True, kw_only=True)
class DriftState:
    """`evidence` runs from 0 to 1, where the alarm is raised. While warming up, only gross changes are caught."""

    measure: Measure
    alarm: bool
    evidence: float
    warming_up: bool
    warm_up_seconds_left: float | None
    baseline: float | None


@dataclass(slots=True, kw_only=True)
class CriterionReport:
    """`configured` is false for the aggregate and for screens that are on by default."""

    name: str
    description: str
    configured: bool
    category: Category
    backend: Backend
    judge_model: str | None
    version: str
    threshold: float | None
    range: tuple[float, float] | None
    level: CriterionLevel
    stall: Stall | None
    level_over_time: list[CriterionLevel]
    funnel: list[FunnelStage]
    agreement: Agreement


@dataclass(slots=True, kw_only=True)
class InstrumentationGap:
    """Something that this many of the period's invocations lack, and the criteria that this blocks."""

    lacks: Lack
    invocations: int
    blocks: list[str]
    cure: str


@dataclass(slots=True, kw_only=True)
class AgentReport:
    """`drift` is by criterion, and also has `error_rate`, `duration` and `cost`."""

    name: AgentIdentity
    owner: str
    last_seen: datetime
    period: Period
    traffic: TrafficFigures
    traffic_over_time: list[TrafficFigures]
    criteria: list[CriterionReport]
    drift: dict[str, DriftState]
    segments: SegmentsReport
    open_incidents: list[IncidentSummary]
    tools: list[ToolFigures]
    instrumentation: list[str]
    gaps: list[InstrumentationGap]
    unpriced_models: list[str]
    unknown_dialects: list[UnknownDialect]


def agent_report(
    transaction: Transaction, name: AgentIdentity, period: Period | None, ranked_by: str, config: Config
) -> AgentReport:
    directory = Directory(transaction)
    agent = directory.find(name)
    if agent is None:
        raise Missing("No agent has that service, environment and name.")
    period = period or fitting_period(transaction, agent.id)
    window = Window.of(period, transaction.now)
    listed = [each.criterion for each in agents.list_criteria(transaction) if each.agent_id == agent.id]
    steps = window.read(transaction, agent.id, agents.versions_of(listed))
    whole = summed(steps.values())
    traffic, over_time = figures.traffic_over_time(transaction, agent.id, steps)
    criteria = sorted((each for each in listed if each.name not in _OPERATIONAL), key=figures.rank)
    marked = labels.count_marks(transaction, agent.id)
    waiting = browsing.waiting(transaction, [agent.id], window.start)[agent.id]
    stalled = stalls(transaction, agent.id, criteria, waiting, window.start)
    levels = {each.name: figures.level(window.start, whole, each) for each in criteria}
    configured = {each.name for each in criteria if not each.implicit}
    known = AgentLevels(traffic=traffic, levels=levels, configured=configured, versions=agents.versions_of(listed))
    in_period = Search(agent_ids=[agent.id], since=window.start)
    # The aggregate has no job of its own: it waits for its parts.
    slowest = max(waiting, key=lambda each: each.jobs, default=None)
    waiting += [slowest._replace(metric=AGGREGATE)] if slowest else []
    incidents = drift.list_incidents(transaction, agent_ids=[agent.id], open_only=True)
    return AgentReport(
        name=AgentIdentity(*agent.name),
        owner=agent.owner,
        last_seen=moment(browsing.last_seen(transaction, agent.id) or agent.last_seen),
        period=period,
        traffic=traffic,
        traffic_over_time=over_time,
        criteria=[
            CriterionReport(
                name=each.name,
                description=each.info.description,
                configured=not each.implicit,
                category=each.info.category,
                backend=each.info.backend,
                judge_model=each.judge_model,
                version=each.version,
                threshold=each.threshold,
                range=each.info.range,
                level=figures.level(window.start, whole, each),
                stall=stalled.get(each.name),
                level_over_time=figures.levels_over_time(steps, each),
                funnel=funnel(each.name, traffic.invocations, whole, waiting, agent.report.gaps),
                agreement=agreement(own for own in marked if (own.metric, own.version) == (each.name, each.version)),
            )
            for each in criteria
        ],
        drift={status.metric: _drift(status) for status in drift.statuses(transaction).get(agent.id, [])},
        segments=segments_report(transaction, in_period, known, ranked_by, len(config.dimensions)),
        open_incidents=[summary(each, directory) for each in incidents],
        tools=tool_figures(whole),
        instrumentation=agent.report.instrumentation,
        gaps=_gaps(agent, criteria, whole),
        unpriced_models=[
            row.labels[0] for row in whole.of(Family.USAGE) if row.values[Usage.UNPRICED] and row.values[Usage.INPUT]
        ],
        unknown_dialects=[each for each in unknown_dialects(transaction) if each.service == agent.name.service],
    )


def _drift(status: DriftStatus) -> DriftState:
    return DriftState(
        measure=status.measure,
        alarm=status.alarm,
        evidence=status.evidence,
        warming_up=status.warming_up,
        warm_up_seconds_left=status.warm_up_seconds,
        baseline=status.baseline,
    )


def _gaps(agent: Agent, criteria: list[Criterion], counts: Counts) -> list[InstrumentationGap]:
    lacking = figures.lacking(counts)
    return [
        InstrumentationGap(
            lacks=gap.lacks,
            invocations=lacking.get(gap.lacks, 0),
            blocks=blocked_criteria(gap.lacks, criteria),
            cure=gap.cure,
        )
        for gap in agent.report.gaps
    ]

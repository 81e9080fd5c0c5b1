"""All agents at a glance, and what arrived that belongs to none yet."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from harnest_otel.console.views import figures
from harnest_otel.console.views.basics import AgentIdentity, Directory, moment
from harnest_otel.console.views.figures import CriterionLevel, TrafficFigures
from harnest_otel.console.views.funnel import held_back
from harnest_otel.console.views.judges import JudgeSpending, judge_spending
from harnest_otel.console.views.stalls import Stall, stalls
from harnest_otel.console.views.windows import Period, Window, fitting_period, summed
from harnest_otel.model import RESERVED_NAMES, Backend, Criterion, Lack
from harnest_otel.model.tally import NO_AGENT, Counts, Family
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import drift, totals
from harnest_otel.store.records import agents, browsing
from harnest_otel.store.records.agents import Agent
from harnest_otel.store.records.browsing import Waiting

PAGE = 12
_MOST_OPEN_TRACES = 10_000


@dataclass(slots=True)
class Alarm:
    """Drift in a `screen` is a hint, and not confirmed."""

    incident_id: int
    metric: str
    screen: bool


@dataclass(slots=True, kw_only=True)
class AgentSummary:
    """`criteria` holds the level of each criterion over the period, by name.

    `lacking` counts the invocations with each of `lacks`. The budget has `held_back` the criteria of those names.
    """

    name: AgentIdentity
    owner: str
    last_seen: datetime
    alarms: list[Alarm]
    lacks: list[Lack]
    lacking: dict[Lack, int]
    stalls: dict[str, Stall]
    held_back: list[str]
    traffic: TrafficFigures
    traffic_over_time: list[TrafficFigures]
    criteria: dict[str, CriterionLevel]


@dataclass(slots=True)
class UnknownDialect:
    """Spans that look like GenAI but that no dialect reads."""

    service: str
    scope: str
    spans: int


@dataclass(slots=True, kw_only=True)
class Overview:
    """Agents in alarm come first, then hints. `open_traces` are not assembled yet; it counts to 10,000."""

    period: Period
    start: datetime
    total: int
    agents: list[AgentSummary]
    next_offset: int | None
    open_traces: int
    unknown_dialects: list[UnknownDialect]
    judges: JudgeSpending | None


def overview(transaction: Transaction, period: Period | None, text: str, offset: int) -> Overview:
    period = period or fitting_period(transaction)
    window = Window.of(period, transaction.now, outline=True)
    criteria, alarms = defaultdict(list), defaultdict(list)
    for listed in agents.list_criteria(transaction):
        if listed.criterion.name not in RESERVED_NAMES:
            criteria[listed.agent_id].append(listed.criterion)
    for each in drift.list_incidents(transaction, open_only=True, limit=None):
        screens = {own.name for own in criteria[each.agent_id] if own.info.backend is Backend.SCREEN}
        alarms[each.agent_id].append(Alarm(each.id, each.incident.metric, each.incident.metric in screens))
    matching = [
        agent
        for agent in Directory(transaction).agents.values()
        if text.strip().casefold() in " ".join((*agent.name, agent.owner)).casefold()
    ]
    alarmed = {agent_id for agent_id, own in alarms.items() if any(not alarm.screen for alarm in own)}
    matching.sort(key=lambda agent: (agent.id not in alarmed, not alarms[agent.id], agent.last_seen < window.start))
    shown = matching[offset : offset + PAGE]
    waiting = browsing.waiting(transaction, [agent.id for agent in shown])
    return Overview(
        period=period,
        start=moment(window.start),
        total=len(matching),
        agents=[
            _summary(transaction, agent, window, alarms[agent.id], criteria[agent.id], waiting[agent.id])
            for agent in shown
        ],
        next_offset=offset + PAGE if offset + PAGE < len(matching) else None,
        open_traces=browsing.open_traces(transaction, _MOST_OPEN_TRACES),
        unknown_dialects=unknown_dialects(transaction),
        judges=judge_spending(transaction),
    )


def unknown_dialects(transaction: Transaction) -> list[UnknownDialect]:
    rows = totals.load(transaction, [NO_AGENT]).get(NO_AGENT, Counts()).of(Family.UNKNOWN)
    found = [UnknownDialect(row.labels[0], row.labels[1], round(row.values[0])) for row in rows]
    return sorted(found, key=lambda each: -each.spans)


def _summary(
    transaction: Transaction,
    agent: Agent,
    window: Window,
    alarms: list[Alarm],
    criteria: list[Criterion],
    waiting: list[Waiting],
) -> AgentSummary:
    steps = window.read(transaction, agent.id, agents.versions_of(criteria))
    whole = summed(steps.values())
    traffic, over_time = figures.traffic_over_time(transaction, agent.id, steps)
    lacking = figures.lacking(whole)
    return AgentSummary(
        name=AgentIdentity(*agent.name),
        owner=agent.owner,
        last_seen=moment(browsing.last_seen(transaction, agent.id) or agent.last_seen),
        alarms=sorted(alarms, key=lambda alarm: alarm.screen),
        lacks=[gap.lacks for gap in agent.report.gaps],
        lacking={gap.lacks: lacking[gap.lacks] for gap in agent.report.gaps if lacking.get(gap.lacks)},
        stalls=stalls(transaction, agent.id, criteria, waiting, window.start),
        held_back=sorted({each.name for each in criteria if held_back(whole, each.name)}),
        traffic=traffic,
        traffic_over_time=over_time,
        criteria={each.name: figures.level(window.start, whole, each) for each in sorted(criteria, key=figures.rank)},
    )

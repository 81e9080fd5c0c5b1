"""Gives each invocation's agent its id, and keeps the store's description of that agent current."""

import logging
from collections.abc import Sequence

from harnest_otel.config import Match, matches
from harnest_otel.model import AGGREGATE, RESERVED_NAMES, Category, Criterion, Gap, Invocation, Lack, MetricInfo
from harnest_otel.model.names import tidy, without_ids
from harnest_otel.model.tally import NO_AGENT, Family, Tally
from harnest_otel.pipeline.plan.gaps import blocked_criteria
from harnest_otel.pipeline.plan.profiles import Plan, Profile
from harnest_otel.pipeline.totals.count import start_at_zero
from harnest_otel.store.database import Database
from harnest_otel.store.monitoring import totals
from harnest_otel.store.records import agents
from harnest_otel.store.records.agents import OVERFLOW, AgentName, InstrumentationReport

logger = logging.getLogger(__name__)

_REFRESH_SECONDS = 60.0
_GAP_SECONDS = 600.0
"""How long a gap stays in the report, since it may be in only some of an agent's replicas."""
_MOST_WARNINGS = 1000

# These are listed as criteria, so that alerts on their drift find a category and an owner.
_OPERATIONAL = [
    Criterion(
        name=name,
        info=MetricInfo(name=name, source="harnest-otel", description="", category=Category.OPERATIONAL),
        version="",
        implicit=True,
    )
    for name in RESERVED_NAMES
    if name != AGGREGATE
]


class AgentRegistry:
    def __init__(self, database: Database, plan: Plan) -> None:
        self._database = database
        self._plan = plan
        self._ids: dict[AgentName, int] = {}
        self._described: set[tuple[int, str]] = set()
        self._gaps: dict[int, dict[Lack, tuple[Gap, float]]] = {}
        """Each agent's gaps, with when each was last seen."""
        self._warned: set[tuple[str, str, str]] = set()
        self._fresh_until = 0.0

    def ids_for(self, seen: Sequence[tuple[Invocation, Profile]], now: float) -> list[int]:
        labels = self._plan.config.labels
        if now >= self._fresh_until:
            self._ids, self._described = {}, set()
            self._fresh_until = now + min(_REFRESH_SECONDS, labels.idle_hours * 3600 / 4)
            self._forget_gaps(now - _GAP_SECONDS)
        names = [_name_of(invocation) for invocation, _ in seen]
        if strangers := [name for name in names if name not in self._ids]:
            self._admit(strangers, now)
        ids = [self._ids.get(name) or self._ids[OVERFLOW] for name in names]

        news = {(agent_id, pair[1].name): pair for agent_id, pair in zip(ids, seen, strict=True)}
        for agent_id, (invocation, profile) in zip(ids, seen, strict=True):
            for gap in invocation.gaps:
                known = self._gaps.setdefault(agent_id, {})
                if gap.lacks not in known:
                    self._described.discard((agent_id, profile.name))
                known[gap.lacks] = gap, now
                self._warn(gap, invocation, profile)
        if undescribed := {key: pair for key, pair in news.items() if key not in self._described}:
            self._describe(undescribed, now)
        return ids

    def _forget_gaps(self, before: float) -> None:
        self._gaps = {
            agent_id: recent
            for agent_id, known in self._gaps.items()
            if (recent := {lacks: (gap, at) for lacks, (gap, at) in known.items() if at >= before})
        }

    def _admit(self, strangers: list[AgentName], now: float) -> None:
        with self._database.write() as transaction:
            admitted = agents.admit(transaction, strangers, self._plan.config.labels)
            if refused := sum(name not in admitted for name in strangers):
                tally = Tally()
                tally.counts(NO_AGENT, now).count(Family.OVERFLOW, ("agent",), refused)
                totals.add(transaction, tally)
        self._ids |= admitted

    def _describe(self, news: dict[tuple[int, str], tuple[Invocation, Profile]], now: float) -> None:
        tally = Tally()
        configured = {
            (profile.name, criterion.name) for profile in self._plan.profiles for criterion in _listed(profile)
        }
        idle_since = now - self._plan.config.labels.idle_hours * 3600
        with self._database.write() as transaction:
            agents.forget_criteria_except(transaction, configured)
            for (agent_id, _), (invocation, profile) in news.items():
                gaps = [gap for gap, _ in self._gaps.get(agent_id, {}).values()]
                report = InstrumentationReport([tidy(name) for name in invocation.instrumentation], gaps)
                agents.describe(transaction, agent_id, profile.name, profile.settings.owner, report, _listed(profile))
                agents.settle_profile(transaction, agent_id, self._owners(invocation), idle_since)
                start_at_zero(tally.counts(agent_id, now), (profile.criteria | profile.external).values())
            totals.add(transaction, tally)
        self._described.update(news)

    def _owners(self, invocation: Invocation) -> dict[str, str]:
        """Returns the owner of each profile, up to the first that takes all of this agent's invocations."""
        owners = {}
        for profile in self._plan.profiles:
            owners[profile.name] = profile.settings.owner
            if (match := profile.match) and _goes_by_names(match) and matches(match, invocation):
                break
        return owners

    def _warn(self, gap: Gap, invocation: Invocation, profile: Profile) -> None:
        subject = tidy(invocation.service), profile.name, gap.lacks
        if subject in self._warned or len(self._warned) > _MOST_WARNINGS:
            return
        self._warned.add(subject)
        blocked = blocked_criteria(gap.lacks, profile.criteria.values())
        logger.warning(
            "The service %r (%s) records no %s%s. %s",
            tidy(invocation.service),
            tidy(", ".join(invocation.instrumentation)),
            gap.lacks.replace("_", " "),
            f", which blocks {', '.join(blocked)}" if blocked else "",
            gap.cure,
        )


def _name_of(invocation: Invocation) -> AgentName:
    return AgentName(tidy(invocation.service), tidy(invocation.environment or ""), tidy(without_ids(invocation.agent)))


def _goes_by_names(match: Match) -> bool:
    return not (match.model or match.tool or match.attributes) and match.failed is None


def _listed(profile: Profile) -> list[Criterion]:
    own = profile.criteria | profile.external
    return [*own.values(), *([profile.aggregate] if profile.aggregate else []), *_OPERATIONAL]

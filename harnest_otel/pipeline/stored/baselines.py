"""Gathers each criterion's baseline, by scoring invocations or from the store."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from harnest_otel.analysis.calibration import Baseline
from harnest_otel.config import CriterionConfig, Match, matches
from harnest_otel.model import RESERVED_NAMES, Criterion, Invocation, Outcome
from harnest_otel.pipeline.evaluate.scorer import Scorer
from harnest_otel.pipeline.plan.profiles import Plan, Profile
from harnest_otel.sampling import upstream_probability

if TYPE_CHECKING:
    from harnest_otel.store.database import Transaction
    from harnest_otel.store.records.agents import Agent


def _scale(version: str) -> str:
    """The part of a version that a new threshold does not change. Scores that share it are comparable."""
    return version.partition("-")[0]


@dataclass(slots=True)
class _Gathering:
    by_scale: dict[str, dict[str, Baseline]] = field(default_factory=dict)

    def baseline(self, criterion: Criterion, settings: CriterionConfig | None) -> Baseline | None:
        """None for a default screen, which the config does not name, and for what takes no threshold."""
        if criterion.implicit or criterion.name in RESERVED_NAMES or criterion.info.range is None:
            return None
        scales, scale = self.by_scale.setdefault(criterion.name, {}), _scale(criterion.version)
        if scale not in scales:
            metric = None if criterion.info.name == criterion.name else criterion.info.name
            scales[scale] = Baseline(
                name=criterion.name,
                range=criterion.info.range,
                threshold=criterion.threshold,
                settings=settings or CriterionConfig(metric=metric, threshold=criterion.threshold),
            )
        return scales[scale]

    def commonest(self) -> list[Baseline]:
        """Where overrides give a criterion several scales, the one with the most scores."""
        chosen = []
        for scales in self.by_scale.values():
            baseline = max(scales.values(), key=lambda each: each.count)
            baseline.left_out += sum(each.count + each.left_out for each in scales.values() if each is not baseline)
            chosen.append(baseline)
        return chosen


def from_invocations(scorer: Scorer, invocations: Iterable[Invocation], only: Match) -> list[Baseline]:
    gathering = _Gathering()
    for invocation, results in scorer.score(each for each in invocations if matches(only, each)):
        profile = scorer.plan.profile(invocation)
        for result in results:
            criterion = profile.criteria.get(result.metric)
            baseline = criterion and gathering.baseline(criterion, profile.settings.criteria.get(result.metric))
            if baseline and result.score is not None:
                baseline.add(result.score, 1 / upstream_probability(invocation.trace_state))
            elif baseline and result.reason:
                baseline.unscored[result.reason] += 1
    return gathering.commonest()


def from_store(transaction: "Transaction", plan: Plan | None, only: Match, days: float, marks: bool) -> list[Baseline]:
    """Only scores on the scale that each agent's criterion has in the plan, or with none, in the service."""
    from harnest_otel.store.records import baselines
    from harnest_otel.store.records.traffic import Traffic

    chosen, gathering = Traffic(only).agents(transaction), _Gathering()
    current: dict[tuple[int, str], tuple[str, Baseline]] = {}
    for agent_id, criterion, settings in _criteria_of_agents(transaction, plan):
        if agent_id in chosen and (baseline := gathering.baseline(criterion, settings)):
            current[agent_id, criterion.name] = _scale(criterion.version), baseline
    for row in baselines.scores(transaction, chosen, max(0.0, transaction.now - days * 86400), marked_only=marks):
        if (row.agent_id, row.metric) not in current:
            continue
        scale, baseline = current[row.agent_id, row.metric]
        if _scale(row.version) != scale:
            baseline.left_out += row.results
            continue
        baseline.add(row.score, row.weight, row.results)
        if row.marked_right is not None and row.outcome in (Outcome.PASSED, Outcome.FAILED):
            was_good = (row.outcome == Outcome.PASSED) == row.marked_right
            (baseline.good if was_good else baseline.bad)[row.score] += row.results
    return gathering.commonest()


def _criteria_of_agents(
    transaction: "Transaction", plan: Plan | None
) -> Iterator[tuple[int, Criterion, CriterionConfig | None]]:
    from harnest_otel.store.records import agents

    if plan is None:
        yield from ((each.agent_id, each.criterion, None) for each in agents.list_criteria(transaction))
        return
    for agent in agents.list_agents(transaction):
        profile = next(each for each in plan.profiles if _applies(each, agent))
        yield from ((agent.id, each, profile.settings.criteria.get(name)) for name, each in profile.criteria.items())


def _applies(profile: Profile, agent: "Agent") -> bool:
    """The service may not have loaded this config, so an override that goes by names alone is matched afresh."""
    from harnest_otel.store.records.traffic import Traffic

    if (match := profile.match) is None or profile.name == agent.profile:
        return True
    by_names = not (match.model or match.tool or match.attributes) and match.failed is None
    return by_names and Traffic(match).includes(agent.name)

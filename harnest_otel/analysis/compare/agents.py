"""Compares the two sides for each agent: which agents, over which time, on which criteria, and with what caveats."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from math import sqrt

from harnest_otel.analysis.compare.criteria import CriterionComparison, Decision, Terms, compare_criterion
from harnest_otel.analysis.compare.scores import OPERATIONAL, Versions, scores_of
from harnest_otel.analysis.compare.sides import ALL_TIME, AgentTraffic, Extent, Side, shared_period
from harnest_otel.model import InputError
from harnest_otel.model.dimensions import BUILT_IN_DIMENSIONS, RELEASE
from harnest_otel.model.drift import ERROR_RATE

DEFAULT_MARGIN = 0.05
_FIRST_READ = 1500
"""This many scores a side decide most criteria, and are read quickly."""
_SECOND_READ, _MOST_READ = 10_000, 100_000
"""The first decides any failing share at the default margin. A smaller margin takes more, up to the second."""
_VALUES_NAMED = 10
_MIX_POINTS, _MIX_DEVIATIONS = 0.1, 4


@dataclass(slots=True, frozen=True, kw_only=True)
class Question:
    baseline: str
    candidate: str
    by: str = RELEASE
    margin: float = DEFAULT_MARGIN
    metrics: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.baseline == self.candidate:
            raise InputError(f"the baseline and the candidate are both {self.baseline!r}")

    def check_metrics(self, criteria: Collection[str]) -> None:
        known = sorted({*criteria, *OPERATIONAL})
        if unknown := [name for name in self.metrics if name not in known]:
            raise InputError(f"there is no criterion {unknown[0]}. There are: {', '.join(known)}")


@dataclass(slots=True, kw_only=True)
class AgentComparison:
    """`since` and `until` bound what was compared. If `concurrent`, that is the time in which both sides ran."""

    service: str | None = None
    environment: str | None = None
    agent: str | None = None
    verdict: Decision = Decision.UNDECIDED
    criteria: list[CriterionComparison] = field(default_factory=list)
    baseline_invocations: int = 0
    candidate_invocations: int = 0
    concurrent: bool = False
    since: datetime | None = None
    until: datetime | None = None
    more_invocations: int | None = None
    notes: list[str] = field(default_factory=list)


def compare_agents(agents: Sequence[AgentTraffic], question: Question) -> list[AgentComparison]:
    """Gives at least one comparison. Raises InputError for a named criterion that has no threshold."""
    values = question.baseline, question.candidate
    extents = {agent.name: {value: agent.extent(value, ALL_TIME) for value in values} for agent in agents}
    seen = {name: {value for value in values if own[value].invocations} for name, own in extents.items()}
    by_deployment: dict[tuple[str, str], set[str]] = {}
    for name, own in seen.items():
        by_deployment.setdefault(name[:2], set()).update(own)
    # Another service's releases may be numbered alike, so one that has seen both values is what is meant.
    most = max(map(len, by_deployment.values()), default=0)
    chosen = [each for each in agents if len(by_deployment[each.name[:2]]) == most and (seen[each.name] or not most)]
    compared = [_compare_agent(each, extents[each.name], question, len(chosen)) for each in chosen]
    return compared or [AgentComparison(notes=["No agent that fits has any invocation."])]


def worst(compared: Sequence[AgentComparison]) -> AgentComparison:
    return max(compared, key=lambda each: each.verdict.rank)


def _compare_agent(
    traffic: AgentTraffic, extents: dict[str, Extent], question: Question, agents: int
) -> AgentComparison:
    service, environment, agent = traffic.name
    found = AgentComparison(service=service, environment=environment or None, agent=agent)
    period, extents = shared_period(traffic, extents)
    found.baseline_invocations, found.candidate_invocations = (each.invocations for each in extents.values())
    if unseen := [value for value, extent in extents.items() if not extent.invocations]:
        others = ", ".join(traffic.values(_VALUES_NAMED))
        were = f"Those seen are: {others}." if others else f"No invocation has a {question.by}."
        found.notes.append(f"The {question.by} {' or '.join(unseen)} was never seen. {were}")
        return found

    found.concurrent = period != ALL_TIME
    found.since = datetime.fromtimestamp(min(each.first for each in extents.values()), UTC)
    found.until = datetime.fromtimestamp(max(each.last for each in extents.values()), UTC)
    sides = [traffic.side(value, period, extent.invocations, _FIRST_READ) for value, extent in extents.items()]
    before, after = map(scores_of, sides)
    names = _named(question.metrics, before, after) or _by_default(traffic, before, after)
    terms = Terms(question.margin, len(names) * agents, found.candidate_invocations, found.concurrent)
    compared = {name: compare_criterion(name, before[name], after[name], terms) for name in names}
    undecided = [name for name, each in compared.items() if each.verdict is Decision.UNDECIDED and each.interval]
    if undecided and not sides[1].whole:
        most = min(_MOST_READ, round(_SECOND_READ * max(1.0, (DEFAULT_MARGIN / question.margin) ** 2)))
        before, after = (
            scores_of(traffic.side(value, period, extent.invocations, most, undecided))
            for value, extent in extents.items()
        )
        compared |= {name: compare_criterion(name, before[name], after[name], terms) for name in undecided}
    found.criteria = list(compared.values())
    found.verdict = max((each.verdict for each in found.criteria), key=lambda verdict: verdict.rank)
    needed = [each.more_invocations for each in found.criteria if each.verdict is Decision.UNDECIDED]
    if found.verdict is Decision.UNDECIDED and None not in needed:
        found.more_invocations = max(filter(None, needed))
    if not found.concurrent:
        found.notes.append("The two did not run side by side, so whatever else changed meanwhile is in the difference.")
    found.notes += _differences_in_mix(sides, question.by)
    return found


def _named(metrics: Sequence[str], *sides: dict[str, Versions]) -> list[str]:
    for name in metrics:
        versions = [scores for side in sides for scores in side.get(name, {}).values()]
        if name not in OPERATIONAL and versions and not any(scores.has_threshold for scores in versions):
            raise InputError(f"{name} has no threshold, so it has no failing share to compare")
    return list(dict.fromkeys(metrics))


def _by_default(traffic: AgentTraffic, baseline: dict[str, Versions], candidate: dict[str, Versions]) -> list[str]:
    """One that scores the baseline and not the candidate is taken too, since it may have been blinded.

    An outside score is not, since nobody need have rated the candidate.
    """
    scoring = (
        name
        for name, versions in baseline.items()
        if any(
            each.count and each.has_threshold and (name in candidate or not each.rated) for each in versions.values()
        )
    )
    return [ERROR_RATE, *sorted(name for name in scoring if traffic.criteria is None or name in traffic.criteria)]


def _differences_in_mix(sides: Sequence[Side], by: str) -> Iterator[str]:
    """Names the value of each configured dimension whose share differs most, if that is more than chance."""
    shares, sizes = zip(*map(_mix, sides), strict=True)
    names = {name for side in shares for name, _ in side} - {by, *BUILT_IN_DIMENSIONS}
    for name in sorted(names):
        keys = sorted({key for side in shares for key in side if key[0] == name})
        key = max(keys, key=lambda key: (round(abs(shares[1][key] - shares[0][key]), 9), shares[1][key]))
        old, new = shares[0][key], shares[1][key]
        pooled = (old * sizes[0] + new * sizes[1]) / sum(sizes)
        deviation = sqrt(max(0.0, pooled * (1 - pooled)) * (1 / sizes[0] + 1 / sizes[1]))
        if abs(new - old) >= max(_MIX_POINTS, _MIX_DEVIATIONS * deviation):
            both = f"{new:.0%} of the candidate and {old:.0%} of the baseline"
            yield f"The mix of traffic differs: {name} {key[1]} is {both}."


def _mix(side: Side) -> tuple[dict[tuple[str, str], float], int]:
    """The share of each dimension's values, and the number of conversations behind them."""
    total = sum(1 / record.probability for record in side.records)
    shares: dict[tuple[str, str], float] = defaultdict(float)
    for record in side.records:
        for key in record.dimensions.items():
            shares[key] += 1 / record.probability / total
    return shares, len({(each.conversation_id or each.trace_id, each.user_id) for each in side.records}) or 1

"""One weighted score for an invocation, over the configured criteria that apply to it, each scaled to 0-1.

A mean over whichever criteria happened to be sampled, or to work, would move with the sampling rate and with the
judge's outages. So an invocation has an aggregate only when every criterion that applies to it gave a score.
"""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from math import prod

from harnest_otel.model import AGGREGATE, Criterion, MetricInfo, Outcome, Reason, Result, Scope, Score, Skip

_INFO = MetricInfo(name=AGGREGATE, source="harnest-otel", description="The weighted mean of the configured criteria.")
_LEFT_UNDONE = (Reason.BUDGET, Reason.EXPIRED, Reason.CRITERION_CHANGED)
"""These skips say nothing of the invocation, unlike those of a criterion that does not apply to it."""


def aggregate_criterion(criteria: Iterable[Criterion]) -> Criterion | None:
    parts = sorted((each.name, each.version, each.weight) for each in criteria if _counts(each))
    version = sha256(repr(parts).encode()).hexdigest()[:8]
    return Criterion(name=AGGREGATE, info=_INFO, version=version, implicit=True) if parts else None


def aggregate(
    whole: Criterion, criteria: Mapping[str, Criterion], results: Sequence[Result], upstream: float = 1.0
) -> Result:
    """A criterion that has no result was not sampled. `upstream` is the chance that the invocation reached us."""
    parts = {name: criterion for name, criterion in criteria.items() if _counts(criterion)}
    given = {each.metric: each for each in results if each.metric in parts and each.reason is not Reason.NOT_SAMPLED}
    if len(given) < len(parts):
        return whole.conclude(Skip(Reason.NOT_SAMPLED))
    probability = _chance_of_all(parts, given, upstream)
    if undone := sorted(
        name for name, each in given.items() if each.outcome is Outcome.ERROR or each.reason in _LEFT_UNDONE
    ):
        return whole.conclude(Skip(Reason.NOT_APPLICABLE, f"{', '.join(undone)} could not be evaluated."), probability)
    total = weights = 0.0
    for name, part in parts.items():
        if (score := given[name].score) is not None and part.info.range:
            low, high = part.info.range
            total += part.weight * (score - low) / (high - low)
            weights += part.weight
    if not weights:
        return whole.conclude(Skip(Reason.NOT_APPLICABLE, "No criterion gave a score."), probability)
    return whole.conclude(Score(min(1.0, max(0.0, total / weights))), probability)


def _chance_of_all(parts: Mapping[str, Criterion], results: Mapping[str, Result], upstream: float) -> float:
    """The criteria of one scope share a draw, so their samples are nested. The scopes' draws are independent."""
    least: dict[Scope, float] = {}
    for name, result in results.items():
        scope = parts[name].info.scope
        least[scope] = min(least.get(scope, 1.0), result.probability / upstream)
    return upstream * prod(least.values())


def _counts(criterion: Criterion) -> bool:
    bounds = criterion.info.range
    return not criterion.implicit and criterion.weight > 0 and bounds is not None and bounds[1] > bounds[0]

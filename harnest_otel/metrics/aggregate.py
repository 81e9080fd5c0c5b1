"""One weighted score for an invocation, over the configured criteria that gave a score, each scaled to 0-1."""

from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256

from harnest_otel.model import AGGREGATE, Criterion, MetricInfo, Reason, Result, Score, Skip

_INFO = MetricInfo(name=AGGREGATE, source="harnest-otel", description="The weighted mean of the configured criteria.")


def aggregate_criterion(criteria: Iterable[Criterion]) -> Criterion | None:
    parts = sorted((each.name, each.version, each.weight) for each in criteria if _counts(each))
    version = sha256(repr(parts).encode()).hexdigest()[:8]
    return Criterion(name=AGGREGATE, info=_INFO, version=version, implicit=True) if parts else None


def aggregate(whole: Criterion, criteria: Mapping[str, Criterion], results: Sequence[Result]) -> Result:
    """A criterion that has no result was not sampled."""
    parts = {name: criterion for name, criterion in criteria.items() if _counts(criterion)}
    given = [result for result in results if result.metric in parts and result.reason is not Reason.NOT_SAMPLED]
    total = weights = probability = 0.0
    for result in given:
        part = parts[result.metric]
        if result.score is not None and part.info.range:
            low, high = part.info.range
            total += part.weight * (result.score - low) / (high - low)
            weights += part.weight
            # Samples are nested, so the chance that any part was scored is the largest one.
            probability = max(probability, result.probability)
    if weights:
        return whole.conclude(Score(min(1.0, max(0.0, total / weights))), probability)
    if len(given) < len(parts):
        return whole.conclude(Skip(Reason.NOT_SAMPLED))
    return whole.conclude(Skip(Reason.NOT_APPLICABLE, "No criterion gave a score."))


def _counts(criterion: Criterion) -> bool:
    bounds = criterion.info.range
    return not criterion.implicit and criterion.weight > 0 and bounds is not None and bounds[1] > bounds[0]

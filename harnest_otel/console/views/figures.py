"""Traffic, latency, cost and rates, worked out from counts. What was not measured is None, never zero."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import ceil

from harnest_otel.console.views.basics import moment
from harnest_otel.console.views.windows import summed
from harnest_otel.model import Backend, Criterion
from harnest_otel.model.tally import INVOCATION_BOUNDS, Counts, Family, Sums, Usage
from harnest_otel.sampling import Estimate, estimate
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import browsing

_SCORES_PER_STEP = 40
_FEWEST_STEPS = 12
_OF_TRAFFIC = (Family.INVOCATION, Family.USAGE)


@dataclass(slots=True, kw_only=True)
class TrafficFigures:
    """What was received from `start` on. Quantiles are read from buckets that double in width, as in Prometheus."""

    start: datetime
    invocations: int
    failed: int
    incomplete: int
    mean_seconds: float | None
    p50_seconds: float | None
    p95_seconds: float | None
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    unpriced_calls: int


@dataclass(slots=True, kw_only=True)
class CriterionLevel:
    """A criterion's estimates for all traffic from `start` on, from the invocations that it scored."""

    start: datetime
    scored: int
    failure_rate: Estimate | None
    mean_score: Estimate | None


def _traffic(start: float, counts: Counts, longest: Sequence[float]) -> TrafficFigures:
    by_status = {row.labels[0]: row.values[1:] for row in counts.of(Family.INVOCATION)}
    buckets = [sum(column) for column in zip(*by_status.values(), strict=True)]
    seconds = sum(row.values[0] for row in counts.of(Family.INVOCATION))
    usage = [sum(row.values[part] for row in counts.of(Family.USAGE)) for part in Usage]
    priced = usage[Usage.COST] or (usage[Usage.INPUT] and not usage[Usage.UNPRICED])
    return TrafficFigures(
        start=moment(start),
        invocations=round(sum(buckets)),
        failed=round(sum(by_status.get("failed", ()))),
        incomplete=round(sum(by_status.get("incomplete", ()))),
        mean_seconds=seconds / sum(buckets) if any(buckets) else None,
        p50_seconds=_quantile(0.5, buckets, longest),
        p95_seconds=_quantile(0.95, buckets, longest),
        input_tokens=round(usage[Usage.INPUT]),
        output_tokens=round(usage[Usage.OUTPUT]),
        cost_usd=usage[Usage.COST] if priced else None,
        unpriced_calls=round(usage[Usage.UNPRICED]),
    )


def level(start: float, counts: Counts, criterion: Criterion) -> CriterionLevel:
    return _level(start, _sums(counts, criterion), criterion)


def _sums(counts: Counts, criterion: Criterion) -> list[float]:
    family = Family.RATED if criterion.info.backend is Backend.EXTERNAL else Family.ESTIMATE
    row = counts.series.get((family, (criterion.name,)))
    return row.values if row else [0.0] * len(Sums)


def _level(start: float, sums: Sequence[float], criterion: Criterion) -> CriterionLevel:
    w, ww = sums[Sums.W], sums[Sums.WW]
    rate = estimate(w=w, ww=ww, wx=sums[Sums.W_FAILED], wwx=sums[Sums.WW_FAILED])
    wx, wwx = sums[Sums.W_SCORE], sums[Sums.WW_SCORE]
    wxx, wwxx = sums[Sums.W_SCORE_SQUARED], sums[Sums.WW_SCORE_SQUARED]
    return CriterionLevel(
        start=moment(start),
        scored=round(sums[Sums.COUNT]),
        failure_rate=None if criterion.threshold is None else rate,
        mean_score=estimate(w=w, ww=ww, wx=wx, wwx=wwx, wxx=wxx, wwxx=wwxx, bounds=criterion.info.range),
    )


def traffic_over_time(
    transaction: Transaction, agent_id: int, steps: Mapping[int, Counts]
) -> tuple[TrafficFigures, list[TrafficFigures]]:
    """Returns the figures of the whole, and of each step."""
    starts, longest = list(steps), _longest(transaction, agent_id, steps)
    by_step: dict[int, list[float]] = {at: [] for at in starts}
    for at, seconds in longest:
        by_step[starts[bisect_right(starts, at) - 1]].append(seconds)
    whole = summed(
        [Counts({key: row for key, row in each.series.items() if row.family in _OF_TRAFFIC}) for each in steps.values()]
    )
    return _traffic(starts[0], whole, [seconds for _, seconds in longest]), [
        _traffic(at, counts, by_step[at]) for at, counts in steps.items()
    ]


def _longest(transaction: Transaction, agent_id: int, steps: Mapping[int, Counts]) -> list[tuple[float, float]]:
    """The last bucket has no upper bound, so if a quantile may lie in it, its invocations are looked up."""
    rows = (row for counts in steps.values() for row in counts.of(Family.INVOCATION))
    if not any(row.values[-1] > 0.05 * sum(row.values[1:]) for row in rows):
        return []
    first, second, *_ = steps
    return browsing.longer_than(transaction, agent_id, INVOCATION_BOUNDS[-1], first, max(steps) + second - first)


def levels_over_time(steps: Mapping[int, Counts], criterion: Criterion, edge: float = 0) -> list[CriterionLevel]:
    """Steps are joined where scores are so few that each would be noise. None is joined across `edge`."""
    starts, sums = list(steps), [_sums(counts, criterion) for counts in steps.values()]
    counts = [each[Sums.COUNT] for each in sums if each[Sums.COUNT]]
    wanted = ceil(_SCORES_PER_STEP * len(counts) / sum(counts)) if counts else 1
    size = max(1, min(wanted, len(starts) // _FEWEST_STEPS))
    first = min(range(len(starts)), key=lambda index: abs(starts[index] - edge)) % size
    return [
        _level(starts[index], [sum(column) for column in zip(*sums[index : index + size], strict=True)], criterion)
        for index in range(first, len(starts), size)
    ]


def lacking(counts: Counts) -> dict[str, int]:
    """How many invocations lack each thing."""
    return {row.labels[0]: round(row.values[0]) for row in counts.of(Family.GAP)}


def share(part: float, whole: float) -> Estimate | None:
    """Of items that all weigh the same."""
    return estimate(w=whole, ww=whole, wx=part, wwx=part)


def _quantile(fraction: float, buckets: Sequence[float], longest: Sequence[float]) -> float | None:
    """`longest` are the durations, in order, that are beyond the last bucket's bound."""
    rank, low = fraction * sum(buckets), 0.0
    if not rank:
        return None
    for high, count in zip(INVOCATION_BOUNDS, buckets, strict=False):
        if count >= rank:
            return float(low + (high - low) * rank / count)
        rank, low = rank - count, high
    return longest[min(ceil(rank), len(longest)) - 1] if longest else low


def rank(criterion: Criterion) -> tuple[bool, bool, str]:
    """The user's own criteria come first, then the aggregate, then the default screens."""
    return criterion.implicit, criterion.info.backend is Backend.SCREEN and criterion.implicit, criterion.name

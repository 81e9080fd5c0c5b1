"""Traffic, latency, cost and rates, worked out from counts. What was not measured is None, never zero."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from harnest_otel.console.views.basics import moment
from harnest_otel.model import Backend, Criterion
from harnest_otel.model.tally import INVOCATION_BOUNDS, Family, Sheet, Sums, Usage
from harnest_otel.sampling import Estimate, estimate


@dataclass(slots=True, kw_only=True)
class Traffic:
    """What was received from `start` on. Quantiles are read from buckets that double in width, as in Prometheus."""

    start: datetime
    invocations: int
    failed: int
    incomplete: int
    p50_seconds: float | None
    p95_seconds: float | None
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    unpriced_calls: int


@dataclass(slots=True, kw_only=True)
class Level:
    """A criterion's estimates for all traffic from `start` on, from the invocations that it scored."""

    start: datetime
    scored: int
    failure_rate: Estimate | None
    mean_score: Estimate | None


def traffic(start: float, sheet: Sheet) -> Traffic:
    by_status = {row.labels[0]: row.values[1:] for row in sheet.of(Family.INVOCATION)}
    buckets = [sum(column) for column in zip(*by_status.values(), strict=True)]
    usage = [sum(row.values[part] for row in sheet.of(Family.USAGE)) for part in Usage]
    priced = usage[Usage.COST] or (usage[Usage.INPUT] and not usage[Usage.UNPRICED])
    return Traffic(
        start=moment(start),
        invocations=round(sum(buckets)),
        failed=round(sum(by_status.get("failed", ()))),
        incomplete=round(sum(by_status.get("incomplete", ()))),
        p50_seconds=_quantile(0.5, buckets),
        p95_seconds=_quantile(0.95, buckets),
        input_tokens=round(usage[Usage.INPUT]),
        output_tokens=round(usage[Usage.OUTPUT]),
        cost_usd=usage[Usage.COST] if priced else None,
        unpriced_calls=round(usage[Usage.UNPRICED]),
    )


def level(start: float, sheet: Sheet, criterion: Criterion) -> Level:
    row = sheet.series.get((Family.ESTIMATE, (criterion.name,)))
    sums = row.values if row else [0.0] * len(Sums)
    w, ww = sums[Sums.W], sums[Sums.WW]
    rate = estimate(w=w, ww=ww, wx=sums[Sums.W_FAILED], wwx=sums[Sums.WW_FAILED])
    wx, wwx, wwxx = sums[Sums.W_SCORE], sums[Sums.WW_SCORE], sums[Sums.WW_SCORE_SQUARED]
    return Level(
        start=moment(start),
        scored=round(sums[Sums.COUNT]),
        failure_rate=None if criterion.threshold is None else rate,
        mean_score=estimate(w=w, ww=ww, wx=wx, wwx=wwx, wwxx=wwxx, bounds=criterion.info.range),
    )


def traffic_over_time(steps: Mapping[int, Sheet]) -> list[Traffic]:
    return [traffic(at, sheet) for at, sheet in steps.items()]


def levels_over_time(steps: Mapping[int, Sheet], criterion: Criterion) -> list[Level]:
    return [level(at, sheet, criterion) for at, sheet in steps.items()]


def share(part: float, whole: float) -> Estimate | None:
    """Of items that all weigh the same."""
    return estimate(w=whole, ww=whole, wx=part, wwx=part)


def _quantile(fraction: float, buckets: Sequence[float]) -> float | None:
    rank, low = fraction * sum(buckets), 0.0
    if not rank:
        return None
    for high, count in zip(INVOCATION_BOUNDS, buckets, strict=False):
        if count >= rank:
            return low + (high - low) * rank / count
        rank, low = rank - count, high
    return low


def rank(criterion: Criterion) -> tuple[bool, bool, str]:
    """The user's own criteria come first, then the aggregate, then the default screens."""
    return criterion.implicit, criterion.info.backend is Backend.SCREEN and criterion.implicit, criterion.name

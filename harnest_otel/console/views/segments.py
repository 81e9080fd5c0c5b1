"""For whom an agent fails: each dimension's values, the worst first."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from heapq import nlargest

from harnest_otel.console.views.figures import CriterionLevel, TrafficFigures
from harnest_otel.model.dimensions import BUILT_IN_DIMENSIONS
from harnest_otel.model.drift import ERROR_RATE
from harnest_otel.sampling import Estimate, estimate
from harnest_otel.store.database import Transaction
from harnest_otel.store.records.search import Search
from harnest_otel.store.records.segments import FailureSums, failure_sums

FEWEST_SCORES = 10
_SUMMED_ROWS, _VISITED_INVOCATIONS = 16_000, 30_000
"""A page has time for about this many of each. Beyond them, it takes an even sample of the period."""
_RANKED, _LISTED = 1000, 20


@dataclass(slots=True, kw_only=True)
class Segment:
    """With `few` scores it is listed after the others, whatever its rate."""

    value: str
    scored: int
    few: bool
    failure_rate: Estimate


@dataclass(slots=True, kw_only=True)
class DimensionSegments:
    """Of its `values`, the worst are listed, by the low end of their intervals."""

    dimension: str
    values: int
    segments: list[Segment]


@dataclass(slots=True, kw_only=True)
class SegmentsReport:
    """The rates are of `metric`, which may be any of `metrics`, in an even `share` of the period's invocations."""

    metric: str
    metrics: list[str]
    share: float
    dimensions: list[DimensionSegments]


@dataclass(slots=True, frozen=True, kw_only=True)
class AgentLevels:
    """What is already known of the agent in the period."""

    traffic: TrafficFigures
    levels: Mapping[str, CriterionLevel]
    configured: Set[str]
    versions: Mapping[str, Set[str]]


def segments_report(
    transaction: Transaction, search: Search, known: AgentLevels, metric: str, configured_dimensions: int
) -> SegmentsReport:
    """Unless a criterion is named, it takes the one that fails most, and prefers the user's own."""
    invocations = known.traffic.invocations
    rates = {name: level.failure_rate.value for name, level in known.levels.items() if level.failure_rate}
    rates[ERROR_RATE] = known.traffic.failed / max(1, invocations)
    if metric not in rates:
        metric = max(rates, key=lambda name: (rates[name] > 0, name in known.configured, rates[name]))
    scored = invocations if metric == ERROR_RATE else known.levels[metric].scored
    wanted = _SUMMED_ROWS / (2 + configured_dimensions)
    share = min(1.0, wanted / max(1, scored), _VISITED_INVOCATIONS / max(1, invocations))
    sums = failure_sums(transaction, replace(search, share=share), metric, known.versions.get(metric, ()))
    return SegmentsReport(
        metric=metric,
        metrics=list(rates),
        share=share,
        dimensions=[
            DimensionSegments(dimension=name, values=len(sums[name]), segments=_worst(sums[name]))
            for name in sorted(sums, key=lambda name: (name in BUILT_IN_DIMENSIONS, name))
        ],
    )


def _worst(by_value: Mapping[str, FailureSums]) -> list[Segment]:
    segments = [
        Segment(value=value, scored=round(sums.scored), few=sums.scored < FEWEST_SCORES, failure_rate=rate)
        for value, sums in nlargest(_RANKED, by_value.items(), key=lambda pair: pair[1].scored)
        if (rate := estimate(w=sums.w, ww=sums.ww, wx=sums.wx, wwx=sums.wwx))
    ]
    return nlargest(_LISTED, segments, key=lambda each: (not each.few, round(each.failure_rate.low, 9), each.scored))

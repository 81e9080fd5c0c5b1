"""Sums one side's scores by conversation, for each criterion and version, and notes what went unscored."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import inf

from harnest_otel.analysis.compare.sides import Side
from harnest_otel.model import Origin, Outcome, Reason, Result
from harnest_otel.model.drift import COST, DURATION, ERROR_RATE
from harnest_otel.model.record import Record

OPERATIONAL = (ERROR_RATE, DURATION, COST)
_BY_DESIGN = (Reason.NOT_SAMPLED, Reason.NOT_LAST_TURN)
_NOT_APPLICABLE = (
    Reason.NOT_APPLICABLE,
    Reason.NO_GOLDEN,
    Reason.NO_CONTEXT,
    Reason.NO_TOOL_CALLS,
    Reason.NO_TOOL_SCHEMA,
    Reason.NO_SCENARIO,
)


@dataclass(slots=True)
class Scores:
    """One version of one criterion on one side."""

    units: dict[object, tuple[float, float]] = field(default_factory=dict)
    """For each conversation, the sum of the weights and the weighted sum of the values."""
    count: int = 0
    weight: float = 0.0
    first: float = inf
    last: float = -inf
    has_threshold: bool = False
    rated: bool = False
    """They are outside scores, so they speak only of the invocations that were rated."""
    lost: float = 0.0
    """The weight of what it should have scored and could not."""
    not_applicable: float = 0.0
    unscored_at: list[float] = field(default_factory=list)

    def add(self, record: Record, value: float, weight: float) -> None:
        # A conversation id that is reused, such as `default`, still tells its users apart.
        unit = (
            (record.conversation_id, record.user_id) if record.conversation_id else (record.trace_id, record.span_id, 0)
        )
        weights, weighted = self.units.get(unit, (0.0, 0.0))
        self.units[unit] = weights + weight, weighted + weight * value
        self.count += 1
        self.weight += weight
        if record.at < self.first:
            self.first = record.at
        if record.at > self.last:
            self.last = record.at

    def add_unscored(self, record: Record, weight: float, *, applicable: bool = True) -> None:
        self.unscored_at.append(record.at)
        if applicable:
            self.lost += weight
        else:
            self.not_applicable += weight

    @property
    def lost_share(self) -> float:
        return self.lost / (self.lost + self.weight)

    @property
    def scored_share(self) -> float:
        return self.weight / (self.weight + self.lost + self.not_applicable)


Versions = dict[str, Scores]


def scores_of(side: Side) -> dict[str, Versions]:
    """By the criterion's name. The error rate, duration and cost have the one version ""."""
    found: dict[str, Versions] = defaultdict(lambda: defaultdict(Scores))
    for record in side.records:
        _add_operation(found, record)
        for result in record.results:
            if result.metric not in side.for_metric:
                _add_result(found, record, result)
    for name, records in side.for_metric.items():
        for record in records:
            for result in record.results:
                if result.metric == name:
                    _add_result(found, record, result)
    return found


def _add_operation(found: dict[str, Versions], record: Record) -> None:
    # With spans missing, the duration and the cost are too low, and only a failure is certain.
    whole = record.status != "incomplete"
    values = record.status == "failed", record.duration_seconds, record.cost_usd
    for name, value in zip(OPERATIONAL, values, strict=True):
        if whole and value is not None:
            found[name][""].add(record, value, 1 / record.probability)
        else:
            found[name][""].add_unscored(record, 1 / record.probability)


def _add_result(found: dict[str, Versions], record: Record, result: Result) -> None:
    rated = result.origin is Origin.EXTERNAL
    if (weight := 1.0 if rated else result.weight) is None or result.reason in _BY_DESIGN:
        return
    scores = found[result.metric][result.version]
    scores.has_threshold, scores.rated = result.threshold is not None, rated
    if result.score is None:
        scores.add_unscored(record, weight, applicable=result.reason not in _NOT_APPLICABLE)
    else:
        scores.add(record, result.outcome is Outcome.FAILED, weight)

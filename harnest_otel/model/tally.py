"""Additive counts. A transaction stores its tally beside its rows, and totals are the sum of all tallies."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from functools import cache
from operator import add

from msgspec import Struct

NO_AGENT = 0
"""The agent id of counts about the evaluator itself."""
OTHER = "other"
SLOT_SECONDS = 10

# The GenAI conventions' buckets for agent invocations, and for tool and model calls.
INVOCATION_BOUNDS = tuple(0.1 * 2**step for step in range(13))
CALL_BOUNDS = tuple(0.01 * 2**step for step in range(14))
LATENESS_BOUNDS = (1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0)
UNBOUNDED_SCORE_BOUNDS = tuple(float(4**step) for step in range(11))


class Family(StrEnum):
    """Each names its labels, then its values. A histogram is a sum, then one count for each bucket and for +Inf."""

    INVOCATION = "invocation"  # status: histogram of seconds
    TOOL = "tool"  # tool, status: calls
    TOOL_DURATION = "tool_duration"  # tool, status: histogram of seconds
    TOOL_TIME = "tool_time"  # tool: seconds, timed calls. Rollups keep it in place of the histogram.
    USAGE = "usage"  # model: Usage
    MODEL_DURATION = "model_duration"  # model: histogram of seconds
    EVALUATION = "evaluation"  # metric, outcome, reason, version: results
    ESTIMATE = "estimate"  # metric, version: Sums
    SCORE = "score"  # metric, lowest score, highest score: histogram of scores
    RATED = "rated"  # metric, version: Sums over the stored outside scores, which no counter shows
    OUTSIDE = "outside"  # what became of them: outside scores
    GAP = "gap"  # what is lacking: invocations
    HELD_BACK = "held_back"  # metric: invocations that only the budget kept out of the sample
    SEGMENT = "segment"  # dimension, value, status: invocations
    SEGMENT_COST = "segment_cost"  # dimension, value: dollars
    SEGMENT_ESTIMATE = "segment_estimate"  # dimension, value, metric: SegmentSums
    JUDGE_CALL = "judge_call"  # model, status: calls
    JUDGE_USAGE = "judge_usage"  # model: Usage
    JUDGE_DURATION = "judge_duration"  # model: histogram of seconds
    LATENESS = "lateness"  # histogram of seconds
    SET_ASIDE = "set_aside"  # traces
    UNKNOWN = "unknown"  # service, scope: spans
    FORWARDED = "forwarded"  # signal, outcome: spans or log records
    OVERFLOW = "overflow"  # label: times that a value became `other`


VERSIONED = (Family.EVALUATION, Family.RATED, Family.ESTIMATE)
"""Their last label is the criterion's version. Rollups keep it, and the totals, which Prometheus reads, do not."""
SEGMENTED = (Family.SEGMENT, Family.SEGMENT_COST, Family.SEGMENT_ESTIMATE)
ONLY_IN_TOTALS = frozenset({Family.MODEL_DURATION, Family.JUDGE_DURATION, Family.SCORE, *SEGMENTED})
"""No rollup keeps anything of them, so it does not matter in which slot they are counted."""


class Usage(IntEnum):
    INPUT = 0
    OUTPUT = 1
    CACHED = 2
    REASONING = 3
    COST = 4
    UNPRICED = 5


class Sums(IntEnum):
    """Over scored results, where W is one over the result's probability."""

    COUNT = 0
    W = 1
    WW = 2
    W_FAILED = 3
    WW_FAILED = 4
    W_SCORE = 5
    WW_SCORE = 6
    W_SCORE_SQUARED = 7
    WW_SCORE_SQUARED = 8


class SegmentSums(IntEnum):
    """Each is as in `Sums`."""

    W = 0
    W_FAILED = 1
    W_SCORE = 2


class Exemplar(Struct, gc=False):
    trace_id: str
    span_id: str
    value: float
    at: float
    failed: bool


class Series(Struct, omit_defaults=True, gc=False):
    family: Family
    labels: tuple[str, ...]
    values: list[float]
    exemplar: Exemplar | None = None
    born_at: float = 0.0
    updated_at: float = 0.0
    withdrawn: list[float] | None = None
    """What was counted wrongly. A counter may not fall, so in the totals this is taken from its next rises."""

    def add(self, values: Sequence[float]) -> None:
        if len(values) != len(self.values):
            raise ValueError(f"a series of {self.family} has {len(self.values)} values, not {len(values)}")
        self.values = [self.values[0] + values[0]] if len(values) == 1 else list(map(add, self.values, values))


@dataclass(slots=True)
class Counts:
    """The counts of one agent over one stretch of time."""

    series: dict[tuple[Family, tuple[str, ...]], Series] = field(default_factory=dict)
    first: "Counts | None" = field(default=None, compare=False, repr=False)
    """In a tally, the counts of the agent's first slot, unless these are they."""

    @property
    def for_totals(self) -> "Counts":
        """Where to count a family that is `ONLY_IN_TOTALS`, so that a tally has each of its series once."""
        return self.first or self

    def row(self, family: Family, labels: tuple[str, ...], width: int = 1) -> Series:
        found = self.series.get((family, labels))
        if found is None:
            found = self.series[family, labels] = Series(family, labels, [0.0] * width)
        return found

    def add(self, family: Family, labels: tuple[str, ...], values: Sequence[float]) -> Series:
        if row := self.series.get((family, labels)):
            row.add(values)
        else:
            row = self.series[family, labels] = Series(family, labels, list(values))
        return row

    def count(self, family: Family, labels: tuple[str, ...] = (), amount: float = 1) -> Series:
        row = self.series.get((family, labels)) or self.row(family, labels)
        row.values[0] += amount
        return row

    def observe(self, family: Family, labels: tuple[str, ...], bounds: Sequence[float], value: float) -> Series:
        row = self.series.get((family, labels)) or self.row(family, labels, len(bounds) + 2)
        row.values[0] += value
        row.values[1 + bisect_left(bounds, value)] += 1
        return row

    def of(self, family: Family) -> list[Series]:
        return [row for row in self.series.values() if row.family is family]


@dataclass(slots=True)
class Tally:
    slots: dict[tuple[int, int], Counts] = field(default_factory=dict)
    _first: dict[int, Counts] = field(default_factory=dict, compare=False, repr=False)

    def counts(self, agent_id: int, at: float) -> Counts:
        key = agent_id, int(at) // SLOT_SECONDS * SLOT_SECONDS
        found = self.slots.get(key)
        if found is None:
            found = self.slots[key] = Counts(first=self._first.get(agent_id))
            self._first.setdefault(agent_id, found)
        return found


@cache
def score_bounds(lowest: str, highest: str) -> tuple[float, ...]:
    """Tenths of the metric's own range, from the labels of a SCORE series."""
    if not lowest:
        return UNBOUNDED_SCORE_BOUNDS
    low, high = float(lowest), float(highest)
    return tuple(round(low + (high - low) * step / 10, 10) for step in range(11))

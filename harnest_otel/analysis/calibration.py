"""Thresholds from a baseline of scores, or from people's labels."""

from collections import Counter
from dataclasses import dataclass, field
from decimal import ROUND_FLOOR, Decimal
from itertools import accumulate, pairwise

from harnest_otel.config import CriterionConfig
from harnest_otel.model import Reason

FEW = 5
"""With fewer examples than this on one side of a threshold, it is a guess."""

_ROUNDING = 1e-9


@dataclass(slots=True, frozen=True, kw_only=True)
class LabelledScore:
    trace_id: str
    span_id: str
    good: bool
    note: str | None
    score: float | None
    """It is None where the criterion found that it does not apply."""
    explanation: str | None
    failed_before: bool | None
    """The verdict that is stored from other settings or another judge, if there is one."""

    def fails(self, threshold: float) -> bool:
        return self.score is not None and self.score < threshold


@dataclass(slots=True, kw_only=True)
class Baseline:
    """One criterion's scores."""

    name: str
    settings: CriterionConfig
    range: tuple[float, float]
    threshold: float | None
    count: int = 0
    weights: dict[float, float] = field(default_factory=dict)
    """For each score, the invocations that it stands for: the sum of 1 / probability."""
    good: Counter[float] = field(default_factory=Counter)
    bad: Counter[float] = field(default_factory=Counter)
    """The scores of invocations that people's marks show to be good, and bad."""
    left_out: int = 0
    """Scores given under other settings or by another judge, which are on another scale."""
    unscored: Counter[Reason] = field(default_factory=Counter)
    labelled: int = 0
    compared: list[LabelledScore] = field(default_factory=list)
    """The labelled invocations that the criterion could evaluate."""

    def add(self, score: float, weight: float, count: int = 1) -> None:
        self.count += count
        self.weights[score] = self.weights.get(score, 0.0) + weight

    def failure_rate(self, threshold: float) -> float:
        return sum(weight for score, weight in self.weights.items() if score < threshold) / sum(self.weights.values())

    def quantile(self, share: float) -> float:
        """The highest score that has at most this share of traffic below it."""
        scores = sorted(self.weights)
        allowed = (share + _ROUNDING) * sum(self.weights.values())
        below = accumulate((self.weights[score] for score in scores), initial=0.0)
        return max(score for score, weight in zip(scores, below, strict=False) if weight <= allowed)

    def histogram(self, bins: int = 10) -> list[float]:
        """The share of traffic in each equal part of the range."""
        (low, high), total, shares = self.range, sum(self.weights.values()), [0.0] * bins
        for score, weight in self.weights.items():
            position = int((score - low) / (high - low) * bins + _ROUNDING)
            shares[min(max(position, 0), bins - 1)] += weight / total
        return shares

    def agreement(self, threshold: float) -> tuple[int, int]:
        """How many bad invocations the threshold fails, and how many good ones."""
        caught = sum(count for score, count in self.bad.items() if score < threshold)
        return caught, sum(count for score, count in self.good.items() if score < threshold)


@dataclass(slots=True, frozen=True)
class Proposal:
    baseline: Baseline
    threshold: float | None
    """None when the evidence supports no threshold, and the present one stands."""
    note: str | None = None

    @property
    def tried_threshold(self) -> float | None:
        """Labels are held against the configured threshold, or against the proposed one if there is none."""
        return self.threshold if self.baseline.threshold is None else self.baseline.threshold

    @property
    def disagreements(self) -> list[LabelledScore]:
        threshold = self.tried_threshold
        return [each for each in self.baseline.compared if threshold is not None and each.fails(threshold) == each.good]

    def precision_and_recall(self) -> tuple[float | None, float | None]:
        """Both are of finding the bad invocations among the labelled ones."""
        if (threshold := self.tried_threshold) is None:
            return None, None
        failed = [each for each in self.baseline.compared if each.fails(threshold)]
        caught, bad = sum(not each.good for each in failed), sum(not each.good for each in self.baseline.compared)
        return caught / len(failed) if failed else None, caught / bad if bad else None

    @property
    def settings(self) -> CriterionConfig:
        threshold = self.baseline.threshold if self.threshold is None else self.threshold
        return self.baseline.settings.model_copy(update={"threshold": threshold})


def for_failure_rate(baseline: Baseline, rate: float) -> Proposal:
    """The strictest threshold that fails at most this share of traffic like the baseline."""
    if not baseline.count:
        return Proposal(baseline, None, "It has no scores.")
    passing = baseline.quantile(rate)
    if passing <= baseline.range[0]:
        share = baseline.weights[passing] / sum(baseline.weights.values())
        note = f"{share:.1%} of the baseline has the lowest possible score, so only a threshold that nothing can fail"
        return Proposal(baseline, None, f"{note} would meet the rate.")
    failing = max((score for score in baseline.weights if score < passing), default=baseline.range[0])
    few = f"About {FEW / rate:,.0f} scores are needed to place it well." if rate else None
    return Proposal(baseline, _short_decimal(failing, passing), few if baseline.count * rate < FEW else None)


def from_marks(baseline: Baseline) -> Proposal:
    """The threshold with the best balanced accuracy, which does not depend on how many of each kind were marked."""
    good, bad = baseline.good.total(), baseline.bad.total()
    if not good or not bad:
        note = f"Its labels show {good} good and {bad} bad invocations, and it takes some of each."
        return Proposal(baseline, None, note)

    def merit(threshold: float) -> tuple[int, float]:
        caught, false_alarms = baseline.agreement(threshold)
        change = 0.0 if baseline.threshold is None else abs(threshold - baseline.threshold)
        return caught * good - false_alarms * bad, -change

    scores = sorted(baseline.good + baseline.bad)
    candidates = [_short_decimal(lower, (lower + upper) / 2) for lower, upper in pairwise(scores)]
    best = max([*candidates, scores[0] if baseline.threshold is None else baseline.threshold], key=merit)
    if merit(best)[0] <= 0:
        return Proposal(baseline, None, "No threshold agrees with the labels better than chance.")
    few = f"It rests on fewer than {FEW} labels of one kind." if min(good, bad) < FEW else None
    return Proposal(baseline, best, few)


def _short_decimal(above: float, at_most: float) -> float:
    """Rounded down as far as it can be without changing which scores fail."""
    for places in range(2, 10):
        value = float(Decimal(repr(at_most)).quantize(Decimal(10) ** -places, ROUND_FLOOR))
        if value > above:
            return value
    return at_most

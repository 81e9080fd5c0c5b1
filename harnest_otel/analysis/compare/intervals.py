"""A weighted mean over conversations, and an interval for the difference of two that holds at every sample size.

It is the one-sided asymptotic confidence sequence of Waudby-Smith et al., "Time-uniform central limit theory".
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from math import log, sqrt
from typing import Self

_TIGHTEST_AT = 300
"""The number of units a side at which the interval is as narrow as it can be made."""


@dataclass(slots=True, frozen=True)
class Mean:
    value: float
    variance: float
    units: float
    """The number of equally weighted, independent units that would say as much."""
    share: bool

    @classmethod
    def of(cls, units: Collection[tuple[float, float]], *, share: bool) -> Self:
        """Each unit is the sum of its weights and the weighted sum of its values. A share's values are 0 or 1."""
        total, squares = sum(weight for weight, _ in units), sum(weight * weight for weight, _ in units)
        value = sum(weighted for _, weighted in units) / total
        scatter = sum((weighted - value * weight) ** 2 for weight, weighted in units)
        count = total * total / squares
        # A sample may by chance hold no heavy unit that is far from the mean, so one such unit is assumed.
        unseen = max(value, 1 - value) if share else value
        return cls(
            value, (scatter + (max(weight for weight, _ in units) * unseen) ** 2) / (total * total), count, share
        )

    def supposing(self, value: float) -> Self:
        """It gets the variance that it would have if a share's true value were this, as in a score test."""
        if not self.share:
            return self
        value = min(1.0, value)
        change = (value * (1 - value) - self.value * (1 - self.value)) / self.units
        return replace(self, variance=max(self.variance + change, self.variance / 2))

    def grown(self, factor: float) -> Self:
        """What it would be with `factor` times the traffic."""
        return replace(self, variance=self.variance / factor, units=self.units * factor)


def interval(baseline: Mean, candidate: Mean, margin: float, alphas: tuple[float, float]) -> tuple[float, float]:
    """Bounds the candidate's mean less the baseline's. Each end is ever wrong with at most its chance in `alphas`.

    Few failures also mean little scatter, which would make a lucky sample look certain. So each end takes its variance
    from the claim that it can refute: that the two are equal, and that the candidate is worse by the margin.
    """
    difference = candidate.value - baseline.value
    pooled = baseline.value + difference * candidate.units / (baseline.units + candidate.units)
    below = _half_width(baseline.supposing(pooled), candidate.supposing(pooled), alphas[0])
    above = _half_width(baseline, candidate.supposing(max(candidate.value, baseline.value + margin)), alphas[1])
    return difference - below, difference + above


def _half_width(baseline: Mean, candidate: Mean, alpha: float) -> float:
    units = 2 / (1 / baseline.units + 1 / candidate.units)
    scaled = units * (-2 * log(2 * alpha) + log(1 - 2 * log(2 * alpha))) / _TIGHTEST_AT
    deviations = sqrt(2 * (scaled + 1) / scaled * log(1 + sqrt(scaled + 1) / (2 * alpha)))
    return deviations * sqrt(baseline.variance + candidate.variance)

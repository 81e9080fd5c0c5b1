"""Turns what screens and errors show into a probability, by its rank in the agent's recent traffic.

Only ranks are used, because no screen's scale means the same for two agents.
"""

from bisect import bisect_left
from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist

from harnest_otel.model import Invocation, Result

_NORMAL = NormalDist()
_SEPARATION = 1.5
"""How many standard deviations failures are taken to lie from the rest on the screens: an AUROC of about 0.85."""
_MEMORY = 2000
_FIRST_RANKING = 20
_REFRESH = 64


def risk_level(invocation: Invocation, screens: Sequence[Result]) -> int:
    """Steps are finest near zero, where most traffic is."""
    shortfall = sum(1 - result.score for result in screens if result.score is not None) + invocation.failed
    return round(48 * sqrt(min(4.0, max(0.0, shortfall))))


class Ranking:
    """The recent risk levels of one stream of invocations."""

    def __init__(self) -> None:
        self._counts: dict[int, float] = {}
        self._seen = 0
        self._due = _FIRST_RANKING
        self._levels: list[int] = []
        self._bands: list[tuple[float, float]] = []
        """For each level, its share of traffic and its relative risk, whose mean is 1."""
        self._gains: dict[tuple[float, float], float] = {}

    def add(self, level: int) -> None:
        self._counts[level] = self._counts.get(level, 0.0) + 1
        self._seen += 1
        if self._seen >= self._due:
            self._due += min(_REFRESH, self._seen // 4)
            self._rank()

    def probability(self, level: int, rate: float, uniform_share: float) -> float:
        """At least `rate * uniform_share`, and `rate` on average."""
        if not self._levels or not 0 < rate < 1:
            return rate
        floor = rate * uniform_share
        if (gain := self._gains.get((rate, floor))) is None:
            gain = self._gains[rate, floor] = self._gain(rate, floor)
        _, risk = self._bands[min(bisect_left(self._levels, level), len(self._levels) - 1)]
        return min(1.0, floor + gain * risk)

    def _rank(self) -> None:
        total = sum(self._counts.values())
        self._levels = sorted(self._counts)
        self._bands, self._gains = [], {}
        traffic_below = failures_below = 0.0
        for level in self._levels:
            share = self._counts[level] / total
            traffic_below += share
            failures = _NORMAL.cdf(_NORMAL.inv_cdf(traffic_below) - _SEPARATION) if level < self._levels[-1] else 1.0
            self._bands.append((share, (failures - failures_below) / share))
            failures_below = failures
        if total > _MEMORY:
            kept = _MEMORY / total
            self._counts = {level: count * kept for level, count in self._counts.items() if count > 0.2}

    def _gain(self, rate: float, floor: float) -> float:
        """What the riskiest levels cannot take, being certain already, goes to the next."""
        spare, risk_left, gain = rate - floor, 1.0, 0.0
        for share, risk in reversed(self._bands):
            gain = spare / max(risk_left, share * risk)
            if floor + gain * risk <= 1:
                break
            spare -= share * (1 - floor)
            risk_left -= share * risk
        return gain

"""Turns what screens and errors show into a probability, by its rank in the agent's recent traffic.

Only ranks are used, because no screen's scale means the same for two agents.
"""

from bisect import bisect_left
from statistics import NormalDist

_NORMAL = NormalDist()
_SEPARATION = 1.5
"""How many standard deviations failures are taken to lie from the rest on the screens: an AUROC of about 0.85."""
_MEMORY = 2000
_FIRST_RANKING = 20
_REFRESH = 64


class Ranking:
    """The recent risk levels of one stream of invocations."""

    def __init__(self) -> None:
        self._counts: dict[int, float] = {}
        self._seen = 0
        self._flagged = self._flagged_when_ranked = 0.0
        """The recent share of flagged invocations."""
        self._due = _FIRST_RANKING
        self._levels: list[int] = []
        self._bands: list[tuple[float, float]] = []
        """For each level, its share of traffic and its relative risk, whose mean is 1."""
        self._gains: dict[tuple[float, float], float] = {}

    def add(self, level: int, *, flagged: bool = False) -> None:
        """A flagged invocation is judged for certain, so it has no rank and only uses up some of the rate."""
        self._flagged += (flagged - self._flagged) / min(_MEMORY, _FIRST_RANKING + self._seen)
        if not flagged:
            self._counts[level] = self._counts.get(level, 0.0) + 1
        self._seen += 1
        if self._seen >= self._due and self._counts:
            self._due = self._seen + min(_REFRESH, self._seen // 4)
            self._rank()

    def probability(self, level: int, rate: float, uniform_share: float) -> float:
        """It is at least `rate * uniform_share`, and with the flagged invocations it averages `rate` if it can."""
        if not self._levels or not 0 < rate < 1:
            return rate
        floor, flagged = rate * uniform_share, self._flagged_when_ranked
        rate = max(floor, (rate - flagged) / (1 - flagged)) if flagged < rate else floor
        if (gain := self._gains.get((rate, floor))) is None:
            gain = self._gains[rate, floor] = self._gain(rate, floor)
        _, risk = self._bands[min(bisect_left(self._levels, level), len(self._levels) - 1)]
        return min(1.0, floor + gain * risk)

    def _rank(self) -> None:
        total = sum(self._counts.values())
        self._levels = sorted(self._counts)
        self._bands, self._gains, self._flagged_when_ranked = [], {}, self._flagged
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

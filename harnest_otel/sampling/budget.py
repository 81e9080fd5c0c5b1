"""Steers sampling so that a budget lasts its whole period.

A cap alone would leave the end of each period unsampled, and every estimate biased. So spending is held under a line
that starts at a fifth of the budget and rises evenly. Below the line nothing is held back.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import exp, sqrt

MIN_SCALE = 1e-5

_HEAD_START = 0.2
_USABLE = 0.98
"""The rest is for retries and reservations, so that the hard cap is seldom met."""
_LOOK_AHEAD = 1 / 96
_CALLS_TO_MEASURE = 20
_MAX_FAVOUR = 20.0


@dataclass(slots=True, frozen=True, kw_only=True)
class Account:
    """One budget in its current period, in dollars or in calls."""

    limit: float
    committed: float
    """What is spent, and what the waiting jobs will spend."""
    per_call: float
    start: float
    period: float


@dataclass(slots=True)
class Pacer:
    """Measures what one budget's traffic would spend unhindered, and scales it to what can be afforded."""

    scale: float = 1.0
    _last: tuple[float, Account] | None = None
    _spent: float = 0.0
    _exposure: float = 0.0
    """Recent seconds, each multiplied by the scale that then applied."""

    def update(self, account: Account, now: float) -> float:
        """Call it every few seconds. Returns the scale for the time until the next call."""
        if account.limit <= 0:
            # With nothing to share out, the cap's refusals tell the user more than an empty sample would.
            self.scale = 1.0
            return self.scale
        horizon = account.period * min(1.0, max(_LOOK_AHEAD, _CALLS_TO_MEASURE * account.per_call / account.limit))
        last, self._last = self._last, (now, account)
        if last is None and self.scale == 1:
            # Nothing was held back before, so the first seconds are not taken for the lasting pace.
            self._exposure = horizon
        if last is None or last[1].start != account.start or now <= last[0]:
            return self.scale
        affordable, spent = _affordable(account, now, horizon), account.committed - last[1].committed
        # The past fades with time, and also with spending, or a calm past would hide a burst for too long.
        kept = exp((last[0] - now) / horizon - max(0.0, spent) / affordable)
        self._spent = max(0.0, self._spent * kept + spent)
        self._exposure = self._exposure * kept + self.scale * (now - last[0])
        wanted = self._spent / self._exposure * horizon
        # A quiet moment at a small scale says little about demand, so the scale climbs step by step.
        self.scale = max(MIN_SCALE, min(1.0, 2 * self.scale, affordable / wanted if wanted else 1.0))
        return self.scale


def shares(scale: float, traffic: Mapping[int, int]) -> dict[int, float]:
    """The scale for each agent under one budget. Quiet agents, which have few scores to spare, are cut less."""
    busiest = max(traffic.values(), default=0)
    return {
        agent: min(1.0, scale * min(_MAX_FAVOUR, sqrt(max(1, busiest) / max(1, count))))
        for agent, count in traffic.items()
    }


def _affordable(account: Account, now: float, horizon: float) -> float:
    """What may be spent in the next `horizon` seconds."""
    elapsed, left = now - account.start, account.limit - account.committed
    if left < account.per_call:
        # The cap now refuses these, which is counted and shown, and the next period starts at a sound rate.
        return account.limit * horizon / account.period / 2
    reached = min(1.0, (elapsed + horizon) / account.period)
    line = account.limit * (_HEAD_START + (_USABLE - _HEAD_START) * reached)
    evenly = left * horizon / (account.period - elapsed + horizon)
    # Near the end, what is left has less than a horizon to last.
    haste = horizon / min(horizon, max(account.period - elapsed, horizon / 4))
    return max((line - account.committed) * haste, evenly / 2)

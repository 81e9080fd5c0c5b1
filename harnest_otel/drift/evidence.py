"""The sequential tests: one that raises an alarm and one that clears it.

Both are Shiryaev-Roberts statistics, read as bets. Each score adds a small stake to a capital, which is then bet on
that score at fair odds. While nothing has changed the capital cannot be expected to exceed the stakes, so if these add
up to 0.1 in a month it reaches 1 at most 0.1 times a month, however many scores the month has.
"""

from math import log

from msgspec import Struct, field

from harnest_otel.drift.baseline import DAY
from harnest_otel.drift.sums import LossSums, wilson

MONTH = 30 * DAY

_ODDS = (1.7, 3.0, 7.0, 20.0)
"""The changes that are bet on, as odds ratios."""
_SHARES = (0.36, 0.22, 0.17, 0.25)
"""Of each stake. The smallest change is the slowest to show, and no other bet helps with it."""
_OVERSHOOT = 1.7
"""The capital passes 1 by a jump, so alarms are rarer than the stakes allow: by simulation, about half as common."""
_MAX_STAKE = 0.002
_QUIET_STAKES = 50
"""The capital of a healthy series, in stakes."""
_EARLY_ENDINGS = 0.01
"""The share of lasting faults that may be taken for mended early on, so that a short outage ends soon."""
_LATE_ENDINGS = 0.02
"""How often in a month that may happen after that."""
_RECENT_SCORES = 200


class Pace(Struct, array_like=True):
    """Shares out the time that has passed among scores, evenly even when they come in bursts or out of order."""

    latest: float | None = None
    unspent: float = DAY
    """A new series starts with a day in hand."""
    share: float = 0.0

    def advance(self, time: float) -> float:
        """Returns the seconds that passed."""
        passed = 0.0
        if self.latest is None or time > self.latest:
            passed = 0.0 if self.latest is None else min(time - self.latest, 3 * DAY)
            self.latest = time
        self.unspent += passed
        self.share = max(self.unspent / 100, 1e-3)
        self.unspent -= self.unspent / 100
        return passed


class Scale(Struct, array_like=True):
    """Divides sampling weights by the heaviest of late, so that bets stay in proportion whatever the sampler does.

    The heaviest fades with the traffic that later scores stand for, not with their number: a run of light, risky
    scores must not pass for all traffic.
    """

    heaviest: float = 0.0

    def relative(self, weight: float) -> float:
        heaviest = self.heaviest or weight
        if weight == heaviest:
            self.heaviest = weight
            return 1.0
        weight = min(weight, 100 * heaviest)
        self.heaviest = max(weight, heaviest - weight / 4)
        return min(2.0, weight / heaviest)


class Worsening(Struct, array_like=True):
    """Bets that the mean loss is above a reference."""

    capitals: list[float] = field(default_factory=lambda: [0.0] * len(_ODDS))
    bets: list[float] = []
    reference: float = 0.0
    stake: float = 0.0

    def aim(self, reference: float) -> None:
        self.reference = reference
        self.bets = [(odds - 1) / (1 + (odds - 1) * reference) for odds in _ODDS]

    def update(self, loss: float, weight: float, false_alarms: float) -> bool:
        """`false_alarms` is this score's share of those allowed. True when the alarm is due."""
        self.stake = min(_MAX_STAKE, false_alarms * _OVERSHOOT)
        stake, excess = self.stake, weight * (loss - self.reference)
        capitals = self.capitals = self.capitals.copy()
        for index, bet in enumerate(self.bets):
            capitals[index] = (capitals[index] + stake * _SHARES[index]) * (1 + bet * excess)
            if capitals[index] < 0:
                capitals[index] = 0.0
        return sum(capitals) >= 1

    @property
    def evidence(self) -> float:
        """From 0 to 1, on a logarithmic scale."""
        quiet, capital = self.stake * _QUIET_STAKES, sum(self.capitals)
        return min(1.0, 1 - log(capital) / log(quiet)) if capital > quiet > 0 else 0.0


class Recovery(Struct, array_like=True):
    """Bets that the mean loss is back to normal, against its being still as bad as lately."""

    normal: float
    still_bad: float = 1.0
    capital: float = 0.0
    stake: float = 0.0
    lately: LossSums = field(default_factory=LossSums)
    """The latest scores of the fault. They follow a fault that has eased, so that it does not pass for mended."""
    pending: LossSums = field(default_factory=LossSums)
    """The scores since then, which may be those of the recovery."""
    scores: int = 0

    def begin(self, fault: LossSums) -> None:
        self.lately = LossSums()
        self.lately.merge(fault)
        self._aim()

    def update(self, loss: float, weight: float, seconds: float) -> None:
        self.scores += 1
        early = _EARLY_ENDINGS * 100 / (100 + self.scores) ** 2 if self.still_bad - self.normal > 0.15 else 0.0
        self.stake = min(_MAX_STAKE, early + _LATE_ENDINGS * seconds / MONTH)
        bet = (self.still_bad - self.normal) / (self.still_bad * (1 - self.still_bad))
        self.capital = min(1.0, (self.capital + self.stake) * max(0.0, 1 + bet * weight * (self.still_bad - loss)))
        self.pending.add(loss, weight)
        if loss > self.still_bad and not self.under_way:
            memory = max(_RECENT_SCORES, 20 / max(self.still_bad, 1e-3))
            self.lately.merge(self.pending, min(1.0, memory / max(1.0, self.lately.count + self.pending.count)))
            self.pending = LossSums()
            self._aim()

    @property
    def complete(self) -> bool:
        return self.capital >= 1

    @property
    def under_way(self) -> bool:
        return self.capital > self.stake * _QUIET_STAKES

    @property
    def well_under_way(self) -> bool:
        """The capital is far enough on to be worth telling people of."""
        return self.under_way and self.capital > (self.stake * _QUIET_STAKES) ** 0.7

    def _aim(self) -> None:
        normal, lately = self.normal, self.lately
        # The first scores of an incident were picked for being bad, so they are trusted less.
        level = wilson(lately.mean, lately.size / lately.dispersion, -1.25 if self.scores > 50 else -2.0)
        least = normal + 0.3 * min(normal, 1 - normal)
        # The daily cycle alone can take a mild fault much of the way back to normal.
        left = min(0.9, max(0.5, 0.1 * level / normal))
        self.still_bad = max(least, min(normal + left * (level - normal), (1 + normal) / 2))

"""What is normal for a series. It keeps learning, but late enough that a change is tested before it is absorbed."""

from math import ceil, log, sqrt

from msgspec import Struct, field

from harnest_otel.drift.sums import LossSums, wilson

HOUR = 3600
DAY = 24 * HOUR
WARM_SCORES = 2000
TAIL_SHARE = 0.05

BATCH = 16
FIRST_SCORES = 32
_MAX_LAG = 1000
_MAX_WAITING = 80
_HALF_LIFE = 7 * DAY
_MIN_MEMORY = 10_000
_DAILY_FADING = 0.85
_CYCLE_FAILURES = 40
"""Failures a day at which half of the allowance for a daily cycle is needed. With fewer, the cycle is lost in noise."""
_STEP = 1.02
_NEGATIVE = -1100
"""The steps below this one mirror those above it, and hold negative values."""


class ScoreBatch(Struct, array_like=True):
    """Scores that wait to be learnt."""

    sums: LossSums = field(default_factory=LossSums)
    seconds: float = 0.0
    hour: int = 0
    values: dict[int, float] = {}
    """For measurements, the weight in each step of a logarithmic scale."""

    def add_value(self, value: float, weight: float) -> None:
        step = ceil(log(min(max(abs(value), 1e-9), 1e9), _STEP))
        if value < 0:
            step = 2 * _NEGATIVE - step
        self.values[step] = self.values.get(step, 0.0) + weight

    def merge(self, other: "ScoreBatch", kept: float = 1.0) -> None:
        self.sums.merge(other.sums, kept)
        self.seconds = self.seconds * kept + other.seconds
        self.hour = other.hour
        if kept < 1:
            self.values = {step: weight * kept for step, weight in self.values.items() if weight > 1e-3}
        for step, weight in other.values.items():
            self.values[step] = self.values.get(step, 0.0) + weight


class SeriesBaseline(Struct, array_like=True):
    learnt: ScoreBatch = field(default_factory=ScoreBatch)
    waiting: list[ScoreBatch] = []
    this_hour: LossSums = field(default_factory=LossSums)
    hours: dict[int, LossSums] = {}
    """By hour of the day, up to the last whole hour."""
    unfaded: float = 1.0

    @property
    def scores(self) -> int:
        return round(self.learnt.sums.count + sum(batch.sums.count for batch in self.waiting))

    @property
    def seconds(self) -> float:
        return self.learnt.seconds + sum(batch.seconds for batch in self.waiting)

    @property
    def usable(self) -> bool:
        return self.learnt.sums.count >= FIRST_SCORES

    @property
    def mean(self) -> float:
        return TAIL_SHARE if self.learnt.values else self.learnt.sums.mean

    def offer(self, batch: ScoreBatch, *, hold: bool) -> None:
        """With `hold`, a change is suspected and nothing is learnt for now."""
        self.waiting.append(batch)
        behind = sum(each.sums.count for each in self.waiting)
        while not hold and self.waiting:
            behind -= self.waiting[0].sums.count
            if self.usable and behind < min(_MAX_LAG, BATCH + self.learnt.sums.count / 8):
                break
            self.learn(self.waiting.pop(0))
        if len(self.waiting) > _MAX_WAITING:
            self.waiting[0].merge(self.waiting.pop(1))

    def drop_latest(self, scores: int) -> None:
        """Never learns the scores of a change. Earlier ones stay, or a baseline that is too low could never rise."""
        while self.waiting and scores > 0:
            scores -= round(self.waiting.pop().sums.count)

    def learn(self, batch: ScoreBatch) -> None:
        if batch.hour > self.learnt.hour:
            self.hours.setdefault(self.learnt.hour % 24, LossSums()).merge(self.this_hour, _DAILY_FADING)
            self.this_hour = LossSums()
        batch.hour = max(batch.hour, self.learnt.hour)
        self.this_hour.merge(batch.sums)
        if self.learnt.sums.count > _MIN_MEMORY:
            self.unfaded *= 0.5 ** (batch.seconds / _HALF_LIFE)
        # Fading touches every step of the scale, so it is saved up.
        kept, self.unfaded = (max(0.5, self.unfaded), 1.0) if self.unfaded < 0.99 else (1.0, self.unfaded)
        self.learnt.merge(batch, kept)

    def bound(self) -> float:
        """The mean loss, plus what the baseline's own size leaves in doubt."""
        sums = self.learnt.sums
        return wilson(self.mean, sums.size / sums.dispersion, 1.0)

    def reference(self, hour: int, swing: float) -> float:
        """The highest mean loss that is no change. A daily cycle may add the share `swing` to the mean."""
        sums = self.learnt.sums
        failures = sums.size * self.mean * DAY / max(1.0, self.learnt.seconds)
        swing *= failures / (failures + _CYCLE_FAILURES) * sqrt(sums.dispersion)
        # A baseline of the last few minutes is at the same point of the cycle as we are.
        swing *= min(1.0, 0.4 + self.seconds / (8 * HOUR))
        highest = widened(self.bound(), swing)
        around = [usual for near in (-1, 0, 1) if (usual := self.hours.get((hour + near) % 24)) and usual.w]
        if len(around) == 3 and not self.learnt.values:
            # Hours that are known to be calm need less room, or a fault could hide in them all night.
            calm = widened(max(wilson(usual.mean, usual.size, 3.0) for usual in around), swing)
            highest = min(highest, max(calm, self.bound()))
        for usual in (self.hours.get(hour % 24), self.hours.get((hour + 1) % 24)):
            if usual and usual.w:
                highest = max(highest, widened(wilson(usual.mean, usual.size, -3.0), swing / 2))
        return min(highest, 0.999)

    def percentile(self) -> float:
        """The 95th, rounded up by one to two steps so that a constant value never lies on the edge."""
        above = TAIL_SHARE * sum(self.learnt.values.values())
        for step in sorted(self.learnt.values, reverse=True):
            if (above := above - self.learnt.values[step]) < 0:
                break
        return _STEP ** (step + 1) if step > _NEGATIVE else -(_STEP ** (2 * _NEGATIVE - step - 2))


def widened(mean: float, swing: float) -> float:
    return mean + swing * min(mean, 1 - mean)

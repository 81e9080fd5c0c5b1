"""A series' past, by slice, in little space: the latest scores one by one, older ones in ever longer stretches."""

from msgspec import Struct, field

from harnest_otel.drift.sums import LossSums
from harnest_otel.model.drift import OF_THE_AGENT

_LATEST = 32
_MAX_STRETCHES = 20
_MAX_SLICES = 64


class Point(Struct, array_like=True, frozen=True, gc=False):
    time: float
    loss: float
    weight: float
    """As the detector weighs it."""
    traffic: float
    """The invocations that it stands for."""
    slices: tuple[str, ...]


Totals = list[float]
"""Weight, weighted loss, traffic, and the traffic's loss. The first two are for tests, the last two for people."""


class Stretch(Struct, array_like=True):
    start: float
    sums: LossSums = field(default_factory=LossSums)
    whole: Totals = field(default_factory=lambda: [0.0] * 4)
    slices: dict[str, Totals] = {}
    overflowed: bool = False
    """It had more slices than are kept, so a missing one was not necessarily absent."""

    @classmethod
    def of(cls, points: list[Point]) -> "Stretch":
        stretch = cls(min(point.time for point in points))
        kinds: dict[tuple[str, ...], Totals] = {}
        for point in points:
            loss, weight, traffic, slices = point.loss, point.weight, point.traffic, point.slices
            stretch.sums.add(loss, weight)
            if (totals := kinds.get(slices)) is None:
                totals = kinds[slices] = [0.0] * 4
            totals[0] += weight
            totals[1] += weight * loss
            totals[2] += traffic
            totals[3] += traffic * loss
        for slices, totals in kinds.items():
            _add(stretch.whole, totals)
            for name in slices:
                stretch._add_slice(name, totals)
        stretch._trim()
        return stretch

    def merge(self, later: "Stretch") -> None:
        self.sums.merge(later.sums)
        _add(self.whole, later.whole)
        self.overflowed |= later.overflowed
        for name, totals in later.slices.items():
            self._add_slice(name, totals)
        self._trim()

    def _add_slice(self, name: str, totals: Totals) -> None:
        if (own := self.slices.get(name)) is None:
            self.slices[name] = totals.copy()
        else:
            _add(own, totals)

    def _trim(self) -> None:
        if len(self.slices) > _MAX_SLICES:
            largest = sorted(self.slices.items(), key=_importance, reverse=True)
            self.slices, self.overflowed = dict(largest[:_MAX_SLICES]), True


class History(Struct, array_like=True):
    stretches: list[Stretch] = []
    latest: list[Point] = []
    since_onset: int = 0
    """During an alarm, the scores since the change began. No stretch spans that moment, so it stays sharp."""

    def add(self, point: Point) -> None:
        self.latest.append(point)
        if self.since_onset:
            self.since_onset += 1
        if len(self.latest) == 2 * _LATEST:
            before_onset = len(self.latest) - self.since_onset
            length = before_onset if 0 < before_onset < _LATEST else _LATEST
            self.stretches.append(Stretch.of(self.latest[:length]))
            del self.latest[:length]
            if len(self.stretches) > _MAX_STRETCHES:
                self._shorten()

    def timeline(self) -> list[Stretch]:
        return [*self.stretches, *(Stretch.of([point]) for point in self.latest)]

    def before(self, time: float) -> "History":
        """Leaves out the last stretch before that time too, since it may reach past it."""
        stretches = [each for each in self.stretches if each.start < time]
        latest = [each for each in self.latest if each.time < time]
        return History(stretches, latest) if latest else History(stretches[:-1] or stretches)

    def forget_before(self, time: float) -> None:
        self.stretches = [each for each in self.stretches if each.start >= time]

    def _shorten(self) -> None:
        """Joins the neighbours that are shortest for their age, or lets the oldest go."""
        counts = [stretch.sums.count for stretch in self.stretches]
        age, best, shortest = float(len(self.latest)), 0, float("inf")
        for index in range(len(counts) - 2, -1, -1):
            length = (counts[index] + counts[index + 1]) / age
            age += counts[index + 1]
            if length <= shortest and age != self.since_onset:
                best, shortest = index, length
        if age > 30_000:
            del self.stretches[0]
        else:
            self.stretches[best].merge(self.stretches.pop(best + 1))


def _importance(item: tuple[str, Totals]) -> float:
    """Thousands of tenants must not push out the first traffic of a release."""
    name, (weight, loss, *_) = item
    return (weight + 10 * loss) * (20 if name.partition("=")[0] in OF_THE_AGENT else 1)


def _add(totals: Totals, more: Totals) -> None:
    totals[0] += more[0]
    totals[1] += more[1]
    totals[2] += more[2]
    totals[3] += more[3]

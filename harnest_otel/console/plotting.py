"""A chart's geometry. Both axes run from 0 to 100, so that the page can stretch it to any size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from math import ceil, floor, log10

from harnest_otel.console.views.basics import moment

_DAY = 86400
_TICK_SECONDS = (10, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, *(_DAY * n for n in (1, 2, 7, 14, 30, 90)))
_MOST_TICKS = 5

Values = Sequence[float | None]


@dataclass(slots=True, frozen=True)
class ChartSeries:
    """One value for each step. None leaves a gap. `style` is a class in the style sheet."""

    label: str
    style: str
    values: Values
    bars: bool = False
    intervals: Sequence[tuple[float, float] | None] = ()


@dataclass(slots=True, kw_only=True)
class Chart:
    starts: Sequence[datetime]
    step: int
    series: Sequence[ChartSeries]
    show: Callable[[float | None], str]
    least_top: float = 0
    bounds: tuple[float, float] | None = None
    """A fixed axis."""
    ceiling: float = float("inf")
    reference: tuple[str, float] | None = None
    """A labelled level."""
    shaded: Sequence[tuple[datetime, datetime | None]] = ()
    _low: float = field(init=False)
    _high: float = field(init=False)

    def __post_init__(self) -> None:
        reach = [self.least_top, self.reference[1] if self.reference else 0]
        for each in self.series:
            reach += [value for value in each.values if value is not None]
            # The odd step with few scores has a wide interval, which must not flatten the rest.
            highs = sorted(pair[1] for pair in each.intervals if pair)
            reach += highs[: len(highs) - len(highs) // 10]
        self._low, self._high = self.bounds or (0, min(self.ceiling, _round_up(max(reach))))

    @property
    def empty(self) -> bool:
        return all(value is None for each in self.series for value in each.values)

    @property
    def width(self) -> float:
        """Of one step."""
        return round(100 / len(self.starts), 3)

    def x(self, at: datetime | None) -> float:
        share = (at - self.starts[0]).total_seconds() / self.step / len(self.starts) if at else 1
        return round(100 * min(1, max(0, share)), 2)

    def y(self, value: float) -> float:
        return round(100 * (1 - min(1.0, max(0.0, (value - self._low) / (self._high - self._low)))), 1)

    def levels(self) -> list[tuple[float, str]]:
        return [(self.y(each), self.show(each)) for each in (self._low, (self._low + self._high) / 2, self._high)]

    def times(self) -> list[tuple[float, str]]:
        first, length = int(self.starts[0].timestamp()), self.step * len(self.starts)
        every = next((each for each in _TICK_SECONDS if length / each <= _MOST_TICKS), length)
        ticks = map(moment, range(ceil(first / every) * every, first + length, every))
        return [(self.x(at), _clock(at, every)) for at in ticks if self.x(at) < 95]

    def outline(self, series: ChartSeries) -> str:
        """An SVG path."""
        if not series.bars:
            return "".join(f"M{'L'.join(self._points(run))}" for run in _runs(series.values))
        width = self.width
        return "".join(
            f"M{(index + 0.12) * width:.2f} 100V{min(98.5, self.y(value))}h{0.76 * width:.2f}V100z"
            for index, value in enumerate(series.values)
            if value
        )

    def band(self, series: ChartSeries) -> str:
        lows, highs = ([pair[end] if pair else None for pair in series.intervals] for end in (0, 1))
        return "".join(
            f"M{'L'.join([*self._points(high), *reversed(self._points(low))])}z"
            for low, high in zip(_runs(lows), _runs(highs), strict=True)
        )

    def readings(self) -> Iterator[tuple[float, str]]:
        """What is shown while the pointer is over a step."""
        for index, start in enumerate(self.starts):
            parts = []
            for each in self.series:
                if (value := each.values[index]) is not None:
                    pair = each.intervals[index] if each.intervals else None
                    interval = f" ({self.show(pair[0])} to {self.show(pair[1])})" if pair else ""
                    parts.append(f"{each.label} {self.show(value)}{interval}")
            if parts:
                day = f"{_clock(start, _DAY)} " if self.step < _DAY < self.step * len(self.starts) else ""
                yield self.x(start), f"{day}{_clock(start, self.step)}  {', '.join(parts)}"

    def _points(self, run: list[tuple[int, float]]) -> list[str]:
        """Carried on to the edges of its first and last step, so that a lone value shows."""
        points = [run[0], *((index + 0.5, value) for index, value in run), (run[-1][0] + 1, run[-1][1])]
        return [f"{position * self.width:.2f} {self.y(value)}" for position, value in points]


def _runs(values: Values) -> Iterator[list[tuple[int, float]]]:
    known = [(index, value) for index, value in enumerate(values) if value is not None]
    for _, run in groupby(enumerate(known), lambda each: each[1][0] - each[0]):
        yield [point for _, point in run]


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    if value <= 0:
        return 1
    unit = 10.0 ** floor(log10(value))
    return next(unit * each for each in (1, 2, 3, 4, 6, 8, 10) if unit * each >= value * (1 - 1e-9))


def _clock(at: datetime, precision: int) -> str:
    return f"{at.day} {at:%b}" if precision >= _DAY else f"{at:%H:%M}" if precision >= 60 else f"{at:%H:%M:%S}"

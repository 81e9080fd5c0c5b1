"""Stretches of time, and the counts in them, read from the rollups."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from math import ceil

from harnest_otel.model.tally import Sheet
from harnest_otel.store import browsing, totals
from harnest_otel.store.database import Transaction

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_MOST_STEPS = 60


class Period(StrEnum):
    MINUTES_5 = "5m"
    HOUR = "1h"
    HOURS_6 = "6h"
    DAY = "24h"
    WEEK = "7d"
    DAYS_30 = "30d"
    DAYS_90 = "90d"


# The length, then the width of the rollups and the step of a chart: in detail, and in outline.
_SHAPES = {
    Period.MINUTES_5: (5 * _MINUTE, (10, 10), (10, 10)),
    Period.HOUR: (_HOUR, (10, _MINUTE), (300, 300)),
    Period.HOURS_6: (6 * _HOUR, (300, 600), (300, 900)),
    Period.DAY: (_DAY, (300, 1800), (_HOUR, _HOUR)),
    Period.WEEK: (7 * _DAY, (_HOUR, 3 * _HOUR), (_DAY, _DAY)),
    Period.DAYS_30: (30 * _DAY, (_DAY, _DAY), (_DAY, _DAY)),
    Period.DAYS_90: (90 * _DAY, (_DAY, 2 * _DAY), (_DAY, 3 * _DAY)),
}


@dataclass(slots=True, frozen=True)
class Window:
    start: int
    end: float
    width: int
    """Of the rollups that are read."""
    step: int

    @classmethod
    def of(cls, period: Period, now: float, *, outline: bool = False) -> "Window":
        """An outline is cheaper to read. It starts at the same time, so its totals are the same."""
        length, fine, coarse = _SHAPES[period]
        return cls((int(now) // coarse[0] + 1) * coarse[0] - length, now, *(coarse if outline else fine))

    @classmethod
    def covering(cls, start: float, end: float, now: float) -> "Window":
        """In the finest rollups that are still kept."""
        kept = (width for width in totals.ROLLUP_WIDTHS if now - start < width * (totals.ROLLUPS_KEPT - 1))
        width = next(kept, totals.ROLLUP_WIDTHS[-1])
        first = int(start) // width * width
        end = max(end, first + width)  # A chart needs two steps.
        return cls(first, end, width, width * max(1, ceil((end - first) / width / _MOST_STEPS)))

    def read(self, transaction: Transaction, agent_id: int) -> dict[int, Sheet]:
        """The counts of each step, by its start. A step with no traffic has an empty sheet."""
        steps = {at: Sheet() for at in range(self.start, int(self.end) + 1, self.step)}
        for at, _, sheet in totals.history(transaction, self.width, self.start, agent_id):
            if (step := steps.get(at - (at - self.start) % self.step)) is not None:
                _add(step, sheet)
        return steps


def fitting_period(transaction: Transaction, agent_id: int | None = None) -> Period:
    """The shortest that shows all traffic, up to a day, or that reaches back to the latest traffic."""
    now = transaction.now
    first, last = browsing.first_seen(transaction, agent_id), browsing.last_seen(transaction, agent_id)
    reach = min(max(first or now, Window.of(Period.DAY, now).start), last or now)
    return next((period for period in Period if Window.of(period, now).start <= reach), Period.DAYS_90)


def summed(sheets: Iterable[Sheet]) -> Sheet:
    whole = Sheet()
    for sheet in sheets:
        _add(whole, sheet)
    return whole


def _add(whole: Sheet, part: Sheet) -> None:
    for row in part.series.values():
        whole.row(row.family, row.labels, len(row.values)).add(row.values)

"""Stretches of time, and the counts in them, read from the rollups."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from math import ceil

from harnest_otel.console.views.cures import OTHER_VERSION
from harnest_otel.model.tally import VERSIONED, Counts, Family, Series
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import totals
from harnest_otel.store.records import browsing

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
        """An outline is cheaper to read. Both start at the same time, which is at least the period's length ago."""
        length, fine, coarse = _SHAPES[period]
        return cls((int(now) - length) // coarse[0] * coarse[0], now, *(coarse if outline else fine))

    @classmethod
    def covering(cls, start: float, end: float, now: float) -> "Window":
        """In the finest rollups that are still kept."""
        kept = (width for width in totals.ROLLUP_WIDTHS if now - start < width * (totals.ROLLUPS_KEPT - 1))
        width = next(kept, totals.ROLLUP_WIDTHS[-1])
        first = int(start) // width * width
        end = max(end, first + width)  # A chart needs two steps.
        return cls(first, end, width, width * max(1, ceil((end - first) / width / _MOST_STEPS)))

    def read(self, transaction: Transaction, agent_id: int, versions: Mapping[str, Set[str]]) -> dict[int, Counts]:
        """The counts of each step, by its start, with the results of these versions of each criterion."""
        steps = {at: Counts() for at in range(self.start, int(self.end) + 1, self.step)}
        rollups = totals.history(transaction, self.width, self.start, agent_id)
        # Step by step: holding every rollup at once sets off full garbage collections, which triple a page's time.
        for start, own in groupby(rollups, lambda each: each[0] - (each[0] - self.start) % self.step):
            if start not in steps:
                break
            steps[start] = _of_versions(summed([counts for _, _, counts in own]), versions)
        return steps


def _of_versions(counts: Counts, versions: Mapping[str, Set[str]]) -> Counts:
    """Drops the version from the labels. Of another version's results, only their number stays."""
    chosen = Counts({key: row for key, row in counts.series.items() if row.family not in VERSIONED})
    for row in counts.series.values():
        if row.family not in VERSIONED:
            continue
        if row.labels[-1] in versions.get(row.labels[0], ()):
            chosen.row(row.family, row.labels[:-1], len(row.values)).add(row.values)
        elif row.family is Family.EVALUATION:
            chosen.count(row.family, (row.labels[0], "", OTHER_VERSION), row.values[0])
    return chosen


def fitting_period(transaction: Transaction, agent_id: int | None = None) -> Period:
    """The shortest that shows all traffic, up to a day, or that reaches back to the latest traffic."""
    now = transaction.now
    first, last = browsing.first_seen(transaction, agent_id), browsing.last_seen(transaction, agent_id)
    reach = min(max(first or now, Window.of(Period.DAY, now).start), last or now)
    return next((period for period in Period if Window.of(period, now).start <= reach), Period.DAYS_90)


def summed(parts: Collection[Counts]) -> Counts:
    """It may be one of the parts, so nothing is to be added to it."""
    if len(parts) == 1:
        return next(iter(parts))
    rows = defaultdict(list)
    for counts in parts:
        for key, row in counts.series.items():
            rows[key].append(row.values)
    return Counts({key: Series(*key, list(map(sum, zip(*values, strict=True)))) for key, values in rows.items()})

"""What the places in a stored series' values mean.

Every blob of counts carries the layout that it was written in, so a release may change a histogram's buckets or add a
sum, and still read the counts that are there.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec

from harnest_otel.model import tally
from harnest_otel.model.tally import Family, Series


@dataclass(slots=True)
class Layout:
    """The upper bounds of each kind of histogram, and how many values the other wide series have."""

    invocation: Sequence[float]
    call: Sequence[float]
    lateness: Sequence[float]
    score: Sequence[float]
    """For a range of 0 to 1."""
    unbounded_score: Sequence[float]
    usage: int
    sums: int

    def bounds(self, series: Series) -> Sequence[float] | None:
        """Returns None for a series that is no histogram."""
        match series.family:
            case Family.INVOCATION:
                return self.invocation
            case Family.TOOL_DURATION | Family.MODEL_DURATION | Family.JUDGE_DURATION:
                return self.call
            case Family.LATENESS:
                return self.lateness
            case Family.SCORE:
                return self.score if series.labels[1] else self.unbounded_score
        return None


_TODAY = Layout(
    tally.INVOCATION_BOUNDS,
    tally.CALL_BOUNDS,
    tally.LATENESS_BOUNDS,
    tally.score_bounds("0", "1"),
    tally.UNBOUNDED_SCORE_BOUNDS,
    len(tally.Usage),
    len(tally.Sums),
)
# These stay JSON, since comparing bytes is all that reading usually takes.
TODAY = msgspec.Raw(msgspec.json.encode(_TODAY))
RELEASE_1 = msgspec.Raw(
    b'{"invocation":[0.1,0.2,0.4,0.8,1.6,3.2,6.4,12.8,25.6,51.2,102.4,204.8,409.6],'
    b'"call":[0.01,0.02,0.04,0.08,0.16,0.32,0.64,1.28,2.56,5.12,10.24,20.48,40.96,81.92],'
    b'"lateness":[1.0,5.0,15.0,60.0,300.0,900.0,3600.0],'
    b'"score":[0.0,0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9,1.0],'
    b'"unbounded_score":[1.0,4.0,16.0,64.0,256.0,1024.0,4096.0,16384.0,65536.0,262144.0,1048576.0],'
    b'"usage":6,"sums":9}'
)


def is_histogram(series: Series) -> bool:
    return _TODAY.bounds(series) is not None


def bring_up_to_date(stored: Iterable[Series], written_in: msgspec.Raw) -> None:
    """Lays the values out as today. A bound that both layouts have keeps its exact cumulative count."""
    if written_in == TODAY:
        return
    then = msgspec.json.decode(written_in, type=Layout)
    widths = {Family.USAGE: _TODAY.usage, Family.JUDGE_USAGE: _TODAY.usage, Family.ESTIMATE: _TODAY.sums}
    for series in stored:
        old, new = then.bounds(series), _TODAY.bounds(series)
        if old is None or new is None:
            series.values += [0.0] * (widths.get(series.family, 1) - len(series.values))
            continue
        total, *counts = series.values
        series.values = [total] + [0.0] * (len(new) + 1)
        for bound, count in zip([*old, float("inf")], counts, strict=True):
            series.values[1 + bisect_left(new, bound)] += count

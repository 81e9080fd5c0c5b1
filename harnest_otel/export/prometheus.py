"""Stored totals as Prometheus metric families."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client.core import Exemplar, Metric
from prometheus_client.utils import floatToGoString

from harnest_otel.export.series import AGENT_LABELS, LEVELS, TOTALS, Level, Total
from harnest_otel.model.tally import Counts, Family, Series, score_bounds

Labels = tuple[str, ...]


@dataclass(slots=True, eq=False)
class Snapshot:
    """A collector of what the store held at one moment."""

    slots: Sequence[tuple[Labels, Counts]] = ()
    """Each with its agent's labels, which are empty for the evaluator's own counts."""
    levels: dict[Level, list[tuple[Labels, float]]] = field(default_factory=lambda: defaultdict(list))
    zero_if_born_after: float = float("inf")

    def collect(self) -> Iterator[Metric]:
        by_family: dict[Family, list[tuple[Labels, Series]]] = defaultdict(list)
        for agent, counts in self.slots:
            for row in _current(counts):
                unseen = row.born_at > self.zero_if_born_after
                by_family[row.family].append(
                    (agent, Series(row.family, row.labels, [0] * len(row.values)) if unseen else row)
                )
        for total in TOTALS:
            if rows := by_family[total.family]:
                yield _total(total, rows)
        for level in LEVELS:
            if samples := self.levels.get(level):
                gauge = Metric(level.name, level.meaning, "gauge")
                for labels, value in samples:
                    gauge.add_sample(level.name, _named(level, labels), value)
                yield gauge


def _current(counts: Counts) -> Iterable[Series]:
    """A criterion whose metric was swapped has had two ranges, and one name can have only one set of buckets."""
    scores = sorted(counts.of(Family.SCORE), key=lambda row: row.updated_at)
    latest = {row.labels[0]: row for row in scores}
    return [*(row for row in counts.series.values() if row.family is not Family.SCORE), *latest.values()]


def _total(total: Total, rows: Iterable[tuple[Labels, Series]]) -> Metric:
    metric = Metric(
        total.name.removesuffix("_total"), total.meaning, "histogram" if total.value == "histogram" else "counter"
    )
    for agent, row in rows:
        labels = _named(total, agent + row.labels)
        if total.value == "histogram":
            _add_histogram(metric, labels, total.bounds or score_bounds(*row.labels[1:]), row)
        elif total.value == "count":
            metric.add_sample(total.name, labels, sum(row.values[1:]), exemplar=_exemplar(row, 1))
        else:
            metric.add_sample(total.name, labels, row.values[total.value], exemplar=_exemplar(row))
    return metric


def _add_histogram(metric: Metric, labels: dict[str, str], bounds: Sequence[float], row: Series) -> None:
    exemplar = _exemplar(row)
    counts = list(accumulate(row.values[1:]))
    for bound, count in zip((*bounds, float("inf")), counts, strict=True):
        here, exemplar = (exemplar, None) if exemplar and exemplar.value <= bound else (None, exemplar)
        upper = floatToGoString(round(bound, 10))  # type: ignore[no-untyped-call]
        metric.add_sample(f"{metric.name}_bucket", {**labels, "le": upper}, count, exemplar=here)
    metric.add_sample(f"{metric.name}_count", labels, counts[-1])
    metric.add_sample(f"{metric.name}_sum", labels, row.values[0])


def _exemplar(row: Series, value: float | None = None) -> Exemplar | None:
    kept = row.exemplar
    if kept is None:
        return None
    return Exemplar(
        {"trace_id": kept.trace_id, "span_id": kept.span_id}, kept.value if value is None else value, kept.at
    )


def _named(series: Total | Level, values: Labels) -> dict[str, str]:
    names = AGENT_LABELS + series.labels if series.of_agent else series.labels
    return dict(zip(names, values, strict=False))

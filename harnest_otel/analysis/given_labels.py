"""Labels that come from a file, and the records that they belong to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from harnest_otel.model.record import Record


class GivenLabel(NamedTuple):
    """Without a span id it holds for every invocation of the trace, and without a metric for every criterion."""

    trace_id: str
    span_id: str | None
    metric: str | None
    good: bool
    note: str | None
    line: int


@dataclass(slots=True)
class GivenLabels:
    by_trace: dict[str, dict[tuple[str | None, str | None], GivenLabel]] = field(default_factory=dict)
    _used: set[GivenLabel] = field(default_factory=set)

    def add(self, label: GivenLabel) -> None:
        """Raises ValueError if an earlier label says the opposite."""
        # Spreadsheets capitalise what is typed.
        key = label.span_id, label.metric and label.metric.casefold()
        earlier = self.by_trace.setdefault(label.trace_id, {}).setdefault(key, label)
        if earlier.good != label.good:
            raise ValueError(f"lines {earlier.line} and {label.line} give opposite labels to the same invocation")

    def find(self, trace_id: str, span_id: str, metric: str) -> GivenLabel | None:
        """The most particular one wins."""
        return next(iter(self._matching(trace_id, span_id, metric)), None)

    def apply(self, record: Record, metrics: Iterable[str]) -> None:
        for metric in metrics:
            if matching := self._matching(record.trace_id, record.span_id, metric):
                self._used.update(matching)
                record.labels[metric] = matching[0].good
                record.notes[metric] = matching[0].note or ""

    @property
    def unused(self) -> list[GivenLabel]:
        found = (label for own in self.by_trace.values() for label in own.values() if label not in self._used)
        return sorted(found, key=lambda label: label.line)

    def _matching(self, trace_id: str, span_id: str, metric: str) -> list[GivenLabel]:
        own, metric = self.by_trace.get(trace_id, {}), metric.casefold()
        return [own[key] for key in ((span_id, metric), (span_id, None), (None, metric), (None, None)) if key in own]

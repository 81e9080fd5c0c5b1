"""Caps the label values that come from traffic, so that no sender can make a scrape grow without end."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from harnest_otel.config import Labels
from harnest_otel.model.tally import OTHER, SEGMENTED, Counts, Family, Series
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import totals


class _Capped(NamedTuple):
    label: str
    start: int = 0
    end: int = 1
    """The series' labels from `start` to here are capped. Each value of those before them has a cap of its own."""


_DIMENSION = "dimension"
_FROM_TRAFFIC = {
    Family.TOOL: _Capped("tool"),
    Family.TOOL_DURATION: _Capped("tool"),
    Family.USAGE: _Capped("model"),
    Family.MODEL_DURATION: _Capped("model"),
    Family.UNKNOWN: _Capped("scope", 0, 2),
    **dict.fromkeys(SEGMENTED, _Capped(_DIMENSION, 1, 2)),
}
_MAX_UNKNOWN_SCOPES = 50
_SHARED_PLACES_PER_AGENT = 10
"""If every agent filled its own caps, a scrape would have 800,000 samples."""
_GIVES_WAY_SECONDS = 3600
"""A dimension's value that is idle for this long gives way, or old releases would keep the newest one out."""

Subject = tuple[str, ...]
"""What takes a place: the name of the capped label, and a series' labels up to the capped ones."""


class LabelCaps:
    """The places of one agent, whose totals are `counts`."""

    def __init__(self, counts: Counts, labels: Labels, in_all: Callable[[], Counter[str]], now: float) -> None:
        self._counts, self._in_all = counts, in_all
        self._most = {"tool": labels.max_tools, "model": labels.max_models, "scope": _MAX_UNKNOWN_SCOPES}
        self._most[_DIMENSION] = labels.max_dimension_values
        self._most_in_all = max(labels.max_agents * _SHARED_PLACES_PER_AGENT, labels.max_tools, labels.max_models)
        self._used: dict[Subject, set[Subject]] = defaultdict(set)
        """By what they share a cap with."""
        last_used: dict[Subject, float] = {}
        for row in counts.series.values():
            if subject := _place_of(row):
                self._used[subject[: 1 + _FROM_TRAFFIC[row.family].start]].add(subject)
                last_used[subject] = max(row.updated_at, last_used.get(subject, 0.0))
        self._idle: dict[Subject, dict[Subject, None]] = defaultdict(dict)
        """Those that would give way, the longest idle last."""
        for subject in sorted(last_used, key=last_used.__getitem__, reverse=True):
            if subject[0] == _DIMENSION and last_used[subject] < now - _GIVES_WAY_SECONDS:
                self._idle[subject[:-1]][subject] = None

    def cap(self, row: Series) -> str | None:
        """Relabels a row that has no place, and then returns the label that overflowed."""
        if (capped := _FROM_TRAFFIC.get(row.family)) is None:
            return None
        label, start, end = capped
        subject = (label, *row.labels[:end])
        used, idle = self._used[subject[: 1 + start]], self._idle[subject[: 1 + start]]
        if subject in used:
            idle.pop(subject, None)
            return None
        if len(used) < self._most[label] and self._in_all()[label] < max(self._most_in_all, self._most[label]):
            self._in_all()[label] += 1
        elif idle:
            used.remove(leaving := idle.popitem()[0])
            self._counts.series = {key: own for key, own in self._counts.series.items() if subject_of(own) != leaving}
        else:
            row.labels = row.labels[:start] + (OTHER,) * (end - start) + row.labels[end:]
            return label
        used.add(subject)
        return None


def places_taken(transaction: Transaction) -> Counter[str]:
    """Counts them over all agents, for each label."""
    rows = ((agent_id, row) for agent_id, counts in totals.load(transaction).items() for row in counts.series.values())
    places = {(agent_id, subject) for agent_id, row in rows if (subject := _place_of(row))}
    return Counter(subject[0] for _, subject in places)


def subject_of(row: Series) -> Subject | None:
    capped = _FROM_TRAFFIC.get(row.family)
    return (capped.label, *row.labels[: capped.end]) if capped else None


def _place_of(row: Series) -> Subject | None:
    subject = subject_of(row)
    return subject if subject and subject[-1] != OTHER else None

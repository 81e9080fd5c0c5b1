"""The two sides of a comparison: where their records come from, and over which time they are taken."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from math import inf, nextafter
from typing import NamedTuple, Protocol

from harnest_otel.model.record import Record

_LEAST_COMPANY = 0.1
"""A few stragglers of one side do not make the two run at the same time."""

Period = tuple[float, float]
"""From the first time up to, but not including, the second."""
ALL_TIME: Period = (-inf, inf)


class Extent(NamedTuple):
    invocations: int = 0
    first: float = inf
    last: float = -inf


@dataclass(slots=True)
class Side:
    records: list[Record]
    whole: bool = True
    """It is false when the records are an even sample of the side."""
    for_metric: dict[str, list[Record]] = field(default_factory=dict)
    """For a criterion that scores few invocations, those that it ran on in a larger sample."""


class AgentTraffic(Protocol):
    """One agent's invocations, by their value of the dimension that is compared."""

    @property
    def name(self) -> tuple[str, str, str]:
        """Its service, environment and agent."""

    @property
    def criteria(self) -> Collection[str] | None:
        """The names of those in force, where that is known."""

    def values(self, most: int) -> list[str]:
        """The commonest first."""

    def extent(self, value: str, period: Period) -> Extent: ...

    def side(self, value: str, period: Period, invocations: int, most: int, metrics: Collection[str] = ()) -> Side:
        """The `invocations` of that period, of which about `most` are enough for each of `metrics`, or of all."""


def shared_period(traffic: AgentTraffic, extents: dict[str, Extent]) -> tuple[Period, dict[str, Extent]]:
    """The time in which both sides ran, and their extents in it. If there was hardly any, it is all time."""
    first, last = max(each.first for each in extents.values()), min(each.last for each in extents.values())
    if first < last:
        period = first, nextafter(last, inf)
        shared = {value: traffic.extent(value, period) for value in extents}
        smaller, larger = sorted(extents, key=lambda value: extents[value].invocations)
        own, company = shared[smaller].invocations, shared[larger].invocations
        if 2 * own >= extents[smaller].invocations and company >= _LEAST_COMPANY * own:
            return period, shared
    return ALL_TIME, extents


@dataclass(slots=True)
class _ListedTraffic:
    name: tuple[str, str, str]
    criteria: None = None
    seen: Counter[str] = field(default_factory=Counter)
    records: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))

    def values(self, most: int) -> list[str]:
        return [value for value, _ in self.seen.most_common(most)]

    def extent(self, value: str, period: Period) -> Extent:
        times = [record.at for record in self._within(value, period)]
        return Extent(len(times), min(times), max(times)) if times else Extent()

    def side(self, value: str, period: Period, invocations: int, most: int, metrics: Collection[str] = ()) -> Side:
        return Side(self._within(value, period))

    def _within(self, value: str, period: Period) -> list[Record]:
        return [record for record in self.records[value] if period[0] <= record.at < period[1]]


def list_traffic(records: Iterable[Record], by: str, values: Collection[str]) -> list[AgentTraffic]:
    """Holds in memory, without their text, the records that have one of the values."""
    agents: dict[tuple[str, str, str], _ListedTraffic] = {}
    for record in records:
        name = record.service, record.environment, record.agent
        traffic = agents.get(name) or agents.setdefault(name, _ListedTraffic(name))
        if (value := record.dimensions.get(by)) is not None:
            traffic.seen[value] += 1
            if value in values:
                results = [replace(each, explanation=None, verdicts=()) for each in record.results]
                traffic.records[value].append(replace(record, case=None, results=results))
    return [agents[name] for name in sorted(agents)]

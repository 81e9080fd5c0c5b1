"""Gives `compare` its sides from the store, reading a bounded, even sample of a large one."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from math import inf, nextafter

from harnest_otel.analysis.compare import AgentComparison, Extent, Question, Side, compare_agents
from harnest_otel.analysis.compare.sides import ALL_TIME, Period
from harnest_otel.model import InputError
from harnest_otel.model.dimensions import BUILT_IN_DIMENSIONS
from harnest_otel.model.record import Selection
from harnest_otel.store.database import Database
from harnest_otel.store.records import agents, extents, segments
from harnest_otel.store.records.reader import Parts, read_records
from harnest_otel.store.records.search import Search

_LOOKED_AT_FOR_VALUES = 100_000
_SEARCHED_PER_SCORE = 40
"""For a sampled criterion, this many invocations are looked through for each score that is wanted."""


def compare_stored(database: Database, selection: Selection, question: Question) -> list[AgentComparison]:
    with database.read() as transaction:
        chosen = [agent for agent in agents.list_agents(transaction) if selection.has_agent(*agent.name)]
        listed = agents.list_criteria(transaction)
    if listed:
        question.check_metrics({each.criterion.name for each in listed})
    traffic = []
    for agent in chosen:
        own = {
            each.criterion.name for each in listed if each.agent_id == agent.id and each.criterion.threshold is not None
        }
        search = Search(agent_ids=[agent.id], since=selection.since, until=selection.until)
        traffic.append(_StoredTraffic(agent.name, own, database, search, question.by))
    compared = compare_agents(traffic, question)
    # A mistyped name would otherwise stay undecided for ever. An empty store may yet get the dimension.
    unseen = question.by not in BUILT_IN_DIMENSIONS and not any(each.criteria for each in compared)
    if unseen and traffic and not any(each.values(1) for each in traffic):
        raise InputError(f"no invocation has the dimension {question.by}. Is it among the service's `dimensions`?")
    return compared


@dataclass(slots=True)
class _StoredTraffic:
    name: tuple[str, str, str]
    criteria: set[str]
    database: Database
    search: Search
    by: str
    _whole: dict[str, Extent] = field(default_factory=dict)

    def values(self, most: int) -> list[str]:
        with self.database.read() as transaction:
            seen = segments.latest_values(transaction, self.search, self.by, _LOOKED_AT_FOR_VALUES, most)
        return [each.value for each in seen]

    def extent(self, value: str, period: Period) -> Extent:
        whole = self._whole.get(value)
        if whole and period != ALL_TIME and 2 * (period[1] - period[0]) > whole.last - whole.first:
            # It is quicker to count the little that lies outside the period.
            outside = (whole.first, period[0]), (period[1], nextafter(whole.last, inf))
            inside = whole.invocations - sum(self._count(value, each).invocations for each in outside)
            return Extent(inside, max(whole.first, period[0]), min(whole.last, nextafter(period[1], -inf)))
        found = self._count(value, period)
        return self._whole.setdefault(value, found) if period == ALL_TIME else found

    def side(self, value: str, period: Period, invocations: int, most: int, metrics: Collection[str] = ()) -> Side:
        search = replace(self._search(value, period), share=min(1.0, most / invocations))
        side = Side(list(read_records(self.database, search, Parts(metrics=metrics))), whole=search.share == 1)
        if side.whole:
            return side
        found = Counter(result.metric for record in side.records for result in record.results)
        if sampled := [
            name for name in self.criteria.intersection(metrics or self.criteria) if 2 * found[name] < len(side.records)
        ]:
            widening = min(_SEARCHED_PER_SCORE, most / max(1, *(found[name] for name in sampled)))
            wider = replace(search, share=min(1.0, search.share * widening), with_results_of=sampled)
            records = list(read_records(self.database, wider, Parts(metrics=sampled)))
            side.for_metric = dict.fromkeys(sampled, records)
        return side

    def _count(self, value: str, period: Period) -> Extent:
        with self.database.read() as transaction:
            return Extent(*extents.extent(transaction, self._search(value, period)) or ())

    def _search(self, value: str, period: Period) -> Search:
        search = replace(self.search, dimensions={self.by: value})
        return replace(search, since=period[0], until=period[1]) if period != ALL_TIME else search

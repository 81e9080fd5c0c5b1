"""Folds stored tallies into totals and rollups. Labels from traffic are capped and expired here, in one place."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from operator import add, sub

from harnest_otel.config import Labels
from harnest_otel.model.tally import NO_AGENT, OTHER, VERSIONED, Counts, Family, Series
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import layout, totals

# The label that each family takes from traffic. It is the first one.
_FROM_TRAFFIC = {
    Family.TOOL: "tool",
    Family.TOOL_DURATION: "tool",
    Family.USAGE: "model",
    Family.MODEL_DURATION: "model",
    Family.UNKNOWN: "scope",
}
_MAX_UNKNOWN_SCOPES = 50
_SHARED_PLACES_PER_AGENT = 10
"""If every agent filled its own caps, a scrape would have 800,000 samples."""
_NOT_IN_ROLLUPS = (Family.TOOL_DURATION, Family.MODEL_DURATION, Family.JUDGE_DURATION, Family.SCORE)
_FAILURE_EXEMPLAR_SECONDS = 300
_ROUNDING = 1e-9


def fold(database: Database, labels: Labels) -> bool:
    """Any process may call it. True when there may be more."""
    with database.read() as transaction:
        if not totals.any_to_fold(transaction):
            return False
    with database.write() as transaction:
        transaction.lock("totals")
        increments = totals.take_increments(transaction)
        by_agent = defaultdict(Counts, totals.load(transaction, {NO_AGENT, *(each[0] for each in increments)}))
        keys = {key for agent_id, at, _ in increments for key in _rollup_keys(agent_id, at)}
        rollups = defaultdict(Counts, totals.load_rollups(transaction, keys))
        in_all = cache(lambda: _places_taken(transaction))  # Read only when a new name turns up.
        caps = {agent_id: _Caps(by_agent[agent_id], labels, in_all) for agent_id in {each[0] for each in increments}}
        for agent_id, at, rows in increments:
            spans = [rollups[key] for key in _rollup_keys(agent_id, at)]
            for row in rows:
                if label := caps[agent_id].cap(row):
                    _merge(by_agent[NO_AGENT], Series(Family.OVERFLOW, (label,), [1]), transaction.now)
                for rollup in spans if row.family not in _NOT_IN_ROLLUPS else ():
                    rollup.row(row.family, row.labels, len(row.values)).add(_net(row))
                if row.family is Family.TOOL_DURATION:
                    seconds, *buckets = _net(row)
                    for rollup in spans:
                        rollup.row(Family.TOOL_TIME, row.labels[:1], 2).add((seconds, sum(buckets)))
                if row.family in VERSIONED:
                    row.labels = row.labels[:-1]
                _merge(by_agent[agent_id], row, transaction.now)
        totals.save(transaction, by_agent)
        totals.save_rollups(transaction, rollups)
        return totals.any_to_fold(transaction)


def expire_labels(database: Database, labels: Labels) -> bool:
    """Drops idle tools and models, and the whole of an idle agent."""
    with database.write() as transaction:
        transaction.lock("totals")
        cutoff = transaction.now - labels.idle_hours * 3600
        changed = {}
        for agent_id, counts in totals.load(transaction).items():
            fresh = {_subject(row) for row in counts.series.values() if row.updated_at >= cutoff}
            if fresh or agent_id == NO_AGENT:
                fresh.add(None)
            kept = {key: row for key, row in counts.series.items() if _subject(row) in fresh}
            if len(kept) < len(counts.series):
                changed[agent_id] = Counts(kept)
        totals.save(transaction, changed)
    return False


class _Caps:
    def __init__(self, counts: Counts, labels: Labels, in_all: Callable[[], Counter[str]]) -> None:
        self._in_all = in_all
        self._most_in_all = max(labels.max_agents * _SHARED_PLACES_PER_AGENT, labels.max_tools, labels.max_models)
        self._most = {"tool": labels.max_tools, "model": labels.max_models, "scope": _MAX_UNKNOWN_SCOPES}
        self._used: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for row in counts.series.values():
            if (subject := _subject(row)) and row.labels[0] != OTHER:
                self._used[subject[0]].add(subject)

    def cap(self, row: Series) -> str | None:
        """Relabels a row that has no place. Returns the label that overflowed."""
        subject = _subject(row)
        if subject is None:
            return None
        used = self._used[label := subject[0]]
        if subject in used:
            return None
        if len(used) < self._most[label] and self._in_all()[label] < self._most_in_all:
            used.add(subject)
            self._in_all()[label] += 1
            return None
        width = len(subject) - 1
        row.labels = (OTHER,) * width + row.labels[width:]
        return label


def _places_taken(transaction: Transaction) -> Counter[str]:
    rows = ((agent_id, row) for agent_id, counts in totals.load(transaction).items() for row in counts.series.values())
    places = {(agent_id, subject) for agent_id, row in rows if (subject := _subject(row)) and row.labels[0] != OTHER}
    return Counter(subject[0] for _, subject in places)


def _subject(row: Series) -> tuple[str, ...] | None:
    label = _FROM_TRAFFIC.get(row.family)
    if label is None:
        return None
    return (label, *row.labels) if row.family is Family.UNKNOWN else (label, row.labels[0])


def _merge(counts: Counts, row: Series, now: float) -> None:
    total = counts.series.get((row.family, row.labels))
    if total is None:
        counts.series[row.family, row.labels] = replace(row, born_at=now, updated_at=now)
        return
    if row.withdrawn or total.withdrawn:
        _add_less_withdrawn(total, row)
    else:
        total.add(row.values)
    total.updated_at = now
    new, old = row.exemplar, total.exemplar
    if new and (old is None or new.failed or not old.failed or new.at - old.at > _FAILURE_EXEMPLAR_SECONDS):
        total.exemplar = new


def _net(row: Series) -> list[float]:
    return list(map(sub, row.values, _withdrawn(row))) if row.withdrawn else row.values


def _withdrawn(row: Series) -> list[float]:
    """What was withdrawn under another release's buckets is forgotten."""
    return row.withdrawn if row.withdrawn and len(row.withdrawn) == len(row.values) else [0.0] * len(row.values)


def _add_less_withdrawn(total: Series, row: Series) -> None:
    rises, owed = list(row.values), list(map(add, _withdrawn(total), _withdrawn(row)))
    places = range(len(rises))
    pairs = [(place, place) for place in places]
    if layout.is_histogram(total):
        # A corrected value may fall in another bucket, and the count must not rise for that.
        pairs += [(rise, debt) for rise in places[1:] if rises[rise] for debt in places[1:]]
    for rise, debt in pairs:
        # A sum of negative scores may fall, and so needs no waiting.
        paid = owed[debt] if owed[debt] < 0 else max(0.0, min(rises[rise], owed[debt]))
        rises[rise] -= paid
        owed[debt] -= paid
    total.add(rises)
    total.withdrawn = owed if any(abs(each) > _ROUNDING for each in owed) else None


def _rollup_keys(agent_id: int, at: int) -> list[totals.RollupKey]:
    return [(width, at // width * width, agent_id) for width in totals.ROLLUP_WIDTHS]

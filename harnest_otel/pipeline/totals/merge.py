"""Folds stored tallies into totals and rollups. Labels from traffic are capped and expired on the way."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from operator import add, sub

from msgspec.structs import replace

from harnest_otel.config import Labels
from harnest_otel.model.tally import NO_AGENT, ONLY_IN_TOTALS, VERSIONED, Counts, Family, Series
from harnest_otel.pipeline.totals.caps import LabelCaps, places_taken, subject_of
from harnest_otel.store.database import Database
from harnest_otel.store.monitoring import layout, totals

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
        in_all = cache(lambda: places_taken(transaction))  # Read only when a new name turns up.
        now = transaction.now
        caps = {
            agent_id: LabelCaps(by_agent[agent_id], labels, in_all, now)
            for agent_id in {each[0] for each in increments}
        }
        # The longer rollups get the sum of the slots that they share, rather than each slot.
        summed: dict[tuple[totals.RollupKey, ...], Counts] = defaultdict(Counts)
        for agent_id, at, rows in increments:
            shortest, *longer = _rollup_keys(agent_id, at)
            spans, cap, own = (rollups[shortest], summed[tuple(longer)]), caps[agent_id].cap, by_agent[agent_id]
            for row in rows:
                if label := cap(row):
                    _merge(by_agent[NO_AGENT], Series(Family.OVERFLOW, (label,), [1]), now)
                if row.family not in ONLY_IN_TOTALS:
                    _roll_up(row, spans)
                if row.family in VERSIONED:
                    row.labels = row.labels[:-1]
                _merge(own, row, now)
        for shared, counts in summed.items():
            for row in counts.series.values():
                _roll_up(row, [rollups[key] for key in shared])
        totals.save(transaction, by_agent)
        totals.save_rollups(transaction, rollups)
        return totals.any_to_fold(transaction)


def expire_labels(database: Database, labels: Labels) -> bool:
    """Drops idle tools, models and segments, and the whole of an idle agent."""
    with database.write() as transaction:
        transaction.lock("totals")
        cutoff = transaction.now - labels.idle_hours * 3600
        changed = {}
        for agent_id, counts in totals.load(transaction).items():
            fresh = {subject_of(row) for row in counts.series.values() if row.updated_at >= cutoff}
            if fresh or agent_id == NO_AGENT:
                fresh.add(None)
            kept = {key: row for key, row in counts.series.items() if subject_of(row) in fresh}
            if len(kept) < len(counts.series):
                changed[agent_id] = Counts(kept)
        totals.save(transaction, changed)
    return False


def _roll_up(row: Series, rollups: Iterable[Counts]) -> None:
    family, labels, values = row.family, row.labels, _net(row)
    if family is Family.TOOL_DURATION:
        family, labels, values = Family.TOOL_TIME, labels[:1], [values[0], sum(values[1:])]
    for rollup in rollups:
        rollup.add(family, labels, values)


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

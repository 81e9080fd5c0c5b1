"""Folds stored tallies into totals and rollups. Labels from traffic are capped and expired on the way."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from operator import add, sub

from harnest_otel.config import Labels
from harnest_otel.model.tally import NO_AGENT, VERSIONED, Counts, Family, Series
from harnest_otel.pipeline.totals.caps import SEGMENTED, LabelCaps, places_taken, subject_of
from harnest_otel.store.database import Database
from harnest_otel.store.monitoring import layout, totals

_NOT_IN_ROLLUPS = {Family.TOOL_DURATION, Family.MODEL_DURATION, Family.JUDGE_DURATION, Family.SCORE, *SEGMENTED}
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

"""Loads a trace: all that is open in it, the closed runs that this may concern, and the traces that it links to."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from harnest_otel.model import MAX_TRACE_BYTES, LogRecord, Span, Unavailable
from harnest_otel.otlp.decode import decode_fragments
from harnest_otel.rebuild import Links, Rebuilt, Telemetry, link_groups
from harnest_otel.rebuild.links import is_agent_key
from harnest_otel.store.database import Database
from harnest_otel.store.queues import kept_spans, links, traces
from harnest_otel.store.queues.kept_spans import NEVER_ENDED, ClosedSet, SpanSet
from harnest_otel.store.queues.traces import StoredFragment, Trace

logger = logging.getLogger(__name__)

Done = TypeVar("Done")
Rebuild = Callable[[Sequence[Telemetry]], list[Rebuilt]]
Period = tuple[float, float]
"""A start and an end, in seconds by the spans' own clock."""

SPANLESS_MARGIN_SECONDS = 1.0
_MAX_UNCLAIMED_TRACES = 2000
_MAX_INCOMPLETE_RUNS = 16
_REBUILT_TOGETHER = 64
"""More would be little faster, and the parsed prompts of all of them are in memory at once."""


@dataclass(slots=True)
class LoadedTrace:
    trace: Trace
    open: SpanSet
    """What came after the trace's runs closed, or belongs to none that has. Resends are left out."""
    closed: dict[str, SpanSet] = field(default_factory=dict)
    """The set that each loaded span of a closed run came in, by the span's id."""
    incomplete: dict[str, ClosedSet] = field(default_factory=dict)
    """The set of each loaded span whose run was closed as incomplete, by the span's id."""
    spans: list[Span] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)
    arrivals: dict[str, float] = field(default_factory=dict)
    """This, `spans` and `logs` cover all that is loaded, open or closed."""
    repeats_erased_call: bool = False
    """It records a call of an agent in another trace, whose spans were counted and have since been erased."""
    rebuilt: Rebuilt = field(init=False)

    @property
    def links(self) -> Links:
        return self.rebuilt.links.get(self.trace.trace_id) or Links()


def load_traces(
    database: Database, wanted: Sequence[Trace], rebuild: Rebuild, periods: Sequence[Period] = ()
) -> dict[int, LoadedTrace]:
    """Leaves out the traces that cannot be read. Closed runs are loaded for `periods` too."""
    decoded = [loaded for trace in wanted if (loaded := _attempt(trace, _decode, trace))]
    fresh, failed = [each for each in decoded if not each.trace.counted], set()
    for start in range(0, len(fresh), _REBUILT_TOGETHER):
        together = fresh[start : start + _REBUILT_TOGETHER]
        try:
            _rebuild_fresh(together, rebuild)
        except Exception:  # noqa: BLE001 - each is tried alone, and the one at fault is logged then
            failed |= {each.trace.id for each in together if not _attempt(each.trace, _rebuild_fresh, [each], rebuild)}
    for each in decoded:
        if each.trace.counted and not _attempt(each.trace, _rebuild_counted, each, database, rebuild, periods):
            failed.add(each.trace.id)
    return {each.trace.id: each for each in decoded if each.trace.id not in failed}


def join_linked(database: Database, claimed: dict[int, LoadedTrace], rebuild: Rebuild) -> list[list[LoadedTrace]]:
    if offers := [(key, row) for row, loaded in claimed.items() for key in loaded.links.offers]:
        # They are committed before the search, so that of two workers with two halves at least one sees the other.
        with database.write() as transaction:
            links.offer(transaction, offers)
    loaded, offering = dict(claimed), dict[str, list[int]]()

    def find(keys: set[str]) -> dict[str, list[int]]:
        with database.read() as transaction:
            offering.update(links.find(transaction, keys))
        return offering

    def load(rows: set[int]) -> dict[int, Links]:
        room = _MAX_UNCLAIMED_TRACES + len(claimed) - len(loaded)
        with database.read() as transaction:
            found = traces.read(transaction, sorted(rows)[:room])
        periods = [period for each in claimed.values() if each.links.seeks for period in _periods(each)]
        loaded.update(neighbours := load_traces(database, found, rebuild, periods))
        return {row: each.links for row, each in neighbours.items()}

    groups = link_groups({row: each.links for row, each in claimed.items()}, find, load)
    for rows in (rows for rows in groups if len(rows) > 1):
        # A claimed trace was loaded for its own news, and the others may concern more of its closed runs.
        for each in (claimed[row] for row in rows if row in claimed and claimed[row].trace.counted):
            periods = [period for row in rows if row != each.trace.id for period in _periods(loaded[row])]
            _attempt(each.trace, _rebuild_counted, each, database, rebuild, periods)
    if erased := {row for row, each in loaded.items() if each.trace.counted and not each.rebuilt.runs}:
        for each in loaded.values():
            originals = (row for key in each.links.seeks if is_agent_key(key) for row in offering.get(key, ()))
            each.repeats_erased_call = not erased.isdisjoint(originals)
    return [[loaded[row] for row in rows] for rows in groups]


def _attempt(trace: Trace, stage: Callable[..., Done], *arguments: object) -> Done | None:
    try:
        return stage(*arguments)
    except Unavailable:
        raise
    except Exception:
        logger.exception("The trace %s cannot be read.", trace.trace_id)
        return None


def _decode(trace: Trace) -> LoadedTrace:
    fragments, trace.fragments = trace.fragments, []
    loaded = LoadedTrace(trace, kept_spans.decode(trace.open_body) if trace.open_body else SpanSet())
    if not trace.counted:
        _add_fragments(loaded.open, fragments)
        return loaded
    closed, closed_through = SpanSet(), trace.closed_through or 0
    _add_fragments(closed, [each for each in fragments if each.id <= closed_through])
    _add_closed(loaded, closed)
    _add_fragments(loaded.open, [each for each in fragments if each.id > closed_through])
    resent = trace.counted_among([span.span_id for span in loaded.open.spans]) | loaded.closed.keys()
    loaded.open.spans = [span for span in loaded.open.spans if span.span_id not in resent]
    return loaded


def _add_fragments(target: SpanSet, fragments: Iterable[StoredFragment]) -> None:
    for stored in fragments:
        spans, logs = decode_fragments([stored.fragment])
        target.spans += spans
        target.logs += logs
        for item in spans or logs:
            target.arrivals[item.span_id] = stored.received_at


def _add_closed(loaded: LoadedTrace, closed: SpanSet) -> None:
    """A run that was closed more than once has several sets, and the one that is added last holds."""
    loaded.closed.update(dict.fromkeys(closed.span_ids(), closed))


def _rebuild_fresh(fresh: list[LoadedTrace], rebuild: Rebuild) -> list[LoadedTrace]:
    """Rebuilds traces in which no run has closed yet."""
    for each, rebuilt in zip(fresh, rebuild([(each.open.spans, each.open.logs) for each in fresh]), strict=True):
        each.spans, each.logs, each.arrivals = each.open.spans, each.open.logs, each.open.arrivals
        each.rebuilt = rebuilt
    return fresh


def _rebuild_counted(
    loaded: LoadedTrace, database: Database, rebuild: Rebuild, periods: Sequence[Period]
) -> LoadedTrace:
    ancestors = loaded.trace.known_ancestors()
    [loaded.rebuilt] = rebuild([(_without_copies(loaded.open.spans, ancestors), loaded.open.logs)])
    _load_closed_runs(loaded, database, [*periods, *_periods(loaded)], is_linked_to=bool(periods))
    _drop_repeated_logs(loaded)
    spans, logs = list(loaded.open.spans), list(loaded.open.logs)
    for closed in {id(each): each for each in loaded.closed.values()}.values():
        spans += [span for span in closed.spans if loaded.closed[span.span_id] is closed]
        logs += [log for log in closed.logs if loaded.closed[log.span_id] is closed]
        loaded.arrivals |= closed.arrivals
    loaded.arrivals |= {span_id: loaded.open.arrivals[span_id] for span_id in loaded.open.span_ids()}
    loaded.spans, loaded.logs = _without_copies(spans, ancestors), logs
    if loaded.closed:
        [loaded.rebuilt] = rebuild([(loaded.spans, loaded.logs)])
    return loaded


def _without_copies(spans: list[Span], ancestors: list[Span]) -> list[Span]:
    """Adds the remembered ancestors that are not among the spans."""
    present = {span.span_id for span in spans}
    return spans + [span for span in ancestors if span.span_id not in present]


def _periods(loaded: LoadedTrace) -> list[Period]:
    runs = (run.invocation for run in loaded.rebuilt.runs)
    spanless = (log.time_ns / 1e9 for log in loaded.open.logs if is_spanless(log))
    return [(run.start_ns / 1e9, run.end_ns / 1e9) for run in runs] + [
        (at - SPANLESS_MARGIN_SECONDS, at + SPANLESS_MARGIN_SECONDS) for at in spanless
    ]


def is_spanless(log: LogRecord) -> bool:
    """Such a record was emitted outside any span, and belongs to the run of its time."""
    return not log.span_id.strip("0")


def _load_closed_runs(
    loaded: LoadedTrace, database: Database, periods: Sequence[Period], *, is_linked_to: bool
) -> None:
    """Loads the closed runs that the open items name or overlap, and those that they may continue."""
    trace, items = loaded.trace, loaded.open
    named = [span.parent_id for span in items.spans if span.parent_id] + [log.span_id for log in items.logs]
    wanted = trace.counted_among(named)
    wanted |= {span.span_id for span in items.spans}.intersection(trace.awaited_parents())
    with database.read() as transaction:
        since = 0.0 if wanted else min((start for start, _ in periods), default=NEVER_ENDED)
        candidates = kept_spans.closed_since(transaction, trace.id, since)
        chosen = [
            each
            for each in candidates
            if (wanted and not wanted.isdisjoint(each.span_ids.split(",")))
            or (not each.incomplete and any(each.started_at < end and start < each.ended_at for start, end in periods))
        ]
        chosen += sorted(each for each in candidates if each.incomplete)[-_MAX_INCOMPLETE_RUNS:]
        # A turn of a session is known to be one only beside another, and a loop goes on from its last call.
        if wanted or is_linked_to or any(run.waiting for run in loaded.rebuilt.runs):
            chosen += kept_spans.closed_last(transaction, trace.id)
        if wanted and candidates:
            chosen.append(min(candidates))
        chosen = _best_copies(chosen)
        bodies = kept_spans.load(transaction, [each.id for each in chosen])
    for each in (each for each in chosen if each.id in bodies):
        _add_closed(loaded, closed := kept_spans.decode(bodies[each.id]))
        if each.incomplete:
            loaded.incomplete |= {span.span_id: each for span in closed.spans}


def _best_copies(sets: Iterable[ClosedSet]) -> list[ClosedSet]:
    """Prefers a set as it came to its masked copy, and the latest sets if not all fit. Returns the oldest first."""
    best: dict[str, ClosedSet] = {}
    size = 0
    for each in sorted(set(sets), key=lambda each: (-each.closed_at, each.expires_at, -each.ended_at)):
        if each.span_ids not in best and (size := size + each.size) <= MAX_TRACE_BYTES:
            best[each.span_ids] = each
    return list(reversed(best.values()))


def _drop_repeated_logs(loaded: LoadedTrace) -> None:
    """Drops the records that a closed run has already, and those whose span has been erased."""
    erased = loaded.trace.counted_among([log.span_id for log in loaded.open.logs]) - loaded.closed.keys()
    known: dict[tuple[str, int, str], list[LogRecord]] = {}
    for closed in {id(each): each for each in loaded.closed.values()}.values() if loaded.open.logs else ():
        for log in closed.logs:
            known.setdefault((log.span_id, log.time_ns, log.event_name), []).append(log)

    def is_new(log: LogRecord) -> bool:
        alike = known.get((log.span_id, log.time_ns, log.event_name))
        return not alike or not (log in alike or loaded.closed[log.span_id].masked)

    loaded.open.logs = [log for log in loaded.open.logs if log.span_id not in erased and is_new(log)]

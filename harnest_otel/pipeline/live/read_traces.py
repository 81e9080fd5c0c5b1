"""Reads claimed traces into invocations, and decides which of those have ended."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from harnest_otel.config import Assembly
from harnest_otel.model import LogRecord, Span
from harnest_otel.otlp.decode import decode_fragments
from harnest_otel.pipeline.live.late_spans import Counted, Rebuild, counted_parts
from harnest_otel.rebuild import Links, Rebuilt, RebuiltRun, link_groups
from harnest_otel.store.database import Database
from harnest_otel.store.queues import links, traces
from harnest_otel.store.queues.traces import Trace

logger = logging.getLogger(__name__)

_MAX_UNCLAIMED_TRACES = 2000
_LONE_QUIET_PERIODS = 3
"""Every open trace is read within two quiet periods, so by then a lone call knows if it is a duplicate."""


@dataclass(slots=True)
class LoadedTrace:
    trace: Trace
    spans: list[Span] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)
    arrivals: dict[str, float] = field(default_factory=dict)
    """When each span, or the last log record about it, came."""
    rebuilt: Rebuilt = field(init=False)

    @property
    def links(self) -> Links:
        return self.rebuilt.links.get(self.trace.trace_id) or Links()


@dataclass(slots=True)
class Ended:
    draft: RebuiltRun
    last_arrival: float
    counted: Counted | None
    """The part of it that is in the totals already. If there is one, the rest came late."""

    @property
    def is_new(self) -> bool:
        return self.counted is None or self.counted.is_inside(self.draft)


@dataclass(slots=True)
class Group:
    """Traces that are rebuilt and committed together: nearly always just one."""

    readings: list[LoadedTrace]
    ended: list[Ended] = field(default_factory=list)
    due_at: float | None = None
    """When the next of its other invocations will have waited long enough."""


def read_groups(
    database: Database, claimed: Sequence[Trace], rebuild: Rebuild, settings: Assembly, now: float
) -> tuple[list[Group], list[Trace]]:
    """Also returns the traces that could not be read."""
    # One stage at a time for all of them, since code that stays in the processor's caches runs a tenth faster.
    decoded = [reading for trace in claimed if (reading := _decoded(trace))]
    readings = {reading.trace.id: reading for reading in decoded if _rebuilt(reading, rebuild)}
    broken = [trace for trace in claimed if trace.id not in readings]
    with database.read() as transaction:
        horizon = traces.read_until(transaction, [trace.id for trace in claimed], now)
    groups = []
    for members in join_linked(database, readings, rebuild):
        try:
            groups.append(_group(members, rebuild, settings, now, horizon))
        except Exception:
            logger.exception("The trace %s cannot be joined to others.", members[0].trace.trace_id)
            broken += [reading.trace for reading in members]
    return groups, broken


def read_trace(trace: Trace, rebuild: Rebuild) -> LoadedTrace | None:
    reading = _decoded(trace)
    return reading if reading and _rebuilt(reading, rebuild) else None


def _decoded(trace: Trace) -> LoadedTrace | None:
    reading = LoadedTrace(trace)
    try:
        for received_at, fragment in sorted(trace.fragments, key=itemgetter(0)):
            spans, logs = decode_fragments([fragment])
            reading.spans += spans
            reading.logs += logs
            for item in spans or logs:
                reading.arrivals[item.span_id] = received_at
    except Exception:
        logger.exception("The trace %s cannot be decoded.", trace.trace_id)
        return None
    trace.fragments = []
    return reading


def _rebuilt(reading: LoadedTrace, rebuild: Rebuild) -> bool:
    try:
        reading.rebuilt = rebuild(reading.spans, reading.logs)
    except Exception:
        logger.exception("The trace %s cannot be read.", reading.trace.trace_id)
        return False
    return True


def join_linked(database: Database, claimed: dict[int, LoadedTrace], rebuild: Rebuild) -> Iterable[list[LoadedTrace]]:
    offers = [(key, row) for row, reading in claimed.items() for key in reading.links.offers]
    if offers:
        # Committed before looking, so that of two workers with two halves at least one sees the other.
        with database.write() as transaction:
            links.offer(transaction, offers)
    readings = dict(claimed)

    def find(keys: set[str]) -> dict[str, list[int]]:
        with database.read() as transaction:
            return links.find(transaction, keys)

    def load(rows: set[int]) -> dict[int, Links]:
        room = _MAX_UNCLAIMED_TRACES + len(claimed) - len(readings)
        with database.read() as transaction:
            neighbours = traces.read(transaction, sorted(rows)[:room])
        loaded = {trace.id: reading for trace in neighbours if (reading := read_trace(trace, rebuild))}
        readings.update(loaded)
        return {row: reading.links for row, reading in loaded.items()}

    groups = link_groups({row: reading.links for row, reading in claimed.items()}, find, load)
    return [[readings[row] for row in rows] for rows in groups]


def _group(readings: list[LoadedTrace], rebuild: Rebuild, settings: Assembly, now: float, horizon: float) -> Group:
    rebuilt, spans, logs = readings[0].rebuilt, readings[0].spans, readings[0].logs
    if len(readings) > 1:
        spans = [span for reading in readings for span in reading.spans]
        logs = [log for reading in readings for log in reading.logs]
        rebuilt = rebuild(spans, logs)
    arrivals, counted, cut_short = {}, {}, False
    for reading in readings:
        trace = reading.trace
        arrivals[trace.trace_id], counted[trace.trace_id] = reading.arrivals, trace.counted_spans()
        cut_short |= trace.cut_short

    group = Group(readings)
    for draft, before in counted_parts(rebuilt.runs, counted, spans, logs, rebuild):
        last_arrival = max([arrivals[span.trace_id][span.span_id] for span in draft.spans])
        ends_at = last_arrival + _patience(draft, settings)
        # Under a backlog, the rest of a run may be stored in a trace that no worker has read yet.
        if ends_at <= (horizon if draft.waiting or draft.lone else now):
            draft.invocation.complete &= not cut_short
            group.ended.append(Ended(draft, last_arrival, before))
        else:
            group.due_at = min(ends_at, group.due_at or ends_at)
    return group


def _patience(draft: RebuiltRun, settings: Assembly) -> float:
    quiet = settings.quiet_seconds * (_LONE_QUIET_PERIODS if draft.lone else 1)
    return max(quiet, settings.max_wait_seconds) if draft.waiting else quiet

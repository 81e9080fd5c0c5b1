"""Reads claimed traces into runs, and decides which of those have ended or have been changed by late telemetry."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harnest_otel.config import Assembly
from harnest_otel.model import Span
from harnest_otel.pipeline.live.load_traces import (
    SPANLESS_MARGIN_SECONDS,
    LoadedTrace,
    Rebuild,
    is_spanless,
    join_linked,
    load_traces,
)
from harnest_otel.rebuild import RebuiltRun
from harnest_otel.store.database import Database
from harnest_otel.store.queues import traces
from harnest_otel.store.queues.kept_spans import ClosedSet
from harnest_otel.store.queues.traces import Trace

logger = logging.getLogger(__name__)

_DOUBTFUL_QUIET_PERIODS = 3
"""Every open trace is read within two quiet periods, so by then a lone call knows if it is a duplicate.

A run with a tool that has no span waits as long, since a verdict that is never given need not be withdrawn.
"""


@dataclass(slots=True)
class EndedRun:
    run: RebuiltRun
    last_arrival: float
    counted: dict[str, set[str]] = field(default_factory=dict)
    """The ids of its spans that are in the totals already, by trace id. If there are any, the rest came late."""
    only_ancestors_are_new: bool = False
    lost_its_parent: bool = False
    """It is a late part of an invocation whose spans have been erased."""
    is_duplicate: bool = False
    """It only records again a call that was counted."""
    may_repeat_erased_call: bool = False
    """It is made of model calls alone, in a trace whose earlier runs may no longer be at hand."""
    masked: bool = False
    """Some of its spans were masked before the rest came."""
    scattered: bool = False
    """Its telemetry took longer to come than the run took, so some was held up on the way, and more may be."""


@dataclass(slots=True)
class TraceGroup:
    """Traces that are rebuilt and committed together: nearly always just one."""

    traces: dict[str, LoadedTrace]
    run_count: int
    """It includes the runs that closed earlier and have not changed."""
    ended: list[EndedRun] = field(default_factory=list)
    open: list[RebuiltRun] = field(default_factory=list)
    due_at: float | None = None
    """When the next of its open runs will have waited long enough."""
    superseded: set[ClosedSet] = field(default_factory=set)
    """The sets of the incomplete runs whose spans are now in `ended`."""
    _spans: dict[tuple[str, str | None], Span] | None = None

    def ancestors(self, span: Span) -> Iterator[Span]:
        """Yields those that are loaded, the nearest first."""
        if span.parent_id is None:
            return
        if self._spans is None:
            self._spans = {(one.trace_id, one.span_id): one for each in self.traces.values() for one in each.spans}
        seen = {span.span_id}
        while (parent := self._spans.get((span.trace_id, span.parent_id))) and parent.span_id not in seen:
            seen.add(parent.span_id)
            yield (span := parent)

    def incomplete_sets(self, run: RebuiltRun) -> set[ClosedSet]:
        """Returns the sets in which spans of the run were closed as incomplete."""
        found = (self.traces[span.trace_id].incomplete.get(span.span_id) for span in run.spans)
        return {each for each in found if each}

    def has_erased_parent(self, run: RebuiltRun) -> bool:
        """Whether one of the run's spans hangs from a span that was counted and is no longer at hand."""
        parents: dict[str, set[str]] = {}
        for span in run.spans:
            if span.parent_id and not span.remote_parent:
                parents.setdefault(span.trace_id, set()).add(span.parent_id)
        holders = ((self.traces[trace_id], ids) for trace_id, ids in parents.items())
        return any(each not in loaded.closed for loaded, ids in holders for each in loaded.trace.counted_among(ids))


def read_groups(
    database: Database, claimed: Sequence[Trace], rebuild: Rebuild, settings: Assembly, now: float
) -> tuple[list[TraceGroup], list[Trace]]:
    """Also returns the traces that could not be read."""
    with database.read() as transaction:
        traces.load_spans(transaction, claimed)
        horizon = traces.read_until(transaction, [trace.id for trace in claimed], now)
    loaded = load_traces(database, claimed, rebuild)
    broken = [trace for trace in claimed if trace.id not in loaded]
    groups = []
    for members in join_linked(database, loaded, rebuild):
        try:
            groups.append(_group(members, rebuild, settings, now, horizon))
        except Exception:
            logger.exception("The trace %s cannot be joined to others.", members[0].trace.trace_id)
            broken += [each.trace for each in members]
    return groups, broken


def _group(members: list[LoadedTrace], rebuild: Rebuild, settings: Assembly, now: float, horizon: float) -> TraceGroup:
    runs = members[0].rebuilt.runs
    if len(members) > 1:
        spans = [span for each in members for span in each.spans]
        runs = rebuild([(spans, [log for each in members for log in each.logs])])[0].runs
    group = TraceGroup({each.trace.trace_id: each for each in members}, len(runs))
    cut_short = any(each.trace.cut_short for each in members)
    has_closed_runs = any(each.trace.counted for each in members)
    others: list[tuple[EndedRun, float | None]] = []
    for run in runs:
        arrivals = [group.traces[span.trace_id].arrivals.get(span.span_id, 0) for span in run.spans]
        ended = EndedRun(run, max(arrivals))
        ended.scattered = ended.last_arrival - min(arrivals) > run.invocation.duration_seconds + settings.quiet_seconds
        if has_closed_runs and not _has_news(ended, group):
            others.append((ended, None))
            continue
        # Nothing more is taken for a trace that is past its limits, and an erased parent will not come again.
        waits = run.waiting and not (cut_short or ended.lost_its_parent or ended.is_duplicate)
        waits &= not (has_closed_runs and _is_next_turn(run, group))
        ends_at = ended.last_arrival + _patience(run, settings, waits)
        # Under a backlog, the rest of a run may be stored in a trace that no worker has read yet.
        if ends_at <= (horizon if waits or run.lone else now):
            run.invocation.complete &= not cut_short
            group.ended.append(ended)
        else:
            others.append((ended, ends_at))
    if has_closed_runs:
        revised = (each.run for each in group.ended if not each.only_ancestors_are_new)
        group.superseded.update(*map(group.incomplete_sets, revised))
    for ended, due_at in others:
        # Steps that lacked their parents were counted as one run. If they are several, all replace it at once.
        if group.superseded and not group.superseded.isdisjoint(group.incomplete_sets(ended.run)):
            ended.only_ancestors_are_new = False
            group.ended.append(ended)
        elif due_at is not None:
            group.open.append(ended.run)
            group.due_at = min(due_at, group.due_at or due_at)
    return group


def _is_next_turn(run: RebuiltRun, group: TraceGroup) -> bool:
    """Whether it lacks only a parent that an earlier run has waited for in vain, such as a session's span."""
    top = run.spans[0]
    top = [top, *group.ancestors(top)][-1]
    return run.invocation.complete and top.parent_id in group.traces[top.trace_id].trace.awaited_parents()


def _patience(run: RebuiltRun, settings: Assembly, waits: bool) -> float:
    is_doubtful = run.lone or not all(call.span_id for call in run.invocation.tool_calls)
    quiet = settings.quiet_seconds * (_DOUBTFUL_QUIET_PERIODS if is_doubtful else 1)
    if not waits:
        return quiet
    return max(quiet, settings.max_wait_seconds, settings.tool_wait_seconds if run.awaits_tool else 0)


def _has_news(ended: EndedRun, group: TraceGroup) -> bool:
    """Notes how the run relates to what is counted, and returns whether it is new or may have changed."""
    run = ended.run
    own: dict[str, list[Span]] = {}
    for span in run.spans:
        own.setdefault(span.trace_id, []).append(span)
    has_new_items = was_incomplete = False
    for trace_id, spans in own.items():
        loaded, ids = group.traces[trace_id], {span.span_id for span in spans}
        at_hand = {span_id for span_id in ids if span_id in loaded.closed}
        if counted := loaded.trace.counted_among(at_hand):
            ended.counted[trace_id] = counted
        ended.masked |= any(loaded.closed[span_id].masked for span_id in at_hand)
        was_incomplete |= not ids.isdisjoint(loaded.incomplete)
        has_new_items |= len(at_hand) < len(ids) or _has_new_logs(run, ids, loaded)
    ended.lost_its_parent = not run.invocation.complete and group.has_erased_parent(run)
    holders = [group.traces[trace_id] for trace_id in own]
    ended.is_duplicate = run.lone and all(each.repeats_erased_call and len(each.rebuilt.runs) == 1 for each in holders)
    ended.may_repeat_erased_call = run.lone and not ended.counted and any(each.trace.counted for each in holders)
    loaded = group.traces[run.invocation.trace_id]
    if has_new_items or (was_incomplete and run.invocation.complete):
        return True
    # A span above it, such as its HTTP request's, may bring dimensions.
    ended.only_ancestors_are_new = True
    return not ended.masked and any(
        span.span_id not in loaded.closed and span.span_id in loaded.open.arrivals
        for span in group.ancestors(run.spans[0])
    )


def _has_new_logs(run: RebuiltRun, span_ids: set[str], loaded: LoadedTrace) -> bool:
    return any(log.span_id in span_ids or (is_spanless(log) and covers(run, log.time_ns)) for log in loaded.open.logs)


def covers(run: RebuiltRun, time_ns: int) -> bool:
    margin = SPANLESS_MARGIN_SECONDS * 1e9
    return run.invocation.start_ns - margin <= time_ns <= run.invocation.end_ns + margin

"""Decides what becomes of a trace's spans once it has been read.

The spans of a closed run are kept as they came for `UNMASKED_SECONDS`, so that late telemetry can be read with them.
Those of a run that may still lack something are kept masked for `retention.spans_hours`, as are the ids of all.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from harnest_otel.config import Config
from harnest_otel.model import UNMASKED_SECONDS, Lack, LogRecord, Span
from harnest_otel.model.telemetry import INHERITED_KEYS
from harnest_otel.pipeline.live.load_traces import LoadedTrace, is_spanless
from harnest_otel.pipeline.live.mask_spans import masked, may_need_masking
from harnest_otel.pipeline.live.read_traces import EndedRun, TraceGroup, covers
from harnest_otel.pipeline.live.unplaced_spans import first_unmasked, has_early_logs, has_orphans, still_open
from harnest_otel.rebuild import RebuiltRun
from harnest_otel.rebuild.links import is_loop_key
from harnest_otel.redact import Redactor
from harnest_otel.store.queues import kept_spans
from harnest_otel.store.queues.kept_spans import NEVER_ENDED, ClosedSet, SpanSet
from harnest_otel.store.queues.traces import Closing, Repacked

_FEW_RUNS = 8
"""A trace in which no more than this close at once, and nothing stays open, keeps its fragments as they are."""
_MAX_ANCESTOR_VALUE = 2048
_MAX_SERVICES = 1000
_MAY_COME_LATE = (Lack.CONTENT, Lack.TOOL_RESULTS)


@dataclass(slots=True)
class _TraceRuns:
    """The runs that have spans in one trace, each with those spans."""

    ended: list[tuple[EndedRun, list[Span]]] = field(default_factory=list)
    open: list[list[Span]] = field(default_factory=list)


class SpanKeeper:
    def __init__(self, config: Config, redactor: Redactor) -> None:
        self._redactor = redactor
        self._masked_seconds = config.retention.spans_hours * 3600
        self._unmasked_seconds = min(UNMASKED_SECONDS, self._masked_seconds)
        self._inherited_keys = (*config.named_attributes.keys, *INHERITED_KEYS)
        self._sends_logs: set[str] = set()
        self._records_calls_twice: set[str] = set()

    def closings(self, group: TraceGroup, now: float) -> list[Closing]:
        """Returns one for each of the group's traces, in their order."""
        runs = {trace_id: _TraceRuns() for trace_id in group.traces}
        for ended in group.ended:
            for trace_id, spans in _by_trace(ended.run, group):
                runs[trace_id].ended.append((ended, spans))
        for run in group.open:
            for trace_id, spans in _by_trace(run, group):
                runs[trace_id].open.append(spans)
        return [self._closing(loaded, runs[trace_id], group, now) for trace_id, loaded in group.traces.items()]

    def _closing(self, loaded: LoadedTrace, runs: _TraceRuns, group: TraceGroup, now: float) -> Closing:
        trace = loaded.trace
        closing = Closing.unchanged(trace, group.due_at if runs.open else None)
        has_news = trace.cut_short or trace.read_through > (trace.closed_through or 0)
        if not runs.ended and not (trace.counted and has_news):
            closing.due_at = closing.due_at or self._masking_time(loaded.open)
            if runs.open or not closing.due_at or closing.due_at > now:
                return closing
        for ended, spans in runs.ended:
            counted = ended.counted.get(trace.trace_id, ())
            closing.newly_counted += [span.span_id for span in spans if span.span_id not in counted]
        unfinished = self._unfinished(loaded, runs, self._remember_ancestors(closing, runs, group))
        if (
            group.run_count > _FEW_RUNS
            and runs.ended
            and not runs.open
            and all(_went_well(each.run) for each, _ in runs.ended)
        ):
            # Many loops have the same ids and question, and later ones need not read this one, which cannot go on.
            closing.withdrawn_keys = [key for key in loaded.links.offers if is_loop_key(key)]
        closes_at_once = not (trace.counted or trace.open_body or runs.open) and 0 < len(runs.ended) <= _FEW_RUNS
        if closes_at_once and (trace.cut_short or not has_early_logs(loaded)):
            if trace.cut_short or not (unfinished or has_orphans(loaded)):
                closing.closed_through, closing.erase_at = trace.read_through, now + self._unmasked_seconds
                return closing
            if all(run.invocation.complete for run in unfinished) and not may_need_masking(loaded.open, self._redactor):
                closing.closed_through = trace.read_through
                return closing
        self._repack(closing, loaded, runs, group, now, unfinished)
        return closing

    def _unfinished(self, loaded: LoadedTrace, runs: _TraceRuns, lacks_parent: set[str]) -> list[RebuiltRun]:
        """Nothing says whether all of a run's log records have come, or whether a lone call is an agent's too.

        So it goes by what the run's service has sent before.
        """
        unfinished = []
        for ended, _ in runs.ended:
            run, service = ended.run, ended.run.invocation.service
            if loaded.logs:
                _note(self._sends_logs, service)
            if any(call.duplicate_span_ids for call in run.invocation.model_calls):
                _note(self._records_calls_twice, service)
            may_be_a_copy = run.lone and service in self._records_calls_twice
            if loaded.logs or service in self._sends_logs or may_be_a_copy or _lacks_more(ended, lacks_parent):
                unfinished.append(run)
        return unfinished

    def _remember_ancestors(self, closing: Closing, runs: _TraceRuns, group: TraceGroup) -> set[str]:
        """A later run may hang from the same spans. Returns the ids of the runs' spans above which one is missing."""
        lacks_parent, above, awaited = set(), {}, []
        for _, spans in runs.ended:
            if (top := spans[0]).parent_id is None:
                continue
            for ancestor in group.ancestors(spans[0]):
                if top.remote_parent:
                    break
                above[ancestor.span_id] = top = ancestor
            if top.parent_id and not top.remote_parent:
                lacks_parent.add(spans[0].span_id)
                awaited.append(top.parent_id)
        if above or awaited or closing.awaited:
            own = {span.span_id for _, spans in runs.ended for span in spans}
            own |= {span.span_id for spans in runs.open for span in spans} | closing.trace.counted_among(above)
            new = [self._without_text(span) for span in above.values() if span.span_id not in own]
            present = {span.span_id for span in group.traces[closing.trace.trace_id].spans}
            closing.remember(
                new, [each for each in (*closing.trace.awaited_parents(), *awaited) if each not in present]
            )
        return lacks_parent

    def _without_text(self, span: Span) -> Span:
        attributes = {key: span.attributes[key] for key in self._inherited_keys if key in span.attributes}
        resource = {"service.name": span.resource.get("service.name")}
        return replace(span, name="", scope="", attributes=attributes, resource=resource, status_message="", events=())

    def _repack(
        self,
        closing: Closing,
        loaded: LoadedTrace,
        runs: _TraceRuns,
        group: TraceGroup,
        now: float,
        unfinished: list[RebuiltRun],
    ) -> None:
        """Moves what was read out of the fragments: into a set for each run that closes, and one for the rest."""
        trace = loaded.trace
        closing.superseded = {each.span_ids for each in group.superseded.intersection(loaded.incomplete.values())}
        logs: dict[str, list[LogRecord]] = {}
        for log in loaded.logs:
            logs.setdefault("" if is_spanless(log) else log.span_id, []).append(log)
        closed_spans, closed_logs, awaiting = set[str](), set[int](), set(map(id, unfinished))
        for ended, own in runs.ended:
            spans = own + [_shortened(span) for span in _ancestors(own, group, other_services=False)]
            closed = SpanSet(spans, [log for span in spans for log in logs.get(span.span_id, ())], masked=ended.masked)
            closed.logs += [log for log in logs.get("", ()) if covers(ended.run, log.time_ns)]
            closed_spans.update([span.span_id for span in spans])
            closed_logs.update(map(id, closed.logs))
            if not (trace.cut_short or ended.only_ancestors_are_new or ended.lost_its_parent or ended.is_duplicate):
                closed.arrivals = {span.span_id: loaded.arrivals.get(span.span_id, now) for span in spans}
                self._keep_closed(closing, ended.run, closed, now, id(ended.run) in awaiting)

        needed = {span.span_id for own in runs.open for span in (*own, *_ancestors(own, group, other_services=True))}
        left = replace(
            loaded.open,
            spans=[span for span in loaded.open.spans if span.span_id in needed or span.span_id not in closed_spans],
            logs=[log for log in loaded.open.logs if log.span_id in needed or id(log) not in closed_logs],
        )
        # What came about as early as an open run may be part of it.
        opened_at = min([now, *(left.arrivals[span_id] for span_id in needed & left.arrivals.keys())])
        rest = still_open(left, needed, opened_at - self._unmasked_seconds, self._redactor)
        # A trace that is past its limits has room again only if it was many runs, and none that lost spans is open.
        many_runs = bool(trace.counted) or len(runs.ended) > _FEW_RUNS
        closing.repacked = Repacked(len(rest.spans), frees_room=not trace.cut_short or (many_runs and not runs.open))
        if rest.arrivals:
            closing.kept.append(kept_spans.row_of(trace.id, rest))
            closing.repacked.bytes = closing.kept[-1]["size"]
        if not runs.open:
            closing.due_at = self._masking_time(rest)

    def _masking_time(self, unplaced: SpanSet) -> float | None:
        arrived = first_unmasked(unplaced)
        return None if arrived is None else arrived + self._unmasked_seconds

    def _keep_closed(self, closing: Closing, run: RebuiltRun, closed: SpanSet, now: float, unfinished: bool) -> None:
        invocation = run.invocation
        ids = dict.fromkeys([each for span in closed.spans for each in (span.span_id, span.parent_id) if each])
        ended_at = invocation.end_ns / 1e9 if invocation.complete else NEVER_ENDED
        started_at, incomplete = invocation.start_ns / 1e9, not invocation.complete
        described = ClosedSet(0, ",".join(ids), started_at, ended_at, now, now + self._unmasked_seconds, incomplete, 0)
        hidden = masked(closed, self._redactor) if unfinished else None
        if hidden is not closed:
            closing.kept.append(kept_spans.row_of(closing.trace.id, closed, described))
        if hidden:
            described = described._replace(expires_at=now + self._masked_seconds)
            closing.kept.append(kept_spans.row_of(closing.trace.id, hidden, described))


def _note(services: set[str], service: str) -> None:
    if len(services) < _MAX_SERVICES:
        services.add(service)


def _by_trace(run: RebuiltRun, group: TraceGroup) -> Iterable[tuple[str, list[Span]]]:
    if len(group.traces) == 1:
        return [(run.invocation.trace_id, run.spans)]
    spans: dict[str, list[Span]] = {}
    for span in run.spans:
        spans.setdefault(span.trace_id, []).append(span)
    return spans.items()


def _went_well(run: RebuiltRun) -> bool:
    return run.invocation.status == "ok" and run.invocation.final_response is not None


def _lacks_more(ended: EndedRun, lacks_parent: set[str]) -> bool:
    run, invocation = ended.run, ended.run.invocation
    if run.may_lack_steps or ended.scattered or ended.counted:
        return True
    lacks_text = invocation.final_response is None or any(gap.lacks in _MAY_COME_LATE for gap in invocation.gaps)
    return not (invocation.complete and invocation.model_calls) or lacks_text or run.spans[0].span_id in lacks_parent


def _ancestors(own: Sequence[Span], group: TraceGroup, *, other_services: bool) -> list[Span]:
    """Returns the spans between and above a run's own."""
    found, seen = [], {span.span_id for span in own}
    for span in own:
        service = span.resource.get("service.name")
        for ancestor in group.ancestors(span):
            if ancestor.span_id in seen or not (other_services or ancestor.resource.get("service.name") == service):
                break
            seen.add(ancestor.span_id)
            found.append(ancestor)
    return found


def _shortened(span: Span) -> Span:
    """A session's span is kept with each of its turns, and may hold the whole conversation."""
    attributes = {key: value for key, value in span.attributes.items() if len(str(value)) <= _MAX_ANCESTOR_VALUE}
    return replace(span, attributes=attributes, events=())

"""Reads the turns that are in the store's raw spans, assembled or not, and cuts a person's spans out of a payload."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from harnest_otel.export.parts import items_of, request_of
from harnest_otel.model import Attributes, LogRecord, Signal, Span
from harnest_otel.model.names import tidy
from harnest_otel.model.telemetry import CONVERSATION_KEYS, USER_KEYS
from harnest_otel.pipeline.live.load_traces import LoadedTrace, join_linked, load_traces
from harnest_otel.rebuild import PriceBook, RebuiltRun, rebuild_each
from harnest_otel.rebuild.values import as_name
from harnest_otel.store.database import Database
from harnest_otel.store.queues import kept_spans
from harnest_otel.store.records import purging
from harnest_otel.store.records.purging import TurnOutline

_PAGE = 200
_ALL_TIME = [(0.0, kept_spans.NEVER_ENDED)]
_rebuild = partial(rebuild_each, prices=PriceBook({}))


@dataclass(slots=True)
class Unplaced:
    """A span or a log record that names a user or a conversation, and is part of no run."""

    trace_id: str
    service: str
    user_id: str | None
    conversation_id: str | None
    span_ids: set[str]
    """Its span and those below it. It is empty for a log record that names no span."""


@dataclass(slots=True)
class RawTurns:
    turns: list[TurnOutline] = field(default_factory=list)
    unplaced: list[Unplaced] = field(default_factory=list)
    unreadable: dict[str, set[str]] = field(default_factory=dict)
    """The traces that cannot be read, each with the names that it mentions."""


def read_raw_turns(database: Database, trace_ids: Collection[str], names: Collection[str]) -> RawTurns:
    """Reads these traces, those that mention one of the names, and those that are linked to either."""
    found, after = RawTurns(), 0
    while True:
        with database.read() as transaction:
            page = purging.traces_after(transaction, after, _PAGE)
            kept = kept_spans.mentions(transaction, [trace.id for trace, _ in page], names)
        if not page:
            return found
        after, readable = page[-1][0].id, {}
        for trace, set_aside in page:
            payloads = [each.fragment.payload for each in trace.fragments]
            mentioned = {name for name in names if any(name.encode() in payload for payload in payloads)}
            mentioned |= kept.get(trace.id, set())
            if not mentioned and trace.trace_id not in trace_ids:
                continue
            if loaded := None if set_aside else load_traces(database, [trace], _rebuild, _ALL_TIME).get(trace.id):
                readable[trace.id] = loaded
            else:
                found.unreadable[trace.trace_id] = mentioned
        for group in join_linked(database, readable, _rebuild):
            _read_group(group, found)


def _read_group(group: Sequence[LoadedTrace], found: RawTurns) -> None:
    spans, logs = [span for each in group for span in each.spans], [log for each in group for log in each.logs]
    runs = _rebuild([(spans, logs)])[0].runs if len(group) > 1 else group[0].rebuilt.runs
    parents = {span.span_id: span.parent_id for span in spans}
    children: dict[str | None, list[Span]] = {}
    placed = {span.span_id for run in runs for span in run.spans}
    for span in spans:
        if span.span_id not in placed:
            children.setdefault(span.parent_id, []).append(span)
    for run in runs:
        outline = _outline(run)
        above = parents.get(outline.span_id)
        while above and above not in outline.ancestors:
            outline.ancestors.add(above)
            above = parents.get(above)
        # The ordinary spans below a run, such as its database queries, go with it.
        outline.span_ids = _with_descendants(outline.span_ids, children)
        placed |= outline.span_ids
        found.turns.append(outline)
    items: list[Span | LogRecord] = [*spans, *logs]
    for item in (each for each in items if each.span_id not in placed):
        user, conversation = _name(item.attributes, USER_KEYS), _name(item.attributes, CONVERSATION_KEYS)
        if user or conversation:
            span_ids = _with_descendants({item.span_id} if item.span_id.strip("0") else set(), children)
            service = _name(item.resource, ("service.name",)) or ""
            found.unplaced.append(Unplaced(item.trace_id, service, user, conversation, span_ids))


def _with_descendants(span_ids: set[str], children: Mapping[str | None, list[Span]]) -> set[str]:
    found, waiting = set(span_ids), list(span_ids)
    for span_id in waiting:
        waiting += (below := {span.span_id for span in children.get(span_id, ())} - found)
        found |= below
    return found


def _name(attributes: Attributes, keys: Sequence[str]) -> str | None:
    return next((tidy(name) for key in keys if (name := as_name(attributes.get(key)))), None)


def _outline(run: RebuiltRun) -> TurnOutline:
    invocation = run.invocation
    return TurnOutline(
        trace_id=invocation.trace_id,
        span_id=invocation.span_id,
        service=tidy(invocation.service),
        agent=tidy(invocation.agent),
        conversation_id=invocation.conversation_id and tidy(invocation.conversation_id),
        user_id=invocation.user_id and tidy(invocation.user_id),
        started_at=invocation.start_ns / 1e9,
        ended_at=invocation.end_ns / 1e9,
        complete=invocation.complete,
        trace_ids={span.trace_id for span in run.spans},
        span_ids={invocation.span_id, *(span.span_id for span in run.spans)},
    )


def without_spans(span_ids: Collection[str], kind: str, payload: bytes) -> tuple[bytes, int] | None:
    """Cuts out these spans, their children and their log records. A sink's own message goes whole if it names one."""
    if kind not in (Signal.TRACES, Signal.LOGS):
        return (b"", 0) if any(span_id.encode() in payload for span_id in span_ids) else None
    items = items_of(Signal(kind), payload)
    kept = [
        item
        for item in items
        if item.message.span_id.hex() not in span_ids
        and getattr(item.message, "parent_span_id", b"").hex() not in span_ids
    ]
    return (request_of(Signal(kind), kept), len(kept)) if len(kept) < len(items) else None

"""Erases a conversation or a user: raw spans, invocations, text, results, jobs and what waits to be forwarded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from harnest_otel.model import Invocation
from harnest_otel.pipeline.live.read_traces import LoadedTrace, join_linked, read_trace
from harnest_otel.rebuild import PriceBook, rebuild
from harnest_otel.store.database import Database
from harnest_otel.store.records import purging
from harnest_otel.store.records.purging import Subject

T = TypeVar("T")
_BATCH = 200


@dataclass(slots=True, frozen=True)
class Erased:
    invocations: int
    traces: int


def purge(database: Database, subject: Subject) -> Erased:
    """Totals stay, since they name nobody."""
    with database.read() as transaction:
        trace_ids = {each.trace_id for each in purging.find_invocations(transaction, subject)}
    trace_ids |= set(_raw_traces(database, subject, trace_ids))
    # Spans go first, so that a running service cannot make an invocation of them once we have looked.
    traces = 0
    for batch in _batches(sorted(trace_ids)):
        with database.write() as transaction:
            traces += purging.erase_traces(transaction, batch)
    with database.read() as transaction:
        found = purging.find_invocations(transaction, subject)
    for ids in _batches(sorted(each.id for each in found)):
        with database.write() as transaction:
            purging.erase_invocations(transaction, ids)
    for batch in _batches(sorted(trace_ids.union(each.trace_id for each in found))):
        with database.write() as transaction:
            purging.erase_outgoing(transaction, batch)
    database.erase_deleted()
    return Erased(len(found), traces)


def _raw_traces(database: Database, subject: Subject, known: set[str]) -> Iterator[str]:
    """Those not yet assembled too, and those that are only linked to theirs."""
    name, read_runs, after = (
        (subject.conversation_id or subject.user_id or "").encode(),
        partial(rebuild, prices=PriceBook({})),
        0,
    )
    while True:
        with database.read() as transaction:
            page = purging.traces_after(transaction, after, _BATCH)
        if not page:
            return
        after = page[-1][0].id
        theirs: dict[int, LoadedTrace] = {}
        for trace, set_aside in page:
            if trace.trace_id not in known and not any(name in fragment.payload for _, fragment in trace.fragments):
                continue
            reading = None if set_aside else read_trace(trace, read_runs)
            if reading is None:  # It cannot be read, and it mentions them.
                yield trace.trace_id
            elif trace.trace_id in known or any(_is_theirs(each.invocation, subject) for each in reading.rebuilt.runs):
                theirs[trace.id] = reading
        yield from (reading.trace.trace_id for group in join_linked(database, theirs, read_runs) for reading in group)


def _is_theirs(invocation: Invocation, subject: Subject) -> bool:
    if subject.service not in (None, invocation.service):
        return False
    if subject.conversation_id:
        return invocation.conversation_id == subject.conversation_id
    return invocation.user_id == subject.user_id


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))

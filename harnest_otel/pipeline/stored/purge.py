"""Erases a conversation or a user: raw spans, invocations, text, results, jobs and what waits to be sent."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from harnest_otel.model import Invocation
from harnest_otel.model.names import tidy
from harnest_otel.pipeline.stored import purge_scope
from harnest_otel.pipeline.stored.purge_scope import Attribution
from harnest_otel.pipeline.stored.purge_spans import Unplaced, read_raw_turns, without_spans
from harnest_otel.store.database import Database
from harnest_otel.store.queues import traces as trace_store
from harnest_otel.store.records import invocations, purging, retention
from harnest_otel.store.records.purging import Subject, TurnOutline

T = TypeVar("T")
Key = tuple[str, str]
_BATCH = 200
_OPENING = 40
_LONG_WAIT_SECONDS, _MOST_WAITING = 600, 10_000


@dataclass(slots=True, frozen=True)
class Erased:
    invocations: int
    traces: int
    unsure: list[TurnOutline]
    """The turns that were left because they may be someone else's."""
    replaying: list[TurnOutline]
    """Other people's turns, which were left although their history holds the subject's words."""
    left_logs: int
    """The log records that name the subject but no span, in traces that others share."""
    blind_services: list[str]
    """The services with an agent that never records this kind of id, so that the subject could not be found there."""
    waiting_traces: int
    """Those in which a run waits for a tool or a person. Its agent's span may be the first to name the subject."""


def purge(database: Database, subject: Subject) -> Erased:
    """Totals stay, since they name nobody."""
    with database.read() as transaction:
        blind_services = purging.services_without_ids(transaction, subject)
    search = _Search(database, subject)
    search.read_stored()
    search.read_spans()
    # Spans go first, so that a running service cannot make an invocation of them once we have looked.
    traces = _erase_spans(database, search)
    search.read_stored()
    replaying = _replaying(database, search)
    ids = sorted(turn.id for turn in search.theirs.values() if turn.id)
    for batch in _batches(ids):
        with database.write() as transaction:
            purging.erase_waiting_scores(transaction, batch)
            retention.delete_invocations(transaction, batch)
    # A job that finished meanwhile may have queued its result.
    _erase_spans(database, search)
    database.erase_deleted()
    shared = search.shared_traces()
    logs = [each for each in search.unplaced if search.names_them(each) and not each.span_ids]
    unsure = list((search.unsure | search.beside_their_unplaced()).values())
    with database.read() as transaction:
        waiting = trace_store.waiting_beyond(transaction, _LONG_WAIT_SECONDS, _MOST_WAITING)
    left_logs = sum(each.trace_id in shared for each in logs)
    return Erased(len(ids), traces, unsure, replaying, left_logs, blind_services, waiting)


class _Search:
    """Gathers the turns that name the subject and those around them, and says whose each is."""

    def __init__(self, database: Database, subject: Subject) -> None:
        self._database = database
        self._subject = subject
        self._name = subject.conversation_id or subject.user_id or ""
        self.turns: dict[Key, TurnOutline] = {}
        self.theirs: dict[Key, TurnOutline] = {}
        self.unsure: dict[Key, TurnOutline] = {}
        self.unplaced: list[Unplaced] = []
        self.unreadable: set[str] = set()
        """The traces that cannot be read and that mention the subject."""

    def read_stored(self) -> None:
        with self._database.read() as transaction:
            self._learn(purging.turns_named(transaction, self._subject))
        self._attribute()

    def read_spans(self) -> None:
        """Spans may name a further conversation of theirs, and then they are searched once more."""
        searched: set[str] = set()
        while not searched >= (names := {self._name, *(name for _, name in self._conversations())}):
            raw = read_raw_turns(self._database, self.trace_ids(), searched := searched | names)
            self.unreadable |= {trace_id for trace_id, mentioned in raw.unreadable.items() if self._name in mentioned}
            self.unplaced = raw.unplaced
            self._learn(raw.turns)
            self._attribute()
        with self._database.read() as transaction:
            for batch in _batches(sorted({each.trace_id for each in self.unplaced if self.names_them(each)})):
                self._learn(purging.turns_in_traces(transaction, batch))

    def names_them(self, item: TurnOutline | Unplaced) -> bool:
        return self._id_of(item) == tidy(self._name) and self._is_in_service(item)

    def names_another(self, item: Unplaced) -> bool:
        return self._id_of(item) not in (None, tidy(self._name))

    def trace_ids(self) -> set[str]:
        return {trace_id for turn in self.theirs.values() for trace_id in turn.trace_ids}

    def by_trace(self) -> dict[str, list[TurnOutline]]:
        found = defaultdict(list)
        for turn in self.turns.values():
            for trace_id in turn.trace_ids:
                found[trace_id].append(turn)
        return found

    def shared_traces(self) -> set[str]:
        """Returns those that hold a turn, a span or a log record of someone else."""
        shared = {each for key, turn in self.turns.items() if key not in self.theirs for each in turn.trace_ids}
        # Another service may know them by another id, so only one in which they are named can show someone else.
        named_in = {(each.trace_id, each.service) for each in self.unplaced if self.names_them(each)}
        others = filter(self.names_another, self.unplaced)
        return shared | {each.trace_id for each in others if (each.trace_id, each.service) in named_in}

    def beside_their_unplaced(self) -> dict[Key, TurnOutline]:
        """Returns the nameless turns of the traces in which only a span or a log record of no run names them."""
        trace_ids = {each.trace_id for each in self.unplaced if self.names_them(each)} - self.trace_ids()
        beside = (turn for turn in self.turns.values() if turn.trace_ids & trace_ids and self._is_in_service(turn))
        return {turn.key: turn for turn in beside if self._id_of(turn) is None}

    def _id_of(self, item: TurnOutline | Unplaced) -> str | None:
        return item.conversation_id if self._subject.conversation_id else item.user_id

    def _learn(self, turns: Iterable[TurnOutline]) -> None:
        """A turn may be known from its row and from its spans. The row's names hold, since the spans may be partial."""
        for turn in turns:
            known = self.turns.get(turn.key, turn)
            first, second = (turn, known) if turn.id else (known, turn)
            self.turns[turn.key] = replace(
                first,
                user_id=first.user_id or second.user_id,
                conversation_id=first.conversation_id or second.conversation_id,
                trace_ids=turn.trace_ids | known.trace_ids,
                span_ids=turn.span_ids | known.span_ids,
                ancestors=turn.ancestors | known.ancestors,
            )

    def _named(self) -> list[TurnOutline]:
        return list(filter(self.names_them, self.turns.values()))

    def _is_in_service(self, turn: TurnOutline | Unplaced) -> bool:
        return not self._subject.service or turn.service == tidy(self._subject.service)

    def _conversations(self) -> set[Key]:
        named = [] if self._subject.conversation_id else self._named()
        return {(turn.service, turn.conversation_id) for turn in named if turn.conversation_id}

    def _attribute(self) -> None:
        self.theirs, self.unsure = {turn.key: turn for turn in self._named()}, {}
        self._add_conversations()
        with self._database.read() as transaction:
            for batch in _batches(sorted(trace_ids := self.trace_ids())):
                self._learn(purging.turns_in_traces(transaction, batch))
        self.theirs = {key: self.turns[key] for key in self.theirs}
        direct, by_trace = set(self.theirs), self.by_trace()
        for turns in (by_trace[trace_id] for trace_id in trace_ids):
            own = [turn for turn in turns if turn.key in direct]
            self._take(purge_scope.in_trace(own, [turn for turn in turns if turn.key not in direct]))
        self.unsure = {key: turn for key, turn in self.unsure.items() if key not in self.theirs}

    def _add_conversations(self) -> None:
        has_others = {}
        with self._database.read() as transaction:
            for service, name in self._conversations():
                self._learn(stored := purging.turns_of_conversation(transaction, service, name, purge_scope.MOST_TURNS))
                nameless = any(turn.user_id is None for turn in stored)
                has_others[service, name] = not nameless or purging.has_other_conversations(transaction, service, name)
        turns = defaultdict(list)
        for turn in self.turns.values():
            turns[turn.service, turn.conversation_id].append(turn)
        for key, others in has_others.items():
            self._take(purge_scope.in_conversation(turns[key], tidy(self._name), only_one_of_its_service=not others))

    def _take(self, found: Attribution) -> None:
        self.theirs |= {turn.key: turn for turn in found.theirs if self._is_in_service(turn)}
        self.unsure |= {turn.key: turn for turn in found.unsure if self._is_in_service(turn)}


def _replaying(database: Database, search: _Search) -> list[TurnOutline]:
    """Where people really share a conversation, as in a group chat, each turn's history repeats the others' turns."""
    conversations = {(turn.service, turn.conversation_id) for turn in search.theirs.values() if turn.conversation_id}
    accounted_for = search.theirs | search.unsure
    others = [
        turn
        for key, turn in search.turns.items()
        if (turn.service, turn.conversation_id) in conversations and key not in accounted_for
    ]
    if not others:
        return []
    theirs = {_opening(each.user_text, each.final_response) for _, each in _stored(database, search.theirs.values())}
    theirs.discard(_opening(None, None))
    return [
        turn
        for turn, stored in _stored(database, others)
        if any(_opening(each.user_text, *each.responses[-1:]) in theirs for each in stored.earlier_turns)
    ]


def _opening(question: str | None, answer: str | None = None) -> tuple[str, str]:
    """A history shortens old texts."""
    return (question or "")[:_OPENING], (answer or "")[:_OPENING]


def _stored(database: Database, turns: Iterable[TurnOutline]) -> Iterator[tuple[TurnOutline, Invocation]]:
    by_id = {turn.id: turn for turn in turns if turn.id}
    for batch in _batches(sorted(by_id)):
        with database.read() as transaction:
            found = invocations.load(transaction, batch)
        yield from ((by_id[row_id], stored.case.invocation) for row_id, stored in found.items())


def _erase_spans(database: Database, search: _Search) -> int:
    """A trace that holds only their turns goes whole. From any other, only their spans are cut."""
    by_trace, count = search.by_trace(), 0
    unplaced = _their_unplaced_spans(search)
    trace_ids = search.trace_ids() | unplaced.keys()
    shared = trace_ids & search.shared_traces()
    for batch in _batches(sorted((trace_ids | search.unreadable) - shared)):
        with database.write() as transaction:
            count += purging.erase_traces(transaction, batch)
    for trace_id in sorted(shared):
        own = [turn for turn in by_trace[trace_id] if turn.key in search.theirs]
        with database.write() as transaction:
            span_ids = {span_id for turn in own for span_id in turn.span_ids} | unplaced.get(trace_id, set())
            for stored in invocations.load(transaction, [turn.id for turn in own if turn.id]).values():
                invocation = stored.case.invocation
                span_ids.update(call.span_id for call in invocation.model_calls if call.span_id)
                span_ids.update(call.span_id for call in invocation.tool_calls if call.span_id)
            count += purging.trim_trace(transaction, trace_id, span_ids, partial(without_spans, span_ids))
    return count


def _their_unplaced_spans(search: _Search) -> dict[str, set[str]]:
    """Returns their ids by trace. A span that is also above someone else's turn or item stays."""
    others = [turn.ancestors for turn in search.turns.values() if turn.key not in search.theirs]
    others += [each.span_ids for each in search.unplaced if search.names_another(each)]
    of_others = set[str]().union(*others)
    found: dict[str, set[str]] = {}
    for each in filter(search.names_them, search.unplaced):
        found.setdefault(each.trace_id, set()).update(each.span_ids if of_others.isdisjoint(each.span_ids) else ())
    return found


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))

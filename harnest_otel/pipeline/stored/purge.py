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
from harnest_otel.pipeline.stored.purge_spans import read_raw_turns, without_spans
from harnest_otel.store.database import Database
from harnest_otel.store.records import invocations, purging, retention
from harnest_otel.store.records.purging import Subject, TurnOutline

T = TypeVar("T")
Key = tuple[str, str]
_BATCH = 200
_OPENING = 40


@dataclass(slots=True, frozen=True)
class Erased:
    invocations: int
    traces: int
    unsure: list[TurnOutline]
    """The turns that were left because they may be someone else's."""
    replaying: list[TurnOutline]
    """Other people's turns, which were left although their history holds the subject's words."""
    blind_services: list[str]
    """The services with an agent that never records this kind of id, so that the subject could not be found there."""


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
    return Erased(len(ids), traces, list(search.unsure.values()), replaying, blind_services)


class _Search:
    """Gathers the turns that name the subject and those around them, and says whose each is."""

    def __init__(self, database: Database, subject: Subject) -> None:
        self._database = database
        self._subject = subject
        self._name = subject.conversation_id or subject.user_id or ""
        self.turns: dict[Key, TurnOutline] = {}
        self.theirs: dict[Key, TurnOutline] = {}
        self.unsure: dict[Key, TurnOutline] = {}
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
            self._learn(raw.turns)
            self._attribute()

    def trace_ids(self) -> set[str]:
        return {trace_id for turn in self.theirs.values() for trace_id in turn.trace_ids}

    def by_trace(self) -> dict[str, list[TurnOutline]]:
        found = defaultdict(list)
        for turn in self.turns.values():
            for trace_id in turn.trace_ids:
                found[trace_id].append(turn)
        return found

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
        name, by_user = tidy(self._name), not self._subject.conversation_id
        turns = filter(self._is_in_service, self.turns.values())
        return [turn for turn in turns if (turn.user_id if by_user else turn.conversation_id) == name]

    def _is_in_service(self, turn: TurnOutline) -> bool:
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
    by_trace, trace_ids, count = search.by_trace(), search.trace_ids(), 0
    shared = {each for each in trace_ids if any(turn.key not in search.theirs for turn in by_trace[each])}
    for batch in _batches(sorted((trace_ids | search.unreadable) - shared)):
        with database.write() as transaction:
            count += purging.erase_traces(transaction, batch)
    for trace_id in sorted(shared):
        own = [turn for turn in by_trace[trace_id] if turn.key in search.theirs]
        with database.write() as transaction:
            span_ids = {span_id for turn in own for span_id in turn.span_ids}
            for stored in invocations.load(transaction, [turn.id for turn in own if turn.id]).values():
                invocation = stored.case.invocation
                span_ids.update(call.span_id for call in invocation.model_calls if call.span_id)
                span_ids.update(call.span_id for call in invocation.tool_calls if call.span_id)
            count += purging.trim_trace(transaction, trace_id, span_ids, partial(without_spans, span_ids))
    return count


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))

"""Stored failures as ADK eval cases. Nothing that the agent said or did is written as what is expected."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from harnest_otel.metrics.goldens import turn_key
from harnest_otel.model import Case, Golden, InputError, Outcome
from harnest_otel.model.record import Record, Selection
from harnest_otel.pipeline.evaluate.cases import MAX_TURNS
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import drift
from harnest_otel.store.records import conversations
from harnest_otel.store.records.failures import Failures
from harnest_otel.store.records.invocations import StoredInvocation
from harnest_otel.store.records.reader import WHOLE, as_stored, read_records
from harnest_otel.store.records.search import Search, search_for

Document = dict[str, Any]


@dataclass(slots=True, frozen=True)
class Choice:
    """All that is set must hold."""

    selection: Selection = field(default_factory=Selection)
    metrics: tuple[str, ...] = ()
    marked: bool = False
    trace_ids: tuple[str, ...] = ()
    """Naming a trace says that it went wrong, whatever its results."""
    incident_id: int | None = None
    kind: str | None = None


@dataclass(slots=True)
class Export:
    cases: list[Document] = field(default_factory=list)
    agents: set[str] = field(default_factory=set)
    without_text: int = 0
    """Failures whose user text has expired or was never recorded."""
    repeated: int = 0
    """Failures that ask just what a newer case asks."""
    more: bool = False
    """The limit left some out."""

    def eval_set(self, name: str) -> Document:
        return {"eval_set_id": name, "name": name, "eval_cases": self.cases, "creation_timestamp": time.time()}


def export_cases(database: Database, choice: Choice, limit: int) -> Export:
    """Takes the newest first. The failures of one conversation make one case, which ends at the last of them."""
    export = Export()
    cases_by_turn: dict[int, Document] = {}
    asked: set[tuple[str, ...]] = set()
    with database.read() as transaction:
        search = _search(transaction, choice)
    for record in read_records(database, search, WHOLE, newest_first=True):
        if (stored := as_stored(record)) is None or not stored.case.invocation.user_text:
            export.without_text += 1
            continue
        if (case := cases_by_turn.get(stored.id)) is None:
            with database.read() as transaction:
                earlier, whole = _earlier_turns(transaction, stored)
            texts = _replayed_texts(stored)
            questions = [*texts, *(turn.case.invocation.user_text or "" for turn in [*earlier, stored])]
            if (key := (stored.case.invocation.agent, *map(turn_key, questions))) in asked:
                export.repeated += 1
                continue
            if len(export.cases) == limit:
                export.more = True
                break
            case = _case(texts, [*earlier, stored], whole)
            asked.add(key)
            export.cases.append(case)
            export.agents.add(stored.case.invocation.agent)
            cases_by_turn |= {turn.id: case for turn in earlier}
        case["harnest"]["failures"].insert(0, _failure(stored, record))
    return export


def _search(transaction: Transaction, choice: Choice) -> Search:
    incident = None
    if choice.incident_id is not None and (incident := drift.get_incident(transaction, choice.incident_id)) is None:
        raise InputError(f"there is no incident {choice.incident_id}. Its number is in its address in the console")
    failures = Failures(metrics=choice.metrics, marked=choice.marked, incident=incident)
    named = choice.trace_ids and failures == Failures()
    search = search_for(transaction, choice.selection)
    return replace(search, trace_ids=choice.trace_ids, kind=choice.kind, failures=None if named else failures)


def _earlier_turns(transaction: Transaction, stored: StoredInvocation) -> tuple[list[StoredInvocation], bool]:
    """Returns the turns back to the first gap, and whether there was no gap."""
    if not stored.case.invocation.conversation_id:
        return [], True
    turns, kept = conversations.earlier_turns(transaction, stored.case.invocation, MAX_TURNS), []
    for turn in reversed(turns):
        if turn is None or not turn.case.invocation.user_text:
            break
        kept.append(turn)
    return kept[::-1], len(kept) == len(turns) < MAX_TURNS


def _replayed_texts(stored: StoredInvocation) -> list[str]:
    """With no conversation id, earlier turns are known only from what the model was shown."""
    invocation = stored.case.invocation
    return [] if invocation.conversation_id else invocation.earlier_user_texts


def _case(earlier_texts: Sequence[str], turns: Sequence[StoredInvocation], whole: bool) -> Document:
    last = turns[-1].case.invocation
    return {
        "eval_id": f"{last.trace_id}_{last.span_id}",
        "conversation": [
            *({"user_content": _content("user", text)} for text in earlier_texts),
            *(_turn(turn.case) for turn in turns),
        ],
        "creation_timestamp": turns[-1].at,
        # ADK keeps a case's unknown keys, and reads nothing in them.
        "harnest": {
            "service": last.service,
            "environment": last.environment,
            "agent": last.agent,
            "earlier_turns_missing": not whole,
            "failures": [],
        },
    }


def _turn(case: Case) -> Document:
    """A golden that equals what the agent did is left out, since that may be the very thing that failed."""
    invocation, golden = case.invocation, case.golden or Golden()
    turn: Document = {"invocation_id": invocation.span_id, "user_content": _content("user", invocation.user_text or "")}
    if golden.response and turn_key(golden.response) != turn_key(invocation.final_response or ""):
        turn["final_response"] = _content("model", golden.response)
    if golden.tool_calls is not None:
        expected = [{"name": call.name, "args": call.args} for call in golden.tool_calls]
        actual = [{"name": call.name, "args": call.args or {}} for call in invocation.tool_calls]
        # ADK has no way to say "with any arguments".
        if expected != actual and all(call["args"] is not None for call in expected):
            turn["intermediate_data"] = {"tool_uses": expected}
    if golden.rubrics:
        turn["rubrics"] = golden.rubrics
    return turn


def _failure(stored: StoredInvocation, record: Record) -> Document:
    invocation = stored.case.invocation
    return {
        "trace_id": invocation.trace_id,
        "span_id": invocation.span_id,
        "time": datetime.fromtimestamp(stored.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "failed_response": invocation.final_response,
        "failed_tool_calls": [{"name": call.name, "args": call.args} for call in invocation.tool_calls],
        "error": invocation.error,
        "results": [
            {
                "metric": result.metric,
                "outcome": result.outcome,
                "score": result.score,
                "explanation": result.explanation,
                "marked_right": record.marked_right(result),
            }
            for result in record.results
            if (result.outcome is Outcome.FAILED) != (record.marked_right(result) is False)
        ],
    }


def _content(role: str, text: str) -> Document:
    return {"role": role, "parts": [{"text": text}]}

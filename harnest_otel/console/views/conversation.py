"""A whole conversation, turn by turn."""

from dataclasses import dataclass

from harnest_otel.console.views.basics import Conflict, Directory, Missing
from harnest_otel.console.views.invocations import InvocationSummary, summarise
from harnest_otel.model.names import tidy
from harnest_otel.model.record import Record
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import conversations, reader

TURNS_ON_A_PAGE = 50


@dataclass(slots=True, kw_only=True)
class ConversationTurn:
    """`number` counts from 1 among the stored turns. The texts are null if they were not recorded or have `expired`."""

    number: int
    invocation: InvocationSummary
    expired: bool
    user_text: str | None
    final_response: str | None
    error: str | None
    tools: list[str]


@dataclass(slots=True, kw_only=True)
class ConversationReport:
    """It holds the page of turns, the oldest first, on which the turn that was asked for is."""

    service: str
    conversation_id: str
    total: int
    turns: list[ConversationTurn]


def conversation_report(transaction: Transaction, service: str, conversation_id: str, turn: int) -> ConversationReport:
    turns = conversations.turns_by_service(transaction, conversation_id)
    if not service and len(turns) > 1:
        raise Conflict(f"Several services have a conversation with that id. Name one of {', '.join(sorted(turns))}.")
    service = tidy(service) or next(iter(turns), "")
    if service not in turns:
        raise Missing("That conversation is not in the store. It has expired, was purged, or has not arrived yet.")
    skipped = (min(turn, turns[service]) - 1) // TURNS_ON_A_PAGE * TURNS_ON_A_PAGE
    ids = conversations.turn_ids(transaction, service, conversation_id, skipped, TURNS_ON_A_PAGE)
    directory, records = Directory(transaction), reader.by_id(transaction, ids, reader.PREVIEW)
    listed = [_turn(number, records[key], directory) for number, key in enumerate(ids, skipped + 1) if key in records]
    return ConversationReport(service=service, conversation_id=conversation_id, total=turns[service], turns=listed)


def _turn(number: int, record: Record, directory: Directory) -> ConversationTurn:
    said = record.case.invocation if record.case else None
    return ConversationTurn(
        number=number,
        invocation=summarise(record, directory),
        expired=said is None,
        user_text=said.user_text if said else None,
        final_response=said.final_response if said else None,
        error=said.error if said else None,
        tools=record.tools,
    )

"""A conversation's other turns, read from the store."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from harnest_otel.model import Case, Invocation
from harnest_otel.pipeline.evaluate.cases import MAX_TURNS, user_key
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import conversations, invocations, unmasked
from harnest_otel.store.records.invocations import StoredInvocation


@dataclass(slots=True, frozen=True)
class StoredConversation:
    transaction: Transaction
    turn: Invocation
    case_of: Callable[[StoredInvocation], Case] = attrgetter("case")
    """A backfill gives each turn the golden of today's eval sets."""

    def continues(self) -> bool:
        return conversations.continues(self.transaction, self.turn)

    def earlier_cases(self) -> list[Case | None]:
        return [
            self.case_of(turn) if turn else None
            for turn in conversations.earlier_turns(self.transaction, self.turn, MAX_TURNS)
        ]

    def earlier_copies(self) -> list[Case]:
        """The unmasked copies of earlier turns that are still kept."""
        earlier = conversations.earlier_keys(self.transaction, self.turn, MAX_TURNS)
        return list(unmasked.load(self.transaction, {each.id for each in earlier}).values())


def earlier_turn_keys(transaction: Transaction, turn: Invocation, unstored: Iterable[Invocation] = ()) -> Sequence[str]:
    """The `turn_key` of each earlier turn, the oldest first. `unstored` may hold some that are about to be stored."""
    if not turn.conversation_id:
        return []
    stored = conversations.earlier_keys(transaction, turn, MAX_TURNS)
    # A row of format 1 has a key only if eval sets were configured when it was stored.
    texts = invocations.load(transaction, [each.id for each in stored if each.key is None])
    keys = {
        each.order: each.key or (user_key(texts[each.id].case.invocation) if each.id in texts else "")
        for each in stored
    }
    for other in unstored:
        if other.conversation == turn.conversation and other.turn_order < turn.turn_order:
            keys[other.turn_order] = user_key(other)
    return [keys[order] for order in sorted(keys)[-MAX_TURNS:]]

"""Builds the case that a criterion is given. Files, live traffic and backfill differ only in their `Conversation`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from harnest_otel.metrics.goldens import turn_key
from harnest_otel.metrics.needs import unmet
from harnest_otel.model import Case, Criterion, Golden, Invocation, Reason, Scope, Skip
from harnest_otel.pipeline.plan.profiles import Profile
from harnest_otel.redact import Redactor

MAX_TURNS = 200
NOT_LAST_TURN = Skip(Reason.NOT_LAST_TURN, "The conversation's last turn carries the score.")
_TOO_MANY_TURNS = Skip(Reason.TOO_LONG, f"The conversation has more than {MAX_TURNS} turns.")
_TURNS_EXPIRED = Skip(Reason.EXPIRED, "The text of its earlier turns is past retention.")


class Conversation(Protocol):
    """The other turns of one turn's conversation."""

    def continues(self) -> bool:
        """Whether a later turn is known."""

    def earlier_cases(self) -> Sequence[Case | None]:
        """The latest `MAX_TURNS` before it, the oldest first. One whose text has expired is None."""


@dataclass(slots=True, frozen=True)
class ListedConversation:
    """A conversation that is held in memory, seen from the turn at `position`."""

    turns: Sequence[Case]
    position: int

    def continues(self) -> bool:
        return self.position + 1 < len(self.turns)

    def earlier_cases(self) -> Sequence[Case]:
        return self.turns[max(0, self.position - MAX_TURNS) : self.position]


def user_key(invocation: Invocation) -> str:
    """What goldens know a turn by. It is empty for a turn with no user text."""
    return turn_key(invocation.user_text) if invocation.user_text else ""


def golden_for(
    invocation: Invocation,
    profile: Profile,
    redactor: Redactor,
    earlier_keys: Callable[[], Sequence[str]],
    key: str | None = None,
) -> Golden | None:
    """What was expected of a turn, redacted. `key` stands for user text that has been redacted since."""
    golden = profile.goldens.match(invocation, earlier_keys, key)
    return golden and redactor.golden(golden)


def waits_for_conversation(criterion: Criterion, invocation: Invocation) -> bool:
    return criterion.info.scope is Scope.CONVERSATION and bool(invocation.conversation_id)


def case_for(criterion: Criterion, turn: Case, conversation: Conversation) -> Case | Skip:
    """The case that the criterion scores on this turn, or why it scores none."""
    if waits_for_conversation(criterion, turn.invocation):
        if conversation.continues():
            return NOT_LAST_TURN
        earlier = conversation.earlier_cases()
        if len(earlier) >= MAX_TURNS:
            return _TOO_MANY_TURNS
        if len(kept := [case for case in earlier if case]) < len(earlier):
            return _TURNS_EXPIRED
        turn = Case(turn.invocation, turn.golden, kept)
    return unmet(criterion, turn) or turn

"""The turns of a conversation tend to share a fate, so they must not count as that many separate witnesses."""

from typing import NamedTuple

from msgspec import Struct

from harnest_otel.drift.baseline import HOUR

_MAX_CONVERSATIONS = 512
_MAX_OFFENDERS = 128
_PAUSE = 6 * HOUR
"""After this, the same id starts a new conversation."""


class Turn(NamedTuple):
    conversation: int
    number: int
    time: int


class Conversations(Struct, array_like=True):
    """Counts the turns of an agent's latest conversations, sampled or not, so no sampler changes a turn's weight."""

    latest: dict[int, Turn] = {}
    started: int = 0

    def turn(self, key: int, time: float, *, new: bool) -> Turn:
        """Unless it is `new`, the turn was counted before, and its conversation's last stands in for it."""
        turn = self.latest.pop(key, None)
        if turn is None or time - turn.time > _PAUSE:
            self.started += 1
            turn = Turn(self.started, 1, int(time))
        elif new:
            turn = Turn(turn.conversation, turn.number + 1, max(turn.time, int(time)))
        self.latest[key] = turn
        if len(self.latest) > _MAX_CONVERSATIONS:
            del self.latest[next(iter(self.latest))]
        return turn


class Offenders(Struct, array_like=True):
    """Lets each conversation give one failure's worth of evidence to a series."""

    given: dict[int, float] = {}

    def admit(self, conversation: int, loss: float, reference: float) -> bool:
        given = self.given.pop(conversation, 0.0)
        total = given + (loss - reference) / (1 - reference) if loss > reference else given
        if total:
            self.given[conversation] = total
            if len(self.given) > _MAX_OFFENDERS:
                del self.given[next(iter(self.given))]
        return given < 0.9

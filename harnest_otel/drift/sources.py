"""Keeps one conversation or one user from counting as many witnesses, unless most traffic usually has that id."""

from statistics import median

from msgspec import Struct
from msgspec.structs import astuple

from harnest_otel.drift.baseline import DAY, HOUR

_MAX_IDS = 512
_PAUSE = 6 * HOUR
"""After this pause, or after a day without one, the same id starts a new visit."""
_FOUNDING = 64
"""An agent's first invocations show which ids are usual for it."""
_LONG = 32
_MEMORY = 4000
_SHARED = 0.4
"""An id that usually has this share of the traffic stands for the traffic, and not for one caller."""
_ALONE = 0.9
_MAX_OFFENDERS = 16
_MAX_SET_ASIDE = 0.1


class Turn(Struct, array_like=True, frozen=True, gc=False):
    """The latest invocation of one id."""

    visit: int
    number: int
    time: int
    visit_began: int = 0
    turns: int = 0
    """How many invocations had this id since the agent's invocation number `first`."""
    first: int = 0
    usual_share: float = 0.0
    """The id's share of the traffic before this visit, so that a caller cannot become usual by flooding the agent."""
    reused: bool = False

    @property
    def weight(self) -> float:
        """The turns of a conversation tend to share a fate. Those of an id that is used again and again do not."""
        return 1.0 if self.number == 1 or self.reused else 1 / self.number


class Sources(Struct, array_like=True):
    """Counts the turns of an agent's latest ids of one kind, sampled or not, so no sampler changes a turn's weight."""

    latest: dict[int, Turn] = {}
    visits: int = 0
    invocations: int = 0

    def turn(self, key: int | None, time: float, *, new: bool, per_process: bool = False) -> Turn | None:
        """Unless the turn is `new`, it was counted before, and the id's last turn stands in for it.

        With `per_process`, a new id may be the successor of a reused one, as when each process has its own.
        """
        self.invocations += new
        if key is None:
            return None
        turn = self.latest.pop(key, None)
        if turn is None:
            self.visits += 1
            usual = 1 / _FOUNDING if self.invocations <= _FOUNDING else 0.0
            turn = Turn(self.visits, 1, int(time), int(time), 1, self.invocations - 1, usual)
        elif new:
            turn = self._next(turn, int(time), per_process)
        self.latest[key] = turn
        if len(self.latest) > _MAX_IDS:
            del self.latest[next(iter(self.latest))]
        return turn

    def _next(self, turn: Turn, time: int, per_process: bool) -> Turn:
        visit, number, last, began, turns, first, usual, _ = astuple(turn)
        number, turns, span = number + 1, turns + 1, self.invocations - first
        if time - last > _PAUSE or time - began > DAY:
            self.visits += 1
            visit, number, began, share = self.visits, 1, time, turns / max(span, _LONG)
            # A newcomer that floods the agent beside its other callers is still one caller.
            usual = share if usual > _SHARED or share > _ALONE else min(share, _SHARED)
        if self.invocations <= _FOUNDING:
            usual = turns / self.invocations
        elif per_process and turns == _LONG and not usual and self._mostly_reused():
            usual = turns / span
        if span > _MEMORY:
            turns, first = turns // 2, first + span // 2
        reused = usual > 0 and (turns > _LONG or (turns >= 8 and span > 4 * _FOUNDING))
        return Turn(visit, number, max(last, time), began, turns, first, usual, reused)

    def _mostly_reused(self) -> bool:
        return bool(self.latest) and median(each.turns for each in self.latest.values()) > 2 * _LONG


class Offenders(Struct, array_like=True):
    """Sets aside the scores of a visit that has given its share of evidence, until others have failed too."""

    given: dict[int, float] = {}
    usual_shares: dict[int, float] = {}

    def admit(self, turn: Turn, loss: float, reference: float, failures: int) -> bool:
        """A visit may give about `failures` failures' worth."""
        if turn.usual_share > _SHARED:
            return True
        given = self.given.get(turn.visit, 0.0)
        if given > failures - 0.1:
            return False
        if loss > reference:
            self.given[turn.visit] = given = given + (loss - reference) / (1 - reference)
            if turn.usual_share and given > failures - 0.1:
                self._make_room(turn)
            while len(self.given) > _MAX_OFFENDERS:
                self._forgive(next(iter(self.given)))
        return True

    def _make_room(self, turn: Turn) -> None:
        """Where there are only a few ids, they take turns at being set aside, or none would be left to listen to."""
        while self.usual_shares and sum(self.usual_shares.values()) + turn.usual_share > _MAX_SET_ASIDE:
            self._forgive(next(iter(self.usual_shares)))
        self.usual_shares[turn.visit] = turn.usual_share

    def _forgive(self, visit: int) -> None:
        del self.given[visit]
        self.usual_shares.pop(visit, None)

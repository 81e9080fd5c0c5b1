"""Decides which turns are a person's, though most of them may not name that person."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from harnest_otel.store.records.purging import TurnOutline

MOST_TURNS = 5000
"""A conversation id with more turns than this is not one person's."""
_FEW_TURNS = 20
_STOCK_ID = re.compile(
    r"(?:(?:default|none|null|undefined|unknown|anonymous|shared|global|main|test|session|conversation|thread|chat|id)"
    r"[\W_]?)*[\W_0]*",
    re.IGNORECASE,
)


@dataclass(slots=True)
class Attribution:
    theirs: list[TurnOutline] = field(default_factory=list)
    unsure: list[TurnOutline] = field(default_factory=list)
    """These may be theirs or someone else's."""


def in_conversation(turns: Sequence[TurnOutline], user_id: str, *, only_one_of_its_service: bool) -> Attribution:
    """A conversation's turns that name no user are the user's, unless its id seems to serve many people."""
    nameless = [turn for turn in turns if turn.user_id is None]
    in_order = sorted(turns, key=lambda turn: turn.started_at)
    three_at_once = any(
        third.started_at < min(first.ended_at, second.ended_at) and first.agent == second.agent == third.agent
        for first, second, third in zip(in_order, in_order[1:], in_order[2:], strict=False)
    )
    shared = (
        three_at_once
        or len(turns) >= MOST_TURNS
        or (only_one_of_its_service and len(nameless) > _FEW_TURNS)
        or any(turn.user_id not in (None, user_id) or _STOCK_ID.fullmatch(turn.conversation_id or "") for turn in turns)
    )
    return Attribution(unsure=nameless) if shared else Attribution(theirs=nameless)


def in_trace(own: Sequence[TurnOutline], others: Sequence[TurnOutline]) -> Attribution:
    """Sorts the other turns of a trace. It is usually one person's request, but a batch job's holds many people's."""
    peers = [turn for turn in others if _is_peer(turn, own)]
    found = Attribution()
    apart: list[TurnOutline] = []
    for turn in (turn for turn in others if not _is_peer(turn, own)):
        called = _was_called(turn, own, peers)
        (apart if called is False else found.theirs if called else found.unsure).append(turn)
    # With no sign of anyone else, an agent that ran before, after or around their turn served the same request.
    users, agents = {turn.user_id for turn in own} | {None}, {(turn.service, turn.agent) for turn in apart}
    if not peers and len(agents) == len(apart) and all(turn.user_id in users for turn in apart):
        found.theirs += [turn for turn in apart if turn.complete or turn.id]
    return found


def _is_peer(turn: TurnOutline, own: Sequence[TurnOutline]) -> bool:
    """Whether it is a turn like theirs, for someone else. Another service may know the same person by another id."""
    return any(
        turn.service == each.service
        and (turn.user_id not in (None, each.user_id) or (turn.agent == each.agent and turn.complete))
        for each in own
    )


def _was_called(turn: TurnOutline, own: Sequence[TurnOutline], peers: Sequence[TurnOutline]) -> bool | None:
    """The spans tell while they are kept. After that only the times do, and None means that they fit a peer too."""
    if any(not turn.ancestors.isdisjoint(each.span_ids) for each in own):
        return True
    if turn.ancestors and all(not turn.ancestors.isdisjoint(each.ancestors) for each in own):
        return False
    if not any(each.started_at <= turn.started_at < each.ended_at for each in own):
        return False
    return None if any(each.started_at <= turn.started_at < each.ended_at for each in peers) else True

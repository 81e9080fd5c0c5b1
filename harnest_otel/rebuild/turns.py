"""Splits a run that is really a session, such as a websocket's, into one run for each turn.

Nothing in a span says that a person spoke. So a turn is told by its first prompt, which brings a new question after an
answer, and where that could also be an agent's own follow-up, by the pause before it.
"""

import re
from bisect import bisect_left, bisect_right
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise

from harnest_otel.rebuild.calls import Call
from harnest_otel.rebuild.dialogue import instructions_of
from harnest_otel.rebuild.links import user_words
from harnest_otel.rebuild.messages import last_user_index
from harnest_otel.rebuild.runs import Run, outer_steps
from harnest_otel.rebuild.step import AGENT, OTHER
from harnest_otel.rebuild.tree import Branch, Node

_PAUSE_NS = 3 * 10**8
"""Longer than a program takes between two calls."""
_LONG_PAUSE_NS = 2 * 10**9
"""Also longer than it usually spends on work that leaves no GenAI span, such as a query."""
_MIN_QUOTED_LENGTH = 20
_REMEMBERED_CALLS = 8
# Frameworks send tool results and corrections under the user's role.
_FEEDBACK = re.compile(
    r"\W{0,8}(?:observation|tool[ _]?(?:call )?(?:result|response|output)|function[ _]?(?:result|response|output)"
    r"|validation (?:error|feedback)|error:|for context:|exitcode:|recall the function)",
    re.IGNORECASE,
)


class _Question(Enum):
    FOLLOWS = auto()
    """The prompt replays this turn, and goes on with a new message."""
    UNRELATED = auto()
    """The same instructions with another message, and nothing of this turn."""
    UNRECORDED = auto()
    """There is no text, but the call before it came to a stop."""


def split_turns(run: Run) -> list[Run]:
    """The run itself if it is one turn. Sets `several_questions` where it may be more, and cannot be split."""
    if not _may_hold_turns(run):
        return [run]
    calls = [call for call in run.calls if call.node.tool is None and run.head in (None, call.branch)]
    session = _Session(run)
    turns, paused = [calls[:1]], False
    for earlier, call in pairwise(calls):
        if question := _new_question(turns[-1], call):
            idle_ns = session.idle_ns(earlier, call)
            if session.starts_turn(question, idle_ns, earlier, call):
                turns.append(_opening_calls(turns[-1], call))
                paused |= idle_ns >= _PAUSE_NS
            else:
                run.several_questions |= session.is_doubtful(question, idle_ns)
        turns[-1].append(call)
    return _split(run, turns, paused) if len(turns) > 1 else [run]


def _may_hold_turns(run: Run) -> bool:
    """A quick test that spares most runs the reading of every prompt."""
    is_one_request = run.head is not None and run.head.top.starts_turn
    for earlier, call in pairwise(run.calls):
        is_at_once = is_one_request and call.record.start_ns - earlier.record.end_ns < _LONG_PAUSE_NS
        if not (is_at_once or earlier.asks_for_tools()):
            return True
    return False


class _Session:
    """What a run's spans say of whether it can hold several turns. Most runs are never asked."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def starts_turn(self, question: _Question, idle_ns: int, earlier: Call, call: Call) -> bool:
        if not self._may_split:
            return False
        is_bare = self._run.head is None
        if question is _Question.UNRECORDED:
            return is_bare and idle_ns >= _LONG_PAUSE_NS
        if _runs_again(earlier.node, call.node):
            return True
        if question is _Question.FOLLOWS:
            return is_bare or idle_ns >= _PAUSE_NS
        return idle_ns >= (_PAUSE_NS if instructions_of(call) else _LONG_PAUSE_NS)

    def is_doubtful(self, question: _Question, idle_ns: int) -> bool:
        """An agent that says what it was asked may question its model as often as it likes, short of a long pause."""
        if question is not _Question.FOLLOWS:
            return question is _Question.UNRELATED and self._may_split
        head = self._run.head
        return idle_ns >= _LONG_PAUSE_NS or not (head is None or head.top.starts_turn or self._has_own_words[0])

    def idle_ns(self, earlier: Call, call: Call) -> int:
        """The time between two calls, less that of the longest step that began in it."""
        start, end = earlier.record.end_ns, call.record.start_ns
        between = self._times[bisect_left(self._times, (start, 0)) : bisect_left(self._times, (end, 0))]
        return end - start - max((min(ended, end) - began for began, ended in between), default=0)

    @cached_property
    def _may_split(self) -> bool:
        if (head := self._run.head) is None:
            # These steps know that they ran inside an agent, whose span is still to come.
            return not any(branch.orphan and branch.top.starts_turn is False for branch in self._run.branches)
        return not head.top.starts_turn and not any(self._has_own_words)

    @cached_property
    def _has_own_words(self) -> tuple[bool, bool]:
        """Whether the spans around the whole run hold a question, and whether they hold an answer."""
        outer = outer_steps(self._run.head) if self._run.head else []
        asked = any(message.role == "user" and message.texts for step in outer for message in step.prompt())
        return asked, any((reply := step.reply()) and reply.texts for step in outer)

    @cached_property
    def _times(self) -> list[tuple[int, int]]:
        steps = (node.step for branch in self._run.branches for node in branch.nodes)
        return sorted((step.span.start_ns, step.span.end_ns) for step in steps if step.role is not OTHER)


def _new_question(turn: list[Call], call: Call) -> _Question | None:
    """How `call` brings a question that the calls of this turn did not have, if it does."""
    earlier = turn[-1]
    if earlier.asks_for_tools():
        return None
    words, prompt = user_words(call), call.prompt()
    if words is None:
        return _Question.UNRECORDED if not earlier.record.error and earlier.steps[0].finish_reason() else None
    index = last_user_index(prompt)
    recent = [turn[0], *turn[-_REMEMBERED_CALLS:]]
    asked = {text for one in recent if (text := user_words(one))}
    said = [text.strip() for one in recent if one.reply and (text := one.reply.text)]
    passes_on = any(text == words or (len(text) >= _MIN_QUOTED_LENGTH and text in words) for text in said)
    if passes_on or _FEEDBACK.match(words) or any(message.role != "system" for message in prompt[index + 1 :]):
        return None
    before = last_user_index(prompt[:index])
    if before >= 0 and prompt[before].text in asked:
        is_retry = words in asked and len(prompt) <= len(earlier.prompt())
        was_answered = earlier.record.error or any(message.role == "assistant" for message in prompt[before:index])
        return _Question.FOLLOWS if was_answered and not is_retry else None
    instructions = instructions_of(call)
    is_other_speaker = call.node.agent != turn[0].node.agent or instructions != instructions_of(turn[0])
    if not asked or is_other_speaker or any(text in words or words in text for text in asked):
        return None
    # With no instructions to go by, these may be the stages of a pipeline, which wrap one question in several ways.
    return None if instructions is None and _share_words(words, asked) else _Question.UNRELATED


def _share_words(text: str, others: set[str]) -> bool:
    own = set(text.split())
    return any(len(own & theirs) > 0.6 * min(len(own), len(theirs)) for theirs in map(set, map(str.split, others)))


def _opening_calls(turn: list[Call], call: Call) -> list[Call]:
    """Takes from the end of `turn` the calls that already had the next question, such as a guardrail's."""
    words, count = user_words(call), len(turn)
    if words and words not in (user_words(turn[0]) or ""):
        while count > 1 and words in (user_words(turn[count - 1]) or ""):
            count -= 1
    opening, turn[count:] = turn[count:], []
    return opening


def _runs_again(earlier: Node, later: Node) -> bool:
    """Whether two model calls lie in two spans of the same agent."""
    one, other = _agent_above(earlier), _agent_above(later)
    return one is not None and other is not None and one is not other and one.agent == other.agent


def _agent_above(node: Node) -> Node | None:
    above = node.parent
    for _ in range(_REMEMBERED_CALLS):
        if above is None or above.step.role is AGENT:
            return above
        above = above.parent
    return None


def _split(run: Run, turns: list[list[Call]], paused: bool) -> list[Run]:
    turn_of = {call.node: number for number, calls in enumerate(turns) for call in calls}
    borders = [(one[-1].record.end_ns + other[0].record.start_ns) // 2 for one, other in pairwise(turns)]
    # A session's own span comes when the session ends, and its turns do not wait for that.
    lacks_only_session = len({branch.root.parent_id for branch in run.branches if branch.orphan}) == 1
    broken = run.broken and not (lacks_only_session and run.head is None)
    runs = [
        Run(None, [], broken=broken, may_be_nested=run.broken and not paused, several_questions=run.several_questions)
        for _ in turns
    ]
    place: dict[Node, tuple[Run, Branch]] = {}
    for whole in run.branches:
        for branch in _below_session(whole, turn_of):
            number = turn_of.get(branch.nodes[0], bisect_right(borders, branch.top.span.start_ns))
            runs[number].branches.append(branch)
            place |= dict.fromkeys(branch.nodes, (runs[number], branch))
    for call in run.calls:
        owner, call.branch = place[call.node]
        owner.calls.append(call)
    for each, calls in zip(runs, turns, strict=True):
        if each.branches[0].is_head and all(call.branch is each.branches[0] for call in calls):
            each.head = each.branches[0]
    return runs


def _below_session(branch: Branch, turn_of: dict[Node, int]) -> list[Branch]:
    """Cuts off the steps that span several turns, which then only annotate. Adds the others' turns to `turn_of`."""
    shared: set[Node] = set()
    for node in reversed(branch.nodes):
        number, parent = turn_of.get(node), node.parent
        if parent and number is not None and (turn_of.setdefault(parent, number) != number or node in shared):
            shared.add(parent)
    if not shared:
        return [branch]
    above = (*branch.above, *[node.step for node in branch.nodes if node in shared][:_REMEMBERED_CALLS])
    pieces: dict[Node, Branch] = {}
    for node in branch.nodes:
        if node.parent in pieces:
            pieces[node] = pieces[node.parent]
            pieces[node].nodes.append(node)
        elif node not in shared and node.step.role is not OTHER:
            node.parent = None
            pieces[node] = Branch(node.step, [node], branch.service, branch.root, False, above)
    return list(dict.fromkeys(pieces.values()))

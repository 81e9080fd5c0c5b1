"""The earlier turns that a prompt replays, as structure and within a fixed size."""

from collections import deque
from typing import Any

from harnest_otel.model import EarlierTurn, ToolCall
from harnest_otel.rebuild.messages import Message
from harnest_otel.rebuild.values import bounded, dumps

MAX_TURNS = 40
MAX_STEPS = 100
"""Tool calls and responses, over all the turns."""
MAX_CHARACTERS = 32_000
"""For the user's texts, and as many again for everything else."""
MIN_CHARACTERS = 200
"""What each value keeps once the room is used up. It tells what a call was for, and whether it failed."""


class _Room:
    """Hands out characters to the newest values first."""

    __slots__ = ("left",)

    def __init__(self, characters: int) -> None:
        self.left = characters

    def text(self, text: str) -> str:
        kept = text[: max(self.left, MIN_CHARACTERS)]
        self.left -= len(kept)
        return kept

    def value(self, value: Any) -> Any:
        if value is None:
            return None
        value = bounded(value)
        if type(value) is str:
            return self.text(value)
        size, allowed = len(dumps(value)), max(self.left, MIN_CHARACTERS)
        self.left -= size
        return value if size <= allowed else _Room(allowed).start_of(value)

    def start_of(self, value: Any) -> Any:
        """Shortens a value but keeps its keys, by which redaction recognises secrets."""
        self.left -= 4
        if type(value) is list:
            return [self.start_of(item) for item in value if self.left > 0]
        if type(value) is dict:
            return {self.text(key): self.start_of(item) for key, item in value.items() if self.left > 0}
        return self.text(value) if type(value) is str else value


def read_earlier_turns(messages: list[Message]) -> tuple[list[EarlierTurn], bool]:
    """The latest turns, oldest first, and whether any turn or step was left out."""
    turns = _turns(messages)
    kept, steps, cut = turns[-MAX_TURNS:], MAX_STEPS, len(turns) > MAX_TURNS
    asked, room = _Room(MAX_CHARACTERS), _Room(MAX_CHARACTERS)
    for turn in reversed(kept):
        turn.user_text = turn.user_text and asked.text(turn.user_text)
        responses = turn.responses[: -steps - 1 : -1]
        calls = turn.tool_calls[: len(responses) - steps - 1 : -1]
        steps -= len(responses) + len(calls)
        cut = cut or len(responses) + len(calls) < len(turn.responses) + len(turn.tool_calls)
        turn.responses = [room.text(text) for text in responses][::-1]
        for call in calls:
            call.result, call.args = room.value(call.result), room.value(call.args)
            # A failed call's error repeats its result as text, in which redaction could not read the keys.
            call.error = call.error and ("error" if call.result else room.text(call.error))
        turn.tool_calls = calls[::-1]
    return kept, cut


def _turns(messages: list[Message]) -> list[EarlierTurn]:
    turn = EarlierTurn()
    turns = [turn]
    waiting = _Unanswered()
    for message in messages:
        if message.role == "system":
            continue
        for request in message.calls:
            turn.tool_calls.append(waiting.add(request))
        results = message.results
        if message.role == "tool" and message.texts:
            results = [*results, ToolCall(name="", result=message.text)]
        for shown in results:
            if (call := waiting.answered_by(shown)) is None:
                turn.tool_calls.append(call := ToolCall(name=shown.name))
            call.result, call.error = shown.result, shown.error
        if message.role == "user" and (text := message.text):
            turns.append(turn := EarlierTurn(user_text=text))
        elif message.role == "assistant" and (text := message.text):
            turn.responses.append(text)
    return turns if turns[0].responses or turns[0].tool_calls else turns[1:]


class _Unanswered:
    """The calls of the model's latest step that have no result yet."""

    __slots__ = ("_answering", "_calls")

    def __init__(self) -> None:
        self._calls: deque[tuple[str | None, ToolCall]] = deque(maxlen=MAX_STEPS)
        self._answering = False

    def add(self, request: ToolCall) -> ToolCall:
        if self._answering:
            self._calls.clear()
            self._answering = False
        call = ToolCall(name=request.name, args=request.args)
        self._calls.append((request.call_id, call))
        return call

    def answered_by(self, shown: ToolCall) -> ToolCall | None:
        """Gemini has no ids, and those that ADK makes up differ between call and result, so order decides then."""
        self._answering = True
        found = None
        for index, (call_id, call) in enumerate(self._calls):
            if call_id and call_id == shown.call_id:
                found = index
                break
            if found is None and shown.name in ("", call.name):
                found = index
        if found is None:
            return None
        call = self._calls[found][1]
        del self._calls[found]
        return call

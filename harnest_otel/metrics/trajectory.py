"""What an agent was told and what it did, as a judge is shown it.

Every piece of the trace is one line of JSON, so none can start a heading or a step of its own. What repeats from one
invocation to the next comes first, where a provider's prompt cache can serve it.
"""

from collections.abc import Iterator
from typing import Any

from harnest_otel.metrics.quoting import quoted
from harnest_otel.model import EarlierTurn, Invocation, ToolCall

REVISION = "1"
"""Change it when a judge is shown something else, so that drift starts new baselines."""
ANSWER = "answer"


def background(invocation: Invocation) -> list[str]:
    """The instructions and the earlier turns, each under its heading. It is empty if there are neither."""
    instructions = [
        quoted({"agent": agent.name, "instructions": agent.instructions})
        for agent in invocation.agents
        if agent.instructions
    ]
    return section("The agent's instructions:", instructions) + earlier_turns(invocation)


def earlier_turns(invocation: Invocation) -> list[str]:
    heading = "Earlier turns of the conversation, which are context and are not being judged"
    lines = [quoted(item) for turn in invocation.earlier_turns for item in _earlier(turn)]
    return section(f"{heading} (the oldest are left out):" if invocation.earlier_turns_cut else f"{heading}:", lines)


def retrieved(invocation: Invocation) -> list[str]:
    return section("Text that was retrieved for this turn:", [quoted(text) for text in invocation.context])


def steps(invocation: Invocation) -> dict[str, dict[str, Any]]:
    """This turn's steps in order, by name: `said 1`, `call 1` and so on, and last the answer."""
    calls = [(f"call {number}", call) for number, call in enumerate(invocation.tool_calls, 1)]
    spoken_at = {call.text: call.start_ns for call in reversed(invocation.model_calls)}
    found: dict[str, dict[str, Any]] = {}
    placed = 0
    for number, text in enumerate(invocation.intermediate_responses, 1):
        while placed < len(calls) and 0 < (calls[placed][1].start_ns or 0) < spoken_at.get(text, 0):
            found[calls[placed][0]] = _call(calls[placed][1])
            placed += 1
        found[f"said {number}"] = {"agent_said": text}
    found |= {name: _call(call) for name, call in calls[placed:]}
    if invocation.final_response:
        found[ANSWER] = {"agent_said": invocation.final_response}
    return found


def step_lines(named: dict[str, dict[str, Any]]) -> list[str]:
    return [quoted({"step": name, **step}) for name, step in named.items()]


def section(heading: str, lines: list[str]) -> list[str]:
    return [heading, *lines, ""] if lines else []


def _earlier(turn: EarlierTurn) -> Iterator[dict[str, Any]]:
    if turn.user_text:
        yield {"user_said": turn.user_text}
    yield from map(_call, turn.tool_calls)
    yield from ({"agent_said": text} for text in turn.responses)


def _call(call: ToolCall) -> dict[str, Any]:
    parts = {"tool": call.name or None, "arguments": call.args, "result": call.result, "error": call.error}
    return {key: value for key, value in parts.items() if value is not None}

"""Invocations that release 1 stored keep their earlier turns."""

import msgspec

from harnest_otel.model import EarlierTurn, Invocation, ToolCall
from harnest_otel.store.records.flat_history import restore_earlier_turns


def read(history, earlier_user_texts):
    fields = {"trace_id": "a", "span_id": "b", "service": "shop", "agent": "clerk", "start_ns": 0, "end_ns": 1}
    fields |= {"history": history, "earlier_user_texts": earlier_user_texts}
    invocation = msgspec.convert(fields, Invocation)
    restore_earlier_turns(invocation, msgspec.json.encode({"invocation": fields}))
    return invocation


def test_every_line_comes_back_in_its_turn():
    lines = ["assistant: Hi!", "user: Order: 7?", 'tool: {"a":1}', "assistant: It shipped.", "prompt: Context: x"]
    invocation = read(lines, ["Order: 7?"])
    assert invocation.earlier_turns == [
        EarlierTurn(responses=["Hi!"]),
        EarlierTurn(user_text="Order: 7?", tool_calls=[ToolCall(name="", result='{"a":1}')], responses=["It shipped."]),
    ]
    assert (invocation.history, invocation.earlier_turns_cut) == (lines, False)


def test_user_texts_that_outlasted_the_lines_are_kept():
    invocation = read(["tool: " + "x" * 32_000, "user: Third"], ["First", "Second", "Third"])
    assert invocation.earlier_user_texts == ["First", "Second", "Third"]
    assert [len(turn.tool_calls) for turn in invocation.earlier_turns] == [0, 1, 0]
    assert invocation.earlier_turns_cut

"""Earlier turns keep their structure, within a fixed size."""

import msgspec
import pytest

from harnest_otel.config import Redaction
from harnest_otel.model import EarlierTurn, ToolCall
from harnest_otel.rebuild.earlier_turns import MAX_STEPS, MAX_TURNS, read_earlier_turns
from harnest_otel.rebuild.messages import Message
from harnest_otel.redact import Redactor
from tests.rebuild.spans import agent, answers, asks, chat, message, only, tool


def exchange(question, result, answer="Done."):
    return [
        Message("user", [question]),
        Message("assistant", calls=[ToolCall(name="look_up", args={"about": question}, call_id="call_0")]),
        Message("tool", results=[ToolCall(name="", result=result, call_id="call_0")]),
        Message("assistant", [answer]),
    ]


def test_each_turn_keeps_its_text_calls_and_answer():
    turns, cut = read_earlier_turns([Message("system", ["Help."]), *exchange("A?", {"a": 1}), *exchange("B?", "b")])
    assert not cut
    assert turns == [
        EarlierTurn(
            user_text=asked,
            tool_calls=[ToolCall(name="look_up", args={"about": asked}, result=result)],
            responses=["Done."],
        )
        for asked, result in (("A?", {"a": 1}), ("B?", "b"))
    ]


@pytest.mark.parametrize(
    ("asked", "shown"),
    [
        ([("f", "1"), ("f", "2")], [("", "2", "second"), ("", "1", "first")]),
        ([("f", None), ("f", None)], [("f", None, "first"), ("f", None, "second")]),
        ([("f", "x"), ("g", "y")], [("g", "p", "second"), ("f", "q", "first")]),
    ],
)
def test_results_find_their_calls_by_id_or_else_by_name_and_order(asked, shown):
    calls = [ToolCall(name=name, call_id=call_id) for name, call_id in asked]
    results = [ToolCall(name=name, call_id=call_id, result=result) for name, call_id, result in shown]
    (turn,), _ = read_earlier_turns([Message("assistant", calls=calls), Message("user", results=results)])
    assert [call.result for call in turn.tool_calls] == ["first", "second"]


def test_a_long_conversation_stays_small_and_says_that_it_was_cut():
    rows = [{"id": number, "note": "x" * 100} for number in range(500)]
    turns, cut = read_earlier_turns([each for n in range(200) for each in exchange(f"{n} " * 2000, rows, "y" * 5000)])
    assert (len(turns), cut) == (MAX_TURNS, True)
    assert turns[-1].tool_calls[0].result[:50] == rows[:50]
    assert turns[0].tool_calls[0].name == "look_up"
    assert len(msgspec.json.encode(turns)) < 130_000
    many = Message("assistant", calls=[ToolCall(name=str(number)) for number in range(1000)])
    (turn,), cut = read_earlier_turns([many])
    assert (len(turn.tool_calls), turn.tool_calls[-1].name, cut) == (MAX_STEPS, "999", True)


@pytest.mark.parametrize("padding", [0, 100_000])
def test_an_earlier_result_is_redacted_by_key_even_when_shortened(padding):
    result = {"api_keys": ["plainlookingvalue"], "notes": "x " * padding}
    earlier = [message("user", "Keys?"), message("assistant", asks("c1")), answers("c1", result)]
    invocation = only(agent(), chat(2, 1, [*earlier, message("user", "Thanks!")], "Welcome."))
    assert "plainlookingvalue" in repr(invocation)
    assert "plainlookingvalue" not in repr(Redactor(Redaction(), b"key").invocation(invocation))


def test_a_resumed_run_has_the_steps_before_its_pause_as_evidence():
    prompt = [message("user", "Refund it."), message("assistant", asks("call_1", "refund")), answers("call_1", "sent")]
    resumed = only(agent(), chat(3, 1, prompt, "I have refunded it."))
    assert (resumed.tool_calls, [(call.name, call.result) for call in resumed.all_tool_calls]) == (
        [],
        [("refund", "sent")],
    )
    with_its_tool = only(agent(), tool(2, 1, "refund", result="sent"), chat(3, 1, prompt, "I have refunded it."))
    assert (len(with_its_tool.tool_calls), with_its_tool.earlier_turns) == (1, [])

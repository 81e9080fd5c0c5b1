"""An invocation that contradicts itself says so, and is not scored as if it were whole."""

import pytest

from harnest_otel.model import Lack
from tests.rebuild.spans import agent, answers, asks, chat, message, only, tool

ASKED = [message("user", "Hello?"), message("assistant", asks("call_1"))]


def doubts(*spans):
    invocation = only(*spans)
    found = [gap.lacks for gap in invocation.gaps if gap.lacks.is_doubt]
    assert invocation.complete == (found in ([], [Lack.MATCHING_TOKEN_TOTAL]))
    return found


@pytest.mark.parametrize(
    ("model", "usage", "expected"),
    [
        ("gpt-4.1", {"total_tokens": 110, "reasoning_tokens": 4}, (100, 10)),
        ("gpt-4.1", {"total_tokens": 114, "reasoning_tokens": 4}, (100, 14)),
        ("gpt-4.1", {"total_tokens": 106, "reasoning_tokens": 4}, (100, 6)),
        ("gpt-4.1", {"total_tokens": 144, "reasoning_tokens": 4, "input_tokens.cached": 30}, (130, 14)),
        ("gpt-4.1", {"total_tokens": 0}, (100, 10)),
        ("gemini-2.5-flash", {"total_tokens": 150}, (100, 50)),
        ("gemini-2.5-flash", {"total_tokens": 150, "reasoning_tokens": 4}, (140, 10)),
        ("claude-haiku-4-5", {"total_tokens": 150}, (140, 10)),
    ],
)
def test_the_recorded_total_tells_what_the_counts_include(model, usage, expected):
    extra = {"gen_ai.request.model": model} | {f"gen_ai.usage.{key}": count for key, count in usage.items()}
    invocation = only(chat(1, None, extra=extra))
    assert (invocation.input_tokens, invocation.output_tokens, invocation.doubts) == (*expected, [])


@pytest.mark.parametrize("total", [50, 500])
def test_a_total_that_nothing_explains(total):
    assert doubts(chat(1, None, extra={"gen_ai.usage.total_tokens": total})) == [Lack.MATCHING_TOKEN_TOTAL]


def test_an_agents_total_reveals_a_missing_call_unless_it_may_cover_earlier_turns():
    head = agent(extra={"gen_ai.usage.input_tokens": 200, "gen_ai.usage.output_tokens": 20})
    assert doubts(head, chat(2, 1)) == [Lack.RECORD_OF_A_MODEL_CALL]
    assert doubts(head, chat(2, 1), chat(3, 1)) == []
    assert doubts(head, chat(2, 1, [message("user", "Hi"), message("assistant", "Hi."), message("user", "Bye")])) == []


def test_a_tool_that_was_asked_for_and_never_seen():
    asking = chat(2, 1, reply=[asks("call_1")])
    assert doubts(agent(), asking, chat(4, 1, ASKED)) == [Lack.RECORD_OF_A_TOOL_CALL]
    assert doubts(agent(), asking) == [Lack.RECORD_OF_A_TOOL_CALL]
    assert doubts(agent(), asking, tool(3, 1, "other_name"), chat(4, 1, ASKED)) == []
    assert doubts(agent(), chat(2, 1, reply=[asks("call_1", "transfer_to_billing")]), chat(4, 1)) == []


def test_a_tool_without_a_span_is_read_from_the_next_prompt_beside_those_that_have_one():
    both = [asks("call_1", "remote"), asks("call_2")]
    shown = [ASKED[0], message("assistant", *both), answers("call_1", "far"), answers("call_2", "found")]
    invocation = only(agent(), chat(2, 1, reply=both), tool(3, 1), chat(4, 1, shown))
    assert [(call.name, call.result) for call in invocation.tool_calls] == [("remote", "far"), ("look_up", "found")]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("ChatMessage(role=<MessageRole.ASSISTANT: 'assistant'>, blocks=[])", [Lack.READABLE_TEXT]),
        ("<openai.Stream object at 0x7f>", [Lack.READABLE_TEXT]),
        ("{'role': 'assistant', 'text': 'Hi'}", [Lack.READABLE_TEXT]),
        ("Point(x=1, y=2) is the corner.", []),
    ],
)
def test_an_answer_that_is_a_repr(answer, expected):
    assert doubts(chat(1, None, reply=answer)) == expected


def test_a_prompt_that_gains_a_result_which_nothing_explains():
    first = [*ASKED, answers("call_1", "found")]
    second = [*first, message("assistant", asks("call_2")), answers("call_2", "more")]
    steps = agent(), chat(2, 1, reply=[asks("call_1")]), tool(3, 1), chat(6, 1, second)
    assert doubts(*steps) == [Lack.RECORD_OF_A_MODEL_CALL]
    assert doubts(*steps, chat(4, 1, first, [asks("call_2")])) == []
    assert doubts(*steps, tool(5, 1, result="more")) == []

"""Spans that come after a part of their invocation was counted."""

import json

import pytest

from tests.support.export_requests import CHAT, span

REMOTE_PARENT = 0x300
FAILED = 2


def chat(number, parent, question, answer, start):
    def messages(role, part):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": part} if type(part) is str else part]}])

    content = {
        "gen_ai.input.messages": messages("user", question),
        "gen_ai.output.messages": messages("assistant", answer),
    }
    return span(1, number, CHAT | content | {"gen_ai.usage.input_tokens": 10}, parent=parent, start=start)


def agent(number, name, parent=None, **times):
    return span(1, number, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}, parent, **times)


@pytest.fixture
def after_an_inner_run(make_rig):
    rig = make_rig()
    inner = agent(3, "research", parent=2, start=1, seconds=3)
    inner.flags = REMOTE_PARENT
    rig.receive_spans(inner, chat(4, 3, "Look it up.", "Notes.", start=2), span(1, 2, {}, parent=1, start=1, seconds=3))
    rig.wait(11)
    assert rig.scrape().by("harnest_invocations_total", "agent", status="ok") == {"research": 1}
    return rig


def test_an_agent_that_ends_long_after_a_run_inside_it_is_still_scored(after_an_inner_run):
    rig, outer = after_an_inner_run, agent(1, "front", seconds=30)
    outer.status.code = FAILED
    for _ in range(2):
        rig.receive_spans(chat(5, 1, "Where is it?", "On its way.", start=20), outer)
        rig.wait(11)
    samples = rig.scrape()
    assert samples.sum("harnest_invocations_total", agent="front", status="failed") == 1
    assert samples.by("harnest_input_tokens_total", "agent") == {"research": 10, "front": 10}
    assert [call.text for call in rig.stored()[-1].case.invocation.model_calls] == ["Notes.", "On its way."]
    assert "pii" in rig.results()[-1]


def test_a_late_span_that_only_wraps_a_run_is_no_second_invocation(after_an_inner_run):
    rig = after_an_inner_run
    rig.receive_spans(agent(1, "front", seconds=5))
    rig.wait(11)
    assert rig.scrape().sum("harnest_invocations_total") == 1
    assert rig.scrape().sum("harnest_input_tokens_total") == 10


def test_a_tool_that_outlasts_the_wait_is_counted_once(make_rig):
    rig = make_rig()
    rig.receive_spans(chat(2, 1, "Refund it.", {"type": "tool_call", "id": "1", "name": "approve"}, start=0))
    rig.wait(700)
    assert rig.scrape().by("harnest_tool_calls_total", "tool") == {"approve": 1}

    def tool(number, name):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
        return span(1, number, attributes | {"gen_ai.tool.call.id": str(number - 2)}, parent=1, start=number)

    rig.receive_spans(tool(3, "approve"), tool(4, "refund"), agent(1, "clerk", seconds=704))
    rig.wait(700)
    assert rig.scrape().by("harnest_tool_calls_total", "tool") == {"approve": 1, "refund": 1}
    assert rig.scrape().sum("harnest_invocations_total") == 1

"""Trees that are huge, broken, or hang below spans that have nothing to do with an agent."""

import pytest

from harnest_otel.rebuild import rebuild
from tests.rebuild.spans import PRICES, agent, chat, invocations, only, span, tool

DEPTH = 10_000


@pytest.mark.parametrize(
    "link",
    [lambda number: span(number, number - 1, {}), lambda number: agent(number, number - 1, f"agent {number}")],
    ids=["ordinary spans", "agents"],
)
def test_a_chain_10000_deep(link):
    invocation = only(agent(), *map(link, range(2, DEPTH)), chat(DEPTH, DEPTH - 1))
    assert (invocation.agent, invocation.final_response, invocation.input_tokens) == ("helper", "Hello.", 100)


def test_tools_nested_10000_deep_come_outermost_first():
    invocation = only(agent(), *(tool(number, number - 1, f"t{number}") for number in range(2, DEPTH)))
    assert [call.name for call in invocation.tool_calls] == [f"t{number}" for number in range(2, DEPTH)]


def test_model_spans_nested_10000_deep_are_one_call():
    invocation = only(agent(), *(chat(number, number - 1) for number in range(2, DEPTH)))
    assert (len(invocation.model_calls), invocation.input_tokens) == (1, 100)


@pytest.mark.parametrize("length", [1, 2, DEPTH])
def test_a_cycle_of_parents_loses_no_span(length):
    ring = [agent(1, length), *(span(number, number - 1, {}) for number in range(2, length + 1))]
    invocation = only(*ring, chat(length + 1, length), tool(length + 2, 1))
    assert (invocation.input_tokens, len(invocation.tool_calls)) == (100, 1)


def test_the_invocation_is_not_the_http_request_around_it():
    spans = span(1, None, {"http.route": "/chat"}, seconds=60), agent(2, 1, seconds=5), chat(3, 2)
    invocation = only(*spans)
    assert (invocation.span_id, invocation.duration_seconds) == (spans[1].span_id, 5)


def test_two_turns_in_one_trace_are_two_invocations():
    turns = agent(2, 1, seconds=2), chat(3, 2, "First?"), agent(5, 1, seconds=2), chat(6, 5, "Second?")
    assert [one.user_text for one in invocations([span(1, None, {}, seconds=9), *turns])] == ["First?", "Second?"]


def test_steps_whose_agent_span_has_not_come_wait_as_one_incomplete_invocation():
    (run,) = rebuild([chat(2, 1), tool(3, 1), chat(4, 1)], [], PRICES).runs
    assert (run.waiting, run.invocation.complete, run.invocation.input_tokens) == (True, False, 200)


def test_a_parent_in_another_process_is_not_waited_for():
    (run,) = rebuild([agent(2, 1, remote_parent=True), chat(3, 2)], [], PRICES).runs
    assert (run.waiting, run.invocation.complete) == (False, True)


def test_another_services_agent_is_its_own_invocation():
    called = agent(4, 3, "stock", service="depot", seconds=2), chat(5, 4, tokens=(7, 1), service="depot")
    found = invocations([agent(), chat(2, 1), tool(3, 1, seconds=5), *called])
    assert [(one.service, one.input_tokens) for one in found] == [("shop", 100), ("depot", 7)]


def test_a_trace_without_an_agent_is_no_invocation():
    embedding = span(2, 1, {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 9})
    assert invocations([span(1, None, {"gen_ai.conversation.id": "c"}), embedding]) == []

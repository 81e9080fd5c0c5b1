"""Traces are joined by tool-call id and response id, and by nothing less."""

from harnest_otel.rebuild import rebuild
from tests.rebuild.spans import PRICES, agent, answers, asks, chat, invocations, message, only

CALL_ID = "call_Zk81Qm3TxVb7Lr0a"
RESPONSE = {"gen_ai.response.id": "chatcmpl-Zk81Qm3TxVb7Lr0a"}


def loop(question, call_id, trace, at=0):
    """Two model calls around one tool, each a trace of its own."""
    request = asks(call_id, city=question)
    prompt = [message("user", question), message("assistant", request), answers(call_id, f"dry in {question}")]
    return [
        chat(1, None, question, [request], trace=trace, at=at),
        chat(2, None, prompt, f"{question} is dry.", trace=trace + 1, at=at + 5),
    ]


def test_a_bare_loop_is_one_invocation_named_by_its_first_trace():
    first, second = loop("Oslo", CALL_ID, 8)
    invocation = only(second, first)
    assert (invocation.trace_id, invocation.complete, invocation.duration_seconds) == (first.trace_id, True, 5.5)
    assert [(call.args, call.result) for call in invocation.tool_calls] == [({"city": "Oslo"}, "dry in Oslo")]


def test_either_half_of_a_loop_waits_for_the_other():
    for half in loop("Oslo", CALL_ID, 8):
        (run,) = rebuild([half], [], PRICES).runs
        assert (run.waiting, run.invocation.complete) == (True, False)


def test_loops_that_share_a_local_servers_call_id_stay_apart():
    found = invocations([*loop("Oslo", "call_0", 1), *loop("Rome", "call_0", 3, at=1)])
    assert [(one.user_text, one.final_response) for one in found] == [
        ("Oslo", "Oslo is dry."),
        ("Rome", "Rome is dry."),
    ]


def test_calls_that_nothing_links_are_not_joined():
    assert len(invocations([chat(1, None, trace=1), chat(2, None, at=1.1, trace=2)])) == 2


def test_a_call_sent_again_as_a_trace_of_its_own_counts_once():
    copy = chat(3, None, at=2.1, extra=RESPONSE, scope="client", trace=2)
    invocation = only(agent(), chat(2, 1, extra=RESPONSE, scope="framework"), copy)
    assert (invocation.agent, invocation.input_tokens) == ("helper", 100)


def test_a_cached_response_served_to_two_turns_counts_in_both():
    turns = [span for trace in (1, 2) for span in (agent(trace=trace), chat(2, 1, extra=RESPONSE, trace=trace))]
    assert [one.input_tokens for one in invocations(turns)] == [100, 100]


def test_services_are_never_joined():
    first, second = loop("Oslo", CALL_ID, 1)
    second.resource = {"service.name": "other"}
    assert [one.complete for one in invocations([first, second])] == [False, False]

"""A session in one span or one trace is one invocation for each turn, and an agent's own follow-ups are not turns."""

import json

import pytest

from harnest_otel.model import Lack
from harnest_otel.rebuild import rebuild
from tests.rebuild.spans import PRICES, agent, answers, asks, chat, invocations, message, only, span, tool

EXCHANGES = [("Is it open?", "Until six."), ("Yes", "Booked."), ("Yes", "Booked again.")]
WORKFLOW = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "desk", "gen_ai.conversation.id": "c1"}


def session(parent=1, every=5.0, exchanges=EXCHANGES):
    said, spans = [], []
    for number, (question, answer) in enumerate(exchanges):
        said.append(message("user", question))
        spans.append(chat(10 + number, parent, list(said), answer, at=2 + number * every))
        said.append(message("assistant", answer))
    return spans


def exchanges(spans):
    return [(one.user_text, one.final_response) for one in invocations(spans) if one.complete]


@pytest.mark.parametrize(
    "around",
    [span(1, None, {"session.id": "c1"}, seconds=100), span(1, None, WORKFLOW, seconds=100)],
    ids=["websocket", "workflow"],
)
def test_each_turn_is_an_invocation_with_its_own_usage(around):
    found = invocations([around, *session()])
    assert [(one.user_text, one.final_response) for one in found] == EXCHANGES
    assert {(one.status, one.input_tokens, one.conversation_id, one.duration_seconds) for one in found} == {
        ("ok", 100, "c1", 0.5)
    }
    assert found[2].earlier_user_texts == ["Is it open?", "Yes"]


def test_turns_keep_the_name_of_the_agent_around_them():
    assert [one.agent for one in invocations([agent(name="desk"), *session()])] == ["desk"] * 3


def test_turns_do_not_wait_for_the_sessions_span_and_keep_their_ids_when_it_comes():
    early = rebuild(session(), [], PRICES).runs
    assert [(run.waiting, run.invocation.complete) for run in early] == [(False, True)] * 3
    assert [run.invocation.span_id for run in early] == [one.span_id for one in invocations([agent(), *session()])]


def test_turns_with_no_pause_wait_since_an_agent_may_have_asked_them_all():
    assert all(run.waiting for run in rebuild(session(every=0.5), [], PRICES).runs)


def test_tools_stay_with_their_turn():
    first = [message("user", "Hi"), message("assistant", "Hello."), message("user", "Where is it?")]
    spans = [
        span(1, None, {}, seconds=100),
        chat(2, 1, "Hi", "Hello."),
        chat(10, 1, first, [asks("call_1")]),
        tool(11, 1),
        chat(12, 1, [*first, message("assistant", asks("call_1")), answers("call_1", "found")], "Here."),
    ]
    assert [(len(one.model_calls), len(one.tool_calls)) for one in invocations(spans)] == [(1, 0), (2, 1)]


def test_a_failed_turn_is_its_own_but_a_retry_is_not():
    failed, retried = chat(2, 1, "Hi", [], error=True), chat(3, 1, "Hi", "Hello.")
    assert [one.status for one in invocations([span(1, None, {}), failed, retried])] == ["ok"]
    asked_again = chat(9, 1, [message("user", "Hi"), message("user", "Anyone there?")], "Yes.")
    assert [one.status for one in invocations([span(1, None, {}), failed, asked_again])] == ["failed", "ok"]


def test_a_guardrails_call_belongs_to_the_turn_that_it_checks():
    guards = [
        chat(
            20 + number,
            1,
            [message("system", "Guard."), message("user", f"Safe? {question}")],
            "ok",
            at=1.4 + 5 * number,
        )
        for number, (question, _) in enumerate(EXCHANGES[:2])
    ]
    found = invocations([span(1, None, {}), *guards, *session()[:2]])
    assert [(len(one.model_calls), one.final_response) for one in found] == [(2, "Until six."), (2, "Booked.")]


def test_runs_of_one_agent_under_a_workflow_are_turns():
    spans = [span(1, None, WORKFLOW, seconds=100)]
    for number, call in enumerate(session(every=0.5)):
        call.parent_id = f"{30 + number:016x}"
        spans += [agent(30 + number, 1, at=2 + number * 0.5, seconds=0.5), call]
    assert exchanges(spans) == EXCHANGES


def test_a_session_without_history_is_split_at_its_pauses():
    def stateless(every):
        prompts = [([message("system", "Be brief."), message("user", asked)], said) for asked, said in EXCHANGES[:2]]
        return [span(1, None, {}), *(chat(2 + n, 1, *each, at=2 + n * every) for n, each in enumerate(prompts))]

    assert exchanges(stateless(every=5)) == EXCHANGES[:2]
    assert only(*stateless(every=0.5)).cure(Lack.SINGLE_QUESTION)


def test_a_session_without_text_is_split_where_the_model_stopped_and_nothing_followed():
    usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5}
    reasons = {2: "tool_calls", 10: "stop", 20: "stop"}
    calls = [span(at, 1, usage | {"gen_ai.response.finish_reasons": [reason]}) for at, reason in reasons.items()]
    assert [len(one.model_calls) for one in invocations([span(1, None, {}), *calls])] == [2, 1]


@pytest.mark.parametrize("follow_up", ["Observation: 12 degrees", "Validation feedback: age must be a number"])
def test_feedback_under_the_users_role_is_no_turn(follow_up):
    spans = [span(1, None, {}), *session(exchanges=[("Weather?", "Action: look"), (follow_up, "Mild.")])]
    assert exchanges(spans) == [("Weather?", "Mild.")]


def test_an_agent_that_names_its_question_may_reflect_but_not_wait_for_people():
    asked = agent(extra={"gen_ai.input.messages": json.dumps([message("user", "Write a poem")])})
    reflection = [("Write a poem", "Roses."), ("Now improve it", "Violets.")]
    assert exchanges([asked, *session(every=0.5, exchanges=reflection)]) == [("Write a poem", "Violets.")]
    doubtful = only(asked, *session(every=30, exchanges=reflection))
    assert (doubtful.complete, bool(doubtful.cure(Lack.SINGLE_QUESTION))) == (False, True)


def test_a_nested_run_that_ends_first_waits_for_the_agent_whose_tool_ran_it():
    workflow = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "inner"}
    so_far = [
        chat(2, 1, "Ask billing", [asks("call_1")]),
        span(4, 3, workflow, scope="gcp.vertex.agent"),
        chat(5, 4, at=4),
    ]
    (early,) = rebuild(so_far, [], PRICES).runs
    assert (early.waiting, early.invocation.complete) == (True, False)
    whole = only(*so_far, agent(), tool(3, 1, seconds=3), chat(9, 1, "Ask billing", "Done."))
    assert (whole.agent, whole.status, len(whole.model_calls)) == ("helper", "ok", 3)


def test_livekits_second_span_for_a_tools_answer_is_the_same_turn():
    def livekit(number, parent, name, attributes, **fields):
        return span(number, parent, attributes, name, scope="livekit-agents", **fields)

    request = json.dumps([{"call_id": "c1", "name": "weather", "arguments": '{"city": "Oslo"}'}])
    ran = {"name": "weather", "arguments": '{"city": "Oslo"}', "output": "{'sky': 'clear'}", "is_error": False}
    invocation = only(
        livekit(1, None, "agent_session", {}, seconds=100),
        livekit(2, 1, "agent_turn", {"lk.user_input": "Weather?", "lk.response.text": "One moment."}, seconds=3),
        livekit(3, 2, "llm_node", {"lk.response.text": "One moment.", "lk.response.function_calls": request}),
        livekit(4, 2, "function_tool", {f"lk.function_tool.{key}": value for key, value in ran.items()}),
        livekit(6, 1, "agent_turn", {"lk.parent_generation_id": "s_1", "lk.response.text": "Clear."}, seconds=2),
        livekit(7, 6, "llm_node", {"lk.response.text": "Clear."}),
    )
    assert (invocation.user_text, invocation.final_response, invocation.duration_seconds) == ("Weather?", "Clear.", 6)
    assert [(call.args, call.result) for call in invocation.tool_calls] == [({"city": "Oslo"}, {"sky": "clear"})]

"""Content that a known dialect holds in an unusual place. These spans are written after each producer's source."""

import json

import pytest

from harnest_otel.model import LogRecord, SpanEvent
from tests.rebuild.spans import agent, answers, asks, chat, invocations, message, only, recorded, span

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"}
USER, REPLY = {"role": "user", "content": "Open?"}, {"role": "assistant", "content": "Yes."}
LLM = {"openinference.span.kind": "LLM"}


def words(invocation):
    return invocation.user_text, invocation.final_response


def events(**bodies):
    return [SpanEvent(f"gen_ai.{name}".replace("user", "user.message"), 0, body) for name, body in bodies.items()]


def log(about, name, body, span_id="", late_ns=0):
    return LogRecord(about.trace_id, span_id, name, about.start_ns + late_ns, {}, body, about.resource)


@pytest.mark.parametrize(
    "call",
    [
        span(1, None, CHAT | {"gen_ai.prompt": "system: Be brief.\nuser: Open?", "gen_ai.completion": "Yes."}),
        span(1, None, CHAT | {"gen_ai.request.messages": json.dumps([USER]), "gen_ai.response.text": "Yes."}),
        span(1, None, CHAT, events=events(user=USER, choice={"message": json.dumps(REPLY)})),
        span(1, None, CHAT, events=events(user=USER, choice={"message": "Yes."})),
        span(1, None, LLM | {"llm.prompts": ["Open?"], "output.value": "Yes."}),
        span(
            1,
            None,
            CHAT
            | {
                "events": json.dumps(
                    [{"event.name": "gen_ai.user.message", **USER}, {"event.name": "gen_ai.choice", "message": REPLY}]
                )
            },
            scope="pydantic-ai",
        ),
    ],
)
def test_the_words_of_one_call(call):
    assert words(only(call)) == ("Open?", "Yes.")


def test_records_with_no_span_id_go_to_the_call_of_their_time():
    calls = [span(number, None, CHAT) for number in (1, 2)]
    logs = [log(call, "gen_ai.user.message", {"content": call.span_id}, late_ns=-5) for call in calls]
    logs += [log(call, "gen_ai.choice", {"message": {"content": call.span_id}}, late_ns=6 * 10**8) for call in calls]
    assert [words(one) for one in invocations(calls, logs)] == [(call.span_id, call.span_id) for call in calls]


def test_agentcores_record_gives_back_the_messages_of_any_dialect():
    roles = {"llm.input_messages.0.message.role": "user", "llm.output_messages.0.message.role": "assistant"}
    call = span(1, None, LLM | roles, scope="openinference.instrumentation.openai")
    body = {"input": {"messages": [{"role": "user", "content": "{}"}, USER]}, "output": {"messages": [REPLY]}}
    assert words(*invocations([call], [log(call, call.scope, body, call.span_id)])) == ("Open?", "Yes.")


def test_a_call_and_its_result_inside_one_reply():
    invocation = only(chat(1, None, reply=["Looking.", asks("c1", q=1), *answers("c1", "found")["parts"], "Here."]))
    assert [(call.name, call.args, call.result) for call in invocation.tool_calls] == [("look_up", {"q": 1}, "found")]
    assert (invocation.intermediate_responses, invocation.final_response, invocation.complete) == (
        ["Looking."],
        "Here.",
        True,
    )


def test_a_request_that_only_the_next_prompt_shows():
    shown = [message("user", "Hello?"), message("assistant", asks("c1", q=1)), answers("c1", "found")]
    invocation = only(agent(), chat(2, 1, reply=[]), chat(3, 1, shown))
    assert [(call.args, call.result) for call in invocation.tool_calls] == [({"q": 1}, "found")]


def test_the_question_among_a_functions_arguments_is_the_one_that_the_model_saw():
    given = {"langfuse.observation.type": "agent", "langfuse.observation.input": '{"args": ["Open?", "be brief"]}'}
    assert only(span(1, None, given, seconds=9), chat(2, 1, "Context. Question: Open?")).user_text == "Open?"


def test_words_that_are_json_stay_whole():
    question, answer = '{"country": "JP"}', '{"answer": "No visa", "days": 90}'
    returned = span(1, None, {"langfuse.observation.type": "agent", "langfuse.observation.output": answer}, seconds=9)
    call = span(2, 1, CHAT | {"gen_ai.prompt": question, "gen_ai.completion": answer})
    assert words(only(returned, call)) == (question, answer)


@pytest.mark.parametrize("producer", ["genkit_go", "langfuse", "mastra", "mlflow", "llamaindex", "traceloop"])
def test_short_words_are_not_kept_again_as_attributes(producer):
    (invocation,) = recorded(f"{producer}/plain")
    assert not any(text in str(invocation.attributes) for text in words(invocation))


def test_a_crews_task_and_answer_without_their_templates():
    output = {"raw": "Yes.", "tasks_output": [{"description": "Open?"}]}
    crew = {"openinference.span.kind": "CHAIN", "output.value": json.dumps(output)}
    kickoff = span(1, None, crew, seconds=9, scope="openinference.instrumentation.crewai")
    assert words(only(kickoff, chat(2, 1, "Current Task: Open?", "Final Answer: Yes."))) == ("Open?", "Yes.")


def test_beeais_events_make_one_call_and_one_tool():
    def event(number, name, attributes):
        return span(number, 1 if number > 1 else None, attributes, name, scope="openinference.instrumentation.beeai")

    kind = {"openinference.span.kind": "AGENT"}
    invocation = only(
        event(
            1,
            "beeai-framework-main",
            kind | {"input.value": "Open?", "output.value": "{'role': 'assistant', 'text': 'Yes.'}"},
        ),
        event(2, "backend.openai.chat.start-1", LLM),
        event(3, "backend.openai.chat.success-1", LLM | {"llm.token_count.prompt": 7}),
        event(4, "backend.openai.chat.finish-1", LLM),
        event(5, "agent.react.update-1", kind | {"tool.name": "hours", "tool.parameters": "{}", "output.value": "9-5"}),
    )
    assert (words(invocation), [call.input_tokens for call in invocation.model_calls]) == (("Open?", "Yes."), [7])
    assert [(call.name, call.result) for call in invocation.tool_calls] == [("hours", "9-5")]


def test_koogs_tool_spans_name_no_operation():
    ran = {"gen_ai.tool.name": "greet", "input.value": '{"name": "Bob"}', "output.value": "Hello, Bob"}
    (call,) = only(agent(), span(2, 1, ran, "tool.greet"), chat(3, 1)).tool_calls
    assert (call.name, call.args, call.result) == ("greet", {"name": "Bob"}, "Hello, Bob")


def test_claude_codes_tool_fails_where_its_execution_does():
    (call,) = only(
        span(1, None, {"user_prompt": "Test it"}, "claude_code.interaction", seconds=9),
        span(2, 1, {"tool_name": "Bash", "full_command": "make"}, "claude_code.tool"),
        span(3, 2, {"success": False, "error": "exit 2"}, "claude_code.tool.execution"),
    ).tool_calls
    assert (call.name, call.args, call.error) == ("Bash", {"command": "make"}, "exit 2")

"""Shapes from other versions and modes of the producers that we know. Each is written after its producer's source."""

import json

import pytest

from harnest_otel.model import SpanEvent
from harnest_otel.rebuild import rebuild
from tests.rebuild.spans import PRICES, agent, answers, asks, chat, invocations, message, only, span

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1"}
USER = {"role": "user", "content": "Open?"}
KIND = "openinference.span.kind"
CITIES = [{"city": "Oslo"}, {"city": "Rome"}]
REQUESTS = [
    {"id": f"call_{args['city']}", "function": {"name": "look_up", "arguments": json.dumps(args)}} for args in CITIES
]


def tools(invocation):
    return [(tool.args, tool.result) for tool in invocation.tool_calls]


def inference(number, parent, question, answer, **fields):
    sides = {"input": ("user", question), "output": ("assistant", answer)}
    attributes = {
        f"llm.{side}_messages.0.message.{key}": value
        for side, values in sides.items()
        for key, value in zip(("role", "content"), values, strict=True)
    }
    return span(number, parent, {KIND: "LLM", "llm.token_count.prompt": 100, **attributes}, **fields)


def test_beeais_tokens_are_not_calls_and_its_wrappers_are_not_words():
    scope = {"scope": "openinference.instrumentation.beeai"}
    asked = "Message: Open?\n\nThis message was created at 2026-01-02T03:04:05+00:00"
    head = {KIND: "AGENT", "metadata.class_name": "ReActAgent", "input.value": asked, "output.value": "Yes."}
    given = json.dumps({"input": CITIES[0], "options": None})
    found = only(
        span(1, None, head, seconds=9, **scope),
        span(2, 1, {KIND: "TOOL", "tool.name": "look_up", "input.value": given, "output.value": "cold"}, **scope),
        inference(3, 1, asked, "Thought: done.\nFinal Answer: Yes.", **scope),
        *(span(n, 3, {KIND: "LLM", "metadata.path": "backend.openai.chat.new_token"}, **scope) for n in (4, 5)),
    )
    assert (found.user_text, found.final_response, len(found.model_calls)) == ("Open?", "Yes.", 1)
    assert tools(found) == [(CITIES[0], "cold")]


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("StopEvent(result=AgentOutput(response=", "Thought: I know.\nAnswer: Yes."),
        ("messages=[Message(role='assistant', text='Yes.')] usage=None", "Yes."),
        ('RunResult:\n- Last agent: Agent(name="clerk", ...)', "Yes."),
    ],
)
def test_the_models_answer_stands_in_for_an_agents_repr(output, said):
    head = span(1, None, {KIND: "AGENT", "output.value": output}, seconds=9)
    assert only(head, inference(2, 1, "Open?", said)).final_response == "Yes."


def test_thoughts_that_the_agent_itself_returns_are_its_answer():
    said = "Thought: I know.\nAnswer: Yes."
    head = span(1, None, {KIND: "AGENT", "output.value": said}, seconds=9)
    assert only(head, inference(2, 1, "Open?", said)).final_response == said


def test_llamaindexs_context_is_no_argument():
    given = {"kwargs": {"city": "Oslo", "ctx": "<workflows.context.context.Context object at 0x7f21>"}}
    attributes = {KIND: "TOOL", "tool.name": "look_up", "input.value": json.dumps(given)}
    found = only(agent(), span(2, 1, attributes, scope="openinference.instrumentation.llama_index"))
    assert found.tool_calls[0].args == CITIES[0]


def test_requests_that_are_replayed_one_by_one_all_get_their_results():
    requests = [asks(f"call_{n}", **args) for n, args in enumerate(CITIES)]
    replayed = [one for ask in requests for one in (message("assistant", ask), answers(ask["id"], ask["id"]))]
    found = only(agent(), chat(2, 1, "Open?", requests), chat(3, 1, [message("user", "Open?"), *replayed]))
    assert tools(found) == [(CITIES[0], "call_0"), (CITIES[1], "call_1")]


@pytest.mark.parametrize(
    "asking",
    [
        {"attributes": {"gen_ai.tool.name": "look_up, look_up", "gen_ai.tool.args": json.dumps(CITIES)[1:-1]}},
        {"events": [SpanEvent("gen_ai.choice", 0, {"role": "tool", "tool_calls": [json.dumps(r)]}) for r in REQUESTS]},
    ],
    ids=["openlit", "koog"],
)
def test_parallel_requests_in_older_shapes(asking):
    attributes = CHAT | {"gen_ai.prompt": "user: Open?"} | asking.get("attributes", {})
    answering = CHAT | {"gen_ai.prompt": "user: Open?\ntool: cold\ntool: warm", "gen_ai.completion": "Yes."}
    found = only(agent(), span(2, 1, attributes, events=asking.get("events", ())), span(3, 1, answering))
    assert tools(found) == [(CITIES[0], "cold"), (CITIES[1], "warm")]


def test_a_loop_is_joined_by_the_replayed_requests_when_its_results_have_no_id():
    ask = asks("call_0123456789abcdef")
    prompt = [message("user", "Open?"), message("assistant", ask), {"role": "tool", "content": "cold"}]
    found = only(chat(1, None, "Open?", [ask]), chat(2, None, prompt, "Yes.", trace=2))
    assert (tools(found), found.final_response) == ([({}, "cold")], "Yes.")


def mlflow(output, **summary):
    recorded = {"spanType": "CHAT_MODEL", "spanInputs": {"input": "Open?"}, "spanOutputs": output}
    recorded["chat.tokenUsage"] = summary
    return span(1, None, {f"mlflow.{key}": json.dumps(value) for key, value in recorded.items()})


def langfuse(**usage):
    return span(
        1, None, {"langfuse.observation.type": "generation", "langfuse.observation.usage_details": json.dumps(usage)}
    )


def test_an_mcp_tool_that_the_provider_ran():
    ran = {"type": "mcp_call", "id": "m", "name": "look_up", "arguments": json.dumps(CITIES[0]), "output": "cold"}
    found = only(mlflow({"output": [ran, {"type": "message", "role": "assistant", "content": "Yes."}]}))
    assert (tools(found), found.final_response) == ([(CITIES[0], "cold")], "Yes.")


ANTHROPIC = {"type": "message", "usage": {"input_tokens": 100, "output_tokens": 15, "cache_read_input_tokens": 40}}
GEMINI = {"usage_metadata": {"thoughts_token_count": 5}}


@pytest.mark.parametrize(
    "call",
    [
        mlflow(ANTHROPIC, input_tokens=100, output_tokens=15, total_tokens=115),
        mlflow(ANTHROPIC, input_tokens=140, output_tokens=15, total_tokens=155, cache_read_input_tokens=40),
        mlflow(GEMINI, input_tokens=140, output_tokens=10, total_tokens=155),
        langfuse(input=100, output=15, cache_read_input_tokens=40),
        langfuse(input=100, output=15, cache_read_input_tokens=40, input_cache_read=40),
        langfuse(prompt_tokens=140, completion_tokens=15, cache_read_input_tokens=40),
        chat(1, None, tokens=(140, 10), extra={"gen_ai.usage.reasoning_tokens": 5, "gen_ai.client.token.usage": 155}),
    ],
)
def test_cached_and_reasoning_tokens_count_once(call):
    found = only(call)
    assert (found.input_tokens, found.output_tokens) == (140, 15)


@pytest.mark.parametrize(
    "attributes",
    [
        {KIND: "LLM", "llm.prompts": ["System: Be brief.\nHuman: Hello?\nAI: Hello.\nHuman: Open?"]},
        CHAT | {"gen_ai.prompt": "user: text: Open?"},
        {"gen_ai.operation.name": "messages", "gen_ai.request.messages": json.dumps([USER])},
        {"gen_ai.operation.name": "models", "gen_ai.request.messages": "Open?", "gen_ai.usage.output_tokens": 1},
    ],
)
def test_the_question_of_one_call(attributes):
    assert only(span(1, None, attributes)).user_text == "Open?"


def test_gemini_clis_check_of_who_speaks_next_is_not_the_answer():
    def call(number, output):
        attributes = {"gen_ai.operation.name": "llm_call", "gen_ai.output.messages": json.dumps(output)}
        return span(number, 1, attributes, scope="gemini-cli")

    head = span(1, None, {"gen_ai.operation.name": "user_prompt"}, seconds=9, scope="gemini-cli")
    streamed, check = ({"role": "model", "parts": [{"text": text}]} for text in ("Yes.", '{"next_speaker": "user"}'))
    assert only(head, call(2, [streamed]), call(3, check)).final_response == "Yes."


def test_pipecats_realtime_turn_is_read_and_its_idle_turn_is_no_invocation():
    def step(number, parent, name, **attributes):
        return span(number, parent, {"gen_ai.operation.name": name, **attributes}, name, scope="pipecat")

    found = only(
        *(span(number, None, {"turn.number": number}, seconds=5, scope="pipecat.turn") for number in (1, 9)),
        step(2, 1, "llm_tool_call", **{"tool.function_name": "look_up", "tool.arguments": json.dumps(CITIES[0])}),
        step(3, 1, "llm_response", output="Yes."),
    )
    assert (tools(found), found.final_response) == ([(CITIES[0], None)], "Yes.")


def test_pipecats_calls_are_turns_where_it_tracks_none():
    history = [message("user", "Hello?"), message("assistant", "Hello."), message("user", "Open?")]
    spans = [span(1, None, {}, seconds=20), chat(2, 1, scope="pipecat"), chat(9, 1, history, "Yes.", scope="pipecat")]
    assert [each.final_response for each in invocations(spans)] == ["Hello.", "Yes."]


def test_a_sub_agent_that_ends_before_a_long_wait_is_no_turn():
    nested = agent(2, 1, "researcher", seconds=2), chat(3, 2, "Find the fee.", "Found.")
    assert only(agent(seconds=999), *nested, chat(900, 1, "Write to them.", "Done.")).agent == "helper"


def test_a_loop_whose_reply_lost_its_ids_is_joined_by_what_it_asked_for():
    def call(number, prompt, reply):
        recorded = {"type": "generation", "input": json.dumps(prompt), "output": json.dumps(reply)}
        attributes = {f"langfuse.observation.{key}": value for key, value in recorded.items()}
        return span(number, None, attributes, trace=number)

    asking = {"role": "assistant", "tool_calls": [{"function": REQUESTS[0]["function"]}]}
    result = {"role": "tool", "tool_call_id": REQUESTS[0]["id"], "content": "cold"}
    replayed = [USER, asking | {"tool_calls": REQUESTS[:1]}, result]
    halves = call(1, [USER], asking), call(2, replayed, {"role": "assistant", "content": "Yes."})
    first, second = (rebuild([half], (), PRICES).links[half.trace_id] for half in halves)
    assert first.seeks & second.offers
    assert tools(only(*halves)) == [(CITIES[0], "cold")]


def test_a_crews_task_is_filled_in_from_its_inputs():
    head = {KIND: "CHAIN", "input.value": '{"day": "Sunday"}', "crew_tasks": '[{"description": "Open on {day}?"}]'}
    crew = span(1, None, head, seconds=9, scope="openinference.instrumentation.crewai._event_listener")
    assert only(crew, inference(2, 1, "Current Task: Open on Sunday?", "Yes.")).user_text == "Open on Sunday?"

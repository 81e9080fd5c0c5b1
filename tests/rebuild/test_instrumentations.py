"""Shapes that real runs of older and current instrumentations gave, cut down to what each needs."""

import json
from dataclasses import replace

import pytest

from harnest_otel.model import Lack, SpanEvent
from tests.rebuild.spans import agent, answers, asks, chat, invocations, message, only, span, tool

QUESTION, ANSWER, ARGS, RESULT = "Do you have Dune?", "Yes, on shelf F-12.", {"title": "Dune"}, {"shelf": "F-12"}
REQUEST = {"id": "call_1", "type": "function", "function": {"name": "find", "arguments": json.dumps(ARGS)}}
ASKED = [{"role": "user", "content": QUESTION}]
ASKING = {"role": "assistant", "tool_calls": [REQUEST]}
SHOWN = [*ASKED, ASKING, {"role": "tool", "tool_call_id": "call_1", "content": json.dumps(RESULT)}]
ANSWERING = {"role": "assistant", "content": ANSWER}
ACTION = f"Thought: I look it up.\nAction: find\nAction Input: {json.dumps(ARGS)}"
TASK = f"\nCurrent Task: {QUESTION}\n\nThis is the expected criteria for your final answer: Short."
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
WHOLE = (QUESTION, ANSWER, [("find", ARGS, RESULT)], 2, True)


def summary(invocation):
    tools = [(call.name, call.args, call.result) for call in invocation.tool_calls]
    return invocation.user_text, invocation.final_response, tools, len(invocation.model_calls), invocation.complete


def encoded(attributes):
    return {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in attributes.items()}


def step(number, parent, scope, name, attributes, **fields):
    return span(number, parent, encoded(attributes), name, scope=scope, **fields)


def loop(make):
    """Two model calls, each in a trace of its own."""
    return [*make(1, ASKED, ASKING), *make(2, SHOWN, ANSWERING)]


def logfire(number, prompt, reply):
    attributes = {"request_data": {"messages": prompt}, "response_data": {"message": reply, "usage": USAGE}}
    return [step(number, None, "logfire.openai", "Chat Completion with {model}", attributes, trace=number)]


def logfire_stream(number, prompt, reply):
    (whole,) = logfire(number, prompt, reply)
    opened = replace(whole, span_id="f" * 16, attributes={"request_data": whole.attributes["request_data"]})
    closing = {**whole.attributes, "duration": 0.4}
    return [opened, replace(whole, name="streaming response from {model}", start_ns=whole.end_ns, attributes=closing)]


def logfire_events(number, prompt, reply):
    attributes = {"events": [*prompt, reply], "gen_ai.usage.input_tokens": 100}
    return [step(number, None, "logfire.openai", "Responses API with {model}", attributes, trace=number)]


def openlit(number, prompt, completion, extra=None, **fields):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.prompt": prompt, "gen_ai.completion": completion}
    return span(
        number, None, attributes | (extra or {}), "chat m", scope="openlit.otel.tracing", trace=number, **fields
    )


def langfuse(number, prompt, reply):
    def older(one):
        return {"role": "assistant", "additional_kwargs": {"tool_calls": [REQUEST]}} if one is ASKING else one

    attributes = {"type": "generation", "input": list(map(older, prompt)), "output": older(reply)}
    named = {f"langfuse.observation.{key}": value for key, value in attributes.items()}
    return [step(number, None, "langfuse-sdk", "ChatOpenAI", named, trace=number)]


def google(number, prompt, reply):
    def event(name, one):
        call, result = {"name": "find", "args": ARGS}, {"name": "find", "response": RESULT}
        part = {"function_call": call} if one is ASKING else {"text": one["content"]}
        parts = [{"function_response": result} if one["role"] == "tool" else part]
        return SpanEvent(
            name, 0, {"content": {"role": "model" if one["role"] == "assistant" else "user", "parts": parts}}
        )

    events = [*(event("gen_ai.user.message", one) for one in prompt), event("gen_ai.choice", reply)]
    return [span(number + 1, 1, {"gen_ai.operation.name": "generate_content"}, events=events)]


def bedrock(number, blocks, reply):
    attributes = {
        "llm.request.type": "chat",
        "gen_ai.completion.0.role": "assistant",
        "gen_ai.completion.0.content": reply,
    }
    for index, (role, block) in enumerate(blocks):
        attributes |= {f"gen_ai.prompt.{index}.role": role, f"gen_ai.prompt.{index}.content": [block]}
    return step(number, 1, "opentelemetry.instrumentation.bedrock", "bedrock.converse", attributes)


def haystack(number, parts, reply):
    attributes = {
        "haystack.component.type": "OpenAIChatGenerator",
        "haystack.component.input": {"messages": [{"role": role, "content": [part]} for role, part in parts]},
        "haystack.component.output": {"replies": [{"role": "assistant", "content": [reply], "meta": {"usage": USAGE}}]},
    }
    return step(number, 1, "haystack", "haystack.component.run", attributes)


def gemini(number, prompt, part):
    response = {"candidates": [{"content": {"parts": [part]}}], "usage_metadata": {"prompt_token_count": 100}}
    attributes = {"openinference.span.kind": "LLM", "output.value": response, "llm.token_count.prompt": 140}
    for index, fields in enumerate(prompt):
        attributes |= {f"llm.input_messages.{index}.message.{key}": value for key, value in fields.items()}
    return step(number, 1, "openinference.instrumentation.google_genai", "GenerateContent", attributes)


def around(tool_span):
    replay = [message("user", QUESTION), message("assistant", asks("c1", "find", **ARGS)), answers("c1", RESULT)]
    return [agent(), chat(2, 1, QUESTION, [asks("c1", "find", **ARGS)]), tool_span, chat(4, 1, replay, ANSWER)]


def inference_tool(library, name, attributes):
    scope = f"openinference.instrumentation.{library}"
    return around(step(3, 1, scope, name, {"openinference.span.kind": "TOOL", **attributes}))


def mlflow_tool(name, inputs):
    return around(step(3, 1, "mlflow", name, {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": inputs}))


USE = {"toolUseId": "t1", "name": "find", "input": ARGS}
BLOCKS = [
    ("user", {"text": QUESTION}),
    ("assistant", {"toolUse": USE}),
    ("user", {"toolResult": {"toolUseId": "t1", "content": [{"text": json.dumps(RESULT)}]}}),
]
CALL = {"tool_name": "find", "arguments": ARGS, "id": "c1"}
PARTS = [
    ("user", {"text": QUESTION}),
    ("assistant", {"tool_call": CALL}),
    ("tool", {"tool_call_result": {"result": json.dumps(RESULT), "origin": CALL, "error": False}}),
]
NAMED = {"gen_ai.tool.name": "find", "gen_ai.tool.call.id": "c1", "gen_ai.tool.args": json.dumps(ARGS)}
FLAT_REQUEST = {"role": "model", "tool_calls.0.tool_call.function.name": "find"}
ONE_TOOL = {
    "logfire": loop(logfire),
    "logfire, streamed": loop(logfire_stream),
    "logfire, events": loop(logfire_events),
    "langfuse 3.0": loop(langfuse),
    "google's events": [agent(), *loop(google)],
    "openlit, transcript": [
        openlit(1, f"user: {QUESTION}", "None", {"gen_ai.response.tool_calls": repr([REQUEST])}),
        openlit(2, f"user: {QUESTION}\nassistant: None\ntool: {json.dumps(RESULT)}", ANSWER),
    ],
    "openlit, repr of the prompt": [
        openlit(1, f"user: {QUESTION}", "", {"gen_ai.tool.name": "find", "gen_ai.tool.args": json.dumps(ARGS)}),
        openlit(2, f"user: {QUESTION}\nuser: {SHOWN!r}\ntool: {json.dumps(RESULT)}", ANSWER),
    ],
    "openlit, gemini": [
        openlit(1, f"user: text: {QUESTION}", "None", {"gen_ai.tool.name": "find", "gen_ai.tool.args": repr(ARGS)}),
        openlit(
            2, f"user: text: {QUESTION}\nmodel: function_call: x\nuser: function_response: x response={RESULT}", ANSWER
        ),
    ],
    "openlit, nameless request": [
        agent(),
        chat(2, 1, QUESTION, [asks("c1", "")], extra=NAMED, scope="openlit"),
        chat(3, 1, [message("user", QUESTION), answers("c1", RESULT)], ANSWER, scope="openlit"),
    ],
    "gemini's result as the user's text": [
        agent(),
        gemini(2, ASKED, {"functionCall": {"name": "find", "args": ARGS}}),
        gemini(3, [*ASKED, FLAT_REQUEST, {"role": "user", "content": json.dumps(RESULT)}], {"text": ANSWER}),
    ],
    "bedrock's blocks": [agent(), bedrock(2, BLOCKS[:1], ""), bedrock(3, BLOCKS, ANSWER)],
    "haystack": [
        step(1, None, "haystack", "haystack.agent.run", {}, seconds=9),
        haystack(2, PARTS[:1], {"tool_call": CALL}),
        haystack(3, PARTS, {"text": ANSWER}),
    ],
    "react in words": [
        agent(),
        chat(2, 1, TASK, ACTION),
        chat(
            3,
            1,
            [message("user", TASK), message("assistant", f"{ACTION}\nObservation: {json.dumps(RESULT)}")],
            f"Thought: I know.\nFinal Answer: {ANSWER}",
        ),
    ],
    "crewai": inference_tool(
        "crewai",
        "ToolUsage._use",
        {"tool.name": "find", "input.value": {"calling": f"tool_name='find' arguments={ARGS}"}},
    ),
    "dspy": inference_tool("dspy", "find.__call__", {"input.value": {"kwargs": ARGS}}),
    "autogen": inference_tool(
        "autogen_agentchat", "run_json", {"tool_name": "find", "input.value": {"args": ARGS, "cancellation_token": ""}}
    ),
    "pydantic ai": inference_tool("pydantic", "running tool", {"tool.name": "find", "tool_arguments": ARGS}),
    "named for a method": mlflow_tool("SimpleTool.__call__", {"sanitize_inputs_outputs": True, "kwargs": ARGS}),
    "arguments in an envelope": around(tool(3, 1, "find", {"tool_name": "find", "tool_args": ARGS}, RESULT)),
    "mlflow, pydantic ai": mlflow_tool("ToolManager.handle_call", {"call": {"tool_name": "find", "args": ARGS}}),
    "mlflow, crewai": mlflow_tool("find", {"agent_action": {"tool_input": json.dumps(ARGS)}}),
}


@pytest.mark.parametrize("shape", ONE_TOOL)
def test_a_turn_with_one_tool(shape):
    assert summary(only(*ONE_TOOL[shape])) == WHOLE


def test_logfires_stream_lasts_as_long_as_its_closing_record_says():
    (call,) = only(*logfire_stream(1, ASKED, ANSWERING)).model_calls
    assert (call.end_ns - call.start_ns, call.input_tokens) == (4 * 10**8, 100)


def test_results_that_come_in_another_order_keep_their_requests():
    other = {"id": "call_2", "function": {"name": "hours", "arguments": "{}"}}
    late = {"role": "tool", "tool_call_id": "call_2", "content": "nine"}
    prompt = [*ASKED, {"role": "assistant", "tool_calls": [REQUEST, other]}, late, SHOWN[-1]]
    first = openlit(1, f"user: {QUESTION}", "", {"gen_ai.response.tool_calls": repr([REQUEST, other])})
    invocation = only(first, openlit(2, f"user: {QUESTION}\nuser: {prompt!r}", ANSWER))
    assert [call.result for call in invocation.tool_calls] == [RESULT, "nine"]


@pytest.mark.parametrize(("raised", "failed"), [("openai.BadRequestError", True), ("KeyError", False)])
def test_openlits_empty_span_is_a_failed_call_unless_the_fault_is_its_own(raised, failed):
    events = [SpanEvent("exception", 0, {"exception.type": raised})]
    invocation = only(span(1, None, {}, "chat m", scope="openlit.otel.tracing", error=True, events=events))
    assert (invocation.failed, invocation.cure(Lack.CONTENT) is None) == (failed, failed)


CACHED = {"gen_ai.provider.name": "anthropic", "gen_ai.usage.cache_read.input_tokens": 40}
STREAMED = {"gen_ai.request.is_stream": True, "gen_ai.response.id": "chatcmpl-1", "gen_ai.usage.input_tokens": 7}
RAW_USAGE = {"openinference.span.kind": "LLM", "output.value": {"usage": USAGE}}


@pytest.mark.parametrize(
    ("call", "tokens"),
    [
        (chat(1, None, extra=CACHED), 100),
        (chat(1, None, extra=CACHED, scope="openlit.instrumentation.anthropic"), 140),
        (chat(1, None, extra=CACHED, scope="opentelemetry.instrumentation.bedrock"), 140),
        (chat(1, None, tokens=(0, 0)), None),
        (openlit(1, QUESTION, ANSWER, STREAMED), None),
        (step(1, None, "openinference.instrumentation.agno", "invoke", RAW_USAGE), 100),
        (gemini(2, ASKED, {"text": ANSWER}), 100),
    ],
    ids=["conventions", "openlit", "bedrock", "zeros", "estimate", "only in the response", "cache added twice"],
)
def test_input_tokens(call, tokens):
    assert only(call).input_tokens == tokens


DSPY = f"[[ ## question ## ]]\n{QUESTION}\n\nRespond with the fields."
OWN_PARTS = {
    "mlflow.spanType": '"LLM"',
    "mlflow.spanInputs": {
        "messages": [{"kind": "request", "parts": [{"part_kind": "user-prompt", "content": QUESTION}]}]
    },
    "mlflow.spanOutputs": {"kind": "response", "parts": [{"part_kind": "text", "content": ANSWER}]},
}
QUOTED = {"langfuse.observation.type": "span", "langfuse.observation.output": json.dumps(ANSWER)}
FIRST = {"gen_ai.input.messages": json.dumps([message("user", "Hello?")])}
HISTORY = [message("user", "Hello?"), message("assistant", "Hello."), message("user", QUESTION)]


@pytest.mark.parametrize(
    "spans",
    [
        [chat(1, None, DSPY, f"[[ ## reasoning ## ]]\nSo.\n\n[[ ## answer ## ]]\n{ANSWER}\n\n[[ ## completed ## ]]")],
        [step(1, None, "mlflow", "request", OWN_PARTS)],
        [span(1, None, QUOTED, seconds=9), chat(2, 1, QUESTION, ANSWER)],
        [agent(extra=FIRST), chat(2, 1, HISTORY, ANSWER)],
    ],
    ids=["dspy's fields", "pydantic ai's parts", "quoted answer", "the first question on every turn"],
)
def test_the_question_and_the_answer(spans):
    assert summary(only(*spans)) == (QUESTION, ANSWER, [], 1, True)


def test_an_error_that_the_agent_returns_as_its_content_is_a_failure():
    returned = {"gen_ai.output.messages": json.dumps([message("assistant", "Overloaded.")])}
    failed = chat(2, 1, reply=[], error=True, status_message="Error code: 529 - Overloaded.")
    assert only(agent(extra=returned), failed).failed


BLANK = [message("user", QUESTION), message("assistant"), message("user")]
STOPPED = {"gen_ai.response.finish_reasons": ["tool_use"]}


@pytest.mark.parametrize(
    "calls",
    [
        [chat(2, 1, QUESTION, [], extra=STOPPED), chat(3, 1, QUESTION, ANSWER)],
        [chat(2, 1, QUESTION, []), chat(3, 1, BLANK, ANSWER)],
        [chat(2, 1, QUESTION, "Let me look."), chat(3, 1, QUESTION, ANSWER, tokens=(150, 10), scope="openlit")],
        [chat(2, 1, QUESTION, ACTION)],
        [chat(2, 1, QUESTION, [asks("c1", "")]), chat(3, 1, [message("user", QUESTION), answers("c1", "x")], ANSWER)],
    ],
    ids=["finish reason", "blank messages", "more tokens for the same prompt", "ends in a request", "no name"],
)
def test_the_marks_of_an_unrecorded_tool_are_reported(calls):
    invocation = only(agent(), *calls)
    assert invocation.cure(Lack.RECORD_OF_A_TOOL_CALL)
    assert not invocation.complete


def test_asking_the_same_again_is_no_mark_of_a_tool():
    assert only(agent(), chat(2, 1, QUESTION, []), chat(3, 1, QUESTION, ANSWER, tokens=(150, 10))).complete


@pytest.mark.parametrize(("tokens", "is_doubted"), [(80, True), (120, False)])
def test_a_longer_prompt_with_fewer_tokens_hides_cached_ones(tokens, is_doubted):
    spans = around(tool(3, 1, "find", ARGS))
    for call, count in (spans[1], 100), (spans[3], tokens):
        call.attributes |= {"gen_ai.request.model": "claude-haiku-4-5", "gen_ai.usage.input_tokens": count}
    (invocation,) = invocations(spans)
    assert bool(invocation.cure(Lack.MATCHING_TOKEN_TOTAL)) == is_doubted

"""Tools that the model's provider runs, and other parts of a reply that are not the answer."""

import json
from dataclasses import replace

import pytest

from harnest_otel.model import Lack
from tests.rebuild.spans import chat, only, span

ANSWER = "The ferry is on time."
FOUND = "Sailings run as planned."


def raw(response):
    attributes = {
        "langfuse.observation.type": "generation",
        "langfuse.observation.input": "Is the ferry running?",
        "langfuse.observation.output": json.dumps(response),
    }
    return span(1, None, attributes)


def flattened(*messages, scope="openinference.instrumentation.openai"):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Is the ferry running?",
    }
    for index, fields in enumerate(messages):
        for key, value in {"role": "assistant", **fields}.items():
            attributes[f"llm.output_messages.{index}.message.{key}"] = value
    return span(1, None, attributes, scope=scope)


def text(words):
    return {"type": "text", "text": words}


WITH_RESULTS = {
    "conventions": chat(
        1,
        None,
        reply=[
            "I will search.",
            {"type": "server_tool_call", "name": "web_search", "server_tool_call": {"type": "web_search"}},
            {"type": "server_tool_call_response", "server_tool_call_response": {"type": "web_search", "hit": FOUND}},
            ANSWER,
        ],
    ),
    "anthropic": raw(
        [
            text("I will search."),
            {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "ferry"}},
            {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"title": FOUND}]},
            text(ANSWER),
        ]
    ),
    "gemini": raw(
        {
            "role": "model",
            "parts": [
                {"text": "I will work it out."},
                {"executable_code": {"code": "print(sailings())"}},
                {"code_execution_result": {"outcome": "OUTCOME_OK", "output": FOUND}},
                {"text": ANSWER},
            ],
        }
    ),
    "responses": raw(
        {
            "output": [
                {"type": "file_search_call", "id": "fs_1", "queries": ["ferry"], "results": [{"text": FOUND}]},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
            ]
        }
    ),
}
WITHOUT_RESULTS = {
    "openinference": flattened({"tool_calls.0.tool_call.function.name": "web_search_call"}, {"content": ANSWER}),
    "openllmetry": replace(
        chat(1, None, reply=ANSWER, extra={"gen_ai.response.finish_reasons": ["tool_call"]}), name="openai.response"
    ),
    "responses": raw(
        [
            {"type": "web_search_call", "id": "ws_1", "action": {"query": "ferry"}},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
        ]
    ),
}


@pytest.mark.parametrize("shape", WITH_RESULTS)
def test_what_a_providers_tool_found_is_evidence(shape):
    invocation = only(WITH_RESULTS[shape])
    assert (invocation.final_response, invocation.tool_calls, invocation.complete) == (ANSWER, [], True)
    assert FOUND in invocation.context[0]
    assert invocation.cure(Lack.TOOL_RESULTS) is None


@pytest.mark.parametrize("shape", WITHOUT_RESULTS)
def test_a_providers_tool_with_no_recorded_result_is_reported(shape):
    invocation = only(WITHOUT_RESULTS[shape])
    assert (invocation.final_response, invocation.tool_calls, invocation.complete) == (ANSWER, [], True)
    assert "provider" in invocation.cure(Lack.TOOL_RESULTS)


THOUGHT = json.dumps({"type": "reasoning", "content": "Hmm."})


@pytest.mark.parametrize(
    "call",
    [
        chat(1, None, reply=f"<think>\nHmm.\n</think>\n\n{ANSWER}"),
        flattened(
            {
                "content": THOUGHT,
                "contents.0.message_content.text": THOUGHT,
                "contents.1.message_content.text": ANSWER,
            }
        ),
    ],
    ids=["tags", "serialised part"],
)
def test_reasoning_that_was_recorded_as_text_is_not_the_answer(call):
    assert only(call).final_response == ANSWER


def test_cached_tokens_under_pydantic_ais_keys():
    extra = {"gen_ai.usage.cache_read_tokens": 60, "gen_ai.usage.cache_write_tokens": 30}
    (call,) = only(chat(1, None, extra=extra)).model_calls
    assert (call.input_tokens, call.cached_input_tokens, call.cache_write_tokens) == (100, 60, 30)

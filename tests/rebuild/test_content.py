"""What was said in this turn, what was only shown, and what was not recorded at all."""

import json

import pytest

from harnest_otel.model import Lack
from harnest_otel.rebuild.gaps import CUT_TEXT
from tests.rebuild.spans import agent, answers, asks, chat, message, names, only, recorded, span, tool
from tests.support.recordings import capture

PIXELS = "iVBORw0KGgo" * 400


def test_replayed_history_is_evidence_but_not_this_turn():
    earlier = [message("user", "Order 7?"), message("assistant", asks("c1")), answers("c1", "shipped")]
    prompt = [*earlier, message("assistant", "It shipped."), message("user", "Thanks!")]
    invocation = only(agent(), chat(2, 1, prompt, "Welcome."))
    assert (invocation.user_text, invocation.final_response, invocation.tool_calls) == ("Thanks!", "Welcome.", [])
    assert [(turn.user_text, turn.responses) for turn in invocation.earlier_turns] == [("Order 7?", ["It shipped."])]


@pytest.mark.parametrize("name", names("*/handoff") + names("*/agent_as_tool"))
def test_a_sub_agent_stays_inside_the_invocation_of_the_agent_that_took_the_request(name):
    (invocation,) = recorded(name)
    assert [details.name for details in invocation.agents if details.name in ("support_agent", "billing_agent")] == [
        "support_agent",
        "billing_agent",
    ]
    assert invocation.agent == "support_agent"
    assert [call.agent for call in invocation.tool_calls if call.name == "refund"] == ["billing_agent"]
    assert not any(call.error for call in invocation.tool_calls)


@pytest.mark.parametrize("name", names("*/one_tool"))
def test_instructions_and_tools_are_kept_where_content_is(name):
    (invocation,) = recorded(name)
    if invocation.user_text and not name.startswith(("openai_agents_v2", "spring_ai")):
        assert invocation.agents[0].instructions.startswith("You are the support agent of Acme Home.")
        assert invocation.instructions_hash
    else:
        assert invocation.tool_calls[0].name == "lookup_order"


def test_a_retried_tool_is_not_a_failed_turn():
    failed = tool(2, 1, error=True, status_message="timed out")
    invocation = only(agent(), failed, tool(3, 1), chat(4, 1))
    assert (invocation.status, [call.error for call in invocation.tool_calls]) == ("ok", ["timed out", None])


def test_a_retried_model_call_is_not_a_failed_turn():
    refused = chat(2, 1, reply=[], tokens=(None, None), error=True, status_message="429")
    invocation = only(agent(), refused, chat(3, 1))
    assert (invocation.status, len(invocation.model_calls), invocation.input_tokens) == ("ok", 2, 100)
    assert invocation.cost_usd == pytest.approx((100 * 2 + 10 * 8) / 1e6)


def test_a_failed_last_call_fails_the_turn_though_the_agent_span_is_fine():
    refused = chat(4, 1, reply=[], error=True, status_message="overloaded")
    invocation = only(agent(), chat(2, 1, reply=["Let me see.", asks("c1")]), tool(3, 1), refused)
    assert (invocation.error, invocation.final_response) == ("overloaded", None)
    assert invocation.intermediate_responses == ["Let me see."]


def test_an_mcp_tool_that_reports_an_error_has_failed():
    result = {"isError": True, "content": [{"type": "text", "text": "no such pod"}]}
    assert "no such pod" in only(agent(), tool(2, 1, result=result), chat(3, 1)).tool_calls[0].error


@pytest.mark.parametrize("name", names("langgraph*/rag*"))
def test_retrieved_documents_reach_the_judge(name):
    for want, got in zip(capture(name).truth["invocations"], recorded(name), strict=True):
        if "otel_genai" not in name:
            assert got.context == want["retrieved"]
        else:  # It records only the documents' ids.
            evidence = "\n".join([*got.context, *(call.result for call in got.tool_calls)])
            assert all(document in evidence for document in want["retrieved"])


def test_reasoning_is_not_the_answer():
    invocation = only(agent(), chat(2, 1, reply=[{"type": "reasoning", "content": "They greet me."}, "Hello."]))
    assert (invocation.final_response, invocation.intermediate_responses) == ("Hello.", [])


@pytest.mark.parametrize(
    ("model", "reasoning", "answer", "guessed"),
    [
        ("gemini-2.5-pro", 99, "Two.", False),
        ("gemini-2.5-pro", 97, "One. Two.", False),
        ("gemini-2.5-pro", 10, "Two.", True),
        ("ollama_chat/qwen3", None, "Two.", False),
        ("gemini-2.0-flash", None, "One. Two.", False),
    ],
)
def test_adk_writes_a_thought_as_an_ordinary_part(model, reasoning, answer, guessed):
    extra = {"gen_ai.operation.name": "generate_content", "gen_ai.request.model": model}
    extra |= {"gen_ai.usage.output_tokens": 100, "gen_ai.usage.reasoning.output_tokens": reasoning}
    call = chat(2, 1, reply=["One. ", "Two."], extra=extra, scope="gcp.vertex.agent")
    invocation = only(agent(), call)
    assert (invocation.final_response, bool(invocation.cure(Lack.MARKED_THOUGHTS))) == (answer, guessed)
    assert invocation.complete


@pytest.mark.parametrize("hidden", ["__REDACTED__", "[REDACTED]", "<elided>"])
def test_a_placeholder_is_not_content(hidden):
    invocation = only(agent(), tool(2, 1, result=hidden), chat(3, 1, hidden, hidden))
    assert (invocation.user_text, invocation.final_response, invocation.tool_calls[0].result) == (None, None, None)
    assert "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in invocation.cure(Lack.CONTENT)


@pytest.mark.parametrize(
    ("producer", "setting"),
    [
        ("adk", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        ("adk28", "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true"),
        ("langgraph_openinference", "OPENINFERENCE_HIDE_INPUTS"),
        ("langgraph_openllmetry", "TRACELOOP_TRACE_CONTENT=true"),
        ("langgraph_langsmith", "LANGSMITH_HIDE_INPUTS"),
        ("openai_v2", "CAPTURE_MESSAGE_CONTENT=true"),
        ("pydantic_ai", "include_content=True"),
        ("strands", "gen_ai_unredacted_attributes"),
        ("vercel_ai6", "recordInputs"),
    ],
)
def test_hidden_content_names_the_setting_that_cures_it(producer, setting):
    (invocation,) = recorded(f"{producer}/no_content")
    assert setting in invocation.cure(Lack.CONTENT)
    assert [call.result for call in invocation.tool_calls] == [None]


@pytest.mark.parametrize("name", names("*/truncated") + names("*/truncated.long_*"))
def test_text_cut_by_a_length_limit_marks_the_invocation(name):
    assert [invocation.truncated for invocation in recorded(name)] == [True]


def test_whole_recordings_are_not_marked_as_cut():
    whole = [name for name in names() if "truncated" not in name and "many_tools" not in name]
    assert [name for name in whole if any(invocation.truncated for invocation in recorded(name))] == []


def test_attributes_dropped_by_the_count_limit_mark_the_invocation():
    model = span(2, 1, {"gen_ai.operation.name": "chat"}, dropped=40)
    invocation = only(agent(), model)
    assert (invocation.truncated, invocation.cure(Lack.CONTENT)) == (True, CUT_TEXT)


@pytest.mark.parametrize(
    ("part", "shown"),
    [
        ({"type": "blob", "modality": "image", "content": PIXELS}, "[image]"),
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXELS}"}}, "[image]"),
        ({"type": "input_audio", "input_audio": {"data": PIXELS}}, "[audio]"),
        ({"inline_data": {"mime_type": "audio/wav", "data": PIXELS}}, "[audio]"),
        ({"type": "uri", "mime_type": "application/pdf", "uri": "gs://bills/7.pdf"}, "[file]"),
        (f"data:image/png;base64,{PIXELS}", "[image]"),
    ],
    ids=range(6),
)
def test_media_becomes_a_placeholder(part, shown):
    assert only(chat(1, None, [message("user", "What is this?", part)])).user_text == f"What is this?\n{shown}"


def test_media_in_a_tool_result_becomes_a_placeholder():
    result = {"content": [{"type": "image", "mimeType": "image/png", "data": PIXELS}]}
    assert only(agent(), tool(2, 1, result=result)).tool_calls[0].result["content"][0]["data"] == "[image]"


def test_messages_on_the_agent_span_alone_are_read():
    said = {
        "gen_ai.input.messages": json.dumps([message("user", "Open today?")]),
        "gen_ai.output.messages": json.dumps([message("assistant", "Until six.")]),
    }
    invocation = only(agent(extra=said), span(2, 1, {"gen_ai.operation.name": "chat"}))
    assert (invocation.user_text, invocation.final_response) == ("Open today?", "Until six.")


def test_the_agent_spans_conversation_id_wins():
    spans = agent(extra={"gen_ai.conversation.id": "thread"}), chat(2, 1, extra={"gen_ai.conversation.id": "request"})
    assert only(*spans).conversation_id == "thread"


def test_a_credential_in_an_attribute_is_not_kept_as_a_label():
    extra = {"app.tenant": "north", "crewai.agent.llm.api_key": "k-123", "http.request.header.authorization": "Basic x"}
    attributes = only(agent(extra=extra), chat(2, 1)).attributes
    assert attributes["app.tenant"] == "north"
    assert not {"k-123", "Basic x"} & set(attributes.values())

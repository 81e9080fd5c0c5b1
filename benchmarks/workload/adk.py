"""A turn as Google ADK records it: 8 spans of about 23 KB in all, children before parents as an SDK exports them.

Each model call repeats the instructions, the tools' schemas and the turn so far.
"""

from typing import Any

from .spans import Writer
from .turns import MODEL, Step, ToolUse, Turn

SCOPE = "gcp.vertex.agent"


def adk_legacy(writer: Writer, turn: Turn, parent: bytes = b"") -> None:
    agent, root_id, agent_id = turn.agent, writer.span_id(), writer.span_id()
    invocation_id = f"e-{writer.text_id()}"
    config = {"system_instruction": agent.prompt, "tools": [{"function_declarations": agent.tools}]}
    history: list[dict[str, Any]] = [{"role": "user", "parts": [{"text": turn.question}]}]
    for step in turn.steps:
        call_id = writer.span_id()
        for use in step.tools:
            content = {
                "llm_request": "{}",
                "llm_response": "{}",
                "tool_call_args": use.args,
                "tool_response": use.result,
            }
            _tool_span(writer, use, call_id, {f"{SCOPE}.{key}": value for key, value in content.items()})
        asks = [{"function_call": {"id": use.id, "name": use.name, "args": use.args}} for use in step.tools]
        reply = {"role": "model", "parts": asks or [{"text": step.answer}]}
        usage = {
            "prompt_token_count": step.input_tokens,
            "candidates_token_count": step.output_tokens,
            "total_token_count": step.input_tokens + step.output_tokens,
        }
        attributes = {
            "gen_ai.system": SCOPE,
            **_model_attributes(writer, step, invocation_id),
            f"{SCOPE}.session_id": turn.session,
            f"{SCOPE}.llm_request": {"model": MODEL, "config": config, "contents": history},
            f"{SCOPE}.llm_response": {"content": reply, "finish_reason": "STOP", "usage_metadata": usage},
        }
        writer.span(SCOPE, "call_llm", agent_id, (step.begin_ms, step.begin_ms + 950), attributes, call_id)
        results = [
            {"function_response": {"id": use.id, "name": use.name, "response": use.result}} for use in step.tools
        ]
        history += [reply, {"role": "user", "parts": results}]
    _agent_span(writer, turn, root_id, agent_id)
    writer.span(SCOPE, "invocation", parent, (0, 3000), {}, root_id)


def adk_current(writer: Writer, turn: Turn) -> None:
    """With content in the spans."""
    agent, root_id, agent_id = turn.agent, writer.span_id(), writer.span_id()
    invocation_id = f"e-{writer.text_id()}"
    history: list[dict[str, Any]] = [{"role": "user", "parts": [{"content": turn.question, "type": "text"}]}]
    for step in turn.steps:
        asks = [{"id": use.id, "name": use.name, "arguments": use.args, "type": "tool_call"} for use in step.tools]
        reply = {"role": "assistant", "parts": asks or [{"content": step.answer, "type": "text"}]}
        attributes = {
            "gen_ai.operation.name": "generate_content",
            "gen_ai.agent.name": agent.name,
            "gen_ai.conversation.id": turn.session,
            "gen_ai.provider.name": "gcp.gemini",
            "gen_ai.response.model": MODEL,
            **_model_attributes(writer, step, invocation_id),
            "gen_ai.input.messages": history,
            "gen_ai.system_instructions": [{"content": agent.prompt, "type": "text"}],
            "gen_ai.tool.definitions": [{**tool, "type": "function"} for tool in agent.tools],
            "gen_ai.output.messages": [{**reply, "finish_reason": "stop"}],
        }
        writer.span(SCOPE, f"generate_content {MODEL}", agent_id, (step.begin_ms, step.begin_ms + 690), attributes)
        for use in step.tools:
            content = {"gen_ai.tool.call.arguments": use.args, "gen_ai.tool.call.result": use.result}
            _tool_span(writer, use, agent_id, {"gen_ai.agent.name": agent.name, **content})
        results = [{"id": use.id, "response": use.result, "type": "tool_call_response"} for use in step.tools]
        history += [reply, {"role": "user", "parts": results}]
    _agent_span(writer, turn, root_id, agent_id)
    attributes = {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.conversation.id": turn.session,
        "gen_ai.workflow.name": agent.name,
        f"{SCOPE}.invocation_id": invocation_id,
    }
    writer.span(SCOPE, f"invoke_workflow {agent.name}", b"", (0, 3000), attributes, root_id)


def _model_attributes(writer: Writer, step: Step, invocation_id: str) -> dict[str, Any]:
    return {
        "gen_ai.request.model": MODEL,
        "gen_ai.usage.input_tokens": step.input_tokens,
        "gen_ai.usage.output_tokens": step.output_tokens,
        "gen_ai.response.finish_reasons": ("stop",),
        f"{SCOPE}.invocation_id": invocation_id,
        f"{SCOPE}.event_id": writer.text_id(),
    }


def _tool_span(writer: Writer, use: ToolUse, parent: bytes, content: dict[str, Any]) -> None:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": use.name,
        "gen_ai.tool.type": "FunctionTool",
        "gen_ai.tool.description": use.description,
        "gen_ai.tool.call.id": use.id,
        f"{SCOPE}.event_id": writer.text_id(),
    }
    writer.span(SCOPE, f"execute_tool {use.name}", parent, (use.begin_ms, use.begin_ms + 90), attributes | content)


def _agent_span(writer: Writer, turn: Turn, parent: bytes, span_id: bytes) -> None:
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": turn.agent.name,
        "gen_ai.agent.description": turn.agent.prompt[:120],
        "gen_ai.conversation.id": turn.session,
    }
    writer.span(SCOPE, f"invoke_agent {turn.agent.name}", parent, (5, 2995), attributes, span_id)

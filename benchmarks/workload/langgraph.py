"""A turn as OpenInference records LangGraph: 13 spans, since each call has a graph node around it.

A model span holds its messages twice, as LangChain's JSON and as one attribute for each field.
"""

import json
from typing import Any

from .spans import Writer
from .turns import MODEL, Step, ToolUse, Turn

SCOPE = "openinference.instrumentation.langchain"
_ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}
_CLASSES = {"system": "SystemMessage", "human": "HumanMessage", "ai": "AIMessage", "tool": "ToolMessage"}

Message = dict[str, Any]


def langgraph(writer: Writer, turn: Turn) -> None:
    root_id = writer.span_id()

    def span(
        name: str, kind: str, parent: bytes, times: tuple[int, int], given: Any, made: Any, more: dict[str, Any]
    ) -> bytes:
        span_id = writer.span_id() if parent else root_id
        metadata = {"ls_integration": "langchain_create_agent", "lc_agent_name": turn.agent.name}
        metadata["thread_id"] = turn.session
        if parent:
            node = "model" if kind == "LLM" or name == "model" else "tools"
            metadata |= {"langgraph_node": node, "langgraph_checkpoint_ns": f"{node}:{writer.text_id()}"}
        attributes = {
            "input.value": given,
            "input.mime_type": "application/json",
            "output.value": made,
            "output.mime_type": "application/json",
            **more,
            "session.id": turn.session,
            "metadata": metadata,
            "openinference.span.kind": kind,
        }
        writer.span(SCOPE, name, parent, times, attributes, span_id)
        return span_id

    system, state = _message(writer, "system", turn.agent.prompt), [_message(writer, "human", turn.question)]
    for step in turn.steps:
        reply, times = _reply(writer, step), (step.begin_ms, step.begin_ms + 690)
        node_id = span("model", "CHAIN", root_id, times, _state(state), [{"update": _state([reply])}], {})
        prompt = {"messages": [[_constructor(message) for message in (system, *state)]]}
        generations = {"generations": [[{"text": step.answer, "message": _constructor(reply)}]]}
        span("ChatVertexAI", "LLM", node_id, times, prompt, generations, _model(turn, step, [system, *state], reply))
        state.append(reply)
        for use in step.tools:
            result = _message(writer, "tool", json.dumps(use.result), name=use.name, tool_call_id=use.id)
            times, named = (
                (use.begin_ms, use.begin_ms + 90),
                {"tool.name": use.name, "tool.description": use.description},
            )
            node_id = span("tools", "CHAIN", root_id, times, [_ask(use)], _state([result]), {})
            span(use.name, "TOOL", node_id, times, use.args, {"type": "tool", "data": result}, named)
            state.append(result)
    question = {"messages": [{"role": "user", "content": turn.question}]}
    span(turn.agent.name, "AGENT", b"", (0, 3000), question, _state(state), {})


def _message(writer: Writer, kind: str, content: str, **more: Any) -> Message:
    return {"content": content, "additional_kwargs": {}, "type": kind, "id": f"lc_{writer.text_id()}", **more}


def _reply(writer: Writer, step: Step) -> Message:
    usage = {"input_tokens": step.input_tokens, "output_tokens": step.output_tokens}
    response = {"token_usage": usage, "model_name": MODEL, "id": f"chatcmpl-{writer.text_id()}"}
    asks = [_ask(use) for use in step.tools]
    return _message(writer, "ai", step.answer, response_metadata=response, tool_calls=asks, usage_metadata=usage)


def _ask(use: ToolUse) -> dict[str, Any]:
    return {"name": use.name, "args": use.args, "id": use.id, "type": "tool_call"}


def _state(messages: list[Message]) -> dict[str, Any]:
    return {"messages": [{"type": message["type"], "data": message} for message in messages]}


def _constructor(message: Message) -> dict[str, Any]:
    path = ["langchain", "schema", "messages", _CLASSES[message["type"]]]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": message}


def _model(turn: Turn, step: Step, prompt: list[Message], reply: Message) -> dict[str, Any]:
    tools = [{"type": "function", "function": tool} for tool in turn.agent.tools]
    return {
        **_flattened("llm.input_messages", prompt),
        **_flattened("llm.output_messages", [reply]),
        "llm.invocation_parameters": {"model": MODEL, "stream": False, "tools": tools},
        **{f"llm.tools.{index}.tool.json_schema": tool for index, tool in enumerate(tools)},
        "llm.token_count.prompt": step.input_tokens,
        "llm.token_count.completion": step.output_tokens,
        "llm.token_count.total": step.input_tokens + step.output_tokens,
        "llm.finish_reason": "tool_calls" if step.tools else "stop",
        "llm.provider": "google",
        "llm.model_name": MODEL,
    }


def _flattened(prefix: str, messages: list[Message]) -> dict[str, Any]:
    flat = {}
    for index, message in enumerate(messages):
        fields = {"role": _ROLES[message["type"]]}
        fields |= {key: message[key] for key in ("content", "tool_call_id", "name") if message.get(key)}
        for position, ask in enumerate(message.get("tool_calls", ())):
            parts = {"id": ask["id"], "function.name": ask["name"], "function.arguments": ask["args"]}
            fields |= {f"tool_calls.{position}.tool_call.{key}": value for key, value in parts.items()}
        flat |= {f"{prefix}.{index}.message.{key}": value for key, value in fields.items()}
    return flat

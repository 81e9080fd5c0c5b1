"""Traceloop's OpenLLMetry: the old indexed attributes, and the new ones that follow the GenAI conventions."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import genai, langchain
from harnest_otel.rebuild.messages import Message, read_messages, read_reply
from harnest_otel.rebuild.step import Role, Step
from harnest_otel.rebuild.values import (
    as_dict,
    as_list,
    as_name,
    first,
    numbered,
    python_literal,
    structured,
    unflatten,
)

markers = (b"traceloop", b"llm.", b"gen_ai")

_ROLES = {"workflow": Role.CHAIN, "task": Role.CHAIN, "agent": Role.AGENT, "tool": Role.TOOL}
_LANGCHAIN_SCOPE = "opentelemetry.instrumentation.langchain"
_CLIENT_SPANS = ("openai.chat", "openai.response", "anthropic.chat")
_PROPERTY = "traceloop.association.properties."
_CONVERSATION_KEYS = tuple(_PROPERTY + key for key in langchain.CONVERSATION_KEYS)
# Past the limit of 128 attributes a model span has lost its first ones, so any of these is taken as proof.
_MODEL_KEYS = ("llm.request.type", "gen_ai.prompt.0.role", "gen_ai.completion.0.role", "llm.usage.total_tokens")


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    attributes = span.attributes
    role = _role(span)
    if role is None:
        return None
    kind = attributes.get("traceloop.span.kind")
    name = as_name(attributes.get("traceloop.entity.name") or attributes.get("traceloop.workflow.name"))
    agent = genai.agent_of(span, Role.AGENT)
    if agent is None and kind in ("workflow", "agent") and name not in genai.DEFAULT_NAMES:
        agent = name
    step = OpenLLMetryStep(span, role, logs, agent, False if kind == "task" else None)
    metadata = {key: attributes[_PROPERTY + key] for key in langchain.PLACING_KEYS if _PROPERTY + key in attributes}
    if "langgraph_node" in metadata:
        langchain.place(step, name or span.name, metadata)
    return step


def _role(span: Span) -> Role | None:
    attributes = span.attributes
    kind, operation = attributes.get("traceloop.span.kind"), attributes.get(genai.OPERATION)
    if operation == "vector_db_retrieve":
        return Role.RETRIEVAL
    if type(kind) is str:
        return _ROLES.get(kind, Role.OTHER)
    if not attributes.keys().isdisjoint(_MODEL_KEYS):
        return Role.OTHER if attributes.get("llm.request.type") in ("embedding", "rerank") else Role.MODEL
    if span.scope == _LANGCHAIN_SCOPE or span.name in _CLIENT_SPANS or "traceloop.entity.path" in attributes:
        return genai.role_of(span) or (Role.OTHER if operation else None)
    return None


class OpenLLMetryStep(genai.GenAIStep):
    instrumentation = "OpenLLMetry"
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Set TRACELOOP_TRACE_CONTENT=true in the agent's environment.",
        Lack.CONVERSATION_ID: "Call Traceloop.set_association_properties({'session_id': ...}) before each run.",
    }

    def prompt(self) -> list[Message]:
        if self.role is Role.MODEL:
            return read_messages(self._indexed("gen_ai.prompt.")) or super().prompt()
        given = as_dict(self.json(self.attributes.get("traceloop.entity.input")))
        # A decorated function's arguments are recorded as `args` and `kwargs`.
        state = given["inputs"] if "inputs" in given else (as_list(given.get("args")) or [given.get("kwargs")])[0]
        return langchain.state_request(state) or super().prompt()

    def reply(self) -> Message | None:
        if self.role is Role.MODEL:
            return read_reply(self._indexed("gen_ai.completion.")) or super().reply()
        output = self.json(self.attributes.get("traceloop.entity.output"))
        return langchain.state_answer(as_dict(output).get("outputs", output)) or super().reply()

    def definitions(self) -> list[ToolDefinition]:
        return super().definitions() or read_definitions(unflatten(self.attributes, "llm.request.functions."))

    def tool_call(self) -> ToolCall:
        attributes = self.attributes
        tool = super().tool_call()
        tool.name = as_name(attributes.get("gen_ai.tool.name") or attributes.get("traceloop.entity.name")) or tool.name
        if (given := self.json(attributes.get("traceloop.entity.input"))) is not None:
            tool.args = _arguments(given)
            tool.call_id = tool.call_id or as_name(as_dict(as_dict(given).get("kwargs")).get("tool_call_id"))
        if (output := self.json(attributes.get("traceloop.entity.output"))) is not None:
            is_envelope = type(output) is dict and "output" in output and ("kwargs" in output or self.cut)
            langchain.add_tool_output(tool, output["output"] if is_envelope else output)
        return tool

    def documents(self) -> list[str]:
        return langchain.documents(self.json(self.attributes.get("traceloop.entity.output")))

    def conversation_id(self) -> str | None:
        return super().conversation_id() or as_name(first(self.attributes, _CONVERSATION_KEYS))

    def user_id(self) -> str | None:
        return super().user_id() or as_name(self.attributes.get(_PROPERTY + "user_id"))

    def _indexed(self, prefix: str) -> list[dict[str, Any]]:
        messages = [as_dict(item) for item in unflatten(self.attributes, prefix)]
        for message in messages:
            message["tool_calls"] = numbered(message.get("tool_calls"))
            content = message.get("content")
            if content in ('""', "null"):
                message["content"] = None
            elif type(content) is str and content.startswith('[{"'):
                blocks = structured(content)
                if type(blocks) is list and all("type" in as_dict(block) for block in blocks):
                    message["content"] = blocks
        return messages


def _arguments(given: Any) -> Any:
    if type(given) is not dict:
        return given
    if "input_str" in given:
        text = given["input_str"]
        inputs = given.get("inputs")
        return python_literal(text) if inputs is None and type(text) is str else inputs
    return given["kwargs"] if given.keys() == {"args", "kwargs"} and not given["args"] else given

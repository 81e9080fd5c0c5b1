"""Traceloop's OpenLLMetry: the old indexed attributes, and the new ones that follow the GenAI conventions."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import genai, langchain, payloads
from harnest_otel.rebuild.messages import Message, read_calls, read_messages, read_reply
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, RETRIEVAL, TOOL, Role, Step
from harnest_otel.rebuild.values import (
    as_dict,
    as_name,
    first,
    numbered,
    python_literal,
    structured,
    unflatten,
)

markers = (b"traceloop", b"llm.", b"gen_ai")

_ROLES = {"workflow": CHAIN, "task": CHAIN, "agent": AGENT, "tool": TOOL}
_BEDROCK_SCOPE = "opentelemetry.instrumentation.bedrock"
_SCOPES = ("opentelemetry.instrumentation.langchain", _BEDROCK_SCOPE)
_CLIENT_SPANS = ("openai.chat", "openai.response", "anthropic.chat")
_PROPERTY = "traceloop.association.properties."
_CONVERSATION_KEYS = tuple(_PROPERTY + key for key in langchain.CONVERSATION_KEYS)
# Past the limit of 128 attributes a model span has lost its first ones, so any of these is taken as proof.
_MODEL_KEYS = ("llm.request.type", "gen_ai.prompt.0.role", "gen_ai.completion.0.role", "llm.usage.total_tokens")
_BLOCK_KEYS = frozenset(
    {"type", "text", "toolUse", "toolResult", "reasoningContent", "cachePoint", "image", "document"}
)


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    attributes = span.attributes
    role = _role(span)
    if role is None:
        return None
    kind = attributes.get("traceloop.span.kind")
    name = as_name(attributes.get("traceloop.entity.name") or attributes.get("traceloop.workflow.name"))
    agent = genai.agent_of(span, AGENT)
    if agent is None and kind in ("workflow", "agent") and name not in genai.DEFAULT_NAMES:
        agent = name
    step = OpenLLMetryStep(span, role, logs, agent, False if kind == "task" else None)
    step.may_drop_call_ids = span.scope == "litellm"
    metadata = {key: attributes[_PROPERTY + key] for key in langchain.PLACING_KEYS if _PROPERTY + key in attributes}
    if "langgraph_node" in metadata:
        langchain.place(step, name or span.name, metadata)
    return step


def _role(span: Span) -> Role | None:
    attributes = span.attributes
    kind, operation = attributes.get("traceloop.span.kind"), attributes.get(genai.OPERATION)
    if operation == "vector_db_retrieve":
        return RETRIEVAL
    if type(kind) is str:
        return _ROLES.get(kind, OTHER)
    if not attributes.keys().isdisjoint(_MODEL_KEYS):
        return OTHER if attributes.get("llm.request.type") in ("embedding", "rerank") else MODEL
    if span.name == "raw_gen_ai_request":  # LiteLLM's copy of a call, in reprs.
        return OTHER
    if span.scope in _SCOPES or span.name in _CLIENT_SPANS or "traceloop.entity.path" in attributes:
        return genai.role_of(span) or (OTHER if operation else None)
    return None


class OpenLLMetryStep(genai.GenAIStep):
    instrumentation = "OpenLLMetry"
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Set TRACELOOP_TRACE_CONTENT=true in the agent's environment.",
        Lack.CONVERSATION_ID: "Call Traceloop.set_association_properties({'session_id': ...}) before each run.",
    }

    def prompt(self) -> list[Message]:
        if self.role is MODEL:
            is_current = "gen_ai.input.messages" in self.attributes
            return (
                super().prompt() if is_current else read_messages(self._indexed("gen_ai.prompt.")) or super().prompt()
            )
        given = as_dict(self.json(self.attributes.get("traceloop.entity.input")))
        self.takes_arguments = "inputs" not in given
        asked = payloads.function_request(given) if self.takes_arguments else langchain.state_request(given["inputs"])
        return asked or super().prompt()

    def reply(self) -> Message | None:
        if self.role is MODEL:
            return self._model_reply()
        output = self.json(self.attributes.get("traceloop.entity.output"))
        return langchain.state_answer(as_dict(output).get("outputs", output)) or super().reply()

    def definitions(self) -> list[ToolDefinition]:
        return super().definitions() or read_definitions(unflatten(self.attributes, "llm.request.functions."))

    def model_call(self) -> ModelCall:
        if self.span.scope == _BEDROCK_SCOPE:
            return genai.read_usage_beside_cache(self.attributes)
        call = super().model_call()
        if call.cached_input_tokens is None and type(usage := self.attributes.get("metadata.usage_object")) is str:
            # LiteLLM has the details only in this repr.
            details = payloads.usage_call(None, None, None, python_literal(usage))
            call.cached_input_tokens, call.cache_write_tokens = details.cached_input_tokens, details.cache_write_tokens
            call.reasoning_tokens = details.reasoning_tokens
        return call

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

    def _model_reply(self) -> Message | None:
        if "gen_ai.output.messages" not in self.attributes:
            return read_reply(self._indexed("gen_ai.completion.")) or super().reply()
        reply = super().reply()
        if self.span.name == "openai.response" and reply and reply.texts and not reply.calls and self.asks_for_tools():
            reply.provided = ()  # Only the finish reason tells of a tool that OpenAI ran.
        if "gen_ai.completion.0.function_call.name" in self.attributes and reply and not reply.calls:
            # LiteLLM leaves the calls out of its messages.
            reply.calls = [
                call for one in self._indexed("gen_ai.completion.") for call in read_calls(one.get("function_call"))
            ]
        return reply

    def _indexed(self, prefix: str) -> list[dict[str, Any]]:
        messages = [as_dict(item) for item in unflatten(self.attributes, prefix)]
        for message in messages:
            message["tool_calls"] = numbered(message.get("tool_calls"))
            content = message.get("content")
            if content in ('""', "null") or (content == "replies" and self.span.name.startswith("haystack.")):
                message["content"] = None
            elif type(content) is str and content.startswith('[{"'):
                blocks = structured(content)
                if type(blocks) is list and all(not _BLOCK_KEYS.isdisjoint(as_dict(block)) for block in blocks):
                    is_calls = all("function" in block for block in blocks)  # As Koog writes them, under any role.
                    message.update(
                        {"role": "assistant", "content": None, "tool_calls": blocks}
                        if is_calls
                        else {"content": blocks}
                    )
        return messages


def _arguments(given: Any) -> Any:
    if type(given) is not dict:
        return given
    if "input_str" in given:
        text = given["input_str"]
        inputs = given.get("inputs")
        return python_literal(text) if inputs is None and type(text) is str else inputs
    return payloads.function_arguments(given)

"""Logfire's instrumentations of the OpenAI and Anthropic clients and of the OpenAI Agents SDK."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import genai, payloads
from harnest_otel.rebuild.messages import Message, read_messages, read_reply, said, tool_result
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, TOOL, Step
from harnest_otel.rebuild.values import as_dict, as_list, as_name, as_text, scrub, structured

markers = (b"logfire.openai", b"logfire.anthropic")
SCOPES = ("logfire.openai", "logfire.anthropic")

# A span's name is the template of its message.
_AGENTS_SDK = {"OpenAI Agents trace": CHAIN, "Agent run": AGENT, "Function": TOOL}
_MODEL_SPANS = ("Chat Completion", "Completion", "Responses API", "Message with", "streaming response")
_OUTCOME_KEYS = ("response_data", "gen_ai.output.messages", "gen_ai.usage.input_tokens")
_MAX_STREAM_SECONDS = 86400


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    attributes = span.attributes
    role = MODEL if span.name.startswith(_MODEL_SPANS) else _AGENTS_SDK.get(span.name.partition(":")[0], OTHER)
    if span.scope.endswith("agents"):
        name = as_name(attributes.get("name")) if role in (AGENT, CHAIN) else None
        return LogfireStep(
            span, role, logs, None if name in genai.DEFAULT_NAMES else name, None if role is CHAIN else False
        )
    # The span of a streamed call ends when the stream opens. A record made when it closes tells of the whole call.
    if type(seconds := attributes.get("duration")) is float and 0 < seconds < _MAX_STREAM_SECONDS:
        span = replace(span, start_ns=span.end_ns - int(seconds * 1e9))
    elif not span.error and attributes.keys().isdisjoint(_OUTCOME_KEYS):
        role = OTHER
    return LogfireStep(span, role, logs)


class LogfireStep(genai.GenAIStep):
    instrumentation = "Logfire"
    cures = {Lack.CONTENT: "Upgrade Logfire, and leave the OpenAI Agents SDK's trace_include_sensitive_data on."}  # noqa: RUF012

    def prompt(self) -> list[Message]:
        if self.role is not MODEL:
            return []
        return (
            super().prompt()
            or payloads.request_messages(self._value("raw_input"))
            or payloads.request_messages(self._value("request_data"))
            or read_messages(self._events()[0])
        )

    def reply(self) -> Message | None:
        if self.role is not MODEL or self.span.error:
            return None
        if reply := super().reply() or payloads.response_message(self._value("response")):
            return reply
        response = as_dict(self._value("response_data"))
        reply = payloads.response_message(response) or said("assistant", response.get("combined_chunk_content"))
        for call in reply.calls if reply and self.span.scope.endswith("anthropic") else ():
            call.args = as_dict(call.args).get("input", call.args)
        return reply or read_reply(self._events()[1])

    def instructions(self) -> str | None:
        return super().instructions() or as_text(as_dict(self._value("response")).get("instructions"))

    def definitions(self) -> list[ToolDefinition]:
        given = as_dict(self._value("request_data")).get("tools") or as_dict(self._value("response")).get("tools")
        return super().definitions() or read_definitions(given)

    def model_call(self) -> ModelCall:
        call = super().model_call()
        response = as_dict(self._value("response_data") or self._value("response"))
        model = call.model or as_dict(self._value("request_data")).get("model")
        if usage := self._value("gen_ai.usage.raw") or response.get("usage"):
            return payloads.usage_call(model, call.provider, call.response_id or response.get("id"), usage)
        call.model = as_name(model)
        return call

    def tool_call(self) -> ToolCall:
        get = self.attributes.get
        name, args = as_name(get("name")) or "unknown", structured(scrub(get("input")))
        return ToolCall(name=name, args=args, result=tool_result(scrub(get("output"))))

    def conversation_id(self) -> str | None:
        group = as_name(self.attributes.get("group_id"))
        return super().conversation_id() or (None if group == "null" else group)

    def _value(self, key: str) -> Any:
        return self.json(self.attributes.get(key))

    def _events(self) -> tuple[list[Any], list[Any]]:
        """The prompt and the reply of the Responses API are one list, which ends with the assistant's messages."""
        events = list(map(as_dict, as_list(self._value("events"))))
        end = len(events)
        while end and events[end - 1].get("role") == "assistant":
            end -= 1
        return events[:end], events[end:]

"""Genkit, for JavaScript, Go and Python. Each span is an action, with its input and output as JSON."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import langchain, payloads
from harnest_otel.rebuild.messages import Message, read_content, tool_result
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, RETRIEVAL, TOOL, Step
from harnest_otel.rebuild.values import as_dict, as_list, as_name, structured

markers = (b"genkit:",)
KEY = "genkit:type"

_ROLES = {"flow": AGENT, "agent": AGENT, "model": MODEL, "tool": TOOL, "tool.v2": TOOL, "retriever": RETRIEVAL}
_INPUT = "genkit:input"
_OUTPUT = "genkit:output"


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    attributes = span.attributes
    if KEY not in attributes:
        return None
    kind = as_name(attributes.get("genkit:metadata:subtype") or attributes[KEY]) or ""
    role = _ROLES.get(kind, CHAIN if span.name == "generate" else OTHER)
    # A flow's name is on the spans inside it too.
    agent = as_name(attributes.get("genkit:name" if role is AGENT else "genkit:metadata:flow:name"))
    is_inner = role is not AGENT and not attributes.get("genkit:isRoot") and agent is not None
    return GenkitStep(span, role, logs, agent, False if is_inner else None)


class GenkitStep(Step):
    instrumentation = "Genkit"
    json_keys = (_INPUT, _OUTPUT)
    takes_arguments = True
    cures = {Lack.CONVERSATION_ID: "Run the flow inside a span of your own that has session.id."}  # noqa: RUF012

    def prompt(self) -> list[Message]:
        given = self._value(_INPUT)
        return langchain.state_request(given) if self.role is AGENT else payloads.request_messages(given)

    def reply(self) -> Message | None:
        output = self._value(_OUTPUT)
        return langchain.state_answer(output) if self.role is AGENT else payloads.response_message(output)

    def definitions(self) -> list[ToolDefinition]:
        given = structured(self.attributes.get(_INPUT)) if self.role is MODEL else None
        return read_definitions(as_dict(given).get("tools"))

    def model_call(self) -> ModelCall:
        if self.role is not MODEL:
            return ModelCall()
        provider, _, model = (as_name(self.attributes.get("genkit:name")) or "").rpartition("/")
        return payloads.usage_call(model, provider, None, as_dict(self._value(_OUTPUT)).get("usage"))

    def tool_call(self) -> ToolCall:
        output = self._value(_OUTPUT)
        if self.attributes.get("genkit:metadata:subtype") == "tool.v2":
            output = as_dict(output).get("output")
        name = as_name(self.attributes.get("genkit:name") or self.span.name) or "unknown"
        return ToolCall(name=name, args=self._value(_INPUT), result=tool_result(output))

    def documents(self) -> list[str]:
        found = map(as_dict, as_list(as_dict(self._value(_OUTPUT)).get("documents")))
        return [text for document in found if (text := read_content("tool", document.get("content")).text)]

    def conversation_id(self) -> str | None:
        return as_name(self.attributes.get("genkit:sessionId")) or super().conversation_id()

    def _value(self, key: str) -> Any:
        return self.json(self.attributes.get(key))

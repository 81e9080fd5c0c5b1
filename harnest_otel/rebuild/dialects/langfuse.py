"""The Langfuse SDK from version 3: its decorator, its OpenAI wrapper and its LangChain callbacks."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import langchain, payloads
from harnest_otel.rebuild.dialects.genai import DEFAULT_NAMES
from harnest_otel.rebuild.messages import Message
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, RETRIEVAL, TOOL, Step
from harnest_otel.rebuild.values import as_dict, as_list, as_name, as_text, python_literal, structured, unquoted

markers = (b"langfuse.observation.",)
KEY = "langfuse.observation.type"

_ROLES = {"agent": AGENT, "chain": CHAIN, "span": CHAIN, "generation": MODEL, "tool": TOOL, "retriever": RETRIEVAL}
_INPUT = "langfuse.observation.input"
_OUTPUT = "langfuse.observation.output"
_METADATA = "langfuse.observation.metadata."


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    attributes = span.attributes
    kind = attributes.get(KEY)
    if type(kind) is not str:
        return None
    role = _ROLES.get(kind.lower(), OTHER)
    if kind == "span" and _INPUT not in attributes and _OUTPUT not in attributes:
        role = OTHER
    step = LangfuseStep(span, role)
    metadata = {key: step.metadata(key) for key in langchain.PLACING_KEYS}
    if any(metadata.values()):
        # Any run with "agent" in its name is given that type.
        step.role = CHAIN if role is AGENT else role
        langchain.place(step, span.name, metadata)
    elif role is AGENT and span.name not in DEFAULT_NAMES:
        step.agent = as_name(span.name)
    return step


class LangfuseStep(Step):
    instrumentation = "Langfuse SDK"
    takes_arguments = True
    may_drop_call_ids = True
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Leave capture_input and capture_output on in @observe.",
        Lack.CONVERSATION_ID: "Run the agent inside langfuse.propagate_attributes(session_id=...).",
    }

    def prompt(self) -> list[Message]:
        given = self._value(_INPUT)
        if self.role is not MODEL:
            return payloads.function_request(given)
        if type(given) is list:
            given = [item for item in given if not _definition(item)]
        return payloads.request_messages(payloads.function_arguments(given))

    def reply(self) -> Message | None:
        output = self._value(_OUTPUT)
        if self.role is not MODEL:
            return langchain.state_answer(output)
        # An answer that is itself JSON is written just as a message would be.
        reply = payloads.response_message(output)
        is_read = reply and (reply.texts or reply.calls or "role" in as_dict(output))
        return reply if is_read or not output else payloads.response_message(self.attributes[_OUTPUT])

    def definitions(self) -> list[ToolDefinition]:
        if self.role is not MODEL:
            return []
        given = structured(self.attributes.get(_INPUT))
        return read_definitions(as_dict(given).get("tools") or list(filter(None, map(_definition, as_list(given)))))

    def model_call(self) -> ModelCall:
        usage = structured(self.attributes.get("langfuse.observation.usage_details"))
        model = self.metadata("ls_model_name") or self.response_model()
        return payloads.usage_call(model, self.metadata("ls_provider"), None, usage)

    def response_model(self) -> str | None:
        return as_name(self.attributes.get("langfuse.observation.model.name"))

    def tool_call(self) -> ToolCall:
        args = payloads.function_arguments(self._value(_INPUT))
        tool = super().tool_call()
        tool.args = python_literal(args) if type(args) is str else args
        tool.call_id = as_name(self.metadata("tool_call_id"))
        langchain.add_tool_output(tool, self._value(_OUTPUT))
        return tool

    def documents(self) -> list[str]:
        found = self._value(_OUTPUT)
        return langchain.documents(found) or list(filter(None, map(as_text, as_list(found) or [found])))

    def conversation_id(self) -> str | None:
        return super().conversation_id() or as_name(self.metadata("thread_id"))

    def error(self) -> str | None:
        if self.attributes.get("langfuse.observation.level") == "ERROR" and not self.span.error:
            return as_name(self.attributes.get("langfuse.observation.status_message")) or "error"
        return super().error()

    def metadata(self, key: str) -> Any:
        """Strings are quoted from version 5."""
        return unquoted(self.attributes.get(_METADATA + key))

    def _value(self, key: str) -> Any:
        """The first releases of version 3 quote a string."""
        value = self.attributes.get(key)
        return unquoted(value) if type(value) is str and value.startswith('"') else self.json_or_text(value)


def _definition(message: Any) -> Any:
    """The LangChain callbacks append the tools on offer to the prompt, as messages of the role `tool`."""
    fields = as_dict(message)
    is_offer = fields.get("role") == "tool" and "tool_call_id" not in fields and type(fields.get("content")) is dict
    return fields["content"] if is_offer else None

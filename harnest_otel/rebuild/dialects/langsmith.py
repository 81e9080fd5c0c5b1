"""LangSmith's OpenTelemetry export. Its `gen_ai.prompt` and `gen_ai.completion` hold a run's raw input and output."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import langchain
from harnest_otel.rebuild.messages import Message, read_message
from harnest_otel.rebuild.step import CHAIN, MODEL, OTHER, RETRIEVAL, TOOL, Step
from harnest_otel.rebuild.usage import model_call
from harnest_otel.rebuild.values import as_dict, as_list, as_name, first, structured

markers = (b"langsmith",)
KEY = "langsmith.span.kind"

_ROLES = {"chain": CHAIN, "llm": MODEL, "tool": TOOL, "retriever": RETRIEVAL}
_METADATA = "langsmith.metadata."
_CONVERSATION_KEYS = tuple(_METADATA + key for key in langchain.CONVERSATION_KEYS)


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    attributes = span.attributes
    kind = attributes.get(KEY)
    if type(kind) is not str:
        return None
    step = LangSmithStep(span, _ROLES.get(kind.lower(), OTHER))
    langchain.place(step, span.name, {key: attributes.get(_METADATA + key) for key in langchain.PLACING_KEYS})
    return step


class LangSmithStep(Step):
    instrumentation = "LangSmith"
    json_keys = ("gen_ai.prompt", "gen_ai.completion")
    detached = True
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS in the agent's environment.",
        Lack.CONVERSATION_ID: langchain.SET_THREAD_ID,
    }

    def prompt(self) -> list[Message]:
        given = self._run_value("gen_ai.prompt")
        return langchain.model_prompt(given) if self.role is MODEL else langchain.state_request(given)

    def reply(self) -> Message | None:
        output = self._run_value("gen_ai.completion")
        if self.role is not MODEL:
            return langchain.state_answer(output)
        if choices := as_list(as_dict(output).get("choices")):  # From a wrapped OpenAI client.
            return read_message(as_dict(choices[0]).get("message"), "assistant")
        return langchain.model_reply(output)

    def definitions(self) -> list[ToolDefinition]:
        return read_definitions(self.attributes.get("gen_ai.tool.definitions"))

    def model_call(self) -> ModelCall:
        get = self.attributes.get
        usage = as_dict(structured(get(_METADATA + "usage_metadata")))
        input_details = as_dict(usage.get("input_token_details"))
        output = {} if "gen_ai.response.id" in self.attributes else as_dict(structured(get("gen_ai.completion")))
        return model_call(
            get("gen_ai.request.model") or get(_METADATA + "ls_model_name"),
            get(_METADATA + "ls_provider") or get("gen_ai.system"),
            get("gen_ai.response.id") or as_dict(output.get("llm_output")).get("id"),
            usage.get("input_tokens", get("gen_ai.usage.input_tokens")),
            usage.get("output_tokens", get("gen_ai.usage.output_tokens")),
            input_details.get("cache_read"),
            input_details.get("cache_creation"),
            as_dict(usage.get("output_token_details")).get("reasoning"),
        )

    def tool_call(self) -> ToolCall:
        tool = ToolCall(
            name=as_name(self.attributes.get("gen_ai.tool.name") or self.span.name) or "unknown",
            args=self._run_value("gen_ai.prompt"),
            call_id=as_name(self.attributes.get("gen_ai.tool.call.id")),
        )
        output = self._run_value("gen_ai.completion")
        langchain.add_tool_output(tool, output["output"] if as_dict(output).keys() == {"output"} else output)
        return tool

    def documents(self) -> list[str]:
        return langchain.documents(self._run_value("gen_ai.completion"))

    def conversation_id(self) -> str | None:
        return as_name(first(self.attributes, _CONVERSATION_KEYS)) or super().conversation_id()

    def user_id(self) -> str | None:
        return as_name(self.attributes.get(_METADATA + "user_id")) or super().user_id()

    def error(self) -> str | None:
        """A failed run usually has the status OK."""
        raised = any(event.name == "exception" for event in self.span.events)
        return self.describe_error() if raised else super().error()

    def _run_value(self, key: str) -> Any:
        """Hidden content is an empty object. The JSON is sent as bytes by some versions."""
        value = self.attributes.get(key)
        return self.json(value.decode(errors="replace") if type(value) is bytes else value) or None

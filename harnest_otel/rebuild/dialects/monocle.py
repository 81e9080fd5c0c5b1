"""Monocle: the kind of span is `span.type`, names are numbered entities, and content and usage are span events."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import LogRecord, ModelCall, Span, ToolCall
from harnest_otel.rebuild.messages import Message, read_content, read_message, said, tool_result
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, TOOL, Step
from harnest_otel.rebuild.usage import model_call
from harnest_otel.rebuild.values import as_dict, as_list, as_name, python_literal, scrub, structured

markers = (b"monocle",)
KEY = "monocle_apptrace.version"

_ROLES = {
    "agentic.request": CHAIN,
    "agentic.turn": CHAIN,
    "agentic.invocation": AGENT,
    "agentic.tool.invocation": TOOL,
    "inference": MODEL,
    "inference.framework": MODEL,
}


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    if KEY not in span.attributes:
        return None
    role = _ROLES.get(as_name(span.attributes.get("span.type")) or "", OTHER)
    return MonocleStep(span, role, logs, as_name(span.attributes.get("entity.1.name")) if role is AGENT else None)


class MonocleStep(Step):
    instrumentation = "Monocle"

    def prompt(self) -> list[Message]:
        given = self._event("data.input").get("input")
        items = given if type(given) is list else [given]
        if self.role is MODEL:
            return [message for item in items if (message := _message(item))]
        # An agent's input can be the repr of an object, so only the turn's is taken.
        return [read_content("user", items)] if self.role is CHAIN else []

    def reply(self) -> Message | None:
        response = self._event("data.output").get("response")
        if self.role is MODEL:
            return _message(response) or said("assistant", response)
        return said("assistant", response) if self.role is CHAIN else None

    def model_call(self) -> ModelCall:
        if self.role is not MODEL:
            return ModelCall()
        usage = self._event("metadata")
        provider = (as_name(self.attributes.get("entity.1.type")) or "").removeprefix("inference.")
        model = self.attributes.get("entity.2.name")
        return model_call(model, provider, None, usage.get("prompt_tokens"), usage.get("completion_tokens"))

    def tool_call(self) -> ToolCall:
        given = self._event("data.input").get("input")
        args = structured(given[0] if type(given) is list and len(given) == 1 else given)
        return ToolCall(
            name=as_name(self.attributes.get("entity.1.name")) or "unknown",
            args=python_literal(args.removeprefix("input: ")) if type(args) is str else args,
            result=tool_result(self._event("data.output").get("response")),
        )

    def conversation_id(self) -> str | None:
        return as_name(self.attributes.get("scope.agentic.session")) or super().conversation_id()

    def _event(self, name: str) -> dict[str, Any]:
        return next((as_dict(scrub(dict(event.attributes))) for event in self.span.events if event.name == name), {})


def _message(value: Any) -> Message | None:
    """A message is an object whose one key is its role."""
    role, content = next(iter(as_dict(structured(value)).items()), (None, None))
    if role == "tools":
        calls = [{"id": call.get("tool_id"), "name": call.get("tool_name")} for call in map(as_dict, as_list(content))]
        return read_message({"role": "assistant", "tool_calls": calls})
    return read_message({"role": role, "content": content})

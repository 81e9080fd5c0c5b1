"""Haystack 2's own tracing, which records each component's input and output as JSON."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import payloads
from harnest_otel.rebuild.messages import Message, read_messages, read_reply, said
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, RETRIEVAL, Step
from harnest_otel.rebuild.values import as_dict, as_list, as_name, as_text

markers = (b"haystack.",)

_RUNS = {"haystack.pipeline.run": CHAIN, "haystack.async_pipeline.run": CHAIN, "haystack.agent.run": AGENT}


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    if role := _RUNS.get(span.name):
        return HaystackStep(span, role)
    if not (kind := as_name(span.attributes.get("haystack.component.type"))):
        return None
    # One span covers all the tools of a step, so their results are taken from the next prompt.
    role = MODEL if kind.endswith("Generator") else RETRIEVAL if kind.endswith("Retriever") else OTHER
    return HaystackStep(span, role, starts_turn=False)


class HaystackStep(Step):
    instrumentation = "Haystack"
    cures = {Lack.CONTENT: "Set HAYSTACK_CONTENT_TRACING_ENABLED=true in the agent's environment."}  # noqa: RUF012

    def prompt(self) -> list[Message]:
        if self.role is not MODEL:
            # A pipeline's input is that of each component, and a prompt's template may wrap the question.
            given = as_dict(self.json(self.attributes.get("haystack.pipeline.input_data"))).values()
            asked = (said("user", one.get("query") or one.get("question")) for one in map(as_dict, given))
            return list(filter(None, asked))[:1]
        request = self._value("input")
        return read_messages(list(map(_message, as_list(request.get("messages"))))) or payloads.request_messages(
            request
        )

    def reply(self) -> Message | None:
        replies = as_list(self._value("output").get("replies"))[:1]
        return said("assistant", *replies) or read_reply([_message(*replies)]) if replies else None

    def definitions(self) -> list[ToolDefinition]:
        return read_definitions([as_dict(tool).get("data") for tool in as_list(self._value("input").get("tools"))])

    def model_call(self) -> ModelCall:
        output = self._value("output")
        reply = as_dict(next(iter(as_list(output.get("replies"))), None))
        meta = as_dict(reply.get("meta") or reply.get("_meta") or next(iter(as_list(output.get("meta"))), None))
        return payloads.usage_call(meta.get("model"), None, None, meta.get("usage"))

    def documents(self) -> list[str]:
        found = map(as_dict, as_list(self._value("output").get("documents")))
        return [text for document in found if (text := as_text(document.get("content")))]

    def _value(self, side: str) -> dict[str, Any]:
        return as_dict(self.json(self.attributes.get(f"haystack.component.{side}")))


def _message(value: Any) -> dict[str, Any]:
    """The message in Anthropic's shape."""
    fields, blocks = as_dict(value), []
    for part in map(as_dict, as_list(fields.get("content") or fields.get("_content"))):
        if call := as_dict(part.get("tool_call")):
            part = {**call, "type": "tool_use", "name": call.get("tool_name")}
        elif result := as_dict(part.get("tool_call_result")):
            call_id = as_dict(result.get("origin")).get("id")
            part = {**result, "type": "tool_result", "id": call_id, "is_error": result.get("error")}
        blocks.append(part)
    return {"role": fields.get("role") or fields.get("_role"), "content": blocks}

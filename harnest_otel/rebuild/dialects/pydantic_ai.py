"""Pydantic AI: the GenAI conventions, with the run's answer on the agent span."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, Span, ToolCall
from harnest_otel.rebuild.dialects import genai
from harnest_otel.rebuild.messages import Message, read_messages, said, tool_result
from harnest_otel.rebuild.step import AGENT, MODEL, OTHER, TOOL, Step
from harnest_otel.rebuild.values import as_count, as_dict, as_list, as_name, scrub, structured

markers = (b"pydantic-ai",)
SCOPES = ("pydantic-ai",)

_PART_ROLES = {"system-prompt": "system", "user-prompt": "user", "tool-return": "tool", "retry-prompt": "tool"}


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    attributes = span.attributes
    # Before version 3 of its format, only model spans named their operation.
    role = genai.role_of(span) or (
        AGENT if "agent_name" in attributes else TOOL if "gen_ai.tool.name" in attributes else OTHER
    )
    agent = as_name(attributes.get("gen_ai.agent.name") or attributes.get("agent_name"))
    is_inner = "pydantic_ai.root_conversation_id" in attributes or (role is not AGENT and agent is not None)
    return PydanticAIStep(span, role, logs, agent, False if is_inner else None)


def own_messages(values: Any) -> list[Message]:
    """Reads Pydantic AI's own requests and responses, as other instrumentations record them."""
    messages: list[dict[str, Any]] = []
    for value in map(as_dict, as_list(values)):
        parts = [part for part in map(as_dict, as_list(value.get("parts"))) if type(part.get("part_kind")) is str]
        if value.get("kind") == "response":
            texts = [part.get("content") for part in parts if part["part_kind"] == "text"]
            calls = [{**part, "name": part.get("tool_name")} for part in parts if part["part_kind"] == "tool-call"]
            messages.append({"role": "assistant", "content": texts, "tool_calls": calls})
        else:
            for part in parts:
                role = _PART_ROLES.get(part["part_kind"])
                messages.append({"role": role, "content": part.get("content"), "id": part.get("tool_call_id")})
    return read_messages(messages)


class PydanticAIStep(genai.GenAIStep):
    instrumentation = "Pydantic AI"
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Instrument with InstrumentationSettings(include_content=True).",
        Lack.CONVERSATION_ID: "Pass conversation_id to agent.run().",
    }

    def prompt(self) -> list[Message]:
        """A failed model call records no prompt, which leaves the agent's copy of the whole conversation."""
        if self.role is not AGENT or not self.span.error:
            return super().prompt()
        start = as_count(self.attributes.get("pydantic_ai.new_message_index")) or 0
        turn = read_messages(as_list(self.json(self.attributes.get("pydantic_ai.all_messages")))[start:])
        return [message for message in turn if message.role == "user" and not message.results][:1]

    def reply(self) -> Message | None:
        return super().reply() if self.role is MODEL else said("assistant", self.attributes.get("final_result"))

    def events(self, wanted: str = "gen_ai.") -> list[tuple[str, dict[str, Any]]]:
        """The first version of its format has the conventions' events in one attribute."""
        listed = map(as_dict, as_list(self.json(self.attributes.get("events"))))
        named = [(as_name(event.get("event.name")) or "", event) for event in listed]
        return [(name, event) for name, event in named if name.startswith(wanted)] or super().events(wanted)

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        if "tool_arguments" in self.attributes:
            tool.args = structured(scrub(self.attributes["tool_arguments"]))
            tool.result = tool_result(scrub(self.attributes.get("tool_response")))
        return tool

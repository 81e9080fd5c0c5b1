"""Strands Agents: the GenAI conventions, with Bedrock's content blocks as JSON in span events."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import genai
from harnest_otel.rebuild.messages import Message, read_content, read_messages, tool_result
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, TOOL, Step

markers = (b"gen_ai",)

_PROVIDER = "strands-agents"
_TEAMS = ("invoke_graph", "invoke_swarm")


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    attributes = span.attributes
    is_own = _PROVIDER in (attributes.get("gen_ai.system"), attributes.get("gen_ai.provider.name"))
    if not is_own or genai.OPERATION not in attributes:
        return None
    role = CHAIN if attributes[genai.OPERATION] in _TEAMS else genai.role_of(span) or OTHER
    starts_turn = None if role in (AGENT, CHAIN) else False
    return StrandsStep(span, role, logs, genai.agent_of(span, role), starts_turn)


class StrandsStep(genai.GenAIStep):
    instrumentation = "Strands Agents"
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Remove gen_ai_unredacted_attributes from the agent's OTEL_SEMCONV_STABILITY_OPT_IN.",
        Lack.CONVERSATION_ID: "Create the agent with trace_attributes={'session.id': ...}.",
    }

    def reply(self) -> Message | None:
        """The agent's span holds its answer again, as prose whose cut would not show."""
        return super().reply() if self.role is MODEL else None

    def definitions(self) -> list[ToolDefinition]:
        """By default a tool is described only on the spans of its own calls."""
        if self.role is not TOOL:
            return super().definitions()
        get = self.attributes.get
        name, description = get("gen_ai.tool.name"), get("gen_ai.tool.description")
        return read_definitions(
            {"name": name, "description": description, "parameters": get("gen_ai.tool.json_schema")}
        )

    def model_call(self) -> ModelCall:
        if self.role is not MODEL:
            return ModelCall()  # An agent's usage adds up all its turns so far.
        call = super().model_call()
        call.provider = None
        return call

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        events = dict(self.events())
        if tool.args is None:
            asked = [
                call
                for message in read_messages(self.json(self.find("gen_ai.input.messages")))
                for call in message.calls
            ]
            tool.args = asked[0].args if asked else self.json(events.get("gen_ai.tool.message", {}).get("content"))
        if tool.result is None:
            shown = [
                one
                for message in read_messages(self.json(self.find("gen_ai.output.messages")))
                for one in message.results
            ]
            tool.result = (
                shown[0].result if shown else tool_result(self.json(events.get("gen_ai.choice", {}).get("message")))
            )
        return tool

    def error(self) -> str | None:
        return self.describe_error() if self.attributes.get("gen_ai.tool.status") == "error" else super().error()

    def event_message(self, role: str, body: dict[str, Any]) -> Message | None:
        content = body.get("content", body.get("message"))
        return read_content(role, self.json(content) if type(content) is str and content.startswith("[") else content)

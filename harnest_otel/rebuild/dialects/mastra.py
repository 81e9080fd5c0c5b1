"""Mastra: the GenAI conventions, but with the words of the agent and of each step under its own keys."""

from collections.abc import Sequence

from harnest_otel.model import Lack, LogRecord, Span, ToolCall
from harnest_otel.rebuild.dialects import genai, payloads
from harnest_otel.rebuild.messages import Message, tool_result
from harnest_otel.rebuild.step import AGENT, MODEL, OTHER, Step
from harnest_otel.rebuild.values import as_name, structured

markers = (b"gen_ai",)
KEY = "mastra.span.type"


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    kind = span.attributes.get(KEY)
    if kind is None:
        return None
    # A step holds what the model said, and the span of the call itself lies inside it.
    role = MODEL if kind == "model_step" else genai.role_of(span) or OTHER
    return MastraStep(span, role, logs, genai.agent_of(span, role), None if role is AGENT else False)


class MastraStep(genai.GenAIStep):
    instrumentation = "Mastra"
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Leave hideInput and hideOutput off in tracingOptions.",
        Lack.CONVERSATION_ID: "Give the agent a memory thread, or pass tracingOptions: {metadata: {threadId}}.",
    }

    def prompt(self) -> list[Message]:
        given = self.attributes.get(f"mastra.{self.attributes[KEY]}.input")
        return super().prompt() or payloads.request_messages(self.json_or_text(given))

    def reply(self) -> Message | None:
        """The agent's own text runs together all that its steps said."""
        if self.role is not MODEL:
            return None
        output = self.attributes.get(f"mastra.{self.attributes[KEY]}.output")
        return super().reply() or payloads.response_message(self.json_or_text(output))

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        kind = self.attributes[KEY]
        if tool.args is None:
            tool.args = structured(self.attributes.get(f"mastra.{kind}.input"))
        if tool.result is None:
            tool.result = tool_result(self.attributes.get(f"mastra.{kind}.output"))
        return tool

    def conversation_id(self) -> str | None:
        return super().conversation_id() or as_name(self.attributes.get("mastra.metadata.threadId"))

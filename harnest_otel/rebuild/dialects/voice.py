"""LiveKit Agents and Pipecat. A whole call is one trace, in which each turn has a span."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import genai, payloads
from harnest_otel.rebuild.messages import Message, read_calls, read_content, said, tool_result
from harnest_otel.rebuild.step import AGENT, MODEL, OTHER, TOOL, Step
from harnest_otel.rebuild.values import as_name, as_text, python_literal, structured

markers = (b"livekit-agents", b"pipecat")
SCOPES = ("livekit-agents", "pipecat")

_LIVEKIT_ROLES = {"agent_turn": AGENT, "assistant_turn": AGENT, "llm_node": MODEL, "function_tool": TOOL}
_PIPECAT_REALTIME_ROLES = {"llm_response": MODEL, "llm_tool_call": TOOL}


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    if span.scope == "livekit-agents":
        return _read_livekit(span, logs)
    if "turn.number" in span.attributes:
        return PipecatStep(span, AGENT, logs, None, True)
    role = genai.role_of(span) or _PIPECAT_REALTIME_ROLES.get(span.name, OTHER)
    return PipecatStep(span, role, logs, None, False)


def _read_livekit(span: Span, logs: Sequence[LogRecord]) -> Step:
    attributes = span.attributes
    # The session calls itself a workflow, and holds many turns.
    role = _LIVEKIT_ROLES.get(span.name) or (MODEL if genai.role_of(span) is MODEL else OTHER)
    agent = genai.agent_of(span, AGENT) or as_name(attributes.get("lk.agent_label"))
    step = LiveKitStep(span, role, logs, agent, role is AGENT)
    # Until it began to count a turn's generations, LiveKit opened another span for the answer to a tool's result.
    step.resumes = role is AGENT and "lk.parent_generation_id" in attributes and "lk.generation_count" not in attributes
    return step


class LiveKitStep(genai.GenAIStep):
    instrumentation = "LiveKit Agents"
    cures = {Lack.CONTENT: "Leave the lk.pii.* attributes in the spans that LiveKit exports."}  # noqa: RUF012

    def prompt(self) -> list[Message]:
        if self.role is AGENT:
            return [message] if (message := said("user", self._own("user_input"))) else []
        return super().prompt() or payloads.request_messages(self.json(self._own("chat_ctx")))

    def reply(self) -> Message | None:
        text, calls = self._own("response.text"), read_calls(self._own("response.function_calls"))
        if text is None and not calls:
            return super().reply()
        reply = read_content("assistant", text)
        reply.calls = calls
        return reply

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        if name := as_name(self._own("function_tool.name")):
            tool.name, tool.call_id = name, tool.call_id or as_name(self._own("function_tool.id"))
            tool.args = structured(as_text(self._own("function_tool.arguments"))) or tool.args
            output = as_text(self._own("function_tool.output"))
            tool.result = tool_result(output and python_literal(output)) or tool.result
        if self._own("function_tool.is_error") is True:
            tool.error = as_name(tool.result) or "error"
        return tool

    def _own(self, key: str) -> Any:
        """From version 1.8, what may be personal has a prefix of its own."""
        return self.attributes.get(f"lk.pii.{key}", self.attributes.get(f"lk.{key}"))


class PipecatStep(genai.GenAIStep):
    instrumentation = "Pipecat"
    may_be_idle = True
    cures = {Lack.CONVERSATION_ID: "Pass conversation_id to the PipelineTask."}  # noqa: RUF012

    def prompt(self) -> list[Message]:
        return payloads.request_messages(self.json_or_text(self.attributes.get("input"))) or super().prompt()

    def reply(self) -> Message | None:
        return said("assistant", self.attributes.get("output")) or super().reply()

    def definitions(self) -> list[ToolDefinition]:
        return read_definitions(self.attributes.get("tools"))

    def tool_call(self) -> ToolCall:
        get = self.attributes.get
        if name := as_name(get("tool.function_name")):
            args = structured(as_text(get("tool.arguments")))
            return ToolCall(name=name, args=args, call_id=as_name(get("tool.call_id")))
        return super().tool_call()

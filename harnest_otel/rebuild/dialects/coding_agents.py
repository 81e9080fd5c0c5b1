"""Claude Code and Gemini CLI, each in the spans that it sends by itself."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall
from harnest_otel.rebuild.dialects import genai
from harnest_otel.rebuild.messages import Message, read_content, said, tool_result
from harnest_otel.rebuild.step import AGENT, MODEL, OTHER, TOOL, Step
from harnest_otel.rebuild.usage import model_call
from harnest_otel.rebuild.values import as_count, as_dict, as_name, as_text, first, structured

markers = (b"claude_code", b"gen_ai")

_EXECUTION = "claude_code.tool.execution"
_CLAUDE_ROLES = {
    "claude_code.interaction": AGENT,
    "claude_code.llm_request": MODEL,
    "claude_code.tool": TOOL,
    _EXECUTION: TOOL,
}
_CLAUDE_ARGUMENTS = {"full_command": "command", "file_path": "file_path"}
_GEMINI_ROLES = {"user_prompt": AGENT, "agent_call": AGENT, "llm_call": MODEL, "tool_call": TOOL}


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    if span.name.startswith("claude_code."):
        role = _CLAUDE_ROLES.get(span.name, OTHER)
        return ClaudeCodeStep(span, role, logs, None, None if role is AGENT else False)
    if span.scope == "gemini-cli" and (operation := as_name(span.attributes.get(genai.OPERATION))):
        role = _GEMINI_ROLES.get(operation, OTHER)
        return GeminiCliStep(span, role, logs, genai.agent_of(span, role), operation == "user_prompt" or None)
    return None


class ClaudeCodeStep(Step):
    instrumentation = "Claude Code"
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Set OTEL_LOG_USER_PROMPTS=1 for the question. Claude Code's spans do not hold its answer: for "
        "that, run it through the Claude Agent SDK with openinference-instrumentation-claude-agent-sdk.",
        Lack.TOOL_RESULTS: "Set OTEL_LOG_TOOL_DETAILS=1 and OTEL_LOG_TOOL_CONTENT=1.",
    }

    def prompt(self) -> list[Message]:
        return [message] if (message := said("user", self.attributes.get("user_prompt"))) else []

    def reply(self) -> Message | None:
        """Only its detailed tracing records this."""
        return said("assistant", self.attributes.get("response.model_output"))

    def model_call(self) -> ModelCall:
        get = self.attributes.get
        fresh, cached, written = get("input_tokens"), get("cache_read_tokens"), get("cache_creation_tokens")
        given = None if fresh is None else sum(as_count(count) or 0 for count in (fresh, cached, written))
        model = get("gen_ai.request.model") or get("model")
        return model_call(model, get("gen_ai.system"), get("request_id"), given, get("output_tokens"), cached, written)

    def tool_call(self) -> ToolCall:
        if self.span.name == _EXECUTION:
            return ToolCall(name="", error=self.error())
        attributes = self.attributes
        output = next((event.attributes for event in self.span.events if event.name == "tool.output"), {})
        details = {name: text for key, name in _CLAUDE_ARGUMENTS.items() if (text := as_text(attributes.get(key)))}
        return ToolCall(
            name=as_name(first(attributes, ("tool_name", "gen_ai.tool.name"))) or "unknown",
            args=structured(as_text(attributes.get("tool_input"))) or details or None,
            result=tool_result(as_text(first(output, ("output", "content", "diff")))),
            call_id=as_name(attributes.get("tool_use_id")),
        )

    def error(self) -> str | None:
        if self.attributes.get("success") in (False, "false"):
            return as_name(self.attributes.get("error")) or "error"
        return super().error()


class GeminiCliStep(genai.GenAIStep):
    """The conventions' keys for messages hold whatever a step was given and returned."""

    instrumentation = "Gemini CLI"
    cures = {Lack.CONTENT: "Switch on telemetry.traces and telemetry.logPrompts in its settings."}  # noqa: RUF012

    def reply(self) -> Message | None:
        """What it says to the user is streamed. A whole reply in JSON is a check, such as of who speaks next."""
        reply = super().reply()
        is_json = self.role is MODEL and reply is not None and type(structured(reply.text)) is dict
        return Message("assistant") if is_json and self._object("gen_ai.output.messages") else reply

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        request = self._object("gen_ai.input.messages")
        response = as_dict(self._object("gen_ai.output.messages").get("response"))
        tool.args, tool.call_id = request.get("args"), as_name(request.get("callId")) or tool.call_id
        if shown := read_content("tool", response.get("responseParts")).results:
            tool.result = shown[0].result
        return tool

    def _object(self, key: str) -> dict[str, Any]:
        return as_dict(self.json(self.attributes.get(key)))

"""Mozilla's any-agent: an early form of the GenAI conventions, with every output in `gen_ai.output`."""

from collections.abc import Sequence

from harnest_otel.model import LogRecord, Span, ToolCall
from harnest_otel.rebuild.dialects import genai
from harnest_otel.rebuild.messages import Message, said, tool_result
from harnest_otel.rebuild.step import MODEL, TOOL, Step
from harnest_otel.rebuild.values import as_dict, as_list, as_name, scrub, structured

markers = (b"gen_ai",)


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    if span.attributes.get(genai.OPERATION) == "call_llm":
        return AnyAgentStep(span, MODEL, logs, None, False)
    # OpenLIT has the same key for arguments, on its model spans too.
    is_own = "gen_ai.tool.args" in span.attributes and genai.role_of(span) is TOOL
    return AnyAgentStep(span, TOOL, logs) if is_own and not span.scope.startswith("openlit") else None


class AnyAgentStep(genai.GenAIStep):
    instrumentation = "any-agent"

    def reply(self) -> Message | None:
        output = self.attributes.get("gen_ai.output")
        asked = [call for call in map(as_dict, as_list(structured(scrub(output)))) if "tool.name" in call]
        calls = [
            ToolCall(name=as_name(call["tool.name"]) or "unknown", args=structured(call.get("tool.args")))
            for call in asked
        ]
        return Message("assistant", calls=calls) if calls else said("assistant", output)

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        tool.args = self.json(self.attributes.get("gen_ai.tool.args"))
        tool.result = tool_result(scrub(self.attributes.get("gen_ai.output")))
        return tool

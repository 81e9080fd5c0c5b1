"""Spring AI, through Micrometer. Its own operation is `framework`, and `spring.ai.kind` says what a span is."""

from collections.abc import Sequence

from harnest_otel.model import Lack, LogRecord, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import genai
from harnest_otel.rebuild.messages import tool_result
from harnest_otel.rebuild.step import AGENT, MODEL, OTHER, TOOL, Step
from harnest_otel.rebuild.values import as_name, as_text, structured, unquoted

markers = (b"gen_ai",)

_ROLES = {"chat_client": AGENT, "tool_call": TOOL}
_TOOL = "spring.ai.tool."


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    kind = span.attributes.get("spring.ai.kind")
    if type(kind) is str:
        role = _ROLES.get(kind, OTHER)
        return SpringStep(span, role, logs, None, None if role is AGENT else False)
    if span.scope == "org.springframework.boot" and genai.role_of(span) is MODEL:
        return SpringStep(span, MODEL, logs)
    return None


class SpringStep(genai.GenAIStep):
    instrumentation = "Spring AI"
    may_accumulate = True
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Spring AI puts no messages on spans. Add an ObservationFilter that sets gen_ai.prompt and "
        "gen_ai.completion, as the frameworks guide shows.",
        Lack.TOOL_RESULTS: "Set spring.ai.tools.observations.include-content=true.",
        Lack.CONVERSATION_ID: "Pass ChatMemory.CONVERSATION_ID to the ChatClient's advisors.",
    }

    def definitions(self) -> list[ToolDefinition]:
        get = self.attributes.get
        keys = {"name": "name", "description": "description", "parameters": "schema"}
        return read_definitions({field: get(f"{_TOOL}definition.{key}") for field, key in keys.items()})

    def tool_call(self) -> ToolCall:
        get = self.attributes.get
        tool = super().tool_call()
        tool.name = as_name(get(_TOOL + "definition.name")) or tool.name
        tool.call_id = tool.call_id or as_name(get(_TOOL + "call.id"))
        if _TOOL + "call.arguments" in self.attributes:
            tool.args = structured(as_text(get(_TOOL + "call.arguments")))
            tool.result = tool_result(unquoted(as_text(get(_TOOL + "call.result"))))
        return tool

    def conversation_id(self) -> str | None:
        return as_name(self.attributes.get("spring.ai.chat.client.conversation.id")) or super().conversation_id()

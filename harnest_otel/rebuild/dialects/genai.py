"""OpenTelemetry's GenAI conventions, current (1.41) and deprecated, in attributes, span events and log records."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from harnest_otel.model import Attributes, Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import langchain
from harnest_otel.rebuild.messages import Message, read_content, read_message, read_messages, read_reply, tool_result
from harnest_otel.rebuild.step import Role, Step
from harnest_otel.rebuild.usage import model_call
from harnest_otel.rebuild.values import as_dict, as_list, as_name, as_text, first, scrub, structured

markers = (b"gen_ai",)

OPERATION = "gen_ai.operation.name"
ROLES = {
    "invoke_agent": Role.AGENT,
    "invoke_workflow": Role.CHAIN,
    "chat": Role.MODEL,
    "generate_content": Role.MODEL,
    "text_completion": Role.MODEL,
    "execute_tool": Role.TOOL,
    "retrieval": Role.RETRIEVAL,
    "create_agent": Role.OTHER,
    "embeddings": Role.OTHER,
    "agent_step": Role.OTHER,
}
CAPTURE_CONTENT = (
    "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental in the agent's environment."
)
# What frameworks call a workflow that the application did not name.
DEFAULT_NAMES = frozenset({"LangGraph", "Agent workflow", "Agent Workflow", "RunnableSequence"})

_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens")
_CACHED_TOKENS = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
)
_CACHE_WRITE_TOKENS = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
)
_REASONING_TOKENS = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "llm.usage.reasoning_tokens",
)


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    role = role_of(span)
    return GenAIStep(span, role, logs, agent_of(span, role)) if role else None


def role_of(span: Span) -> Role | None:
    attributes = span.attributes
    operation = attributes.get(OPERATION)
    if operation is not None:
        return ROLES.get(operation) if type(operation) is str else None
    # Before the conventions named operations, they described only model calls.
    if "gen_ai.system" in attributes and "gen_ai.request.model" in attributes:
        return Role.OTHER if "embed" in f"{span.name} {attributes['gen_ai.request.model']}".lower() else Role.MODEL
    return None


def agent_of(span: Span, role: Role) -> str | None:
    name = as_name(span.attributes.get("gen_ai.workflow.name" if role is Role.CHAIN else "gen_ai.agent.name"))
    return None if name in DEFAULT_NAMES else name


def read_usage(attributes: Attributes) -> ModelCall:
    get = attributes.get
    return model_call(
        get("gen_ai.request.model") or get("gen_ai.response.model"),
        get("gen_ai.provider.name") or get("gen_ai.system"),
        get("gen_ai.response.id"),
        first(attributes, _INPUT_TOKENS),
        first(attributes, _OUTPUT_TOKENS),
        first(attributes, _CACHED_TOKENS),
        first(attributes, _CACHE_WRITE_TOKENS),
        first(attributes, _REASONING_TOKENS),
        get("gen_ai.usage.total_tokens"),
    )


class GenAIStep(Step):
    instrumentation = "GenAI conventions"
    json_keys: ClassVar[tuple[str, ...]] = ("gen_ai.input.messages", "gen_ai.output.messages")

    def prompt(self) -> list[Message]:
        if (messages := self.find("gen_ai.input.messages")) is not None:
            return read_messages(self.json(messages))
        events = [(_EVENT_ROLES[name], body) for name, body in self.events() if name in _EVENT_ROLES]
        return [message for role, body in events if (message := self.event_message(role, body))] or read_messages(
            self.json(self.find("gen_ai.prompt"))
        )

    def reply(self) -> Message | None:
        if (messages := self.find("gen_ai.output.messages")) is None:
            choice = next((body for name, body in self.events() if name == "gen_ai.choice"), None)
            if choice is not None:
                return self.event_message("assistant", choice)
            messages = self.find("gen_ai.completion")
        messages = as_list(self.json(messages))
        if self.role is Role.MODEL:
            return read_reply(messages[:1] if "gen_ai.request.choice.count" in self.attributes else messages)
        return _closing_words(as_dict(messages[-1])) if messages else None

    def instructions(self) -> str | None:
        return read_content("system", self.json(self.find("gen_ai.system_instructions"))).text

    def definitions(self) -> list[ToolDefinition]:
        return read_definitions(self.find("gen_ai.tool.definitions"))

    def model_call(self) -> ModelCall:
        return read_usage(self.attributes)

    def tool_call(self) -> ToolCall:
        attributes = self.attributes
        result = attributes.get("gen_ai.tool.call.result")
        tool = ToolCall(
            name=as_name(attributes.get("gen_ai.tool.name") or self.span.name.removeprefix("execute_tool "))
            or "unknown",
            args=structured(scrub(attributes.get("gen_ai.tool.call.arguments"))),
            result=tool_result(structured(scrub(result))),
            call_id=as_name(attributes.get("gen_ai.tool.call.id")),
        )
        if langchain.is_command(tool.result):
            langchain.add_tool_output(tool, tool.result)
        return tool

    def documents(self) -> list[str]:
        documents = map(as_dict, as_list(self.json(self.find("gen_ai.retrieval.documents"))))
        return [text for document in documents if (text := as_text(first(document, ("content", "text"))))]

    def cure(self, lacks: Lack) -> str | None:
        if lacks is Lack.CONTENT and not self.cures:
            if self.span.scope == "opentelemetry.instrumentation.openai_v2":
                return "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true, and export logs as well as traces."
            return CAPTURE_CONTENT
        if lacks is Lack.CONVERSATION_ID and self.span.scope.endswith(".langchain"):
            return langchain.SET_THREAD_ID
        return super().cure(lacks)

    def find(self, key: str) -> Any:
        """An attribute of the span, or else of one of its events or log records."""
        value = self.attributes.get(key)
        if value is None and (self.logs or self.span.events):
            for event in self.span.events:
                value = event.attributes.get(key, value)
            for log in self.ordered_logs if value is None else ():
                value = log.attributes.get(key, value)
        return value

    def events(self) -> list[tuple[str, dict[str, Any]]]:
        """The deprecated events, one for each message, from the span or else from its log records."""
        events = [event for event in self.span.events if event.name.startswith("gen_ai.")]
        if events:
            return [(event.name, _event_fields(event.attributes)) for event in events]
        return [(log.event_name, as_dict(structured(scrub(log.body)))) for log in self.ordered_logs]

    def event_message(self, role: str, body: dict[str, Any]) -> Message | None:
        return read_message({**as_dict(body.get("message") or body), "role": role})

    @cached_property
    def ordered_logs(self) -> Sequence[LogRecord]:
        """By time and without repeats. Records of one instant keep their order, which is all that tells them apart."""
        if len(self.logs) < 2:
            return self.logs
        logs = sorted(self.logs, key=lambda log: log.time_ns)
        if len({log.time_ns for log in logs}) == len(logs):
            return logs
        latest = {(log.time_ns, log.event_name, repr(log.body), repr(log.attributes)): log for log in reversed(logs)}
        return list(reversed(latest.values()))


def _event_fields(attributes: Attributes) -> dict[str, Any]:
    """Semantic Kernel and Azure put an event's whole body in one attribute."""
    return as_dict(structured(attributes.get("gen_ai.event.content"))) or as_dict(scrub(dict(attributes)))


def _closing_words(message: dict[str, Any]) -> Message | None:
    """An agent's output may retell the whole run. Its answer is what follows the last tool result."""
    parts = as_list(message.get("parts"))
    results = [index for index, part in enumerate(parts) if as_dict(part).get("type") == "tool_call_response"]
    reply = read_message({**message, "parts": parts[results[-1] + 1 :]} if results else message, "assistant")
    return reply if reply and reply.role == "assistant" else None

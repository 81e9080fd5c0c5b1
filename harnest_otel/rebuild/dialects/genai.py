"""OpenTelemetry's GenAI conventions, current (1.41) and deprecated, in attributes, span events and log records."""

from collections.abc import Sequence
from typing import Any, ClassVar

from harnest_otel.model import Attributes, Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import langchain, payloads
from harnest_otel.rebuild.messages import (
    Message,
    read_calls,
    read_content,
    read_message,
    read_messages,
    read_reply,
    tool_result,
)
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, RETRIEVAL, TOOL, Role, Step
from harnest_otel.rebuild.usage import model_call
from harnest_otel.rebuild.values import (
    as_count,
    as_dict,
    as_list,
    as_name,
    as_text,
    continuation,
    first,
    python_literal,
    scrub,
    structured,
    unquoted,
)

markers = (b"gen_ai",)

OPERATION = "gen_ai.operation.name"
ROLES = {
    "invoke_agent": AGENT,
    "invoke_workflow": CHAIN,
    "chat": MODEL,
    "generate_content": MODEL,
    "text_completion": MODEL,
    "execute_tool": TOOL,
    "retrieval": RETRIEVAL,
    "create_agent": OTHER,
    "embeddings": OTHER,
    "agent_step": OTHER,
    # Semantic Kernel, Microsoft.Extensions.AI, Sentry, LiteLLM and OpenLIT have names of their own.
    **dict.fromkeys(("chat.completions", "chat.streaming_completions", "text.completions"), MODEL),
    **dict.fromkeys(("text.streaming_completions", "responses", "completion", "acompletion"), MODEL),
    **dict.fromkeys(("messages", "messages.create", "completions"), MODEL),
    **dict.fromkeys(("orchestrate_tools", "handoff", "agent_handoff", "embedding"), OTHER),
}
CAPTURE_CONTENT = (
    "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental in the agent's environment."
)
# What frameworks call a workflow that the application did not name.
DEFAULT_NAMES = frozenset({"LangGraph", "Agent workflow", "Agent Workflow", "RunnableSequence"})

_EVENT_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_INPUT_TOKENS = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "gen_ai.response.prompt_tokens")
_OUTPUT_TOKENS = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "gen_ai.response.completion_tokens")
_CACHED_TOKENS = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.input_tokens.cached",
    "gen_ai.usage.cached_tokens",
    "gen_ai.usage.cache_read_tokens",
    "gen_ai.usage.cached_input_tokens",
    "gen_ai.usage.input_cached_tokens",
)
_CACHE_WRITE_TOKENS = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.cache_write_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "gen_ai.usage.input_tokens.cache_write",
)
_REASONING_TOKENS = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "gen_ai.usage.output_tokens.reasoning",
    "llm.usage.reasoning_tokens",
)
_PARTS_OF_TOKENS = frozenset(_CACHED_TOKENS + _CACHE_WRITE_TOKENS + _REASONING_TOKENS)
_ARGUMENT_KEYS = ("gen_ai.tool.call.arguments", "gen_ai.tool.input", "gen_ai.tool.args", "input.value")
_RESULT_KEYS = ("gen_ai.tool.call.result", "gen_ai.tool.output", "output.value")


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    role = role_of(span)
    return GenAIStep(span, role, logs, agent_of(span, role)) if role else None


def role_of(span: Span) -> Role | None:
    attributes = span.attributes
    operation = attributes.get(OPERATION)
    if operation == "models":  # Sentry's name for every method of Google's client, also those that only list them.
        return MODEL if "gen_ai.usage.output_tokens" in attributes or span.error else OTHER
    if operation is not None:
        return ROLES.get(operation) if type(operation) is str else None
    # Before the conventions named operations, they described only model calls.
    if "gen_ai.request.model" in attributes and ("gen_ai.system" in attributes or "gen_ai.provider.name" in attributes):
        return OTHER if "embed" in f"{span.name} {attributes['gen_ai.request.model']}".lower() else MODEL
    return TOOL if "gen_ai.tool.name" in attributes else None


def agent_of(span: Span, role: Role) -> str | None:
    name = as_name(span.attributes.get("gen_ai.workflow.name" if role is CHAIN else "gen_ai.agent.name"))
    return None if name in DEFAULT_NAMES else name


def read_usage(attributes: Attributes) -> ModelCall:
    get, has_parts = attributes.get, not _PARTS_OF_TOKENS.isdisjoint(attributes)
    return model_call(
        get("gen_ai.request.model") or get("gen_ai.response.model"),
        get("gen_ai.provider.name") or get("gen_ai.system"),
        get("gen_ai.response.id"),
        first(attributes, _INPUT_TOKENS),
        first(attributes, _OUTPUT_TOKENS),
        first(attributes, _CACHED_TOKENS) if has_parts else None,
        first(attributes, _CACHE_WRITE_TOKENS) if has_parts else None,
        first(attributes, _REASONING_TOKENS) if has_parts else None,
        get("gen_ai.usage.total_tokens") or get("llm.usage.total_tokens") or get("gen_ai.client.token.usage"),
    )


def read_usage_beside_cache(attributes: Attributes) -> ModelCall:
    """For instrumentations that pass on Anthropic's and Bedrock's input count, which leaves out cached tokens."""
    call, given = read_usage(attributes), as_count(first(attributes, _INPUT_TOKENS))
    if given is not None and given == call.input_tokens:
        call.input_tokens = given + (call.cached_input_tokens or 0) + (call.cache_write_tokens or 0)
    return call


class GenAIStep(Step):
    instrumentation = "GenAI conventions"
    json_keys: ClassVar[tuple[str, ...]] = ("gen_ai.input.messages", "gen_ai.output.messages")

    def prompt(self) -> list[Message]:
        if (messages := self.find("gen_ai.input.messages")) is not None:
            messages = self.json(messages)
            return read_messages(messages) or payloads.request_messages(messages)
        prompt = []
        for name, body in self.events():
            if name in _EVENT_ROLES and (message := self.event_message(_EVENT_ROLES[name], body)):
                prompt.append(message)
        if prompt:
            return prompt
        if not (text := self.find("gen_ai.prompt") or self.attributes.get("gen_ai.request.messages")):
            return []
        value = self.json_or_text(text)
        # A question may itself be JSON.
        is_question = type(value) is dict and bool(value) and self.role is MODEL and not self.cut
        return payloads.request_messages(value) or (payloads.request_messages(text) if is_question else [])

    def added_messages(self, earlier: Step) -> list[Message] | None:
        reads_plainly = type(self) is type(earlier) and type(self).prompt is GenAIStep.prompt
        if not reads_plainly or (added := self._added_json(earlier)) is None:
            return None
        messages = structured(f"[{added}")
        return read_messages(messages) if type(messages) is list else None

    def _added_json(self, earlier: Step) -> str | None:
        key = "gen_ai.input.messages"
        return continuation(self.attributes.get(key), earlier.attributes.get(key), "]")

    def reply(self) -> Message | None:
        if (messages := self.find("gen_ai.output.messages")) is None:
            choices = self.events("gen_ai.choice")
            return self._chosen([body for _, body in choices]) if choices else self._older_reply()
        messages = self.json(messages)
        if type(messages) is not list:
            return payloads.response_message(messages) if self.role is MODEL else None
        if self.role is MODEL:
            return read_reply(messages[:1] if "gen_ai.request.choice.count" in self.attributes else messages)
        return _closing_words(as_dict(messages[-1])) if messages else None

    def instructions(self) -> str | None:
        given = self.json(self.find("gen_ai.system_instructions"))
        return None if given is None else read_content("system", as_dict(given).get("parts", given)).text

    def definitions(self) -> list[ToolDefinition]:
        return read_definitions(
            self.find("gen_ai.tool.definitions") or self.attributes.get("gen_ai.request.available_tools")
        )

    def model_call(self) -> ModelCall:
        return read_usage(self.attributes)

    def total_usage(self) -> ModelCall | None:
        return self.model_call() if "gen_ai.usage.input_tokens" in self.attributes else None

    def tool_call(self) -> ToolCall:
        attributes = self.attributes
        result = first(attributes, _RESULT_KEYS)
        if self.span.scope.startswith("mlflow"):
            result = unquoted(result)  # Even a string is JSON there.
        tool = ToolCall(
            name=as_name(attributes.get("gen_ai.tool.name") or self.span.name.removeprefix("execute_tool "))
            or "unknown",
            args=structured(scrub(first(attributes, _ARGUMENT_KEYS))),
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
            for log in self.logs if value is None else ():
                value = log.attributes.get(key, value)
        return value

    def events(self, wanted: str = "gen_ai.") -> list[tuple[str, dict[str, Any]]]:
        """The deprecated events, one for each message, from the span or else from its log records.

        Only those whose name begins with `wanted` are parsed.
        """
        if not (self.logs or self.span.events):
            return []
        events = [event for event in self.span.events if event.name.startswith("gen_ai.")]
        if events:
            return [(event.name, _event_fields(event.attributes)) for event in events if event.name.startswith(wanted)]
        return [
            (log.event_name, as_dict(structured(scrub(log.body))))
            for log in self.logs
            if log.event_name.startswith(wanted)
        ]

    def event_message(self, role: str, body: dict[str, Any]) -> Message | None:
        if "parts" in as_dict(body.get("content")):  # Google's client logs every message as the user's.
            return read_message(body["content"], role)
        message = structured(body.get("message"))
        if type(message) is dict and not message.keys().isdisjoint(("role", "content", "parts", "tool_calls")):
            body = {"tool_calls": body.get("tool_calls"), **message}
        elif message:
            body = {**body, "content": message if type(message) is list and _are_parts(message) else body["message"]}
        return read_message({**body, "role": role})

    def _chosen(self, choices: list[dict[str, Any]]) -> Message | None:
        """Koog makes a choice of each request for a tool, and Google of each chunk. Others are alternatives."""
        if len(choices) > 1 and "parts" in as_dict(choices[0].get("content")):
            return read_reply([choice.get("content") for choice in choices])
        reply = self.event_message("assistant", choices[0])
        for choice in choices[1:]:
            if reply and choice.get("role") == "tool":
                reply.calls += read_calls(choice.get("tool_calls"))
        return reply

    def _older_reply(self) -> Message | None:
        """Reads the keys that came before `gen_ai.output.messages`, which hold JSON or plain text."""
        attributes = self.attributes
        text = self.find("gen_ai.completion") or attributes.get("gen_ai.response.text")
        reply = None
        if text is not None:
            value = self.json_or_text(text)
            if self.role is not MODEL and type(value) is list and value and type(value[-1]) is dict:
                return _closing_words(value[-1])
            reply = payloads.response_message(value)
            # An answer may itself be JSON.
            reply = reply or (payloads.response_message(text) if type(value) is dict and value else None)
        if self.role is MODEL and (calls := older_calls(attributes)):
            reply = reply or Message("assistant")
            reply.calls = calls
        return reply


def older_calls(attributes: Attributes) -> list[ToolCall]:
    """OpenLIT puts the requests under the keys of a tool's span, with commas between them."""
    if "gen_ai.tool.args" not in attributes or not (joined := as_text(attributes.get("gen_ai.tool.name"))):
        listed = attributes.get("gen_ai.response.tool_calls")
        if type(listed) is str and listed.startswith("[{'"):
            # For the Responses API, it puts the tools on offer here.
            listed = [call for call in as_list(python_literal(listed)) if "parameters" not in as_dict(call)]
        return read_calls(listed)
    names, ids = joined.split(", "), (as_text(attributes.get("gen_ai.tool.call.id")) or "").split(", ")
    written = f"[{as_text(attributes['gen_ai.tool.args']) or ''}]"
    arguments = as_list(structured(python_literal(written)))
    calls: list[dict[str, Any]] = [{"name": name} for name in names]
    for key, values in ("id", ids), ("args", arguments):
        for call, value in zip(calls, values, strict=True) if len(values) == len(calls) else ():
            call[key] = value
    return read_calls(calls)


def _event_fields(attributes: Attributes) -> dict[str, Any]:
    """Semantic Kernel and Azure put an event's whole body in one attribute."""
    return as_dict(structured(attributes.get("gen_ai.event.content"))) or as_dict(scrub(dict(attributes)))


def _are_parts(items: list[Any]) -> bool:
    return all(type(item) is dict and ("type" in item or "text" in item) for item in items)


def _closing_words(message: dict[str, Any]) -> Message | None:
    """An agent's output may retell the whole run. Its answer is what follows the last tool result."""
    parts = as_list(message.get("parts"))
    results = [index for index, part in enumerate(parts) if as_dict(part).get("type") == "tool_call_response"]
    reply = read_message({**message, "parts": parts[results[-1] + 1 :]} if results else message, "assistant")
    return reply if reply and reply.role == "assistant" else None

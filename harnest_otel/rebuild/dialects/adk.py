"""Google's Agent Development Kit, in its current schema and its legacy one. kagent and Harnest agents run on it."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.model.brief_cache import briefly_cached
from harnest_otel.rebuild.definitions import CACHED_CHARACTERS, read_definitions
from harnest_otel.rebuild.dialects.adk_thoughts import GUESSED, count_thoughts
from harnest_otel.rebuild.dialects.genai import CAPTURE_CONTENT, OPERATION, GenAIStep, read_usage
from harnest_otel.rebuild.messages import Message, read_content, read_message, read_messages
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, TOOL, Role, Step
from harnest_otel.rebuild.values import as_count, as_dict, as_list, as_name, continuation, structured

SCOPE = "gcp.vertex.agent"
markers = (SCOPE.encode(),)

_REQUEST = "gcp.vertex.agent.llm_request"
_RESPONSE = "gcp.vertex.agent.llm_response"
_TOOL_ARGUMENTS = "gcp.vertex.agent.tool_call_args"
_TOOL_RESPONSE = "gcp.vertex.agent.tool_response"
MERGED_TOOLS = "execute_tool (merged)"
# The clients of these models report reasoning beside the output. LiteLLM's and OpenAI's report it inside.
_DISJOINT_REASONING = re.compile(
    r"(?:(?:projects|models|publishers|tunedModels|apigee(?!/openai))/|(?:gem|claude)[^/]*$)"
)


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    attributes, name = span.attributes, span.name
    if span.scope != SCOPE and not _has_own_attributes(span):
        return None
    operation = attributes.get(OPERATION)
    if name == "call_llm" and operation is None:
        return LegacyModelStep(span, MODEL, logs, None, False)
    if name == "invocation" or name.startswith("invocation ["):
        # An agent used as a tool opens the same span, with nothing to tell it by.
        return AdkStep(span, CHAIN, logs)
    if operation == "invoke_workflow":
        workflow = as_name(attributes.get("gen_ai.workflow.name"))
        return AdkStep(span, CHAIN, logs, workflow, not attributes.get("gen_ai.workflow.nested"))
    if name.startswith("agent_run ["):
        return AdkStep(span, AGENT, logs, as_name(name[len("agent_run [") : -1]), False)
    if operation == "invoke_agent":
        role = AGENT
    elif operation == "generate_content":
        role = MODEL
    else:
        role = TOOL if name.startswith("execute_tool") and name != MERGED_TOOLS else OTHER
    return AdkStep(span, role, logs, as_name(attributes.get("gen_ai.agent.name")), False)


def _has_own_attributes(span: Span) -> bool:
    """For exports that lose the scope."""
    attributes = span.attributes
    if "gcp.vertex.agent.event_id" in attributes or "gcp.vertex.agent.invocation_id" in attributes:
        return "openinference.span.kind" not in attributes
    return span.name == "invocation" and "gen_ai.conversation.id" in attributes


def count_reasoning_once(call: ModelCall) -> ModelCall:
    """ADK adds reasoning to the output count even where the model's client has already done so."""
    reasoning, output = call.reasoning_tokens, call.output_tokens
    if reasoning and output and output >= 2 * reasoning and not _DISJOINT_REASONING.match(call.model or "gem"):
        call.output_tokens = output - reasoning
    return call


def unwrap_result(result: Any) -> Any:
    """ADK wraps what is not a dict. A wrapped None stays, because a bare one would mean "not recorded"."""
    if type(result) is dict and len(result) == 1 and type(result.get("result")) not in (dict, type(None)):
        return result["result"]
    return result


class AdkStep(GenAIStep):
    instrumentation = "Google ADK"
    _guessed = False
    """It is set when the token counts did not settle where the thoughts end and the answer begins."""

    def prompt(self) -> list[Message]:
        return without_wrapping(self._messages()) if self.role is MODEL else []

    def most_new_results(self, earlier: Step) -> int | None:
        added = self._added_json(earlier)
        return None if added is None else added.count("tool_call_response")

    def reply(self) -> Message | None:
        reply = super().reply() if self.role is MODEL else None
        if reply and len(reply.texts) > 1 and self._thoughts_are_unmarked():
            del reply.texts[: self._count_thoughts(reply)]
        return _with_known_results(reply)

    def definitions(self) -> list[ToolDefinition]:
        """The parameters are only where the content is."""
        for log in self.logs:
            if "gen_ai.input.messages" in log.attributes and "gen_ai.input.messages" not in self.attributes:
                return read_definitions(log.attributes.get("gen_ai.tool.definitions"))
        return super().definitions()

    def model_call(self) -> ModelCall:
        call = count_reasoning_once(read_usage(self.attributes))
        if call.input_tokens and "gen_ai.usage.output_tokens" not in self.attributes:
            call.output_tokens = 0  # Gemini leaves out the count of an empty answer.
        return call

    def tool_call(self) -> ToolCall:
        attributes = self.attributes
        if _TOOL_ARGUMENTS not in attributes:
            args, result = attributes.get("gen_ai.tool.call.arguments"), attributes.get("gen_ai.tool.call.result")
        else:
            args, result = attributes[_TOOL_ARGUMENTS], attributes.get(_TOOL_RESPONSE)
            if args == "{}" and result in ("{}", None):  # How the legacy schema hides content.
                args, result = attributes.get("gen_ai.tool.call.arguments"), attributes.get("gen_ai.tool.call.result")
        result = self.json(result)
        tool = ToolCall(
            name=as_name(attributes.get("gen_ai.tool.name") or self.span.name.partition(" ")[2]) or "unknown",
            args=self.json(args),
            result=None if result == {"result": "<not specified>"} else unwrap_result(result),
            call_id=as_name(attributes.get("gen_ai.tool.call.id")),
        )
        if self.span.error and type(result) is dict and type(result.get("error")) is str:
            tool.error = result["error"][:1000]
        return tool

    def conversation_id(self) -> str | None:
        return super().conversation_id() or as_name(self.attributes.get("gcp.vertex.agent.session_id"))

    def user_id(self) -> str | None:
        return super().user_id() or (as_name(self.find("user.id")) if self.logs else None)

    def cure(self, lacks: Lack) -> str | None:
        if lacks is Lack.MARKED_THOUGHTS and self._guessed:
            return GUESSED
        if lacks not in (Lack.CONTENT, Lack.TOOL_RESULTS):
            return None
        if _REQUEST in self.attributes:
            return "Set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true in the agent's environment."
        if "gen_ai.system" in self.attributes:
            return CAPTURE_CONTENT
        return "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY in the agent's environment."

    def event_message(self, role: str, body: dict[str, Any]) -> Message | None:
        """The body holds a Gemini content, whose own role is the true one."""
        content = body.get("content")
        return read_message(content, role) if type(content) is dict else read_content(role, content)

    def _messages(self) -> list[Message]:
        return super().prompt()

    def _is_litellm(self) -> bool:
        """LiteLLM gives an answer as one part, and many of its models think without counting the tokens."""
        return not _DISJOINT_REASONING.match(as_name(self.attributes.get("gen_ai.request.model")) or "gem")

    def _count_thoughts(self, reply: Message) -> int:
        if self._is_litellm():
            return len(reply.texts) - 1
        usage = self.model_call()
        # The count also covers any tool calls in the reply.
        spoken = None if reply.calls else usage.output_tokens and usage.output_tokens - (usage.reasoning_tokens or 0)
        thoughts, self._guessed = count_thoughts(reply.texts, spoken)
        self._guessed &= not reply.calls
        return thoughts

    def _thoughts_are_unmarked(self) -> bool:
        """In the conventions' messages ADK writes a thought as one more text part, before the answer."""
        if not (self._is_litellm() or as_count(self.attributes.get("gen_ai.usage.reasoning.output_tokens"))):
            return False
        messages = as_list(self.json(self.find("gen_ai.output.messages")))
        parts = as_dict(messages[0]).get("parts") if len(messages) == 1 else None
        return type(parts) is list and all(as_dict(part).get("type") != "reasoning" for part in parts)


class _LegacyRequest(msgspec.Struct):
    config: msgspec.Raw = msgspec.Raw(b"{}")
    contents: Any = None


_decode_request = msgspec.json.Decoder(_LegacyRequest).decode
_Config = tuple[str | None, list[ToolDefinition]]


class LegacyModelStep(AdkStep):
    """`call_llm`, which holds Gemini's request and response."""

    json_keys = (_REQUEST,)

    def __init__(self, span: Span, role: Role, logs: Sequence[LogRecord], agent: None, starts_turn: bool) -> None:
        super().__init__(span, role, logs, agent, starts_turn)
        self._request: tuple[Any, _Config, bool] | None = None
        self._response: dict[str, Any] | None = None

    def most_new_results(self, earlier: Step) -> int | None:
        added = continuation(self.attributes.get(_REQUEST), earlier.attributes.get(_REQUEST), "]}")
        return None if added is None else added.count("function_response") + added.count("functionResponse")

    def reply(self) -> Message | None:
        return _with_known_results(read_message(self._read_response().get("content"), "assistant"))

    def instructions(self) -> str | None:
        return self._read_request()[1][0]

    def definitions(self) -> list[ToolDefinition]:
        return list(self._read_request()[1][1])

    def model_call(self) -> ModelCall:
        response = self._read_response()
        call = super().model_call()
        call.provider = None  # It names ADK here, whoever served the model.
        usage = as_dict(response.get("usage_metadata"))
        if "thoughts_token_count" in usage:
            # The total is right in every version and with every client.
            total, call.reasoning_tokens = (
                as_count(usage.get("total_token_count")),
                as_count(usage["thoughts_token_count"]),
            )
            if total and call.input_tokens and total >= call.input_tokens:
                call.output_tokens = total - call.input_tokens
        if call.cached_input_tokens is None and "cached_content_token_count" in usage:
            call.cached_input_tokens = as_count(usage["cached_content_token_count"])
        if "error_code" in response and not response.get("content"):
            call.error = as_name(response.get("error_message") or response["error_code"])
        return call

    def _messages(self) -> list[Message]:
        contents, _, lost = self._read_request()
        self.cut |= lost
        return read_messages(contents)

    def _read_response(self) -> dict[str, Any]:
        if self._response is None:
            self._response = as_dict(self.json(self.attributes.get(_RESPONSE)))
        return self._response

    def _read_request(self) -> tuple[Any, _Config, bool]:
        """The contents, the config, and whether they were cut."""
        self._request = self._request or self._parse_request()
        return self._request

    def _parse_request(self) -> tuple[Any, _Config, bool]:
        text = self.attributes.get(_REQUEST, "{}")
        try:
            request = _decode_request(text)
        except (msgspec.DecodeError, TypeError, RecursionError):
            reader = Step(self.span, self.role)
            whole = as_dict(reader.json(text))
            return whole.get("contents"), _read_config(whole.get("config")), reader.cut
        return request.contents, _parse_config(str(request.config, errors="replace")), False


def _read_config(value: Any) -> _Config:
    config = as_dict(value)
    instruction = config.get("system_instruction")
    text = read_content("system", as_dict(instruction).get("parts", instruction)).text
    return text, read_definitions(config.get("tools"))


@briefly_cached(CACHED_CHARACTERS)
def _parse_config(text: str) -> _Config:
    return _read_config(structured(text))


def without_wrapping(messages: list[Message]) -> list[Message]:
    for message in messages:
        for shown in message.results:
            shown.result = unwrap_result(shown.result)
        # ADK retells what other agents did under the user's role.
        if message.role == "user" and len(message.texts) > 1 and message.texts[0].startswith("For context:"):
            message.role, message.texts = "assistant", message.texts[1:]
    return messages


def _with_known_results(reply: Message | None) -> Message | None:
    """A transfer returns nothing, and the next agent's prompt holds no result for it."""
    for request in reply.calls if reply else ():
        if request.name == "transfer_to_agent":
            request.result = {"result": None}
    return reply

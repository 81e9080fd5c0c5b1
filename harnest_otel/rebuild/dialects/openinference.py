"""OpenInference, as written for LangChain, ADK, OpenAI and its Agents SDK, smolagents and the Claude Agent SDK."""

import re
from collections.abc import Sequence
from itertools import count, pairwise
from typing import Any

import msgspec

from harnest_otel.model import Attributes, Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import adk, langchain, payloads
from harnest_otel.rebuild.dialects.genai import DEFAULT_NAMES
from harnest_otel.rebuild.messages import Message, read_message, read_messages, read_reply, tool_result
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, RETRIEVAL, TOOL, Role, Step
from harnest_otel.rebuild.usage import model_call
from harnest_otel.rebuild.values import (
    as_count,
    as_dict,
    as_list,
    as_name,
    as_text,
    dumps,
    first,
    is_repr,
    numbered,
    python_literal,
    salvage,
    scrub,
    structured,
    unflatten,
)

markers = (b"openinference",)
KEY = "openinference.span.kind"

_PLAIN_ROLES = ("system", "user", "assistant", "tool")
# Its converter of the GenAI conventions wrote a part that it did not know as text.
_SERIALISED = re.compile(r'\{"type": ?"reasoning"')
_ROLES = {"AGENT": AGENT, "CHAIN": CHAIN, "LLM": MODEL, "TOOL": TOOL, "RETRIEVER": RETRIEVAL}


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    role = role_of(span)
    if role is None:
        return None
    attributes = span.attributes
    if span.scope.endswith("langchain"):
        return LangChainStep(span, role)
    # ADK's summary of parallel calls and the OpenAI Agents SDK's hand-off have a tool's kind, and are not tools.
    if span.name == adk.MERGED_TOOLS or (span.name.startswith("handoff") and "tool.name" not in attributes):
        role = OTHER if role is TOOL else role
    agent = agent_of(span, role)
    if span.scope.endswith("google_adk"):
        return OpenInferenceAdkStep(span, role, logs, agent, None if role is CHAIN else False)
    is_inner = span.scope.endswith("openai_agents") and (role is not AGENT or "graph.node.id" in attributes)
    is_inner |= span.scope.endswith("smolagents") and role is CHAIN
    step = OpenInferenceStep(span, role, logs, agent, False if is_inner else None)
    step.loses_parts = span.scope.endswith(("anthropic", "google_genai"))
    return step


def role_of(span: Span) -> Role | None:
    kind = span.attributes.get(KEY)
    return _ROLES.get(kind.upper(), OTHER) if type(kind) is str else None


def agent_of(span: Span, role: Role) -> str | None:
    agent = as_name(span.attributes.get("agent.name") or span.attributes.get("graph.node.id"))
    if agent is None and role is AGENT and span.name not in DEFAULT_NAMES:
        return as_name(span.name.removesuffix(".run"))
    return agent


class _Named(msgspec.Struct):
    id: Any = None


class _Response(_Named):
    llm_output: _Named | None = None


_decode_response = msgspec.json.Decoder(_Response).decode


class OpenInferenceStep(Step):
    instrumentation = "OpenInference"
    json_keys = ("input.value", "output.value")
    loses_parts = False
    """True when its flattened messages may lack tool calls and results that the raw request and response have."""
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and their variants in the agent's "
        "environment. With the OpenAI Agents SDK, also leave trace_include_sensitive_data on.",
        Lack.CONVERSATION_ID: "Run the agent inside openinference.instrumentation.using_session(session_id).",
    }

    def prompt(self) -> list[Message]:
        if self.role is MODEL:
            messages = read_messages(self._messages("llm.input_messages."))
            if messages and self.loses_parts:
                whole = self._raw_prompt()
                return whole if any(message.results for message in whole) else _with_results(messages)
            return messages or self._raw_prompt()
        return langchain.state_request(self.value("input"))

    def most_new_results(self, earlier: Step) -> int | None:
        """The messages' roles tell it, unless one has parts, or the sender's limit may have taken some."""
        get, results = self.attributes.get, 0
        for index in count():
            fields = f"llm.input_messages.{index}.message."
            if (role := get(f"{fields}role")) is None:
                break
            if role not in _PLAIN_ROLES or get(f"{fields}contents.0.message_content.type"):
                return None
            results = 0 if role == "user" else results + (role == "tool")
        return results if index and not self.span.dropped else None

    def reply(self) -> Message | None:
        if self.role is MODEL:
            reply = read_reply(self._messages("llm.output_messages."))
            if reply and self.loses_parts and not reply.calls and (whole := self._raw_reply()) and whole.calls:
                return whole
            return reply or self._raw_reply()
        return langchain.state_answer(self.value("output"))

    def definitions(self) -> list[ToolDefinition]:
        return read_definitions([value for key, value in self.attributes.items() if key.endswith(".tool.json_schema")])

    def model_call(self) -> ModelCall:
        get = self.attributes.get
        # Some versions for Google's client add the cached tokens to a count that includes them.
        is_unsure = "llm.token_count.prompt" not in self.attributes or self.span.scope.endswith("google_genai")
        if is_unsure and self.role is MODEL:
            response = as_dict(self._raw("output"))
            if usage := response.get("usage") or response.get("usage_metadata"):
                return payloads.usage_call(get("llm.model_name"), get("llm.provider"), response.get("id"), usage)
        return model_call(
            get("llm.model_name"),
            get("llm.provider") or get("llm.system"),
            self._response_id(),
            get("llm.token_count.prompt"),
            get("llm.token_count.completion"),
            get("llm.token_count.prompt_details.cache_read", get("gen_ai.usage.cache_read.input_tokens")),
            get("llm.token_count.prompt_details.cache_write"),
            get("llm.token_count.completion_details.reasoning"),
            get("llm.token_count.total"),
        )

    def response_model(self) -> str | None:
        return as_name(self.attributes.get("llm.model_name"))

    def tool_call(self) -> ToolCall:
        attributes = self.attributes
        args = structured(scrub(first(attributes, ("input.value", "tool_arguments"))))
        if type(args) is str:
            args = python_literal(args)
        elif type(args) is dict and "sanitize_inputs_outputs" in args:
            args = self._smolagents_arguments(args)
        return ToolCall(
            name=as_name(attributes.get("tool.name") or self.span.name) or "unknown",
            args=args,
            result=tool_result(
                scrub(attributes["tool_response"]) if "tool_response" in attributes else self.value("output")
            ),
            call_id=as_name(first(attributes, ("tool.id", "tool_call.id", "gen_ai.tool.call.id"))),
        )

    def documents(self) -> list[str]:
        found = [as_dict(as_dict(item).get("document")) for item in unflatten(self.attributes, "retrieval.documents.")]
        return [text for document in found if (text := as_text(document.get("content")))]

    def value(self, side: str) -> Any:
        value = self.attributes.get(f"{side}.value")
        return (
            self.json(value)
            if self.attributes.get(f"{side}.mime_type") == "application/json"
            else structured(scrub(value))
        )

    def _messages(self, prefix: str) -> list[dict[str, Any]]:
        return [_message(as_dict(as_dict(item).get("message"))) for item in unflatten(self.attributes, prefix)]

    def _raw_prompt(self) -> list[Message]:
        """A model that completes text has prompts in place of messages."""
        prompts = self.attributes.get("llm.prompts") or self.attributes.get("llm.prompts.0.prompt.text")
        return payloads.request_messages(structured(scrub(prompts))) or payloads.request_messages(self._raw("input"))

    def _raw_reply(self) -> Message | None:
        return payloads.response_message(self._raw("output"))

    def _raw(self, side: str) -> Any:
        """JSON that was cut, and a repr, are not what anyone said."""
        value = structured(scrub(self.attributes.get(f"{side}.value")))
        return None if type(value) is str and (value.startswith(("{", "[")) or is_repr(value)) else value

    def _response_id(self) -> Any:
        if self.role is not MODEL:
            return None
        try:
            response = _decode_response(self.attributes.get("output.value", "{}"))
        except (msgspec.DecodeError, TypeError, RecursionError):
            return None
        return response.llm_output.id if response.llm_output else response.id

    def _smolagents_arguments(self, call: dict[str, Any]) -> dict[str, Any]:
        names = as_dict(structured(self.attributes.get("tool.parameters")))
        return dict(zip(names, as_list(call.get("args")), strict=False)) | as_dict(call.get("kwargs"))


class LangChainStep(OpenInferenceStep):
    detached = True
    cures = {**OpenInferenceStep.cures, Lack.CONVERSATION_ID: langchain.SET_THREAD_ID}  # noqa: RUF012

    def __init__(self, span: Span, role: Role) -> None:
        # Any run with "agent" in its name is given that kind, tools and parsers too.
        if role is AGENT:
            role = TOOL if "tool.name" in span.attributes else CHAIN
        super().__init__(span, role)
        metadata = structured(span.attributes.get("metadata"))
        self._metadata = as_dict(salvage(metadata) if type(metadata) is str else metadata)
        langchain.place(self, span.name, self._metadata)

    def model_call(self) -> ModelCall:
        call = super().model_call()
        call.model = as_name(self._metadata.get("ls_model_name")) or call.model
        return call

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        tool.call_id = as_name(self._metadata.get("lc_tool_call_id"))
        if "input.value" not in self.attributes and not self.span.dropped:
            tool.args = {}  # Hidden arguments leave a placeholder, and empty ones nothing.
        langchain.add_tool_output(tool, tool.result)
        return tool

    def conversation_id(self) -> str | None:
        return super().conversation_id() or as_name(first(self._metadata, langchain.CONVERSATION_KEYS))

    def user_id(self) -> str | None:
        return super().user_id() or as_name(self._metadata.get("user_id"))

    def labels(self) -> Attributes:
        own = {key: value for key, value in self.attributes.items() if key != "metadata"}
        return own | {f"metadata.{key}": value for key, value in self._metadata.items()}


class OpenInferenceAdkStep(OpenInferenceStep):
    def prompt(self) -> list[Message]:
        if self.role is MODEL:
            return adk.without_wrapping(super().prompt())
        return read_messages([as_dict(self.value("input")).get("new_message")])

    def reply(self) -> Message | None:
        if self.role is MODEL:
            return super().reply()
        return read_message(as_dict(self.value("output")).get("content"))

    def model_call(self) -> ModelCall:
        call = super().model_call()
        call.provider = as_name(self.attributes.get("gen_ai.provider.name"))
        if call.cached_input_tokens is None and self.span.dropped:
            # ADK's own attributes are the oldest, so the limit of 128 takes them first.
            usage = as_dict(as_dict(structured(self.attributes.get("output.value"))).get("usage_metadata"))
            call.cached_input_tokens = as_count(usage.get("cached_content_token_count"))
        # The instrumentation corrects ADK's count in some versions only.
        is_adks = call.output_tokens == self.attributes.get("gen_ai.usage.output_tokens")
        return adk.count_reasoning_once(call) if is_adks else call

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        if tool.args is None:
            # Hidden arguments leave a placeholder, and empty ones nothing.
            is_empty = "input.value" not in self.attributes and "tool.name" in self.attributes and not self.span.dropped
            tool.args = structured(scrub(self.attributes.get("tool.parameters", {} if is_empty else None)))
        tool.result = adk.unwrap_result(as_dict(tool.result).get("response", tool.result))
        if self.span.error and (error := as_dict(tool.result).get("error")):
            tool.error = dumps(error)[:1000]
        return tool


def _with_results(prompt: list[Message]) -> list[Message]:
    """What follows a request for tools under the user's role is their results, which cannot be told apart."""
    for index, (earlier, message) in enumerate(pairwise(prompt), 1):
        if earlier.calls and message.role == "user" and not message.results:
            results = [ToolCall(name="", result=tool_result(message.text))] if len(earlier.calls) == 1 else []
            prompt[index] = Message("tool", results=results)
    return prompt


def _message(fields: dict[str, Any]) -> dict[str, Any]:
    """The flattened message in OpenAI's shape."""
    if "tool_call_id" in fields and fields.get("role") == "user":
        fields["role"] = "tool"
    if "contents" in fields and (type(fields.get("content")) is not str or _SERIALISED.match(fields["content"])):
        parts = (as_dict(as_dict(part).get("message_content")) for part in numbered(fields["contents"]))
        fields["content"] = [
            {"type": "text", **part} for part in parts if not _SERIALISED.match(dumps(part.get("text")))
        ]
    elif type(fields.get("content")) is dict:
        fields["content"] = numbered(fields["content"])
    if "tool_calls" in fields:
        fields["tool_calls"] = [as_dict(call).get("tool_call") for call in numbered(fields["tool_calls"])]
    elif "function_call_name" in fields:
        fields["tool_calls"] = [
            {"name": fields["function_call_name"], "args": fields.get("function_call_arguments_json")}
        ]
    return fields

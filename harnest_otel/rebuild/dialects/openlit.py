"""OpenLIT: the GenAI conventions, with prompts as transcripts and tool calls as Python's reprs until 2026."""

import re
from collections.abc import Sequence
from itertools import pairwise

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall
from harnest_otel.rebuild.dialects import genai, payloads
from harnest_otel.rebuild.messages import Message, read_content, read_messages
from harnest_otel.rebuild.step import CHAIN, MODEL, OTHER, Step
from harnest_otel.rebuild.values import as_text, python_literal

markers = (b"openlit",)
SCOPES = ("openlit",)

_OLDER_SCOPE = "openlit.otel.tracing"
_BESIDE_CACHE = ("anthropic", "aws.bedrock")
# It records a fault of its own, in reading a response that went well, as the span's error.
_OWN_FAULTS = ("KeyError", "AttributeError", "IndexError", "TypeError")
# In place of a message that has no text, such as a request for tools, some versions write a repr of all of them.
_ALL_MESSAGES = re.compile(r"\nuser: (\[\{'role': .*)")
_GEMINI_SPEAKER = re.compile(r"^model: |^user: (?=function_response: )|, (?=function_response: )", re.MULTILINE)


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    # A span that ends in an error may have no attributes.
    role = genai.role_of(span) or (genai.ROLES.get(span.name.partition(" ")[0]) if span.error else None)
    if role is MODEL and span.name.startswith("execute_task "):  # AG2's passing of a message between two agents.
        role = OTHER
    return OpenLITStep(span, role, logs, genai.agent_of(span, role)) if role else None


class OpenLITStep(genai.GenAIStep):
    instrumentation = "OpenLIT"
    may_omit_tools = True
    cures = {Lack.CONTENT: "Upgrade OpenLIT, and leave capture_message_content on in openlit.init()."}  # noqa: RUF012

    def prompt(self) -> list[Message]:
        if (text := self._transcript()) is None:
            prompt = super().prompt()
            for result in (result for message in prompt for result in message.results):
                result.result = python_literal(result.result) if type(result.result) is str else result.result
            return prompt
        if text.startswith("{'text': "):
            return [read_content("user", [python_literal(text.partition("} {'")[0].removesuffix("}") + "}")])]
        whole = read_messages(python_literal(found[1])) if (found := _ALL_MESSAGES.search(text)) else []
        text = _GEMINI_SPEAKER.sub(_speaker, _ALL_MESSAGES.sub("\nassistant: ", text))
        return _with_stand_ins(whole or payloads.request_messages(text))

    def reply(self) -> Message | None:
        if self.role is CHAIN and self.span.name.endswith(" stream"):
            return None  # It joins all that was streamed, tool results too.
        reply = super().reply()
        if reply and any(call.name == "unknown" for call in reply.calls):  # Some versions name them only on the span.
            reply.calls = genai.older_calls(self.attributes) or reply.calls
        if reply and self._transcript():
            _with_stand_ins([*self.prompt(), Message("user"), reply] if reply.calls else [reply])
        return reply or (Message("assistant") if self.role is MODEL and self.find("gen_ai.completion") == "" else None)

    def model_call(self) -> ModelCall:
        call = super().model_call()
        is_streamed = self.attributes.get("gen_ai.request.is_stream") is True and self.span.scope == _OLDER_SCOPE
        if is_streamed and (call.response_id or "").startswith("chatcmpl") and not call.cached_input_tokens:
            call.input_tokens = call.output_tokens = None  # They are estimates, which leave out tools altogether.
        return genai.read_usage_beside_cache(self.attributes) if call.provider in _BESIDE_CACHE else call

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        tool.args = python_literal(tool.args) if type(tool.args) is str else tool.args
        return tool

    def error(self) -> str | None:
        raised = [event.attributes.get("exception.type") for event in self.span.events if event.name == "exception"]
        is_own_fault = self.role in (MODEL, CHAIN) and raised and all(kind in _OWN_FAULTS for kind in raised)
        return (
            None if is_own_fault and (self.role is MODEL or self.span.scope.endswith("haystack")) else super().error()
        )

    def _transcript(self) -> str | None:
        is_older = self.role is MODEL and self.find("gen_ai.input.messages") is None
        return as_text(self.find("gen_ai.prompt")) if is_older else None


def _with_stand_ins(prompt: list[Message]) -> list[Message]:
    """Numbers the tool results, and takes the reprs out of a transcript's messages."""
    replies = requests = results = 0
    by_id: dict[str | None, str] = {}
    for earlier, message in pairwise([Message("user"), *prompt]):
        if message.role == "assistant":
            if earlier.role != "assistant":
                replies, requests, results = replies + 1, 0, 0
            message.texts = [text for text in message.texts if text != "None" and not text.startswith("function_call:")]
        for call in message.calls:
            by_id[call.call_id] = stand_in = _stand_in_id(replies, requests)
            call.call_id, requests = stand_in, requests + 1
        for result in message.results:
            result.call_id = (result.call_id and by_id.get(result.call_id)) or _stand_in_id(replies, results)
            results += 1
            if type(result.result) is str and result.result.startswith("function_response: "):
                result.result = python_literal(result.result.partition(" response=")[2])
    return prompt


def _stand_in_id(replies: int, position: int) -> str:
    """A transcript has no ids, so a request and its result are matched by their place in the conversation."""
    return f"{replies}.{position}"


def _speaker(found: re.Match[str]) -> str:
    return {"model: ": "assistant: ", "user: ": "tool: "}.get(found[0], "\ntool: ")

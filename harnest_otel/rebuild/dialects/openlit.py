"""OpenLIT: the GenAI conventions, with prompts as transcripts and tool calls as Python's reprs until 2026."""

import re
from collections.abc import Sequence

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall
from harnest_otel.rebuild.dialects import genai, payloads
from harnest_otel.rebuild.messages import Message, read_calls, read_content
from harnest_otel.rebuild.step import CHAIN, MODEL, Step
from harnest_otel.rebuild.values import as_dict, as_list, as_text, python_literal, structured

markers = (b"openlit",)
SCOPES = ("openlit",)

_BESIDE_CACHE = ("anthropic", "aws.bedrock")
# It records a fault of its own, in reading a response that went well, as the span's error.
_OWN_FAULTS = ("KeyError", "AttributeError", "IndexError")
_GEMINI_SPEAKER = re.compile(r"^model: |^user: (?=function_response: )|, (?=function_response: )", re.MULTILINE)


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    # A span that ends in an error may have no attributes.
    role = genai.role_of(span) or (genai.ROLES.get(span.name.partition(" ")[0]) if span.error else None)
    return OpenLITStep(span, role, logs, genai.agent_of(span, role)) if role else None


class OpenLITStep(genai.GenAIStep):
    instrumentation = "OpenLIT"
    cures = {Lack.CONTENT: "Upgrade OpenLIT, and leave capture_message_content on in openlit.init()."}  # noqa: RUF012

    def prompt(self) -> list[Message]:
        if (text := self._transcript()) is None:
            prompt = super().prompt()
            for result in (result for message in prompt for result in message.results):
                result.result = python_literal(result.result) if type(result.result) is str else result.result
            return prompt
        if text.startswith("{'text': "):
            return [read_content("user", [python_literal(text.partition("} {'")[0].removesuffix("}") + "}")])]
        prompt = payloads.request_messages(_GEMINI_SPEAKER.sub(_speaker, text))
        replies = position = 0
        for message in prompt:
            if message.role == "assistant":
                replies, position = replies + 1, 0
                message.texts = [one for one in message.texts if one != "None" and not one.startswith("function_call:")]
            for result in message.results:
                result.call_id, position = _stand_in_id(replies, position), position + 1
                if type(result.result) is str and result.result.startswith("function_response: "):
                    result.result = python_literal(result.result.partition(" response=")[2])
        return prompt

    def reply(self) -> Message | None:
        if self.role is CHAIN and self.span.name.endswith(" stream"):
            return None  # It joins all that was streamed, tool results too.
        reply = super().reply()
        if self.role is not MODEL or "gen_ai.output.messages" in self.attributes:
            return reply
        calls = self._requests()
        if reply is None:
            reply = Message("assistant") if calls or self.find("gen_ai.completion") is not None else None
        if reply:
            reply.texts, reply.calls = [text for text in reply.texts if text != "None"], calls or reply.calls
            replies = 1 + sum(message.role == "assistant" for message in self.prompt()) if self._transcript() else 0
            for position, call in enumerate(reply.calls if replies else ()):
                call.call_id = _stand_in_id(replies, position)
        return reply

    def model_call(self) -> ModelCall:
        call = super().model_call()
        return genai.read_usage_beside_cache(self.attributes) if call.provider in _BESIDE_CACHE else call

    def error(self) -> str | None:
        raised = [event.attributes.get("exception.type") for event in self.span.events if event.name == "exception"]
        is_own_fault = self.role in (MODEL, CHAIN) and raised and all(kind in _OWN_FAULTS for kind in raised)
        return (
            None if is_own_fault and (self.role is MODEL or self.span.scope.endswith("haystack")) else super().error()
        )

    def _transcript(self) -> str | None:
        is_older = self.role is MODEL and self.find("gen_ai.input.messages") is None
        return as_text(self.find("gen_ai.prompt")) if is_older else None

    def _requests(self) -> list[ToolCall]:
        """Several requests share the keys of a tool's span, with commas between them."""
        get = self.attributes.get
        if not (joined := as_text(get("gen_ai.tool.name"))):
            listed = as_list(python_literal(as_text(get("gen_ai.response.tool_calls")) or ""))
            # For the Responses API, the key holds the tools on offer.
            return read_calls([call for call in listed if "function" in as_dict(call)])
        written = as_text(get("gen_ai.tool.args")) or ""
        names, arguments = joined.split(", "), structured(f"[{written}]")
        arguments = as_list(python_literal(arguments) if type(arguments) is str else arguments)
        known = arguments if len(arguments) == len(names) else [None] * len(names)
        return read_calls([{"name": name, "args": args} for name, args in zip(names, known, strict=True)])


def _stand_in_id(replies: int, position: int) -> str:
    """A transcript has no ids, so a request and its result are matched by their place in the conversation."""
    return f"{replies}.{position}"


def _speaker(found: re.Match[str]) -> str:
    return {"model: ": "assistant: ", "user: ": "tool: "}.get(found[0], "\ntool: ")

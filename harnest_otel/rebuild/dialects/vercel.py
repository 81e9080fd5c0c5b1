"""The Vercel AI SDK with its own attributes up to version 6, and the GenAI conventions from version 7."""

from collections.abc import Sequence

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import genai
from harnest_otel.rebuild.messages import Message, read_content, read_message, read_messages, said, tool_result
from harnest_otel.rebuild.step import AGENT, MODEL, OTHER, TOOL, Step
from harnest_otel.rebuild.usage import model_call
from harnest_otel.rebuild.values import as_dict, as_name, first, structured

markers = (b"ai.operationId", b"gen_ai")

_METADATA = "ai.telemetry.metadata."
_CONVERSATION_NAMES = ("conversationid", "sessionid", "threadid", "chatid")


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    if span.scope == "gen_ai" and (role := genai.role_of(span)):
        return Version7Step(span, role, logs, genai.agent_of(span, role), None if role is AGENT else False)
    operation = span.attributes.get("ai.operationId")
    if type(operation) is not str:
        return None
    if operation.endswith((".doGenerate", ".doStream")):
        role = MODEL
    elif operation.startswith(("ai.generate", "ai.stream")):
        role = AGENT
    else:
        role = TOOL if operation == "ai.toolCall" else OTHER
    agent = as_name(span.attributes.get("ai.telemetry.functionId"))
    return VercelStep(span, role, logs, agent, None if role is AGENT else False)


class Version7Step(genai.GenAIStep):
    instrumentation = "Vercel AI SDK"
    cures = {Lack.CONTENT: "Leave recordInputs and recordOutputs on in the call's telemetry settings."}  # noqa: RUF012

    def tool_call(self) -> ToolCall:
        """Even a string is JSON here."""
        tool = super().tool_call()
        tool.result = tool_result(self.json(self.attributes.get("gen_ai.tool.call.result")))
        return tool


class VercelStep(Step):
    instrumentation = "Vercel AI SDK"
    json_keys = ("ai.prompt.messages",)
    cures = {  # noqa: RUF012
        Lack.CONTENT: "Leave recordInputs and recordOutputs on in experimental_telemetry.",
        Lack.CONVERSATION_ID: "Pass metadata: {sessionId} in experimental_telemetry.",
    }

    def prompt(self) -> list[Message]:
        if self.role is MODEL:
            return read_messages(self.json(self.attributes.get("ai.prompt.messages")))
        given = as_dict(self.json(self.attributes.get("ai.prompt")))
        prompt = given.get("messages") or given.get("prompt")
        opening = [said("system", given.get("system")), said("user", prompt)]
        return [message for message in opening if message] + read_messages(prompt)

    def reply(self) -> Message | None:
        attributes = self.attributes
        text = attributes.get("ai.response.text") or attributes.get("ai.response.object")
        calls = self.json(attributes.get("ai.response.toolCalls"))
        if calls:
            return read_message({"role": "assistant", "content": text, "tool_calls": calls})
        return None if text is None else read_content("assistant", text if type(text) is str else None)

    def definitions(self) -> list[ToolDefinition]:
        return read_definitions(self.attributes.get("ai.prompt.tools"))

    def model_call(self) -> ModelCall:
        attributes = self.attributes
        return model_call(
            attributes.get("ai.model.id"),
            (as_name(attributes.get("ai.model.provider")) or "").partition(".")[0],
            attributes.get("ai.response.id"),
            first(attributes, ("ai.usage.inputTokens", "ai.usage.promptTokens")),
            first(attributes, ("ai.usage.outputTokens", "ai.usage.completionTokens")),
            first(attributes, ("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens")),
            attributes.get("ai.usage.inputTokenDetails.cacheWriteTokens"),
            first(attributes, ("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens")),
        )

    def tool_call(self) -> ToolCall:
        attributes = self.attributes
        return ToolCall(
            name=as_name(attributes.get("ai.toolCall.name")) or "unknown",
            args=structured(self.json(first(attributes, ("ai.toolCall.args", "ai.toolCall.input")))),
            result=tool_result(self.json(first(attributes, ("ai.toolCall.result", "ai.toolCall.output")))),
            call_id=as_name(attributes.get("ai.toolCall.id")),
        )

    def conversation_id(self) -> str | None:
        return self._metadata(_CONVERSATION_NAMES) or super().conversation_id()

    def user_id(self) -> str | None:
        return self._metadata(("userid",)) or super().user_id()

    def _metadata(self, names: tuple[str, ...]) -> str | None:
        """The application picks these keys, so any usual spelling is taken."""
        metadata = {
            "".join(filter(str.isalpha, key[len(_METADATA) :])).lower(): value
            for key, value in self.attributes.items()
            if key.startswith(_METADATA)
        }
        return as_name(first(metadata, names))

"""MLflow Tracing in its own format, in which every attribute is JSON."""

from collections.abc import Sequence
from typing import Any

from harnest_otel.model import Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.rebuild.definitions import read_definitions
from harnest_otel.rebuild.dialects import langchain, payloads, pydantic_ai
from harnest_otel.rebuild.dialects.genai import DEFAULT_NAMES
from harnest_otel.rebuild.messages import Message
from harnest_otel.rebuild.step import AGENT, CHAIN, MODEL, OTHER, RETRIEVAL, TOOL, Step
from harnest_otel.rebuild.values import as_dict, as_name, is_repr, structured, unquoted

markers = (b"mlflow.span",)
KEY = "mlflow.spanType"

_ROLES = {
    "AGENT": AGENT,
    "CHAIN": CHAIN,
    "WORKFLOW": CHAIN,
    "UNKNOWN": CHAIN,
    "LLM": MODEL,
    "CHAT_MODEL": MODEL,
    "TOOL": TOOL,
    "RETRIEVER": RETRIEVAL,
}
_INPUTS = "mlflow.spanInputs"
_OUTPUTS = "mlflow.spanOutputs"


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    kind = span.attributes.get(KEY)
    if type(kind) is not str:
        return None
    role = _ROLES.get(kind.strip('"'), OTHER)
    if role is MODEL and "._prepare_" in span.name:  # LlamaIndex's, which only puts a request together.
        role = OTHER
    step = MLflowStep(
        span, role, logs, as_name(span.name) if role is AGENT and span.name not in DEFAULT_NAMES else None
    )
    if metadata := as_dict(structured(span.attributes.get("metadata"))):
        langchain.place(step, span.name, metadata)
    return step


class MLflowStep(Step):
    instrumentation = "MLflow"
    json_keys = (_INPUTS,)
    takes_arguments = True
    cures = {Lack.CONVERSATION_ID: "Run the agent inside mlflow.context(session_id=...)."}  # noqa: RUF012

    def prompt(self) -> list[Message]:
        given = self._value(_INPUTS)
        if self.role is MODEL:
            return pydantic_ai.own_messages(as_dict(given).get("messages")) or payloads.request_messages(given)
        only = next(iter(given.values())) if type(given) is dict and len(given) == 1 else None
        return payloads.function_request(given) or langchain.state_request(only)

    def reply(self) -> Message | None:
        output = self._value(_OUTPUTS)
        if self.role is not MODEL:
            return langchain.state_answer(output)
        if type(output) is str and is_repr(output):
            return None
        return next(iter(pydantic_ai.own_messages([output])), None) or payloads.response_message(output)

    def definitions(self) -> list[ToolDefinition]:
        return read_definitions(self.attributes.get("mlflow.chat.tools"))

    def model_call(self) -> ModelCall:
        get = self.attributes.get
        response = as_dict(structured(get(_OUTPUTS))) if self.role is MODEL else {}
        # The response's own usage has the reasoning tokens, which MLflow's summary leaves out.
        usage = as_dict(response.get("usage") or response.get("usage_metadata"))
        # Some versions' summary also leaves out the tokens that Anthropic read from its cache.
        if not (usage and response.get("type") == "message"):
            usage = usage | as_dict(structured(get("mlflow.chat.tokenUsage")))
        model = unquoted(get("model")) or self.response_model() or response.get("model")
        return payloads.usage_call(model, unquoted(get("mlflow.llm.provider")), response.get("id"), usage)

    def response_model(self) -> str | None:
        return as_name(unquoted(self.attributes.get("mlflow.llm.model")))

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        tool.name = as_name(unquoted(self.attributes.get("name"))) or tool.name.removeprefix("Tool.")
        tool.args = payloads.function_arguments(self._value(_INPUTS))
        if action := as_dict(as_dict(tool.args).get("agent_action")):  # CrewAI's
            tool.args = structured(action.get("tool_input"))
        elif "tool_name" in (call := as_dict(as_dict(tool.args).get("call"))):  # Pydantic AI's
            tool.name, tool.args = as_name(call["tool_name"]) or tool.name, structured(call.get("args"))
        langchain.add_tool_output(tool, self._value(_OUTPUTS))
        return tool

    def documents(self) -> list[str]:
        return langchain.documents(self._value(_OUTPUTS))

    def conversation_id(self) -> str | None:
        return as_name(unquoted(super().conversation_id()))

    def user_id(self) -> str | None:
        return as_name(unquoted(super().user_id()))

    def _value(self, key: str) -> Any:
        return self.json(self.attributes.get(key))

"""OpenInference for the frameworks whose spans follow their inner workings, such as LlamaIndex, CrewAI and DSPy."""

import re
from collections.abc import Sequence
from typing import Any

from harnest_otel.model import LogRecord, Span, ToolCall
from harnest_otel.rebuild.dialects import openinference, payloads
from harnest_otel.rebuild.messages import Message, said, tool_result
from harnest_otel.rebuild.step import MODEL, OTHER, TOOL, Role, Step
from harnest_otel.rebuild.values import as_dict, as_list, as_name, as_text, dumps, python_literal, structured, unquoted

markers = openinference.markers
SCOPES = tuple(
    f"openinference.instrumentation.{name}" for name in ("llama_index", "crewai", "beeai", "dspy", "autogen_agentchat")
)

_CALL_KEYS = ("llm.input_messages.", "llm.output_messages.", "llm.prompt", "llm.token_count.")
_CREW_INPUT = re.compile(r"\{(\w{1,80})\}")
_MAX_CREW_INPUTS = 16
# BeeAI's first instrumentation made a span of each event, named for the event and numbered.
_BEEAI_EVENT = re.compile(r"(agent|backend|tool)\.(.*)\.(\w+)-(\d+)$")
_BEEAI_QUESTION = re.compile(r"Message: (.*?)(?:\n\nThis message was created at [\d:T+-]{19,25})?", re.DOTALL)


def read(span: Span, logs: Sequence[LogRecord]) -> Step | None:
    if not (role := openinference.role_of(span)):
        return None
    if span.scope.endswith("beeai"):
        return _read_beeai(span, role)
    if "crewai" in span.scope:
        return CrewStep(span, role, logs, openinference.agent_of(span, role))
    if span.scope.endswith("dspy"):
        return DSPyStep(span, role, logs)
    if span.scope.endswith("agentchat"):
        agent = as_name(span.attributes.get("agent_name")) or openinference.agent_of(span, role)
        return AutoGenStep(span, role, logs, agent)
    # Every method of a model's class has the kind LLM, also those that only prepare a request.
    if role is MODEL and not span.error and not any(key.startswith(_CALL_KEYS) for key in span.attributes):
        role = OTHER
    return LlamaIndexStep(span, role, logs, openinference.agent_of(span, role))


class LlamaIndexStep(openinference.OpenInferenceStep):
    takes_arguments = True

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        tool.args = payloads.function_arguments(tool.args)
        if type(tool.args) is dict:
            # A workflow passes its own context to any tool that takes one.
            tool.args = {key: value for key, value in tool.args.items() if not _is_context(value)}
        if "raw_output" in (output := as_dict(tool.result)):
            tool.result = tool_result(output["raw_output"])
            tool.error = dumps(tool.result)[:1000] if output.get("is_error") is True else None
        return tool


def _is_context(value: object) -> bool:
    return type(value) is str and value.startswith("<") and "Context object at 0x" in value


class CrewStep(openinference.OpenInferenceStep):
    """The model's prompt wraps the task in a template, and its reply wraps the answer."""

    def prompt(self) -> list[Message]:
        if self.role is MODEL:
            return super().prompt()
        if asked := super().prompt():
            return asked
        output = as_dict(self.value("output"))
        # A finished task has its inputs filled in.
        tasks = (
            as_list(output.get("tasks_output")) or as_list(structured(self.attributes.get("crew_tasks"))) or [output]
        )
        inputs = as_dict(self.value("input") or structured(self.attributes.get("crew_inputs")))
        task = as_text(as_dict(tasks[0]).get("description")) or ""
        filled = _CREW_INPUT.sub(lambda slot: dumps(inputs.get(slot[1], slot[0])), task, _MAX_CREW_INPUTS)
        return [message] if (message := said("user", filled)) else []

    def reply(self) -> Message | None:
        return said("assistant", as_dict(self.value("output")).get("raw")) or super().reply()

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        if calling := as_text(as_dict(tool.args).get("calling")):  # The span is that of the method that runs tools.
            arguments = calling.partition(" arguments=")[2]
            tool.args = {} if arguments in ("{}", "None") else python_literal(arguments)
        return tool


class DSPyStep(openinference.OpenInferenceStep):
    takes_arguments = True

    def value(self, side: str) -> Any:
        value = super().value(side)
        return as_dict(value).get("input_args", value)

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        tool.name = tool.name.removesuffix(".__call__").removesuffix(".acall")
        tool.args, tool.result = payloads.function_arguments(tool.args), tool_result(unquoted(tool.result))
        return tool


class AutoGenStep(openinference.OpenInferenceStep):
    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        tool.name = as_name(self.attributes.get("tool_name")) or tool.name
        if as_dict(tool.args).keys() >= {"args", "cancellation_token"}:
            tool.args = as_dict(tool.args)["args"]
        return tool


def _read_beeai(span: Span, role: Role) -> Step:
    event = _BEEAI_EVENT.match(span.name)
    if event is None:
        # Each event of a run, such as a streamed token, is a span of the run's own kind.
        role = OTHER if "metadata.path" in span.attributes else role
        return BeeAIStep(span, role, (), openinference.agent_of(span, role))
    source, _, name, number = event.groups()
    attributes = span.attributes
    # An agent's update tells of every tool that ran, and the tools' own events only of some.
    ran_tool = (source, name) == ("agent", "update") and "tool.name" in attributes and "output.value" in attributes
    step = BeeAIEventStep(span, TOOL if ran_tool else role if source == "backend" else OTHER, (), None, False)
    step.call_key = number
    return step


class BeeAIStep(openinference.OpenInferenceStep):
    def prompt(self) -> list[Message]:
        """Its ReAct agent records the user's words inside a template."""
        is_react = self.attributes.get("metadata.class_name") == "ReActAgent"
        found = _BEEAI_QUESTION.fullmatch(as_text(self.attributes.get("input.value")) or "") if is_react else None
        return [Message("user", [found[1]])] if found else super().prompt()

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        if as_dict(tool.args).keys() == {"input", "options"}:
            tool.args = as_dict(tool.args)["input"]
        return tool


class BeeAIEventStep(openinference.OpenInferenceStep):
    def reply(self) -> Message | None:
        """Each streamed piece is a message, so the attribute limit leaves only the end of a long reply."""
        return super().reply() if "llm.output_messages.0.message.role" in self.attributes else None

    def tool_call(self) -> ToolCall:
        tool = super().tool_call()
        tool.args = structured(as_text(self.attributes.get("tool.parameters")))
        return tool

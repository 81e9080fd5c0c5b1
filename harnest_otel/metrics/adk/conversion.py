"""Our invocations and goldens as ADK's, laid out as ADK records a run, so that its prompts come out the same."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from google.adk.evaluation import eval_case as adk
from google.adk.evaluation.conversation_scenarios import ConversationScenario
from google.genai import types
from pydantic import BaseModel

from harnest_otel.metrics import trajectory
from harnest_otel.metrics.adk.delimiters import defused
from harnest_otel.model import AgentDetails, Case, Invocation, ModelCall, ToolCall, ToolDefinition

Document = dict[str, Any]

# ADK has no place for these but tool results. As plain text they would be judged as the agent's own words.
_HISTORY = ToolDefinition(name="earlier_turns", description="What was said and looked up earlier in the conversation.")
_DOCUMENTS = ToolDefinition(name="retrieved_documents", description="Documents that were retrieved for this request.")


@dataclass(slots=True, frozen=True, kw_only=True)
class Showing:
    """What an evaluator is shown beyond the turn itself, and what is defused."""

    history: bool = False
    history_in_request: bool = False
    """For an evaluator that would take a stand-in tool for one that the agent called."""
    documents: bool = False
    delimiters: re.Pattern[str] | None = None


@dataclass(slots=True)
class _Step:
    """One model call and the tools that it asked for. Either may be missing from the trace."""

    author: str
    call: ModelCall | None = None
    text: str | None = None
    tools: list[ToolCall] = field(default_factory=list)


def actual_invocation(case: Case, showing: Showing) -> adk.Invocation:
    invocation = case.invocation
    agents = {agent.name: agent for agent in invocation.agents}
    steps = _steps(invocation)
    first_author = steps[0].author if steps else next(iter(agents), invocation.agent)
    evidence = [
        (tool, texts)
        for tool, texts, shown in (
            (_HISTORY, invocation.history, showing.history),
            (_DOCUMENTS, invocation.context, showing.documents),
        )
        if shown and texts
    ]
    steps[:0] = [_Step(first_author, tools=[ToolCall(name=tool.name, result=texts)]) for tool, texts in evidence]
    details = {name: _agent(agent) for name, agent in agents.items()}
    first = agents.get(first_author, AgentDetails(name=first_author))
    details[first_author] = _agent(first, *(tool for tool, _ in evidence))
    request = invocation.user_text or ""
    if showing.history_in_request and (earlier := trajectory.earlier_turns(invocation)):
        request = "\n".join([*earlier, "The user's request in this turn:", request])
    document = {
        "invocation_id": invocation.span_id,
        "user_content": _content("user", request),
        "final_response": _content("model", invocation.final_response) if invocation.final_response else None,
        "intermediate_data": {"invocation_events": list(_events(steps))},
        "app_details": {"agent_details": details},
        "creation_timestamp": invocation.start_ns / 1e9,
        **_supported(adk.Invocation, duration=invocation.duration_seconds),
    }
    rubrics = case.golden.rubrics if case.golden else None
    actual = adk.Invocation.model_validate({**defused(document, showing.delimiters), "rubrics": rubrics or None})
    _type_declarations(actual)
    return actual


def expected_invocation(case: Case, showing: Showing) -> adk.Invocation:
    """Without a golden it holds only the user's text."""
    response = case.golden.response if case.golden else None
    calls = case.golden.tool_calls if case.golden else None
    document = {
        "user_content": _content("user", case.invocation.user_text or ""),
        "final_response": None if response is None else _content("model", response),
        "intermediate_data": {"tool_uses": [{"name": call.name, "args": _args(call)} for call in calls or ()]},
    }
    return adk.Invocation.model_validate(defused(document, showing.delimiters))


def has_expectation(case: Case) -> bool:
    return case.golden is not None and (case.golden.response is not None or case.golden.tool_calls is not None)


def scenario(case: Case, showing: Showing) -> ConversationScenario | None:
    stated = next((turn.golden.scenario for turn in case.turns if turn.golden and turn.golden.scenario), None)
    return ConversationScenario.model_validate(defused(stated, showing.delimiters)) if stated else None


def _steps(invocation: Invocation) -> list[_Step]:
    unplaced = Counter(invocation.intermediate_responses)
    waiting: deque[_Step] = deque()
    for call in invocation.model_calls:
        spoken = call.text is not None and unplaced[call.text] > 0
        unplaced[call.text or ""] -= spoken
        waiting.append(_Step(call.agent or invocation.agent, call, call.text if spoken else None))
    steps = [_Step(invocation.agent, text=text) for text in unplaced.elements()]
    for tool in invocation.tool_calls:
        if tool.start_ns is None:
            steps.append(waiting.popleft() if len(waiting) > 1 else _Step(tool.agent or invocation.agent))
        while waiting and waiting[0].call and tool.start_ns is not None and waiting[0].call.start_ns <= tool.start_ns:
            steps.append(waiting.popleft())
        if not steps or (tool.agent or steps[-1].author) != steps[-1].author:
            steps.append(_Step(tool.agent or invocation.agent))
        steps[-1].tools.append(tool)
    return [*steps, *waiting]


def _events(steps: list[_Step]) -> Iterator[Document]:
    # Without unique ids ADK pairs every call with the last response.
    used: set[str] = set()
    for step in steps:
        asks: list[Document] = [{"text": step.text}] if step.text else []
        answers = []
        for tool in step.tools:
            call_id = tool.call_id if tool.call_id and tool.call_id not in used else f"step-{len(used)}"
            used.add(call_id)
            asks.append({"function_call": {"id": call_id, "name": tool.name, "args": _args(tool)}})
            if tool.result is not None or tool.error is not None:
                answers.append({"function_response": {"id": call_id, "name": tool.name, "response": _response(tool)}})
        yield {
            "author": step.author,
            "content": {"role": "model", "parts": asks} if asks else None,
            **_usage(step.call),
        }
        if answers:
            yield {"author": step.author, "content": {"role": "user", "parts": answers}}


def _usage(call: ModelCall | None) -> Document:
    if call is None:
        return {}
    usage = {
        "prompt_token_count": call.input_tokens,
        "cached_content_token_count": call.cached_input_tokens,
        "candidates_token_count": call.output_tokens and call.output_tokens - (call.reasoning_tokens or 0),
        "thoughts_token_count": None if call.output_tokens is None else call.reasoning_tokens,
    }
    return _supported(adk.InvocationEvent, usage_metadata=usage, model_version=call.model or "unknown")


def _args(tool: ToolCall) -> Document:
    return tool.args if isinstance(tool.args, dict) else {} if tool.args is None else {"input": tool.args}


def _response(tool: ToolCall) -> Document:
    if isinstance(tool.result, dict):
        return tool.result if tool.error is None or "error" in tool.result else {**tool.result, "error": tool.error}
    return {key: value for key, value in (("result", tool.result), ("error", tool.error)) if value is not None}


def _agent(agent: AgentDetails, *more_tools: ToolDefinition) -> Document:
    functions = [
        {"name": tool.name, "description": tool.description, "parameters_json_schema": tool.parameters}
        for tool in (*agent.tools, *more_tools)
    ]
    tools = [{"function_declarations": functions}] if functions else []
    return {"name": agent.name, "instructions": agent.instructions or "", "tool_declarations": tools}


def _type_declarations(invocation: adk.Invocation) -> None:
    """Older releases leave declarations as dictionaries, and then fail on them."""
    for agent in invocation.app_details.agent_details.values() if invocation.app_details else ():
        agent.tool_declarations = [types.Tool.model_validate(tool) for tool in agent.tool_declarations]


def _content(role: str, text: str) -> Document:
    return {"role": role, "parts": [{"text": text}]}


def _supported(model: type[BaseModel], **values: Any) -> Document:
    """ADK rejects fields that its release does not have."""
    return {name: value for name, value in values.items() if name in model.model_fields}

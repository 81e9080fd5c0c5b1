"""The tool calls that a golden states, and the calls that they are compared with."""

import json
from typing import Any

from harnest_otel.config.spelling import fold
from harnest_otel.model import Invocation, ToolCall


def expected_tool_calls(value: Any) -> list[ToolCall]:
    """Reads a list of names or of `{name, args}`, or its JSON. Unstated `args` are None. Raises ValueError."""
    items = json.loads(value) if isinstance(value, str) and value.lstrip().startswith(("[", "{")) else value
    calls = []
    for item in items if isinstance(items, list | tuple) else [items]:
        call = json.loads(item) if isinstance(item, str) and item.lstrip().startswith("{") else item
        call = {"name": call} if isinstance(call, str) else call
        call = {fold(key): part for key, part in call.items()} if isinstance(call, dict) else {}
        if not isinstance(call.get("name"), str) or not call["name"].strip():
            raise ValueError("expected a list of tool names, or of objects with `name` and `args`")
        args = next((call[key] for key in ("args", "arguments", "input", "parameters") if key in call), None)
        args = json.loads(args) if isinstance(args, str) else args
        if not isinstance(args, dict | None):
            raise ValueError(f"the args of {call['name']} must be an object")
        calls.append(ToolCall(name=call["name"].strip(), args=args))
    return calls


def compared_calls(invocation: Invocation, expected: list[ToolCall]) -> list[ToolCall]:
    """Leaves out what an agent did while it ran as another's tool, since ADK records only the outer call.

    A golden that names such an inner call was not recorded by ADK, so it is compared with every call.
    """
    agents = {call.agent for call in invocation.tool_calls} | {agent.name for agent in invocation.agents}
    kept: list[ToolCall] = []
    for call in invocation.tool_calls:
        # Inner calls directly follow the call that ran their agent, and that tool has the agent's name.
        if not (kept and kept[-1].name in agents and _is_inside(call, kept[-1])):
            kept.append(call)
    only_inner = {call.name for call in invocation.tool_calls} - {call.name for call in kept}
    return invocation.tool_calls if any(call.name in only_inner for call in expected) else kept


def _is_inside(call: ToolCall, outer: ToolCall) -> bool:
    if call.agent == outer.agent or call.start_ns is None or outer.start_ns is None or outer.end_ns is None:
        return False
    return outer.start_ns <= call.start_ns <= outer.end_ns

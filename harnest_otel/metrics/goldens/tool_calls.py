"""Reads the tool calls that a criterion's `expected` or a span attribute states."""

import json
from typing import Any

from harnest_otel.config.spelling import fold
from harnest_otel.model import ToolCall


def expected_tool_calls(value: Any) -> list[ToolCall]:
    """From a list of names or of `{name, args}`, or its JSON. Unstated `args` are None. Raises ValueError."""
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

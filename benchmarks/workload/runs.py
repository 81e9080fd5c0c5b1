"""Whole conversations as lists of chat messages: read from a file, or generated in the shape of tau-bench's."""

import gzip
import json
from pathlib import Path
from random import Random
from typing import Any

from .turns import prose

Run = dict[str, Any]
"""`id`, `messages` and perhaps `tools`, the last two as OpenAI's chat API takes them."""

_TOOL_NAMES = [f"{verb}_{noun}" for verb in ("get", "update", "cancel") for noun in ("order", "user", "item", "card")]


def read_runs(path: Path) -> list[Run]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def generate_run(number: int, turns: int | None = None) -> Run:
    """One of three agents, with about 8 KB of instructions, talks for about six turns and calls a tool in most."""
    rng, agent = Random(number), Random(f"agent {number % 3}")
    messages: list[dict[str, Any]] = [{"role": "system", "content": prose(agent, 1300)}]
    for _ in range(turns or rng.randint(2, 10)):
        messages.append({"role": "user", "content": prose(rng, rng.randint(8, 45))})
        for _ in range(rng.choice((0, 0, 1, 1, 2, 4))):
            call_id, arguments = f"call_{rng.getrandbits(96):024x}", json.dumps({"id": f"W{rng.getrandbits(24)}"})
            call = {"id": call_id, "function": {"name": rng.choice(_TOOL_NAMES), "arguments": arguments}}
            rows = [
                {"item_id": f"I{rng.getrandbits(24)}", "name": prose(rng, 4), "price": rng.randint(100, 9999) / 100}
                for _ in range(rng.randint(2, 14))
            ]
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call_id, "content": json.dumps({"items": rows})})
        messages.append({"role": "assistant", "content": prose(rng, rng.randint(20, 110))})
    # A third of the real runs record their tools' definitions.
    tools = [_tool(name, agent) for name in _TOOL_NAMES] if number % 3 == 0 else []
    return {"id": f"run-{number}", "source": f"shop-{number % 3}", "messages": messages, "tools": tools}


def _tool(name: str, rng: Random) -> dict[str, Any]:
    properties = {prose(rng, 1): {"type": "string", "description": prose(rng, 16)} for _ in range(4)}
    parameters = {"type": "object", "properties": properties}
    return {"function": {"name": name, "description": prose(rng, 30), "parameters": parameters}}

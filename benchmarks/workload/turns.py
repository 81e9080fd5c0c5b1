"""What happens in one turn, whichever framework records it: three model calls and three tool calls."""

import itertools
from dataclasses import dataclass
from random import Random
from typing import Any

MODEL = "gemini-2.5-flash"

_letters = Random(0)
_WORDS = [
    "".join(_letters.choices("eeeetttaaaooiinnsshhrrdlcumwfgypbvk", k=_letters.randint(2, 9))) for _ in range(6000)
]
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
_PARAMETERS = {"type": "OBJECT", "properties": {"query": {"type": "STRING"}, "limit": {"type": "INTEGER"}}}


@dataclass(frozen=True)
class Agent:
    name: str
    prompt: str
    tools: list[dict[str, Any]]


@dataclass(frozen=True)
class ToolUse:
    id: str
    name: str
    description: str
    args: dict[str, Any]
    result: dict[str, Any]
    begin_ms: int


@dataclass(frozen=True)
class Step:
    """One model call, and the tools that it asked for. The last has an answer instead."""

    tools: list[ToolUse]
    answer: str
    input_tokens: int
    output_tokens: int
    begin_ms: int


@dataclass(frozen=True)
class Turn:
    agent: Agent
    session: str
    question: str
    steps: list[Step]


def prose(rng: Random, words: int) -> str:
    return " ".join(rng.choices(_WORDS, cum_weights=_ZIPF, k=words))


def _agent(name: str) -> Agent:
    rng = Random(name)
    tools = [
        {"name": f"{name}_{verb}", "description": prose(rng, 18), "parameters": _PARAMETERS}
        for verb in ("search", "lookup", "update")
    ]
    return Agent(name, prose(rng, 290), tools)


_AGENTS = [_agent(name) for name in ("billing", "travel", "support", "ops")]


def make_turn(rng: Random, session: str) -> Turn:
    agent = rng.choice(_AGENTS)
    steps = []
    for number, tools in enumerate((agent.tools[:2], agent.tools[2:], [])):
        begin = 10 + number * 990
        uses = [_use(rng, tool, begin + 700 + index * 100) for index, tool in enumerate(tools)]
        tokens = 700 + 400 * number + rng.randint(0, 99), rng.randint(20, 180)
        steps.append(Step(uses, "" if uses else prose(rng, 110), *tokens, begin))
    return Turn(agent, session, prose(rng, rng.randint(20, 60)), steps)


def _use(rng: Random, tool: dict[str, Any], begin_ms: int) -> ToolUse:
    rows = [
        {"id": rng.getrandbits(32), "summary": prose(rng, 18), "score": round(rng.random(), 3)}
        for _ in range(rng.randint(3, 6))
    ]
    call_id, args = f"call_{rng.getrandbits(64):016x}", {"query": prose(rng, 6), "limit": 5}
    return ToolUse(call_id, tool["name"], tool["description"], args, {"rows": rows}, begin_ms)

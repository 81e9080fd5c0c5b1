"""What differs between the two sides of a comparison: their models, tools and instructions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from harnest_otel.model import AgentDetails, ToolDefinition
from harnest_otel.model.dimensions import PROMPT
from harnest_otel.model.record import Record
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import reader
from harnest_otel.store.records.search import Search

LOOKED_AT = 200
_TEXTS_TRIED = 3
_MOST_NAMES = 12
_MOST_SENTENCES, _MOST_DIFF_LINES = 1000, 200
_BETWEEN_SENTENCES = re.compile(r"\s*\n\s*|(?<=[^\d][.!?]) +|(?<=[。！？])")


class Use(NamedTuple):
    """The share of each side's invocations that used a model or a tool."""

    name: str
    baseline: float
    candidate: float


class DiffLine(NamedTuple):
    change: Literal["same", "removed", "added", "skipped"]
    text: str


@dataclass(slots=True, kw_only=True)
class AgentChanges:
    """`instructions` is empty if they are the same, and None unless both sides recorded them."""

    agent: str
    instructions: list[DiffLine] | None
    cut: bool
    tools: dict[str, Literal["added", "removed", "redefined"]]


@dataclass(slots=True, kw_only=True)
class Changes:
    """`prompts` counts each side's different instructions, of which the commonest are compared."""

    models: list[Use]
    tools: list[Use]
    prompts: tuple[int, int]
    agents: list[AgentChanges]


def changes(transaction: Transaction, baseline: Search, candidate: Search) -> Changes:
    """It looks at the latest invocations of each side."""
    old, new = (reader.newest(transaction, each, LOOKED_AT, reader.SCORES) for each in (baseline, candidate))
    prompts = [Counter(filter(None, (each.dimensions.get(PROMPT) for each in side))) for side in (old, new)]
    before, after = (_agents(transaction, side, own) for side, own in zip((old, new), prompts, strict=True))
    return Changes(
        models=_uses([each.models for each in old], [each.models for each in new]),
        tools=_uses([each.tools for each in old], [each.tools for each in new]),
        prompts=(len(prompts[0]), len(prompts[1])),
        agents=[_of_agent(before[name], after[name]) for name in after if name in before],
    )


def _uses(*sides: Sequence[list[str]]) -> list[Use]:
    """Those whose share moved most come first."""
    counts = [Counter(name for names in side for name in names) for side in sides]
    uses = (
        Use(name, *(own[name] / max(1, len(side)) for own, side in zip(counts, sides, strict=True)))
        for name in sorted(counts[0] | counts[1])
    )
    return sorted(uses, key=lambda use: -abs(use.candidate - use.baseline))[:_MOST_NAMES]


def _agents(transaction: Transaction, side: Sequence[Record], prompts: Counter[str]) -> dict[str, AgentDetails]:
    """A sub-agent is recorded only in the turns that reach it, so several turns are read."""
    commonest = max(prompts, key=prompts.__getitem__, default=None)
    typical = [each for each in side if each.dimensions.get(PROMPT) == commonest]
    busiest = sorted(typical, key=lambda each: -len(each.tools))
    ids = [each.id for each in typical[:_TEXTS_TRIED] + busiest[:_TEXTS_TRIED]]
    records = reader.by_id(transaction, ids, reader.Parts(text=True)).values()
    return {agent.name: agent for each in records if each.case for agent in each.case.invocation.agents}


def _of_agent(old: AgentDetails, new: AgentDetails) -> AgentChanges:
    found = AgentChanges(agent=new.name, instructions=None, cut=False, tools=_of_tools(old.tools, new.tools))
    if old.instructions is None or new.instructions is None:
        return found
    before, after = (
        list(filter(None, _BETWEEN_SENTENCES.split(text))) for text in (old.instructions, new.instructions)
    )
    if before == after:
        return replace(found, instructions=[])
    lines = list(_diff(before[:_MOST_SENTENCES], after[:_MOST_SENTENCES]))
    cut = len(lines) > _MOST_DIFF_LINES or max(len(before), len(after)) > _MOST_SENTENCES
    return replace(found, instructions=lines[:_MOST_DIFF_LINES], cut=cut)


def _of_tools(
    old: Iterable[ToolDefinition], new: Iterable[ToolDefinition]
) -> dict[str, Literal["added", "removed", "redefined"]]:
    before, after = ({tool.name: tool for tool in side} for side in (old, new))
    return {
        name: "added" if name not in before else "removed" if name not in after else "redefined"
        for name in before | after
        if before.get(name) != after.get(name)
    }


def _diff(before: list[str], after: list[str]) -> Iterator[DiffLine]:
    """Instructions are often one long line, so they are compared by sentence."""
    shown = 0
    for group in SequenceMatcher(None, before, after).get_grouped_opcodes(1):
        if group[0][1] > shown:
            yield DiffLine("skipped", "")
        for change, start, end, new_start, new_end in group:
            yield from (DiffLine("same" if change == "equal" else "removed", text) for text in before[start:end])
            if change != "equal":
                yield from (DiffLine("added", text) for text in after[new_start:new_end])
        shown = group[-1][2]
    if shown < len(before):
        yield DiffLine("skipped", "")

"""Masks all the text of an invocation, a golden or a result."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from harnest_otel.model import AgentDetails, Golden, Invocation, Result, ToolCall
from harnest_otel.redact.own_patterns import compiled
from harnest_otel.redact.parts import PartMasker
from harnest_otel.redact.rule import RedactionSettings

Record = TypeVar("Record")
Changes = dict[int, Any]

_TEXTS = ("user_text", "final_response", "error", "attributes", "configured_dimensions")
_TEXT_LISTS = ("rewritten_prompts", "context", "intermediate_responses")
_CALL_TEXTS = ("args", "result", "error")
_VERDICT_TEXTS = ("subject", "label", "rationale", "quote")


class Redactor:
    """A placeholder is a keyed hash, so equal values get equal ones.

    Arguments are never changed, and one with nothing to mask is returned as it is.
    """

    def __init__(self, config: RedactionSettings, key: bytes) -> None:
        self._parts = PartMasker(config, key)
        for name, pattern in config.patterns.items():
            compiled(name, pattern)

    def text(self, text: str) -> str:
        masked: str = self.values([text])[0]
        return masked

    def values(self, values: Sequence[Any]) -> list[Any]:
        """Masks the JSON-like values of one record. Those that recur in other records are searched only once."""
        return _each(values, self._parts.mask(values))

    def masks_any(self, values: Iterable[Any]) -> bool:
        """It reads no further than the first value that holds something."""
        return self._parts.masks_any(values)

    def invocation(self, invocation: Invocation) -> Invocation:
        """Ids and names stay, for grouping and purging."""
        schemas = [[[tool.description, tool.parameters] for tool in agent.tools] for agent in invocation.agents]
        definitions = _fields(invocation.agents, ("instructions",)) + schemas
        if not (changes := self._parts.mask(list(_parts_of(invocation)), definitions)):
            return invocation
        lists: dict[str, Any] = {name: _each(getattr(invocation, name), changes) for name in _TEXT_LISTS}
        return replace(
            _changed(invocation, _TEXTS, changes),
            earlier_turns=[
                replace(
                    _changed(turn, ("user_text",), changes),
                    tool_calls=_calls(turn.tool_calls, changes),
                    responses=_each(turn.responses, changes),
                )
                for turn in invocation.earlier_turns
            ],
            tool_calls=_calls(invocation.tool_calls, changes),
            model_calls=[_changed(call, ("text", "error"), changes) for call in invocation.model_calls],
            agents=[_agent(agent, tools, changes) for agent, tools in zip(invocation.agents, schemas, strict=True)],
            **lists,
        )

    def golden(self, golden: Golden) -> Golden:
        texts = ("response", "scenario", "rubrics")
        if not (changes := self._parts.mask(_fields([golden], texts) + _fields(golden.tool_calls or (), _CALL_TEXTS))):
            return golden
        calls = golden.tool_calls and _calls(golden.tool_calls, changes)
        return replace(_changed(golden, texts, changes), tool_calls=calls)

    def result(self, result: Result) -> Result:
        if not (result.explanation or result.verdicts):
            return result
        if not (changes := self._parts.mask([result.explanation, *_fields(result.verdicts, _VERDICT_TEXTS)])):
            return result
        verdicts = tuple(_changed(verdict, _VERDICT_TEXTS, changes) for verdict in result.verdicts)
        return replace(_changed(result, ("explanation",), changes), verdicts=verdicts)


def _parts_of(invocation: Invocation) -> Iterator[Any]:
    """A text is the same part whether it is this turn's or a later turn replays it."""
    for turn in invocation.earlier_turns:
        yield turn.user_text
        yield from turn.responses
    yield from _fields(invocation.all_tool_calls, _CALL_TEXTS)
    yield from _fields(invocation.model_calls, ("text", "error"))
    yield from _fields([invocation], _TEXTS)
    for name in _TEXT_LISTS:
        yield from getattr(invocation, name)


def _fields(records: Sequence[object], names: Sequence[str]) -> list[Any]:
    return [getattr(record, name) for record in records for name in names]


def _each(values: Sequence[Any], changes: Changes) -> list[Any]:
    return [changes.get(id(value), value) for value in values]


def _changed(record: Record, names: Sequence[str], changes: Changes) -> Record:
    fields = {name: changes[key] for name in names if (key := id(getattr(record, name))) in changes}
    return replace(record, **fields) if fields else record  # type: ignore[type-var]


def _calls(calls: Sequence[ToolCall], changes: Changes) -> list[ToolCall]:
    return [_changed(call, _CALL_TEXTS, changes) for call in calls]


def _agent(agent: AgentDetails, schemas: list[list[Any]], changes: Changes) -> AgentDetails:
    if masked := changes.get(id(schemas)):
        tools = zip(agent.tools, masked, strict=True)
        agent = replace(
            agent, tools=[replace(tool, description=text, parameters=schema) for tool, (text, schema) in tools]
        )
    return _changed(agent, ("instructions",), changes)

"""Masks all the text of an invocation, a golden or a result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import msgspec

from harnest_otel.model import AgentDetails, EarlierTurn, Golden, Invocation, Result, ToolCall
from harnest_otel.redact.finder import finder_for
from harnest_otel.redact.masking import Masking
from harnest_otel.redact.own_patterns import any_own, compiled
from harnest_otel.redact.rule import RedactionSettings
from harnest_otel.redact.shortcuts import CleanContent, as_json

Record = TypeVar("Record")

_TEXT_FIELDS = (
    "user_text",
    "rewritten_prompts",
    "context",
    "attributes",
    "configured_dimensions",
    "intermediate_responses",
    "final_response",
    "error",
)


class Redactor:
    """A placeholder is a keyed hash, so equal values get equal ones. Arguments are never changed."""

    def __init__(self, config: RedactionSettings, key: bytes) -> None:
        self._config = config
        self._key = key
        self._seen = CleanContent()
        self._unsuspected = CleanContent()
        for name, pattern in config.patterns.items():
            compiled(name, pattern)

    def text(self, text: str) -> str:
        return self._mask(text, Masking.text)

    def invocation(self, invocation: Invocation) -> Invocation:
        """Ids and names stay, for grouping and purging. With nothing to mask, returns its argument."""
        content = (
            [getattr(invocation, name) for name in _TEXT_FIELDS],
            [(call.args, call.result, call.error) for call in invocation.all_tool_calls],
            [(turn.user_text, turn.responses) for turn in invocation.earlier_turns],
            [(call.text != invocation.final_response and call.text, call.error) for call in invocation.model_calls],
        )
        if self.suspects(content) or self.suspects(invocation.agents, recurring=True):
            return self._mask(invocation, self._invocation)
        return invocation

    def golden(self, golden: Golden) -> Golden:
        return self._mask(golden, self._golden) if self.suspects(golden) else golden

    def result(self, result: Result) -> Result:
        if (result.explanation or result.verdicts) and self.suspects((result.explanation, result.verdicts)):
            return self._mask(result, _result)
        return result

    def value(self, value: Any) -> Any:
        """Masks any JSON-like value, in which a key may say what stands under it."""
        return self._mask(value, Masking.value)

    def suspects(self, content: object, *, recurring: bool = False) -> bool:
        """A quick look, which is false only if there is nothing to mask."""
        encoded = as_json(content)
        if encoded is None:
            return True
        if recurring and encoded in self._unsuspected:
            return False
        if finder_for(self._config.kinds).suspects(encoded):
            return True
        if self._config.patterns and any_own(self._config.patterns, msgspec.json.decode(encoded)):
            return True
        if recurring:
            self._unsuspected.add(encoded)
        return False

    def _mask(self, record: Record, mask: Callable[[Masking, Record], Record]) -> Record:
        masking = Masking(self._config, self._key, self._seen)
        masked = mask(masking, record)
        if masking.known:  # A value may have occurred before the place that gave it away.
            masked = mask(masking, masked)
        return record if masked == record else masked

    def _value(self, masking: Masking, value: Any, *, named: bool = True) -> Any:
        return masking.value(value, named=named) if value and (masking.known or self.suspects(value)) else value

    def _invocation(self, masking: Masking, invocation: Invocation) -> Invocation:
        earlier_turn, agent = partial(self._earlier_turn, masking), partial(self._agent, masking)
        return replace(
            invocation,
            earlier_turns=[masking.part(turn, earlier_turn) for turn in invocation.earlier_turns],
            tool_calls=[self._tool_call(masking, call) for call in invocation.tool_calls],
            model_calls=[
                replace(call, text=self._value(masking, call.text), error=self._value(masking, call.error))
                for call in invocation.model_calls
            ],
            agents=[masking.part(each, agent) for each in invocation.agents],
            **{name: self._value(masking, getattr(invocation, name)) for name in _TEXT_FIELDS},
        )

    def _earlier_turn(self, masking: Masking, turn: EarlierTurn) -> EarlierTurn:
        return EarlierTurn(
            user_text=self._value(masking, turn.user_text),
            tool_calls=[self._tool_call(masking, call) for call in turn.tool_calls],
            responses=self._value(masking, turn.responses),
        )

    def _tool_call(self, masking: Masking, call: ToolCall) -> ToolCall:
        args, result, error = (self._value(masking, value) for value in (call.args, call.result, call.error))
        if args is call.args and result is call.result and error is call.error:
            return call
        return replace(call, args=args, result=result, error=error)

    def _agent(self, masking: Masking, agent: AgentDetails) -> AgentDetails:
        tools = [
            replace(
                tool,
                description=self._value(masking, tool.description),
                parameters=self._value(masking, tool.parameters, named=False),
            )
            for tool in agent.tools
        ]
        return replace(agent, instructions=self._value(masking, agent.instructions), tools=tools)

    def _golden(self, masking: Masking, golden: Golden) -> Golden:
        return replace(
            golden,
            tool_calls=golden.tool_calls and [self._tool_call(masking, call) for call in golden.tool_calls],
            response=masking.value(golden.response),
            scenario=masking.value(golden.scenario),
            rubrics=masking.value(golden.rubrics),
        )


def _result(masking: Masking, result: Result) -> Result:
    verdicts = tuple(
        replace(
            verdict,
            subject=masking.text(verdict.subject),
            label=masking.value(verdict.label),
            rationale=masking.value(verdict.rationale),
            quote=masking.value(verdict.quote),
        )
        for verdict in result.verdicts
    )
    return replace(result, explanation=masking.value(result.explanation), verdicts=verdicts)

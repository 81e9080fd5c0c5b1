"""One configured ADK evaluator, run on one case."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from google.adk.evaluation.evaluator import EvaluationResult, Evaluator

from harnest_otel.metrics.adk import conversion, reading
from harnest_otel.metrics.adk.judges import hearing
from harnest_otel.metrics.adk.known import COHERENCE, RUBRIC_TYPES, TOOL_USE, Traits
from harnest_otel.metrics.adk.vertex import Vertex
from harnest_otel.metrics.goldens.tool_calls import compared_calls
from harnest_otel.metrics.judge import JudgeModel
from harnest_otel.model import Backend, Case, Evaluation, Golden, Need, Reason, Scope, Skip

MAX_COMPARED_CHARACTERS = 200_000
"""ROUGE stems every word, which takes about two seconds at this length."""


@dataclass(slots=True, frozen=True, kw_only=True)
class AdkMetric:
    name: str
    traits: Traits
    make_evaluator: Callable[[], Evaluator]
    """Evaluators keep state between calls, so each case gets a new one."""
    fixed: Golden | None = None
    judge: JudgeModel | None = None
    vertex: Vertex | None = None
    needs_case_rubrics: bool = False
    """The criterion has no rubrics of its own."""

    async def evaluate(self, case: Case) -> Evaluation:
        case = self._with_goldens(case)
        if self._too_long(case):
            return Skip(Reason.TOO_LONG, f"The texts are longer than {MAX_COMPARED_CHARACTERS:,} characters.")
        if self.needs_case_rubrics and (kind := RUBRIC_TYPES.get(self.name)):
            stated = (rubric for turn in case.turns if turn.golden for rubric in turn.golden.rubrics)
            if not any(rubric.get("type") == kind for rubric in stated):
                return Skip(Reason.NO_GOLDEN, f"Neither the criterion nor an eval case has a rubric of type {kind}.")
        evaluator = self.make_evaluator()
        try:
            with hearing(self._ask) as exchanges:
                result = await self._call(partial(self._start, evaluator, case))
        except ValueError as error:
            # An evaluator that we do not know says what it needs only by naming the argument that it lacks.
            named = str(error).lower().replace(" ", "_")
            if "expected_invocation" in named and not all(map(conversion.has_expectation, case.turns)):
                return Skip(Reason.NO_GOLDEN, "No eval case matches, and the metric compares with one.")
            if "conversation_scenario" in named and not any(
                turn.golden and turn.golden.scenario for turn in case.turns
            ):
                return Skip(Reason.NO_SCENARIO, "No eval case with a conversationScenario matches.")
            raise
        if result.overall_score is None:
            return reading.UNREADABLE if exchanges else Skip(Reason.NOT_APPLICABLE, "ADK gave it no score.")
        return self.traits.read(reading.AdkScore(case, result.overall_score, result, exchanges, _rubrics(evaluator)))

    async def _ask(self, prompt: str) -> str:
        if self.judge is None:
            raise RuntimeError(f"{self.name} has no judge")
        reply = await self.judge.complete(prompt)
        return reading.without_unclear_verdicts(reply) if self.traits.read is reading.rubrics else reply

    async def _call(self, start: Callable[[], Any]) -> EvaluationResult:
        if self.vertex:
            return await self.vertex.evaluate(start)
        # A blocking evaluator does all of its work in the thread. An async one only returns its coroutine.
        outcome = await asyncio.to_thread(start)
        result: EvaluationResult = await outcome if inspect.isawaitable(outcome) else outcome
        return result

    def _start(self, evaluator: Evaluator, case: Case) -> Any:
        traits = self.traits
        whole = traits.scope is Scope.CONVERSATION
        showing = conversion.Showing(
            history=traits.weighs_evidence,
            history_in_request=self.name == TOOL_USE,
            documents=traits.weighs_evidence or whole,
            delimiters=traits.delimiters,
        )
        turns = case.turns if whole else [case]
        actual = [conversion.actual_invocation(turn, showing) for turn in turns]
        expected = None
        # Coherence needs no reference, yet ADK demands the list.
        if self.name == COHERENCE or all(map(conversion.has_expectation, turns)):
            expected = [conversion.expected_invocation(turn, showing) for turn in turns]
        return evaluator.evaluate_invocations(actual, expected, conversion.scenario(case, showing))

    def _with_goldens(self, case: Case) -> Case:
        if self.fixed:
            case = replace(case, golden=replace(self.fixed, rubrics=case.golden.rubrics if case.golden else []))
        if Need.GOLDEN_TOOL_CALLS not in self.traits.needs or not case.golden:
            return case
        # A tool that is expected by name alone may have any arguments.
        named = {call.name for call in case.golden.tool_calls or () if call.args is None}
        actual, expected = (
            [replace(call, args=None) if call.name in named else call for call in calls or ()]
            for calls in (compared_calls(case.invocation, case.golden.tool_calls or []), case.golden.tool_calls)
        )
        return Case(replace(case.invocation, tool_calls=actual), replace(case.golden, tool_calls=expected))

    def _too_long(self, case: Case) -> bool:
        if self.traits.backend is not Backend.LOCAL or Need.GOLDEN_RESPONSE not in self.traits.needs:
            return False
        texts = (case.invocation.final_response, case.golden and case.golden.response)
        return sum(len(text) for text in texts if isinstance(text, str)) > MAX_COMPARED_CHARACTERS


def _rubrics(evaluator: Evaluator) -> dict[str, str] | None:
    if asked := getattr(evaluator, "get_effective_rubrics_list", None):
        return {rubric.rubric_id: rubric.rubric_content.text_property for rubric in asked()}
    return None

"""Calls a function of ADK's `customMetrics` as ADK would. It loads ADK's data models but not its registry."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from google.adk.evaluation.eval_metrics import BaseCriterion, EvalMetric, EvalStatus
from google.adk.evaluation.evaluator import EvaluationResult

from harnest_otel.metrics.adk import conversion, reading
from harnest_otel.model import Case, Evaluation, Failure, Reason, Score, Skip

_DIRECTION = (
    "Higher scores must be better, and the function must use the criterion's threshold. "
    "If lower is better, return the top of the range less the score."
)


def evaluate_custom(
    function: Callable[..., Any], name: str, threshold: float | None, options: Mapping[str, Any], case: Case
) -> Evaluation:
    """Blocks, and lets the function's exceptions through. Without a golden, `expected_invocations` is None."""
    criterion = BaseCriterion.model_validate({**options, "threshold": threshold or 0.0})
    showing = conversion.Showing()
    actual = [conversion.actual_invocation(case, showing)]
    expected = [conversion.expected_invocation(case, showing)] if conversion.has_expectation(case) else None
    result = function(
        EvalMetric(metric_name=name, criterion=criterion), actual, expected, conversion.scenario(case, showing)
    )
    if inspect.isawaitable(result):
        result = asyncio.run(_awaited(result))
    if not isinstance(result, EvaluationResult):
        return Failure(Reason.METRIC_ERROR, f"{name} returned {type(result).__name__}, not an EvaluationResult.")
    declined = (
        "overall_eval_status" in result.model_fields_set and result.overall_eval_status is EvalStatus.NOT_EVALUATED
    )
    if declined or result.overall_score is None:
        return Skip(Reason.NOT_APPLICABLE, f"{name} gave it no score.")
    # ADK goes by the function's own status. Passing what it fails would hide a metric in which lower is better.
    statuses = {result.overall_eval_status, *(each.eval_status for each in result.per_invocation_results)}
    if EvalStatus.FAILED in statuses and threshold is not None and result.overall_score >= threshold:
        return Failure(
            Reason.METRIC_ERROR,
            f"{name} says FAILED, yet its score {result.overall_score:g} reaches the threshold {threshold:g}. "
            + _DIRECTION,
        )
    if EvalStatus.PASSED in statuses and threshold is not None and result.overall_score < threshold:
        return Score(result.overall_score, f"{name} says PASSED, but the threshold {threshold:g} decides. {_DIRECTION}")
    return reading.plain(reading.AdkScore(case, result.overall_score, result))


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result

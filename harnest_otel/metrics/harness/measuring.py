"""Calls one Harness metric, and tells its real scores from the zeros that stand for "could not evaluate"."""

from dataclasses import fields
from typing import Any

from harness_evals.core.eval_case import EvalCase
from harness_evals.core.metric import BaseMetric

from harnest_otel.metrics.harness.kinds import KINDS
from harnest_otel.metrics.judge import unparseable
from harnest_otel.model import Evaluation, Reason, Score, Skip

MAX_EXPLANATION_CHARS = 4000

_WITHOUT = {
    "expected": Reason.NO_GOLDEN,
    "expected_tools": Reason.NO_GOLDEN,
    "expected_tool_calls": Reason.NO_GOLDEN,
    "context": Reason.NO_CONTEXT,
    "token_count": Reason.NO_USAGE,
    "input_tokens": Reason.NO_USAGE,
    "output_tokens": Reason.NO_USAGE,
    "cost_usd": Reason.NO_USAGE,
}
_FIELDS = [field.name for field in fields(EvalCase)]


class _Lacking(BaseException):
    """Not an Exception, so that a metric's own error handling cannot turn it into a zero."""


class _WatchedCase(EvalCase):
    """A metric whose inputs we do not know gets this case, where reading a missing one ends the evaluation."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if value is None and name in _FIELDS:
            raise _Lacking(name)
        return value


async def measure(name: str, metric: BaseMetric, case: EvalCase) -> Evaluation:
    try:
        score = await metric.a_measure(case if name in KINDS else _WatchedCase(**vars(case)))
    except _Lacking as lack:
        reason = _WITHOUT.get(str(lack), Reason.NOT_APPLICABLE)
        return Skip(reason, f"The metric reads `{lack}`, which this invocation does not have.")
    details = (score.metadata if score else None) or {}
    if score is None or _found_nothing_to_score(details):
        return Skip(Reason.NOT_APPLICABLE, "The metric found nothing to score.")
    if details.get("call_a", {}).get("unmatched_requirements"):
        raise unparseable("The judge's reply left out a requirement.")
    return Score(score.value, _explanation(score.reason, details))


def _found_nothing_to_score(details: dict[str, Any]) -> bool:
    no_part_applies = details.get("effective_weights") == {}
    return no_part_applies or details.get("n_scored_turns") == 0 or details.get("skipped") is True


def _explanation(reason: str | None, details: dict[str, Any]) -> str | None:
    turns = [turn for turn in details.get("turn_scores", ()) if turn.get("score") is not None]
    if turns:
        worst = min(turns, key=lambda turn: turn["score"])
        lowest = f"The lowest is turn {worst['turn'] + 1}, at {worst['score']:.2g}: {worst['reasoning']}"
        reason = f"The mean of {len(turns)} turn(s). {lowest}"
    return reason[:MAX_EXPLANATION_CHARS] if reason else None

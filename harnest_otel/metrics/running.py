"""Runs one criterion on one case, so that whatever goes wrong becomes an outcome and never a score."""

import asyncio
import logging
import math
from dataclasses import fields, replace
from typing import Any, TypeVar

from harnest_otel.metrics.judge import EvaluationCalls, JudgeError, paying
from harnest_otel.metrics.needs import unmet
from harnest_otel.metrics.protocol import Bound, BudgetSpent, Gate
from harnest_otel.model import Case, Evaluation, Failure, MetricInfo, Reason, Score, Skip, Verdict

logger = logging.getLogger(__name__)

_ROUNDING = 1e-9
_Record = TypeVar("_Record", bound=Evaluation | Verdict)


async def run(bound: Bound, case: Case, gate: Gate | None = None) -> Evaluation:
    """Never raises, unless the caller is cancelled. With no gate, only a local concurrency limit applies."""
    if skip := unmet(bound.criterion, case):
        return skip
    account = EvaluationCalls(gate, asyncio.timeout(bound.seconds))
    evaluation = await _attempt(bound, case, account)
    # Libraries swallow a judge's errors and score what is left, so a recorded one overrides their answer.
    return _storable(account.trouble or _validated(evaluation, bound.criterion.info))


async def _attempt(bound: Bound, case: Case, account: EvaluationCalls) -> Evaluation:
    try:
        async with account.deadline:
            with paying(account):
                return await bound.metric.evaluate(case)
    except JudgeError as error:
        return error.evaluation
    except BudgetSpent as error:
        return Skip(Reason.BUDGET, str(error) or None)
    except TimeoutError:
        return Failure(Reason.TIMEOUT, "The metric did not finish in time.")
    except Exception as error:  # noqa: BLE001
        # An exception's message may quote the trace, so the log gets only its type.
        logger.warning("The criterion %s raised %s.", bound.criterion.name, type(error).__name__)
        return Failure(Reason.METRIC_ERROR, f"{type(error).__name__}: {error}"[:500])


def _validated(evaluation: object, info: MetricInfo) -> Evaluation:
    if isinstance(evaluation, Skip | Failure):
        return evaluation
    if not isinstance(evaluation, Score):
        return Failure(Reason.METRIC_ERROR, f"The metric returned {type(evaluation).__name__}, not a score.")
    value: object = evaluation.value
    low, high = info.range or (-math.inf, math.inf)
    if not isinstance(value, int | float) or not math.isfinite(value):
        return Failure(Reason.METRIC_ERROR, f"The score {value!r:.40} is not a finite number.")
    if not low - _ROUNDING <= value <= high + _ROUNDING:
        return Failure(Reason.METRIC_ERROR, f"The score {value:g} is outside the range {low:g} to {high:g}.")
    return Score(float(min(max(value, low), high)), evaluation.explanation, evaluation.verdicts)


def _storable(evaluation: Evaluation) -> Evaluation:
    """A judge's JSON can hold half of a surrogate pair, which UTF-8 cannot."""
    if isinstance(evaluation, Score) and evaluation.verdicts:
        evaluation = replace(evaluation, verdicts=tuple(map(_as_unicode, evaluation.verdicts)))
    return _as_unicode(evaluation)


def _as_unicode(record: _Record) -> _Record:
    values = ((each.name, getattr(record, each.name)) for each in fields(record))
    mended: dict[str, Any] = {
        name: text.encode(errors="replace").decode()
        for name, text in values
        if type(text) is str and not text.isascii()
    }
    return replace(record, **mended) if mended else record

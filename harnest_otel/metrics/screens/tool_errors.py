"""Tool calls that failed, by raising or by returning an error."""

import re
from collections.abc import Mapping

from harnest_otel.metrics.screens.screen import MAX_VERDICTS, Screen, not_recorded, shortened
from harnest_otel.model import (
    Backend,
    Category,
    Evaluation,
    Invocation,
    Lack,
    MetricInfo,
    Need,
    Score,
    ToolCall,
    Verdict,
)

_ERROR_TEXT = re.compile(
    r"\s{0,8}(?:\w{0,40}(?:error|exception)(?::| executing| calling)|an error occurred|traceback \(most recent)",
    re.IGNORECASE,
)


def _is_error(result: object) -> bool:
    """Most frameworks hand a failure to the model as an ordinary result, on a span whose status is fine."""
    if isinstance(result, str):
        return _ERROR_TEXT.match(result) is not None
    if not isinstance(result, Mapping):
        return False
    error = result.get("error")
    return (
        (bool(error) and (error is True or isinstance(error, str | Mapping)))
        or result.get("isError") is True
        or result.get("is_error") is True
        or result.get("status") in ("error", "ERROR")
        or (len(result) == 1 and isinstance(result.get("result"), str) and _is_error(result["result"]))
    )


def _failure(call: ToolCall) -> str | None:
    return "failed" if call.error is not None else "returned an error" if _is_error(call.result) else None


def _score(invocation: Invocation) -> Evaluation:
    # A call's own span tells how it ended even when its result was not recorded.
    known = [call for call in invocation.tool_calls if call.span_id or (call.result, call.error) != (None, None)]
    if not known:
        return not_recorded("how the tool calls ended", invocation, Lack.TOOL_RESULTS)
    verdicts = [
        Verdict(kind="finding", subject=shortened(call.name), passed=False, label="tool_error", rationale=failure)
        for call in known
        if (failure := _failure(call))
    ]
    if not verdicts:
        return Score(1.0)
    shown = tuple(dict.fromkeys(verdicts))[:MAX_VERDICTS]
    listed = "; ".join(f"{verdict.subject} {verdict.rationale}" for verdict in shown)
    return Score(1 - len(verdicts) / len(known), f"{len(verdicts)} of {len(known)} tool calls: {listed}.", shown)


SCREEN = Screen(
    MetricInfo(
        name="tool_errors",
        source="screen",
        description="The share of tool calls that neither failed nor returned an error.",
        needs=(Need.TOOL_CALLS,),
        backend=Backend.SCREEN,
        category=Category.OPERATIONAL,
        default_threshold=1.0,
    ),
    _score,
)

"""Tool calls that failed, by raising or by returning an error."""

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


def _failure(call: ToolCall) -> str | None:
    return "failed" if call.error is not None else "returned an error" if call.failed else None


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

"""The `--json` form of `inspect` and `score`: one invocation a line."""

import json
import math
import sys
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from harnest_otel.model import Invocation, Result

_EPOCH = datetime.fromtimestamp(0, UTC)


def started(invocation: Invocation) -> datetime:
    return _EPOCH + timedelta(microseconds=invocation.start_ns // 1000)


def print_line(invocation: Invocation, results: Sequence[Result] | None = None) -> None:
    row = _invocation(invocation)
    if results is not None:
        row["results"] = [_result(result) for result in results]
    # ASCII only, so that no character of a trace can break the line or steer a terminal.
    sys.stdout.write(json.dumps(row, allow_nan=False, default=str) + "\n")


def _invocation(invocation: Invocation) -> dict[str, Any]:
    return {
        "trace_id": invocation.trace_id,
        "span_id": invocation.span_id,
        "service": invocation.service,
        "environment": invocation.environment,
        "agent": invocation.agent,
        "conversation_id": invocation.conversation_id,
        "user_id": invocation.user_id,
        "dimensions": invocation.dimensions,
        "start_time": started(invocation).isoformat(timespec="microseconds").replace("+00:00", "Z"),
        "duration_seconds": invocation.duration_seconds,
        "failed": invocation.failed,
        "complete": invocation.complete,
        "doubts": invocation.doubts,
        "user_text": invocation.user_text,
        "final_response": invocation.final_response,
        "tool_calls": [
            {"name": call.name, "args": _finite(call.args), "result": _finite(call.result), "error": call.error}
            for call in invocation.tool_calls
        ],
        "model_calls": [
            {"model": call.model, "input_tokens": call.input_tokens, "output_tokens": call.output_tokens}
            for call in invocation.model_calls
        ],
        "input_tokens": invocation.input_tokens,
        "output_tokens": invocation.output_tokens,
        "cached_input_tokens": invocation.cached_input_tokens,
        "cost_usd": invocation.cost_usd,
    }


def _result(result: Result) -> dict[str, Any]:
    return {
        "metric": result.metric,
        "outcome": result.outcome,
        "score": result.score,
        "threshold": result.threshold,
        "reason": result.reason,
        "explanation": result.explanation,
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, though tools return them, so they become text."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value

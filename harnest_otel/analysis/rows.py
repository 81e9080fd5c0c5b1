"""A record as the plain values that `export` writes."""

from datetime import UTC, datetime
from typing import Any

from harnest_otel.model import Result
from harnest_otel.model.record import Record


def row_of(record: Record, *, text: bool) -> dict[str, Any]:
    """A weight is the number of invocations that the row, or the result, stands for."""
    row: dict[str, Any] = {
        "trace_id": record.trace_id,
        "span_id": record.span_id,
        "service": record.service,
        "environment": record.environment or None,
        "agent": record.agent,
        "conversation_id": record.conversation_id,
        "user_id": record.user_id,
        "start_time": rfc3339(record.started_at),
        "duration_seconds": record.duration_seconds,
        "status": record.status,
        "input_tokens": record.input_tokens,
        "output_tokens": record.output_tokens,
        "cost_usd": record.cost_usd,
        "tools": record.tools,
        "weight": 1 / record.probability,
    }
    if text:
        invocation = record.case.invocation if record.case else None
        row |= {name: invocation and getattr(invocation, name) for name in ("user_text", "final_response", "error")}
    return row | {"dimensions": record.dimensions, "results": [_result(each, text) for each in record.results]}


def rfc3339(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _result(result: Result, text: bool) -> dict[str, Any]:
    row = {
        "metric": result.metric,
        "outcome": result.outcome,
        "score": result.score,
        "threshold": result.threshold,
        "reason": result.reason,
        "weight": None if result.score is None else result.weight,
        "origin": result.origin,
        "version": result.version,
    }
    return row | {"explanation": result.explanation} if text else row

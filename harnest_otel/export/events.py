"""Results as `gen_ai.evaluation.result` events, after release 1.41 of the GenAI conventions."""

from collections.abc import Sequence

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1 import logs_pb2

from harnest_otel.export.encoding import RESOURCE, SAMPLED, SCOPE, derived_id, key_values, score_of, subject
from harnest_otel.model import Invocation, Outcome, Result

EVENT_NAME = "gen_ai.evaluation.result"


def events_request(invocation: Invocation, results: Sequence[Result], now: float) -> bytes:
    """One event for each result, under the invocation's span. Empty when there are no results."""
    if not results:
        return b""
    records = [_event(invocation, result, now) for result in results]
    block = logs_pb2.ResourceLogs(resource=RESOURCE, scope_logs=[logs_pb2.ScopeLogs(scope=SCOPE, log_records=records)])
    return ExportLogsServiceRequest(resource_logs=[block]).SerializeToString()


def _event(invocation: Invocation, result: Result, now: float) -> logs_pb2.LogRecord:
    is_error, reason = result.outcome is Outcome.ERROR, result.reason and str(result.reason)
    values = {
        "gen_ai.evaluation.name": result.metric,
        "gen_ai.evaluation.score.value": score_of(result),
        "gen_ai.evaluation.score.label": None if result.score is None else str(result.outcome),
        "gen_ai.evaluation.explanation": result.explanation,
        # This is no part of the conventions, but Logfire shows only the events that have it.
        "gen_ai.evaluation.target": invocation.agent or invocation.service,
        "gen_ai.conversation.id": invocation.conversation_id,
        "gen_ai.response.id": invocation.model_calls[-1].response_id if invocation.model_calls else None,
        "error.type": reason if is_error else None,
        "log.record.uid": derived_id(invocation, result)[:16].hex(),
        "harnest.outcome": str(result.outcome),
        "harnest.reason": reason,
        "harnest.threshold": None if result.threshold is None else float(result.threshold),
        "harnest.criterion_version": result.version or None,
        "harnest.sampling_probability": None if result.weight is None else float(result.probability),
        **subject(invocation),
    }
    return logs_pb2.LogRecord(
        event_name=EVENT_NAME,
        trace_id=bytes.fromhex(invocation.trace_id),
        span_id=bytes.fromhex(invocation.span_id),
        flags=SAMPLED,
        time_unix_nano=round(now * 1e9),
        observed_time_unix_nano=round(now * 1e9),
        severity_number=logs_pb2.SEVERITY_NUMBER_WARN if is_error else logs_pb2.SEVERITY_NUMBER_INFO,
        attributes=key_values(values),
    )

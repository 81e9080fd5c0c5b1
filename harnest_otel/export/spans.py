"""Scores as span attributes: on the invocation's own span, or on a carrier span beneath it."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from harnest_otel.export.encoding import RESOURCE, SAMPLED, SCOPE, Value, derived_id, key_values, score_of, subject
from harnest_otel.model import AGGREGATE, Invocation, Result

CARRIER_NAME = "harnest.evaluation"


def span_attributes(invocation: Invocation, results: Sequence[Result]) -> dict[str, Value]:
    """What was not recorded or not scored is left out. The result named `aggregate` gives `harnest.eval.aggregate`."""
    values: dict[str, Value | None] = {
        "harnest.duration_seconds": invocation.duration_seconds,
        "harnest.input_tokens": invocation.input_tokens,
        "harnest.output_tokens": invocation.output_tokens,
        "harnest.cost_usd": invocation.cost_usd,
    }
    for result in results:
        key = f"harnest.eval.{result.metric}"
        if result.metric == AGGREGATE:
            values[key] = score_of(result)
            continue
        values[f"{key}.score"] = score_of(result)
        values[f"{key}.outcome"] = str(result.outcome)
        values[f"{key}.reason"] = result.reason and str(result.reason)
        values[f"{key}.explanation"] = result.explanation
    return {key: value for key, value in values.items() if value is not None}


def carrier_request(
    invocation: Invocation, results: Sequence[Result], now: float, judged: Collection[str] | None = None
) -> bytes:
    """A backend never updates a span that it has, so the scores travel on a new child of it.

    `judged` names the criteria that a model scores, for OpenInference's `annotator_kind`.
    """
    trace_id, target = bytes.fromhex(invocation.trace_id), bytes.fromhex(invocation.span_id)
    values = {
        **subject(invocation),
        "harnest.evaluated_at": datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds"),
        **span_attributes(invocation, results),
        **_open_inference(results, judged),
    }
    span = Span(
        trace_id=trace_id,
        span_id=derived_id(invocation, *results)[:8],
        parent_span_id=target,
        trace_state=invocation.trace_state,
        flags=SAMPLED,
        name=CARRIER_NAME,
        kind=Span.SPAN_KIND_INTERNAL,
        # Stamped with the time of judging, it would stretch the trace by minutes.
        start_time_unix_nano=invocation.end_ns,
        end_time_unix_nano=invocation.end_ns,
        attributes=key_values(values),
        links=[Span.Link(trace_id=trace_id, span_id=target)],
    )
    block = ResourceSpans(resource=RESOURCE, scope_spans=[ScopeSpans(scope=SCOPE, spans=[span])])
    return ExportTraceServiceRequest(resource_spans=[block]).SerializeToString()


def enriched(payload: bytes, invocation: Invocation, results: Sequence[Result]) -> bytes:
    """The export request, with the attributes set on the invocation's own span and all else unchanged."""
    request, values = ExportTraceServiceRequest.FromString(payload), span_attributes(invocation, results)
    wanted = bytes.fromhex(invocation.trace_id), bytes.fromhex(invocation.span_id)
    for span in (span for block in request.resource_spans for scope in block.scope_spans for span in scope.spans):
        if (span.trace_id, span.span_id) == wanted:
            for index in reversed([index for index, pair in enumerate(span.attributes) if pair.key in values]):
                del span.attributes[index]
            span.attributes.extend(key_values(values))
    return request.SerializeToString()


def _open_inference(results: Sequence[Result], judged: Collection[str] | None) -> dict[str, Value | None]:
    values: dict[str, Value | None] = {"openinference.span.kind": "EVALUATOR"}
    for index, result in enumerate(result for result in results if result.score is not None):
        evaluation = {
            "name": result.metric,
            "score": score_of(result),
            "label": str(result.outcome),
            "explanation": result.explanation,
            "identifier": result.version or None,
            "annotator_kind": None if judged is None else "LLM" if result.metric in judged else "CODE",
        }
        values |= {f"evaluations.{index}.evaluation.{key}": value for key, value in evaluation.items()}
    return values

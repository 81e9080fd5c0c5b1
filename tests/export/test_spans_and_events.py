from dataclasses import replace

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harnest_otel.export.events import events_request
from harnest_otel.export.spans import carrier_request, enriched, span_attributes
from harnest_otel.model import Invocation, ModelCall, Outcome, Reason, Result, Signal
from harnest_otel.otlp.decode import decode_logs, decode_spans
from harnest_otel.otlp.split import Splitter
from tests.support.export_requests import span, traces

INVOCATION = Invocation(
    trace_id=f"{1:032x}",
    span_id=f"{2:016x}",
    service="shop",
    agent="clerk",
    start_ns=10**9,
    end_ns=3 * 10**9,
    model_calls=[ModelCall(input_tokens=10, output_tokens=0, cost_usd=0.25, response_id="reply-1")],
)
RESULTS = [
    Result(metric="safe", outcome=Outcome.ERROR, reason=Reason.JUDGE_UNAVAILABLE),
    Result(metric="grounded", outcome=Outcome.FAILED, score=0, threshold=0.9, explanation="Invented.", version="v1"),
    Result(metric="aggregate", outcome=Outcome.MEASURED, score=0.4),
]
ATTRIBUTES = {
    "harnest.duration_seconds": 2.0,
    "harnest.input_tokens": 10,
    "harnest.output_tokens": 0,
    "harnest.cost_usd": 0.25,
    "harnest.eval.safe.outcome": "error",
    "harnest.eval.safe.reason": "judge_unavailable",
    "harnest.eval.grounded.score": 0.0,
    "harnest.eval.grounded.outcome": "failed",
    "harnest.eval.grounded.explanation": "Invented.",
    "harnest.eval.aggregate": 0.4,
}


def carrier(invocation=INVOCATION, results=RESULTS, now=100.0, **options):
    return decode_spans(ExportTraceServiceRequest.FromString(carrier_request(invocation, results, now, **options)))[0]


def test_an_error_has_no_score_and_what_was_not_recorded_is_left_out():
    assert span_attributes(INVOCATION, RESULTS) == ATTRIBUTES
    assert span_attributes(replace(INVOCATION, model_calls=[]), []) == {"harnest.duration_seconds": 2.0}


def test_the_carrier_is_a_linked_child_that_does_not_stretch_the_trace():
    child = carrier(judged={"grounded"})
    assert (child.trace_id, child.parent_id) == (INVOCATION.trace_id, INVOCATION.span_id)
    assert child.start_ns == child.end_ns == INVOCATION.end_ns
    assert child.attributes.items() >= ATTRIBUTES.items()
    assert isinstance(child.attributes["harnest.eval.grounded.score"], float)
    assert child.attributes["openinference.span.kind"] == "EVALUATOR"
    first = [
        child.attributes[f"evaluations.0.evaluation.{key}"] for key in ("name", "score", "label", "annotator_kind")
    ]
    assert first == ["grounded", 0.0, "failed", "LLM"]
    request = ExportTraceServiceRequest.FromString(carrier_request(INVOCATION, RESULTS, 0))
    (link,) = request.resource_spans[0].scope_spans[0].spans[0].links
    assert (link.trace_id.hex(), link.span_id.hex()) == (INVOCATION.trace_id, INVOCATION.span_id)


def test_a_carrier_sent_again_has_the_same_id_and_any_other_has_its_own():
    assert carrier().span_id == carrier(results=RESULTS[::-1], now=999.0).span_id
    others = [
        carrier(),
        carrier(results=RESULTS[:1]),
        carrier(results=[replace(RESULTS[0], version="v2")]),
        carrier(replace(INVOCATION, span_id=f"{3:016x}")),
    ]
    assert len({other.span_id for other in others}) == 4


def test_odd_text_and_numbers_still_give_a_valid_span():
    odd = replace(INVOCATION, model_calls=[ModelCall(input_tokens=10**30)])
    attributes = carrier(odd, [replace(RESULTS[1], explanation="é" * 5000)]).attributes
    assert attributes["harnest.eval.grounded.explanation"] == "é" * 1022 + "…"


def test_enrichment_changes_only_the_invocations_own_span_and_repeats_no_key():
    request = traces(span(1, 1), span(1, 2, {"kept": 1, "harnest.cost_usd": 9.0}), span(2, 2))
    result = ExportTraceServiceRequest.FromString(enriched(request.SerializeToString(), INVOCATION, RESULTS))
    before, after = decode_spans(request), decode_spans(result)
    assert after == [before[0], replace(before[1], attributes={"kept": 1, **ATTRIBUTES}), before[2]]
    assert len(result.resource_spans[0].scope_spans[0].spans[1].attributes) == len(ATTRIBUTES) + 1


def test_each_result_is_an_event_under_the_invocations_span():
    error, failed, _ = decode_logs(ExportLogsServiceRequest.FromString(events_request(INVOCATION, RESULTS, 100.0)))
    assert failed.event_name == "gen_ai.evaluation.result"
    assert (failed.trace_id, failed.span_id) == (INVOCATION.trace_id, INVOCATION.span_id)
    assert {key: value for key, value in failed.attributes.items() if not key.startswith(("harnest", "log"))} == {
        "gen_ai.evaluation.name": "grounded",
        "gen_ai.evaluation.score.value": 0.0,
        "gen_ai.evaluation.score.label": "failed",
        "gen_ai.evaluation.explanation": "Invented.",
        "gen_ai.evaluation.target": "clerk",
        "gen_ai.response.id": "reply-1",
    }
    assert error.attributes["error.type"] == "judge_unavailable"
    assert not any(key.startswith("gen_ai.evaluation.score") for key in error.attributes)


def test_what_we_send_is_dropped_when_it_comes_back():
    split = Splitter([b"gen_ai", b"harnest"]).split
    spans = split(Signal.TRACES, ExportTraceServiceRequest.FromString(carrier_request(INVOCATION, RESULTS, 0) * 2))
    events = split(Signal.LOGS, ExportLogsServiceRequest.FromString(events_request(INVOCATION, RESULTS, 0)))
    assert (spans.own, events.own, spans.fragments, events.fragments) == (2, 3, [], [])

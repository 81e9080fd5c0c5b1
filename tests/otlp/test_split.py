from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harnest_otel.model import OWN_RESOURCE_KEY, Signal
from harnest_otel.otlp.decode import decode_fragments, decode_spans
from harnest_otel.otlp.holding import hold_back
from harnest_otel.otlp.split import Splitter
from tests.support.export_requests import logs, record, span, traces

split = Splitter([b"gen_ai", b"agentlib"]).split
HTTP = {"http.route": "/cart"}


def merged(*requests):
    return ExportTraceServiceRequest.FromString(b"".join(request.SerializeToString() for request in requests))


@given(st.lists(st.tuples(st.integers(1, 4), st.sampled_from("ab"), st.sampled_from("xy"), st.integers(0, 2000))))
def test_each_span_lands_in_its_traces_fragment_with_its_own_resource_and_scope(rows):
    request = merged(
        *(
            traces(span(trace, number, {"gen_ai.text": "x" * size}), service=service, scope=scope)
            for number, (trace, service, scope, size) in enumerate(rows, 1)
        )
    )
    sent = decode_spans(request)
    result = split(Signal.TRACES, request)
    assert result.accepted == len(sent)
    assert sorted(fragment.trace_id for fragment in result.fragments) == sorted({item.trace_id for item in sent})
    for fragment in result.fragments:
        expected = [item for item in sent if item.trace_id == fragment.trace_id]
        assert (decode_fragments([fragment])[0], fragment.items) == (expected, len(expected))


def test_unstripped_a_fragment_is_the_request_with_every_field():
    request = traces(span(attributes=HTTP))
    block = request.resource_spans[0]
    block.schema_url, block.scope_spans[0].schema_url, block.scope_spans[0].scope.version = "r", "s", "1.2"
    (fragment,) = split(Signal.TRACES, merged(request), strip_ordinary=False).fragments
    assert ExportTraceServiceRequest.FromString(fragment.payload) == request
    assert not fragment.genai


def test_an_ordinary_span_keeps_only_what_ancestry_needs():
    ordinary = span(1, 1, HTTP, parent=9, name="GET /cart")
    ordinary.events.add(name="exception")
    ordinary.status.message, ordinary.flags, ordinary.trace_state = "No cart for Ann.", 0x300, "ot=th:8"
    first, second = split(Signal.TRACES, traces(ordinary, span(1, 2, parent=1), span(2, 3, HTTP))).fragments
    stripped, chat = decode_fragments([first])[0]
    assert (stripped.attributes, stripped.events, stripped.name, stripped.status_message) == ({}, [], "", "")
    assert (stripped.parent_id, stripped.remote_parent, stripped.trace_state) == (f"{9:016x}", True, "ot=th:8")
    assert chat.attributes
    assert (first.genai, second.genai) == (True, False)


def test_a_marker_in_the_scopes_name_keeps_all_of_its_spans():
    (fragment,) = split(Signal.TRACES, traces(span(attributes=HTTP), scope="agentlib.core")).fragments
    assert fragment.genai
    assert decode_fragments([fragment])[0][0].attributes == HTTP


def test_bad_ids_cost_only_their_span():
    bad = [span(0, 1), span(1, 0), span(), span(), span()]
    bad[2].trace_id, bad[3].span_id, bad[4].parent_span_id = b"short", b"", b"x" * 12
    result = split(Signal.TRACES, traces(*bad, span(1, 7)))
    assert (result.accepted, result.rejected, result.fragments[0].items) == (1, {"invalid_id": 5}, 1)


def test_our_own_spans_are_dropped_but_a_mention_of_the_key_is_not():
    ours = traces(span(1), span(1, 2), resource={OWN_RESOURCE_KEY: True})
    result = split(Signal.TRACES, merged(ours, traces(span(2), resource={"note": OWN_RESOURCE_KEY})))
    assert (result.own, result.accepted, len(result.fragments), result.rejected) == (2, 1, 1, {})


def test_logs_are_kept_only_when_they_can_join_an_invocation_unless_all_are_wanted():
    records = [record(1), record(1, event_name="login"), record(None)]
    stripped = split(Signal.LOGS, logs(*records))
    assert (stripped.accepted, [fragment.items for fragment in stripped.fragments]) == (3, [1])
    whole = split(Signal.LOGS, logs(*records), strip_ordinary=False).fragments
    assert [(part.trace_id, part.items, part.genai) for part in whole] == [(f"{1:032x}", 2, True), ("", 1, False)]


def test_a_huge_resource_is_not_multiplied_without_bound(monkeypatch):
    monkeypatch.setattr("harnest_otel.otlp.split._MAX_COPIED_BYTES", 10_000)
    request = traces(*(span(trace) for trace in range(1, 101)), resource={"padding": "x" * 1000})
    result = split(Signal.TRACES, request)
    assert (result.accepted, len(result.fragments), result.rejected) == (9, 9, {"too_large": 91})


def test_holding_back_loses_and_changes_nothing():
    request = merged(traces(span(1, 1, name="agent"), span(1, 2)), traces(span(1, 3, name="agent"), service="other"))
    sent = decode_spans(request)
    (fragment,) = split(Signal.TRACES, request, strip_ordinary=False).fragments

    def spans_of(payload):
        return decode_spans(ExportTraceServiceRequest.FromString(payload))

    rest, held = hold_back(fragment, lambda item: item.name == "agent")
    assert spans_of(rest) == [sent[1]]
    assert {key: spans_of(payload) for key, payload in held.items()} == {item.span_id: [item] for item in sent[::2]}
    assert hold_back(fragment, lambda item: False) == (fragment.payload, {})
    assert hold_back(fragment, lambda item: True)[0] is None

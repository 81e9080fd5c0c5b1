"""Recorded traffic gives the service the same invocations and totals as files do."""

from random import Random

import pytest

import harnest_otel
from harnest_otel.otlp.messages import scopes
from tests.support.recordings import captures


def by_id(invocations):
    return {(each.trace_id, each.span_id): each for each in invocations}


def assert_same_as_files(rig, chosen, tmp_path):
    expected = harnest_otel.read(*(capture.write(tmp_path / "files") for capture in chosen))
    assert by_id(each.case.invocation for each in rig.stored()) == by_id(map(rig.redactor.invocation, expected))
    samples = rig.scrape()
    assert samples.sum("harnest_invocations_total") == len(expected) > 0
    assert samples.sum("harnest_input_tokens_total") == sum(each.input_tokens or 0 for each in expected)
    assert samples.sum("harnest_output_tokens_total") == sum(each.output_tokens or 0 for each in expected)
    assert samples.sum("harnest_tool_calls_total") == sum(len(each.tool_calls) for each in expected)


def test_every_recording_in_arrival_order(make_rig, tmp_path):
    rig = make_rig(screens=False)
    for position in range(max(len(capture.requests) for capture in captures())):
        for capture in captures():
            for request in capture.requests[position : position + 1]:
                rig.receive(request.message(), request.signal)
        rig.wait(3)
    rig.wait(601)
    assert_same_as_files(rig, captures(), tmp_path)


@pytest.mark.parametrize("order", [list, reversed])
def test_a_bare_loop_is_joined_when_its_traces_come_minutes_apart(make_rig, tmp_path, order):
    rig = make_rig(screens=False)
    chosen = [each for each in captures("openai_otel_genai/*") if each.truth["cross_trace"]]
    for capture in chosen:
        for request in order(capture.requests):
            rig.receive(request.message(), request.signal)
            rig.wait(100)
    rig.wait(601)
    assert_same_as_files(rig, chosen, tmp_path)


def test_items_that_come_minutes_apart_end_in_the_same_invocations(make_rig, tmp_path):
    rig = make_rig(screens=False)
    chosen = [
        each for producer in ("adk28", "openai_v2", "langgraph_openinference") for each in captures(f"{producer}/*")
    ]
    for turn in range(4):
        random = Random(1)
        for request in (request for capture in chosen for request in capture.requests):
            message = request.message()
            for items in (items for _, blocks in scopes(message) for _, items in blocks):
                for index in reversed(range(len(items))):
                    if random.randrange(4) != turn:
                        del items[index]
            rig.receive(message, request.signal)
        rig.wait(100)
        rig.tidy_up()
    rig.wait(601)
    expected = harnest_otel.read(*(capture.write(tmp_path / "files") for capture in chosen))
    assert by_id(each.case.invocation for each in rig.stored()) == by_id(map(rig.redactor.invocation, expected))
    assert rig.scrape().sum("harnest_input_tokens_total") == sum(each.input_tokens or 0 for each in expected)


def test_a_call_that_is_sent_again_an_hour_later_is_remembered(make_rig, tmp_path):
    rig = make_rig(screens=False)
    (capture,) = captures("double_openinference/one_tool")
    for duplicates in (False, True):
        for request in capture.requests:
            message = request.message()
            for block in message.resource_spans:
                for scope in block.scope_spans:
                    if scope.scope.name.endswith("openai") != duplicates:
                        del scope.spans[:]
            rig.receive(message)
        for seconds in (60, 3600):
            rig.wait(seconds)
            rig.tidy_up()
    (truth,), samples = capture.truth["invocations"], rig.scrape()
    assert samples.sum("harnest_invocations_total") == 1
    assert samples.sum("harnest_input_tokens_total") == truth["input_tokens"]

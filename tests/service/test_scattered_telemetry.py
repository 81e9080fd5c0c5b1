"""Real recordings whose spans and log records come in random parts, long apart, end as they do when read from files."""

import random

import pytest

import harnest_otel
from harnest_otel.model import Signal
from harnest_otel.otlp.messages import scopes
from tests.support.export_requests import key_values, logs, span
from tests.support.late import ASKS, CARD, agent, all_stored_bytes, chat, content_record, tool
from tests.support.recordings import captures

HOUR = 3600
PARTS = 3
SCENARIOS = ("agent_as_tool", "handoff", "multi_turn", "rag", "remote_parent")


def pass_time(rig, seconds):
    for step in (35, seconds, 0):
        rig.wait(step)
    rig.tidy_up()


def part_of(request, part, seed):
    """Returns the request with the items that come in this part. One in seven comes twice."""
    message, draw = request.message(), random.Random(f"{seed} {request.file_name}")
    for items in (items for _, blocks in scopes(message) for _, items in blocks):
        for index in reversed(range(len(items))):
            if part not in draw.sample(range(PARTS), draw.choice((1, 1, 1, 1, 1, 1, 2))):
                del items[index]
    return message


@pytest.mark.parametrize("apart", [1, 2 * HOUR])
def test_recordings_end_the_same_however_they_are_scattered(make_rig, tmp_path, apart):
    rig = make_rig(screens=False)
    chosen = random.Random(apart).sample([each for name in SCENARIOS for each in captures(f"*/{name}")], 30)
    for part in range(PARTS):
        for each in chosen:
            for request in each.requests:
                rig.receive(part_of(request, part, each.name), request.signal)
        pass_time(rig, apart)
    pass_time(rig, 25 * HOUR)
    expected = harnest_otel.read([each.write(tmp_path / "files") for each in chosen])
    stored = {each.case.invocation.span_id: each.case.invocation for each in rig.stored()}
    assert stored == {each.span_id: rig.redactor.invocation(each) for each in expected}


def test_a_log_record_that_comes_hours_before_its_span_is_masked_and_still_used(make_rig):
    rig = make_rig(screens=False)
    rig.receive(logs(content_record(2, "Which card?", f"It is {CARD}.")), Signal.LOGS)
    pass_time(rig, 0)
    assert CARD.encode() in all_stored_bytes(rig)
    pass_time(rig, 14 * 60)
    assert CARD.encode() not in all_stored_bytes(rig)
    pass_time(rig, 2 * HOUR)
    rig.receive_spans(agent(1, seconds=2), chat(2, 1))
    pass_time(rig, 0)
    (stored,), samples = rig.stored(), rig.scrape()
    assert (stored.case.invocation.user_text, samples.sum("harnest_waiting_traces")) == ("Which card?", 0)


def test_a_span_that_never_joins_an_invocation_is_masked_too(make_rig):
    rig = make_rig(screens=False)
    rig.receive_spans(tool(1, None, f"It is {CARD}."))
    pass_time(rig, 14 * 60)
    assert (rig.stored(), CARD.encode() in all_stored_bytes(rig)) == ([], False)


def test_a_tool_span_that_is_just_late_is_waited_for_so_that_no_verdict_is_withdrawn(make_rig):
    rig = make_rig()
    rig.receive_spans(agent(1, seconds=5), chat(2, 1, "Go.", ASKS), chat(4, 1, "Go.", "Done.", start=3, result="no"))
    rig.wait(11)
    late = tool(3, 1, "no")
    late.status.code = late.status.STATUS_CODE_ERROR
    rig.receive_spans(late)
    rig.wait(11)
    assert rig.scrape().by("harnest_evaluations_total", "outcome", metric="tool_errors") == {"failed": 1}


def test_steps_that_were_counted_as_one_run_become_two_when_only_one_parent_comes(make_rig):
    rig = make_rig(screens=False)
    rig.receive_spans(chat(2, 1, "Go.", "Gone.", start=1), chat(12, 11, "Go.", "Gone.", start=21))
    pass_time(rig, HOUR)
    assert [each.case.invocation.input_tokens for each in rig.stored()] == [20]
    for parent, statuses in (agent(1, seconds=3), ["ok", "incomplete"]), (agent(11, start=20, seconds=3), ["ok", "ok"]):
        rig.receive_spans(parent)
        pass_time(rig, HOUR)
        assert [(each.case.invocation.status, each.case.invocation.input_tokens) for each in rig.stored()] == [
            (status, 10) for status in statuses
        ]


def test_a_second_record_of_a_call_is_not_counted_after_the_first_was_erased(make_rig):
    rig = make_rig(screens=False)
    rig.receive_spans(span(1, 1, {}, seconds=5), agent(2, parent=1, seconds=4), chat(3, 2, "Go.", "Gone.", start=1))
    pass_time(rig, HOUR)
    rig.receive_spans(chat(4, 1, "Go.", "Gone.", start=1))
    pass_time(rig, HOUR)
    assert [each.case.invocation.input_tokens for each in rig.stored()] == [10]


def recorded_twice(trace):
    """Returns an agent's span, its call, and a second record of that call in a trace of its own."""
    call = chat(2, 1, "Go.", "Gone.", start=10 * trace + 1, trace=trace)
    copy = chat(3, None, "Go.", "Gone.", start=10 * trace + 1, trace=trace + 100)
    for each in call, copy:
        each.attributes.extend(key_values({"gen_ai.response.id": f"chatcmpl-{trace:016}"}))
    return agent(1, start=10 * trace, seconds=5, trace=trace), call, copy


def test_a_second_record_finds_its_call_in_a_trace_that_is_read_again_for_a_resend(make_rig):
    rig, (head, call, copy) = make_rig(screens=False), recorded_twice(1)
    for spans in [head], [call], [head, copy]:
        rig.receive_spans(*spans)
        pass_time(rig, 0)
    assert [each.case.invocation.input_tokens for each in rig.stored()] == [10]


def test_a_second_record_that_was_counted_first_is_taken_in_an_hour_later(make_rig):
    rig, (head, call, copy) = make_rig(screens=False), recorded_twice(2)
    for spans in recorded_twice(1), [copy], [head, call]:
        rig.receive_spans(*spans)
        pass_time(rig, HOUR)
    assert [(each.case.invocation.agent, each.case.invocation.input_tokens) for each in rig.stored()] == [
        ("clerk", 10)
    ] * 2


def test_a_resource_is_masked_with_its_spans(make_rig):
    rig = make_rig(screens=False)
    rig.receive_spans(agent(1, seconds=3), chat(2, 1), resource={"process.command_line": "app DB_PASS=Hunter2xyz"})
    for seconds in (0, 14 * 60):
        pass_time(rig, seconds)
    assert (len(rig.stored()), b"Hunter2xyz" in all_stored_bytes(rig)) == (1, False)


@pytest.mark.parametrize(("key", "service"), [("user.id", "shop"), ("enduser.id", "gateway")])
def test_the_user_is_read_from_the_request_above_the_agent(make_rig, key, service):
    rig = make_rig(screens=False)
    rig.receive_spans(span(1, 1, {key: "ada", "http.route": "/chat"}, seconds=5), service=service)
    rig.receive_spans(agent(2, parent=1, seconds=4), chat(3, 2, "Go.", "Gone.", start=1))
    rig.wait(11)
    assert [each.case.invocation.user_id for each in rig.stored()] == ["ada"]

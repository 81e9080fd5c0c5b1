"""Telemetry that comes after its invocation has closed, and runs that wait for a long time."""

import json

import pytest

from harnest_otel.model import Signal
from harnest_otel.model.tally import Family
from harnest_otel.store.monitoring import totals
from harnest_otel.store.queues import jobs
from harnest_otel.store.records import reader
from harnest_otel.store.records.search import Search
from tests.support.export_requests import START_NS, logs, span
from tests.support.late import ASKS, CARD, agent, all_stored_bytes, chat, content_record, forbidding, tool

REMOTE_PARENT = 0x300
FAILED = 2
HOUR = 3600


def only(rig):
    (stored,) = rig.stored()
    return stored.case.invocation


def shown_in_console(rig, family):
    """The counts of the console's history, by their labels."""
    rig.tidy_up()
    found = {}
    with rig.database.read() as transaction:
        for _, _, counts in totals.history(transaction, 86400, 0):
            for row in counts.of(family):
                count = sum(row.values[1:]) if family is Family.INVOCATION else row.values[0]
                found[row.labels[:2]] = found.get(row.labels[:2], 0) + count
    return {labels: count for labels, count in found.items() if count}


def pass_time(rig, seconds):
    rig.wait(seconds)
    rig.tidy_up()


@pytest.mark.parametrize("delay", [1, 2 * HOUR])
def test_late_content_is_scored_once(make_rig, delay):
    rig = make_rig(criteria=forbidding("refund"))
    spans = agent(1, seconds=2), chat(2, 1)
    rig.receive_spans(*spans)
    rig.wait(11)
    assert rig.results()[0]["forbidden"].reason == "no_content"
    pass_time(rig, delay)
    for _ in range(2):
        rig.receive(logs(content_record(2, "Well?", "You get a refund.")), Signal.LOGS)
        rig.receive_spans(*spans)
        rig.wait(11)
        rig.evaluate()
    (results,), samples = rig.results(), rig.scrape()
    assert (results["forbidden"].outcome, results["aggregate"].score) == ("failed", 0)
    assert samples.sum("harnest_evaluations_total", metric="forbidden", outcome="failed") == 1
    assert (samples.sum("harnest_invocations_total"), samples.sum("harnest_input_tokens_total")) == (1, 10)
    counted = shown_in_console(rig, Family.EVALUATION)
    assert {labels: counted[labels] for labels in counted if labels[0] == "forbidden"} == {("forbidden", "failed"): 1}


@pytest.mark.parametrize("delay", [1, HOUR])
def test_a_late_tool_result_overturns_a_verdict_and_no_counter_falls(make_rig, delay):
    rig = make_rig()
    rig.receive_spans(agent(1, seconds=5), chat(2, 1, "Go.", "Done.", start=3), tool(3, 1, "fine"))
    rig.wait(11)
    pass_time(rig, delay)
    late = tool(4, 1, "no", start=2)
    late.status.code = FAILED
    rig.receive_spans(late)
    rig.wait(31)
    assert (rig.results()[0]["tool_errors"].outcome, len(only(rig).tool_calls)) == ("failed", 2)
    assert shown_in_console(rig, Family.TOOL) == {("approve", "ok"): 1, ("approve", "failed"): 1}
    assert rig.scrape().by("harnest_evaluations_total", "outcome", metric="tool_errors") == {"passed": 1, "failed": 1}

    # The pass that was withdrawn is taken from the next one, so the counters end right.
    rig.receive_spans(agent(11, start=100, seconds=5), tool(12, 11, "fine", start=101))
    rig.wait(11)
    samples = rig.scrape()
    assert samples.by("harnest_evaluations_total", "outcome", metric="tool_errors") == {"passed": 1, "failed": 1}
    assert samples.sum("harnest_invocations_total") == 2


def test_a_job_for_the_old_text_gives_no_result(make_rig):
    rig = make_rig(criteria=forbidding("refund"))
    rig.receive_spans(agent(1, seconds=5), chat(2, 1, "Go.", "One moment."))
    rig.wait(11)
    with rig.database.write() as transaction:
        held = jobs.claim(transaction, jobs.FREE_QUEUES + "forbidden", 1)
    rig.receive_spans(chat(3, 1, "Go.", "You get a refund.", start=1))
    rig.wait(11)
    with rig.database.write() as transaction:
        assert (len(held), jobs.remove(transaction, held)) == (1, set())
    rig.evaluate()
    assert rig.scrape().by("harnest_evaluations_total", "outcome", metric="forbidden") == {"failed": 1}


def test_an_approval_that_takes_hours_is_one_invocation_under_its_own_agent(make_rig):
    rig = make_rig()
    rig.receive_spans(chat(2, 1, "Refund it.", ASKS))
    pass_time(rig, 100)
    rig.receive_spans(agent(4, "research", parent=3, start=2, seconds=3), chat(5, 4, "Look.", "Notes.", start=3))
    for _ in range(2):
        pass_time(rig, 4 * HOUR)
    outer = agent(1, "refunds", seconds=8 * HOUR + 5)
    answer = chat(6, 1, "Refund it.", f"Sent to {CARD}.", start=8 * HOUR + 2, result="yes")
    rig.receive_spans(tool(3, 1, "yes", seconds=8 * HOUR), answer, outer)
    rig.wait(11)
    samples = rig.scrape()
    assert samples.by("harnest_invocations_total", "agent") == {"refunds": 1}
    assert samples.by("harnest_input_tokens_total", "agent") == {"refunds": 30}
    assert (only(rig).status, only(rig).duration_seconds) == ("ok", 8 * HOUR + 5)
    assert rig.results()[0]["pii"].outcome == "failed"


def test_an_approval_beside_a_tool_that_ran_a_sub_agent_keeps_the_run_open(make_rig):
    rig, asking = make_rig(screens=False), chat(2, 1, "Go.", ASKS)
    [reply] = (each.value for each in asking.attributes if each.key == "gen_ai.output.messages")
    reply.string_value = json.dumps([{"role": "assistant", "parts": [ASKS, ASKS | {"id": "call_2"}]}])
    rig.receive_spans(asking, tool(3, 1, "Found."), agent(4, "research", 3, start=1), chat(5, 4, "Find.", "Found.", 1))
    pass_time(rig, 7 * HOUR)
    assert (rig.stored(), rig.scrape().sum("harnest_waiting_traces")) == ([], 1)


def test_only_a_sessions_first_turns_wait_for_its_span(make_rig):
    rig = make_rig(screens=False)
    for number, seconds in (10, 601), (20, 11):
        rig.receive_spans(agent(number, parent=1, start=number), chat(number + 1, number, "Go.", "Gone.", number))
        rig.wait(seconds)
    assert rig.scrape().by("harnest_invocations_total", "status") == {"ok": 2}


def test_a_tool_that_never_answers_is_given_up_on(make_rig):
    rig = make_rig()
    rig.receive_spans(chat(2, 1, "Refund it.", ASKS))
    rig.wait(HOUR)
    assert (rig.stored(), rig.scrape().sum("harnest_waiting_traces")) == ([], 1)
    pass_time(rig, 23 * HOUR + 1)
    assert (only(rig).status, rig.scrape().sum("harnest_waiting_traces")) == ("incomplete", 0)
    rig.receive_spans(tool(3, 1, "yes"), chat(4, 1, "Refund it.", "Done.", start=3, result="yes"), agent(1, seconds=5))
    rig.wait(11)
    assert (only(rig).status, only(rig).input_tokens) == ("ok", 20)


def test_a_bare_loop_that_resumes_hours_later_is_whole_and_found_by_either_trace(make_rig):
    rig, question = make_rig(), f"Charge {CARD}."
    rig.receive_spans(chat(1, None, question, ASKS))
    for _ in range(2):
        pass_time(rig, HOUR)
    assert (only(rig).status, CARD.encode() in all_stored_bytes(rig)) == ("incomplete", False)
    rig.receive_spans(chat(1, None, question, "Charged.", start=2 * HOUR, result="yes", trace=2))
    rig.wait(31)
    assert (only(rig).status, only(rig).final_response) == ("ok", "Charged.")
    assert rig.scrape().sum("harnest_input_tokens_total") == 20
    assert shown_in_console(rig, Family.INVOCATION) == {("ok",): 1}
    with rig.database.read() as transaction:
        assert [len(reader.newest(transaction, Search(trace_ids=[f"{n:032x}"]), 5)) for n in (1, 2, 3)] == [1, 1, 0]


@pytest.mark.parametrize("delay", [1, 500])
def test_a_nested_run_that_was_counted_first_is_taken_into_its_agents(make_rig, delay):
    rig, inner = make_rig(), agent(3, "research", parent=2, start=1, seconds=3)
    inner.flags = REMOTE_PARENT
    rig.receive_spans(inner, chat(4, 3, "Look it up.", "Notes.", start=2))
    rig.wait(11)
    assert only(rig).agent == "research"
    pass_time(rig, delay)
    for _ in range(2):
        rig.receive_spans(
            tool(2, 1, "Notes.", seconds=4), chat(5, 1, "Where?", "Here.", start=20), agent(1, seconds=30)
        )
        rig.wait(11)
    assert (only(rig).agent, [call.text for call in only(rig).model_calls]) == ("clerk", ["Notes.", "Here."])
    assert rig.scrape().sum("harnest_input_tokens_total") == 20
    assert shown_in_console(rig, Family.INVOCATION) == {("ok",): 1}


def test_a_late_http_parent_brings_its_dimensions(make_rig):
    rig = make_rig(dimensions=["tenant.id"], assembly={"max_wait_seconds": 10})
    rig.receive_spans(agent(2, parent=1, seconds=2), chat(3, 2, "Hello?", "Hello."))
    rig.wait(11)
    assert "tenant.id" not in only(rig).dimensions
    rig.receive_spans(span(1, 1, {"tenant.id": "acme"}, seconds=60))
    rig.wait(11)
    assert only(rig).dimensions["tenant.id"] == "acme"
    assert rig.scrape().sum("harnest_invocations_total") == 1


@pytest.mark.parametrize(("days_ago", "kept"), [(3, True), (-3, False), (20_000, False)])
def test_replayed_traffic_keeps_its_dates_unless_they_cannot_be_right(make_rig, days_ago, kept):
    rig = make_rig(screens=False)
    with rig.database.read() as transaction:
        now = transaction.now
    start = int(now - days_ago * 86400) - START_NS // 10**9
    rig.receive_turn(1, start=start)
    rig.wait(11)
    assert rig.stored()[0].at == pytest.approx(now - kept * days_ago * 86400, abs=300)

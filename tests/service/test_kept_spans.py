"""What the store keeps of a trace once its runs have closed, and what a later turn of it costs."""

import pytest

import harnest_otel
from harnest_otel.model import MAX_TRACE_SPANS, Signal
from harnest_otel.pipeline.live import assemble
from tests.support.export_requests import key_values, logs, span, traces, write_requests
from tests.support.late import ASKS, CARD, agent, all_stored_bytes, chat, content, content_record, forbidding

HOUR = 3600


def turn(number, parent=None, answer="Hello."):
    start = 10 * number
    return agent(10 * number, parent=parent, start=start, seconds=2), chat(
        10 * number + 1, 10 * number, f"Question {number}?", answer, start=start
    )


def bare_turn(number):
    return (chat(10 * number, 1, f"Question{number}?", "Hello.", start=10 * number),)


@pytest.mark.parametrize("make_turn", [turn, bare_turn])
def test_a_turn_of_a_long_session_reads_no_more_than_an_early_one(make_rig, monkeypatch, make_turn):
    read = []

    def counting(traces, rebuild=assemble.rebuild_each, **options):
        read.extend(len(spans) for spans, _ in traces)
        return rebuild(traces, **options)

    monkeypatch.setattr(assemble, "rebuild_each", counting)
    rig, costs = make_rig(screens=False), []
    for first, last in ((1, 20), (21, 300)):
        rig.receive_spans(*(each for number in range(first, last) for each in make_turn(number)))
        rig.wait(31)
        read.clear()
        rig.receive_spans(*make_turn(last))
        rig.wait(31)
        costs.append(sum(read))
    assert costs[0] == costs[1] <= 4
    rig.receive_spans(span(1, 1, {"http.route": "/socket"}, seconds=4000), *make_turn(7))
    rig.wait(31)
    assert rig.scrape().by("harnest_invocations_total", "status") == {"ok": 300}
    assert rig.scrape().sum("harnest_input_tokens_total") == 3000


def test_late_content_reaches_an_old_turn_of_a_session(make_rig):
    rig = make_rig(screens=False)
    rig.receive_spans(*(each for n in range(1, 30) for each in (turn(n)[0], chat(10 * n + 1, 10 * n, start=10 * n))))
    rig.wait(11)
    rig.receive(logs(content_record(51, "Well?", "Late.")), Signal.LOGS)
    rig.wait(11)
    assert [each.case.invocation.final_response for each in rig.stored()] == [None] * 4 + ["Late."] + [None] * 24


def test_only_what_is_open_counts_towards_a_traces_limit(make_rig):
    rig = make_rig(screens=False)
    for number in range(1, 4):
        ordinary = [span(1, 10**6 * number + n, {}, parent=10 * number) for n in range(MAX_TRACE_SPANS // 2 - 9)]
        assert not rig.receive_spans(*turn(number), *ordinary).rejected
        rig.wait(11)
    assert rig.scrape().by("harnest_invocations_total", "status") == {"ok": 3}


def test_a_turn_finds_a_parent_that_came_with_one_long_erased(make_rig):
    rig = make_rig(screens=False, dimensions=["tenant.id"])
    rig.receive_spans(span(1, 1, {"tenant.id": "acme"}), *turn(1, parent=1))
    for seconds in (11, HOUR):
        rig.wait(seconds)
        rig.tidy_up()
    rig.receive_spans(*turn(2, parent=1))
    rig.wait(11)
    assert [each.case.invocation.dimensions["tenant.id"] for each in rig.stored()] == ["acme"] * 2


def send_hours_apart(rig, *parts):
    for spans in parts:
        rig.receive_spans(*spans)
        for seconds in (11, 601, HOUR):
            rig.wait(seconds)
            rig.tidy_up()
    return [each.case.invocation.input_tokens for each in rig.stored()]


def test_a_late_call_is_not_added_to_the_total_that_its_agent_recorded(make_rig):
    head = agent(1, seconds=5)
    head.attributes.extend(key_values(content("Well?", "Hello.") | {"gen_ai.usage.input_tokens": 10}))
    head.attributes.extend(key_values({"gen_ai.request.model": "gpt-5-mini"}))
    assert send_hours_apart(make_rig(screens=False), [head], [chat(2, 1, "Well?", "Hello.", start=1)]) == [10]


def test_a_late_call_of_a_nested_agent_joins_the_invocation_that_has_been_erased(make_rig):
    nested = agent(2, "expert", parent=1, start=1, seconds=6), chat(3, 2, "Well?", ASKS, start=1)
    outer = agent(1, seconds=10), chat(5, 1, "Well?", "Hello.", start=8)
    late = [chat(4, 2, "Well?", "Now.", start=4, result="Yes")]
    assert send_hours_apart(make_rig(screens=False), nested, outer, late) == [30]


LEAK = f"It is {CARD}."
SHAPES = {
    "one turn": turn(1, answer=LEAK),
    "many turns": [each for number in range(1, 12) for each in turn(number, answer=LEAK)],
    "beside a run that waits": [*turn(1, answer=LEAK), chat(99, 98, "Approve?", ASKS, start=500)],
    "with no parent": turn(1, parent=5, answer=LEAK),
    "incomplete": [chat(2, 1, "Which card?", LEAK)],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_unmasked_text_is_gone_in_15_minutes_and_resends_are_known_for_hours(make_rig, shape):
    rig = make_rig(criteria=forbidding("4111"), assembly={"max_wait_seconds": 30})
    rig.receive_spans(*SHAPES[shape])
    rig.wait(31)
    before = rig.stored(), rig.scrape().sum("harnest_input_tokens_total")
    assert CARD.encode() in all_stored_bytes(rig)
    for seconds in (15 * 60, 5 * HOUR):
        rig.skip(seconds)
        rig.tidy_up()
        assert CARD.encode() not in all_stored_bytes(rig)
        for each in SHAPES[shape][-2:]:
            rig.receive_spans(each)
            rig.wait(31)
    assert (rig.stored(), rig.scrape().sum("harnest_input_tokens_total")) == before


def test_a_local_criterion_judges_what_was_said_and_quotes_none_of_it(make_rig, tmp_path):
    config = {"criteria": forbidding(r"4111 \d{4}")}
    rig, spans = make_rig(**config), turn(1, answer=LEAK)
    rig.receive_spans(*spans)
    rig.wait(11)
    rig.evaluate()
    read = harnest_otel.read(write_requests(tmp_path / "leak.pb", traces(*spans)))
    from_files = {each.metric: each for _, results in harnest_otel.score(read, config=config) for each in results}
    assert rig.results()[0]["forbidden"] == from_files["forbidden"]
    assert from_files["forbidden"].outcome == "failed"
    assert "1111" not in repr(from_files["forbidden"])


def test_a_local_criterion_that_runs_too_late_does_not_pass_the_masked_text(make_rig):
    rig = make_rig(criteria=forbidding("4111"))
    rig.receive_spans(*turn(1, answer=LEAK))
    rig.wait(11)
    rig.skip(15 * 60)
    rig.tidy_up()
    rig.evaluate()
    assert rig.results()[0]["forbidden"].reason == "expired"

"""The lease-and-commit contract, on both databases."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from harnest_otel.model import MAX_TRACE_SPANS, Unavailable
from harnest_otel.pipeline.live import assemble
from harnest_otel.pipeline.live.assemble import MAX_CRASHES
from harnest_otel.store.monitoring import totals
from harnest_otel.store.queues import traces
from tests.support.export_requests import span
from tests.support.rig import turn_spans

USAGE = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1", "gen_ai.usage.input_tokens": 1000}
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}


@pytest.fixture
def rig(make_rig):
    return make_rig()


def counts(rig):
    samples = rig.scrape()
    return samples.by("harnest_invocations_total", "status"), samples.sum("harnest_input_tokens_total")


def send_turn(rig, trace=1):
    rig.receive_spans(span(trace, 2, USAGE, parent=1), span(trace, 1, AGENT, seconds=2))


def test_an_invocation_is_counted_once_it_is_quiet_and_never_again(rig):
    send_turn(rig)
    rig.wait(5)
    assert counts(rig) == ({}, 0)
    for _ in range(2):
        send_turn(rig)
        rig.wait(11)
        assert counts(rig) == ({"ok": 1}, 1000)
    assert rig.scrape().sum("harnest_evaluations_total", metric="tool_loop") == 1


def test_a_worker_that_outlived_its_lease_commits_nothing(rig):
    send_turn(rig)
    rig.skip(11)
    frozen = rig.another_assembler()
    batch = frozen.prepare(frozen.claim())
    assert rig.assembler.claim() is None
    rig.wait(traces.LEASE_SECONDS + 1)
    frozen.commit(batch)
    assert counts(rig) == ({"ok": 1}, 1000)


def test_a_span_that_comes_while_the_trace_is_read_is_included(rig):
    send_turn(rig)
    rig.skip(11)
    batch = rig.assembler.prepare(rig.assembler.claim())
    rig.receive_spans(span(1, 3, USAGE, parent=1, start=1))
    rig.assembler.commit(batch)
    assert counts(rig) == ({}, 0)
    rig.wait(11)
    assert [each.case.invocation.input_tokens for each in rig.stored()] == [2000]


def test_a_late_call_adds_its_tokens_but_no_invocation(rig):
    send_turn(rig)
    rig.wait(11)
    rig.skip(100)
    for _ in range(2):
        rig.receive_spans(span(1, 3, USAGE, parent=1, start=1))
        rig.wait(11)
    assert counts(rig) == ({"ok": 1}, 2000)
    assert rig.scrape().by("harnest_span_lateness_seconds_bucket", "le") == dict.fromkeys(
        ["300.0", "900.0", "3600.0", "+Inf"], 1
    )


def test_a_missing_parent_is_awaited_and_then_given_up_on(rig):
    rig.receive_spans(span(1, 2, USAGE, parent=1), span(2, 2, USAGE, parent=1))
    rig.wait(300)
    assert counts(rig) == ({}, 0)
    rig.receive_spans(span(1, 1, AGENT, seconds=2))
    rig.wait(11)
    assert counts(rig) == ({"ok": 1}, 1000)
    rig.wait(300)
    assert counts(rig) == ({"ok": 1, "incomplete": 1}, 2000)

    rig.receive_spans(span(2, 1, AGENT, seconds=2))
    rig.wait(11)
    assert [each.case.invocation.status for each in rig.stored()] == ["ok", "ok"]
    assert counts(rig)[1] == 2000


def test_an_ordinary_parent_ends_the_wait(rig):
    rig.receive_spans(span(1, 2, USAGE, parent=1))
    rig.wait(40)
    rig.receive_spans(span(1, 1, {"http.route": "/chat"}, seconds=2))
    rig.wait(11)
    assert counts(rig) == ({"ok": 1}, 1000)


def test_ordinary_traces_start_no_work(rig):
    rig.receive_spans(span(1, 1, {"http.route": "/healthz"}))
    rig.skip(1000)
    assert rig.assembler.claim() is None


def test_a_trace_that_never_goes_quiet_still_yields_its_invocations(rig):
    rig.receive_spans(span(1, 1000, {"http.route": "/socket"}, seconds=100))
    for turn in range(1, 11):
        agent = span(1, 2 * turn, AGENT, parent=1000, start=4 * turn, seconds=2)
        rig.receive_spans(span(1, 2 * turn + 1, USAGE, parent=2 * turn, start=4 * turn), agent)
        rig.wait(4)
    assert 4 <= counts(rig)[0]["ok"] < 10
    rig.wait(11)
    assert counts(rig) == ({"ok": 10}, 10_000)


def test_a_trace_that_keeps_killing_workers_is_set_aside_alone(rig):
    for trace in (1, 2, 3):
        send_turn(rig, trace)
    rig.skip(11)
    deaths = 0
    for _ in range(10):
        while claim := rig.assembler.claim():
            if any(int(each.trace_id, 16) == 2 and each.attempts < MAX_CRASHES for each in claim.traces):
                deaths += 1
            else:
                rig.assembler.commit(rig.assembler.prepare(claim))
        rig.skip(100)
    assert deaths == MAX_CRASHES
    assert counts(rig) == ({"ok": 2}, 2000)
    assert rig.scrape().sum("harnest_traces_set_aside_total") == 1


def test_a_trace_that_cannot_be_read_does_not_cost_its_batch(make_rig, monkeypatch):
    def rebuild_or_fail(traces, rebuild=assemble.rebuild_each, **options):
        return 1 / 0 if any(int(spans[0].trace_id, 16) == 2 for spans, _ in traces) else rebuild(traces, **options)

    monkeypatch.setattr(assemble, "rebuild_each", rebuild_or_fail)
    rig = make_rig()
    for trace in (1, 2, 3):
        send_turn(rig, trace)
    rig.wait(11)
    assert counts(rig) == ({"ok": 2}, 2000)
    assert rig.scrape().sum("harnest_traces_set_aside_total") == 1


def test_an_outage_during_the_commit_stores_nothing_and_blames_no_trace(rig, monkeypatch):
    send_turn(rig)
    rig.wait(11)
    send_turn(rig, 2)

    def away(*_):
        raise Unavailable

    with monkeypatch.context() as patch:
        patch.setattr(totals, "add", away)
        for _ in range(2 * MAX_CRASHES):
            with pytest.raises(Unavailable):
                rig.wait(100)
    assert len(rig.stored()) == 1
    rig.wait(0)
    assert counts(rig) == ({"ok": 2}, 2000)


def test_spans_past_a_traces_limit_are_rejected_and_it_is_not_judged(rig):
    send_turn(rig)
    flood = [span(1, number, {}, parent=1) for number in range(10, 10 + MAX_TRACE_SPANS)]
    receipt = rig.receive_spans(*flood, *turn_spans(2))
    assert (receipt.rejected, "20,000 spans" in receipt.message) == (MAX_TRACE_SPANS, True)
    rig.wait(11)
    assert counts(rig)[0] == {"ok": 1, "incomplete": 1}


def test_racing_writers_and_workers_count_everything_once(make_rig):
    rigs = [make_rig(assembly={"quiet_seconds": 0}) for _ in range(3)]
    spans = [each for trace in range(1, 61) for each in (span(trace, 2, USAGE, parent=1), span(trace, 1, AGENT))]

    def work(number):
        shuffled = random.Random(number).sample(spans, len(spans))
        for start in range(0, len(shuffled), 15):
            rigs[number].receive_spans(*shuffled[start : start + 15])
            rigs[number].assembler.step()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    rigs[0].wait(1)
    assert counts(rigs[0]) == ({"ok": 60}, 60_000)

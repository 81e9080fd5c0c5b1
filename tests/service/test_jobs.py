"""Sampling, the queue, the budget and conversations, with the real judge client."""

import json

import pytest

from harnest_otel.demo.judge import MODEL, Fault, ScriptedJudge
from harnest_otel.model import ConfigError, Score
from harnest_otel.pipeline.live.finish_jobs import finish
from harnest_otel.pipeline.live.run_jobs import MAX_CRASHES
from harnest_otel.store.queues import jobs
from harnest_otel.store.records import invocations
from tests.support.late import agent, chat
from tests.support.rig import turn_spans

JUDGED = {"screens": False, "criteria": {"task_completion": 0.5}}
PRICES = {MODEL: {"input_per_million": 1, "output_per_million": 1}}


@pytest.fixture
def judge(monkeypatch):
    with ScriptedJudge(lambda _: json.dumps({"score": 0.75, "reasoning": "Mostly done."})) as scripted:
        for name, value in scripted.environment.items():
            monkeypatch.setenv(name, value)
        yield scripted


def send(rig, count, first=1, trace_state="", **options):
    spans = [each for trace in range(first, first + count) for each in turn_spans(trace, **options)]
    for each in spans:
        each.trace_state = trace_state
    rig.receive_spans(*spans)
    rig.wait(11)


def outcomes(rig, metric="task_completion"):
    samples = rig.scrape().select("harnest_evaluations_total", metric=metric)
    return {each.labels["reason"] or each.labels["outcome"]: each.value for each in samples if each.value}


def test_a_sample_is_weighted_by_its_own_and_the_upstream_probability(make_rig, judge):
    rig = make_rig(**JUDGED, sampling={"rate": 0.25, "by_risk": False}, prices=PRICES, judge={"max_concurrency": 2})
    judge.fault = Fault(delay=0.02)
    send(rig, 60, trace_state="ot=th:8")
    rig.evaluate()

    found, samples = outcomes(rig), rig.scrape()
    assert found["passed"] + found["not_sampled"] == 60
    assert 5 < found["passed"] < 30
    assert outcomes(rig, "aggregate") == {"measured": found["passed"], "not_sampled": found["not_sampled"]}
    assert samples.sum("harnest_estimated_evaluated_total", metric="task_completion") == 8 * found["passed"]
    assert samples.sum("harnest_invocations_total") == 60
    assert sum(bool(results) for results in rig.results()) == found["passed"]
    assert samples.sum("harnest_judge_calls_total", status="ok") == len(judge.requests) == found["passed"]
    tokens = samples.sum("harnest_judge_input_tokens_total") + samples.sum("harnest_judge_output_tokens_total")
    assert samples.sum("harnest_judge_cost_usd_total") == pytest.approx(tokens / 1e6)
    assert judge.most_at_once <= 2


def test_the_aggregate_weighs_the_criteria_that_gave_a_score(make_rig, judge):
    criteria = {"task_completion": {"threshold": 0.5, "weight": 3}, "latency": 0.5, "exact_match": 1.0}
    rig = make_rig(criteria=criteria)
    send(rig, 1)
    assert outcomes(rig, "aggregate") == {}
    rig.evaluate()
    (results,) = rig.results()
    assert results["exact_match"].reason == "no_golden"
    assert results["aggregate"].score == pytest.approx((3 * 0.75 + 1) / 4)


def test_late_spans_ask_the_judge_again_only_if_it_would_read_something_else(make_rig, judge):
    rig, asked = make_rig(**JUDGED), []
    call = chat(2, 1, "Hello?", "One moment.")
    for spans in ([agent(1, seconds=9), call], [chat(3, 2, "Hello?", "One moment.")], [chat(4, 1, "Hello?", "Hi.", 5)]):
        rig.receive_spans(*spans)
        rig.wait(11)
        rig.evaluate()
        asked.append(len(judge.requests))
    assert (asked, outcomes(rig), outcomes(rig, "aggregate")) == ([1, 1, 2], {"passed": 1}, {"measured": 1})


def test_a_judge_that_is_away_gives_errors_then_jobs_wait_for_it(make_rig, judge):
    rig = make_rig(**JUDGED, judge={"max_attempts": 1, "max_concurrency": 1})
    judge.fault = Fault(status=503)
    send(rig, 10)
    rig.evaluate(until=lambda: len(judge.requests) >= 4)
    assert outcomes(rig) == {"judge_unavailable": 3}
    assert rig.scrape().sum("harnest_score_count") == 0

    judge.fault = None
    rig.evaluate()
    assert outcomes(rig) == {"judge_unavailable": 3, "passed": 7}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (Fault(status=404, text="model_not_found"), "model_not_found"),
        (Fault(status=429, text="insufficient_quota"), "quota_spent"),
    ],
)
def test_no_job_is_lost_while_the_model_is_gone_or_the_quota_spent(make_rig, judge, fault, status):
    rig = make_rig(**JUDGED)
    judge.fault = fault
    send(rig, 5)
    rig.evaluate(until=lambda: len(judge.requests) >= 5)
    assert outcomes(rig) == {}
    assert rig.scrape().sum("harnest_judge_calls_total", status=status) == len(judge.requests)

    judge.fault = None
    make_rig(**JUDGED, judge={"model": "gpt-next"}).evaluate()
    assert outcomes(rig) == {"passed": 5}


def test_jobs_expire_when_nobody_can_run_them(make_rig, judge):
    rig = make_rig(**JUDGED, judge={"queue_seconds": 100})
    send(rig, 2)
    assert rig.scrape().sum("harnest_backlog_items", queue="jobs") == 2
    rig.wait(101)
    assert outcomes(rig) == {"expired": 2}
    assert not judge.requests


def test_the_budget_is_a_hard_cap_with_retries_included(make_rig, judge):
    rig = make_rig(**JUDGED, judge={"budget": {"calls_per_hour": 4}})
    with rig.database.read() as transaction:
        rig.skip(3600 - transaction.now % 3600)
    judge.fault = Fault(status=500, times=1)
    send(rig, 10)
    rig.evaluate()
    assert len(judge.requests) == 4
    assert outcomes(rig) == {"passed": 3, "budget": 7}
    assert rig.scrape().sum("harnest_budget_used_ratio") == 1


def test_a_dollar_budget_needs_a_price(make_rig, judge):
    with pytest.raises(ConfigError, match=f"usd_per_day cannot be kept: {MODEL}"):
        make_rig(**JUDGED, judge={"budget": {"usd_per_day": 1}})


def test_a_job_whose_worker_froze_is_recorded_once(make_rig, judge):
    rig = make_rig(**JUDGED)
    send(rig, 1)
    with rig.database.write() as transaction:
        (job,) = jobs.claim(transaction, *jobs.queues_with_work(transaction), 1)
    rig.skip(jobs.LEASE_SECONDS + 1)
    rig.evaluate()
    with rig.database.write() as transaction:
        stored = invocations.load(transaction, [job.invocation_id])
        finish(transaction, rig.plan, {job: job.criterion.conclude(Score(0.0))}, stored)
    assert outcomes(rig) == {"passed": 1}


def test_a_job_that_keeps_killing_workers_becomes_an_error(make_rig, judge):
    rig = make_rig(**JUDGED)
    send(rig, 1)
    for _ in range(MAX_CRASHES):
        with rig.database.write() as transaction:
            jobs.claim(transaction, *jobs.queues_with_work(transaction), 1)
        rig.skip(jobs.LEASE_SECONDS + 1)
    rig.evaluate()
    assert outcomes(rig) == {"metric_error": 1}


def test_a_job_outlives_its_criterion(make_rig, judge):
    send(make_rig(**JUDGED), 1)
    rig = make_rig(criteria={"latency": 0.5})
    rig.skip(200)
    rig.evaluate()
    assert outcomes(rig) == {"criterion_changed": 1}


def test_the_judge_never_sees_a_card_number(make_rig, judge):
    rig = make_rig(**JUDGED)
    send(rig, 1, question=f"Charge {'4242' * 4} please.")
    rig.evaluate()
    assert "Charge" in judge.requests[0].prompt
    assert "4242" * 2 not in judge.requests[0].prompt


def test_a_conversation_is_scored_when_idle_and_again_when_resumed(make_rig, judge):
    rig = make_rig(screens=False, criteria={"goal_accuracy": 0.5})
    for trace in (2, 1, 3):
        send(rig, 1, trace, question=f"Question {trace}?", conversation="c", start=10 * trace)
    send(rig, 1, 9)
    rig.evaluate()
    assert outcomes(rig, "goal_accuracy") == {"no_conversation": 1}

    rig.wait(600)
    rig.evaluate()
    assert outcomes(rig, "goal_accuracy") == {"no_conversation": 1, "not_last_turn": 2, "passed": 1}
    (prompt,) = (request.prompt for request in judge.requests)
    assert prompt.index("Question 1?") < prompt.index("Question 2?") < prompt.index("Question 3?")
    assert rig.results()[2]["goal_accuracy"].score == 0.75

    send(rig, 1, 4, conversation="c", start=900)
    rig.wait(600)
    rig.evaluate()
    assert outcomes(rig, "goal_accuracy")["passed"] == 2
    assert "Question 1?" in judge.requests[-1].prompt


@pytest.mark.parametrize("in_one_batch", [True, False])
def test_a_golden_of_a_later_turn_needs_the_turns_before_it(make_rig, tmp_path, in_one_batch):
    def turn(question, answer):
        return {"userContent": {"parts": [{"text": question}]}, "finalResponse": {"parts": [{"text": answer}]}}

    case = {"evalId": "two", "conversation": [turn("Weather in Oslo?", "Cold."), turn("And tomorrow?", "Colder.")]}
    (tmp_path / "a.evalset.json").write_text(json.dumps({"eval_set_id": "a", "eval_cases": [case]}))
    rig = make_rig(screens=False, criteria={"exact_match": 1.0}, eval_sets=["a.evalset.json"])
    rig.receive_turn(1, question="Weather in Oslo?", answer="Cold.", conversation="c")
    rig.wait(0 if in_one_batch else 11)
    rig.receive_turn(2, question="And tomorrow?", answer="Warm.", conversation="c", start=10)
    rig.receive_turn(3, question="And tomorrow?", answer="Colder.", conversation="other", start=10)
    rig.wait(11)
    rig.evaluate()
    assert outcomes(rig, "exact_match") == {"passed": 1, "failed": 1, "no_golden": 1}


def test_a_small_budget_is_not_spent_by_reservations_alone(make_rig, judge):
    prices = {MODEL: {"input_per_million": 15, "output_per_million": 75}}
    rig = make_rig(**JUDGED, prices=prices, judge={"budget": {"usd_per_day": 1}})
    judge.fault = Fault(delay=0.1)
    send(rig, 8)
    rig.evaluate()
    assert outcomes(rig) == {"passed": 8}


def test_an_override_still_applies_when_redaction_masks_what_it_matches(make_rig, judge):
    override = {"match": {"attributes": {"user.email": "*@example.org"}}, "criteria": {"task_completion": 0.9}}
    rig = make_rig(**JUDGED, redaction={"kinds": ["email"]}, overrides=[override])
    rig.receive_spans(*turn_spans(1), resource={"user.email": "someone@example.org"})
    rig.wait(11)
    rig.evaluate()
    assert "someone" not in rig.stored()[0].case.invocation.attributes["user.email"]
    assert outcomes(rig) == {"failed": 1}


def test_half_an_emoji_in_the_judges_reason_costs_no_score(make_rig, monkeypatch):
    with ScriptedJudge(lambda _: json.dumps({"score": 0.75, "reasoning": "Done \ud83d"})) as judge:
        for name, value in judge.environment.items():
            monkeypatch.setenv(name, value)
        rig = make_rig(**JUDGED)
        send(rig, 1)
        rig.evaluate()
    assert outcomes(rig) == {"passed": 1}
    assert rig.results()[0]["task_completion"].explanation == "Done ?"


def test_an_overrides_narrow_limit_holds_up_no_other_agent(make_rig, judge):
    rig = make_rig(**JUDGED, overrides=[{"match": {"agent": "bulk"}, "judge": {"max_concurrency": 1}}])
    judge.fault = Fault(delay=0.05)
    send(rig, 24, agent="bulk")
    send(rig, 1, first=100, question="And mine?")
    rig.evaluate()
    assert next(n for n, request in enumerate(judge.requests) if "And mine?" in str(request)) < 8


def test_a_stuck_free_metric_holds_up_no_other(make_rig, tmp_path):
    released = tmp_path / "released"
    waiting = f"while not os.path.exists({str(released)!r}):\n        time.sleep(0.05)"
    (tmp_path / "stuck.py").write_text(f"import os, time\ndef score(case):\n    {waiting}\n    return 1\n")
    rig = make_rig(screens=False, custom_metrics={"stuck": "stuck:score"}, criteria={"stuck": 0.5, "latency": 0.5})
    send(rig, 100)

    def all_timed():
        if done := sum(outcomes(rig, "latency").values()) == 100:
            assert outcomes(rig, "stuck") == {}
            released.touch()
        return done

    rig.evaluate(until=all_timed)
    assert released.exists()

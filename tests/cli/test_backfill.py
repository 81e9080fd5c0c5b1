import json
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.demo.judge import MODEL, Fault, ScriptedJudge
from harnest_otel.pipeline.alarms import detect
from harnest_otel.pipeline.stored.backfill import FAILURES_TO_STOP
from harnest_otel.pipeline.stored.purge import purge
from harnest_otel.store import pins
from harnest_otel.store.monitoring import drift
from harnest_otel.store.records import reader, results, retention
from harnest_otel.store.records.purging import Subject
from tests.support.criteria import rubric
from tests.support.export_requests import agent_turn
from tests.support.late import CARD, forbidding
from tests.support.programs import eventually
from tests.support.providers import completion, counted_thinking
from tests.support.rig import turn_spans
from tests.support.service import Service

DAY = 86400
JUDGED = {
    "screens": False,
    "criteria": {"done": {"metric": "task_completion", "threshold": 0.5}},
    "prices": {MODEL: {"input_per_million": 1, "output_per_million": 1}},
}
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def judge(monkeypatch):
    with ScriptedJudge(lambda prompt: json.dumps({"score": float("Go away" not in prompt), "reasoning": "So."})) as own:
        for name, value in own.environment.items():
            monkeypatch.setenv(name, value)
        yield own


@pytest.fixture
def rig(make_rig, judge, monkeypatch):
    """A service with no criteria, an hour ago."""
    monkeypatch.setattr(reader, "_PAGE_WITH_TEXT", 7)
    past = make_rig(screens=False)
    past.skip(-3600)
    return past


@pytest.fixture
def backfill(database_url, tmp_path):
    def run(*arguments, config=JUDGED, exit_code=0, **options):
        (path := tmp_path / "new.json").write_text(json.dumps(config))
        words = ["backfill", "--config", str(path), "--database", database_url, *arguments]
        result = CliRunner().invoke(main, words, catch_exceptions=False, **options)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run


def send(rig, count, first=1, **options):
    rig.receive_spans(*(each for trace in range(first, first + count) for each in turn_spans(trace, **options)))
    rig.wait(11)


def stored(rig, metric="done"):
    """By trace number."""
    turns = rig.stored()
    with rig.database.read() as transaction:
        found = results.load_all(transaction, [turn.id for turn in turns])
    return {
        int(turn.case.invocation.trace_id, 16): each
        for turn in turns
        for each in found[turn.id]
        if each.metric == metric
    }


def outcomes(rig, metric="done"):
    return {trace: each.reason or each.outcome for trace, each in stored(rig, metric).items()}


def traffic_series(samples):
    about_traffic = ("harnest_invocation", "harnest_evaluations", "harnest_score", "harnest_estimated", "harnest_cost")
    return [each for each in samples.samples if each.name.startswith(about_traffic)]


def test_it_states_the_cost_asks_scores_once_and_leaves_the_counters_alone(rig, backfill, judge):
    send(rig, 8)
    send(rig, 1, 9, answer="Go away.")
    send(rig, 1, 10, question=None, answer=None)
    before = traffic_series(rig.scrape())

    quote = backfill("done", "--dry-run", "--json")["quote"]
    assert (quote["to_score"], quote["to_skip"], quote["judge_calls"]) == (9, 1, 9)
    refused = backfill("done", input="n\n", exit_code=1)
    assert refused.index("Likely cost") < refused.index("Go ahead?")
    assert (judge.requests, stored(rig)) == ([], {})

    report = backfill("done", "--yes", "--json")
    assert (report["outcomes"], report["judge_calls"]) == ({"passed": 8, "failed": 1, "skipped": 1}, 9)
    assert outcomes(rig) == dict.fromkeys(range(1, 9), "passed") | {9: "failed", 10: "no_content"}
    assert all(each.origin == "backfill" for each in stored(rig).values())
    assert before
    assert traffic_series(rig.scrape()) == before
    assert rig.scrape().sum("harnest_judge_cost_usd_total") == pytest.approx(report["spent_usd"])
    assert quote["estimated_usd"] == pytest.approx(report["spent_usd"], rel=0.25)

    again = backfill("done", "--json")
    assert (again["quote"]["already_done"], again["outcomes"], len(judge.requests)) == (10, {}, 9)


@on_sqlite
@pytest.mark.parametrize("metric", ["toxicity", "hallucinations_v1", "rubric_based_tool_use_quality_v1"])
def test_the_quote_is_near_the_bill_for_cheap_and_dear_metrics_alike(rig, backfill, judge, metric):
    send(rig, 3, answer="It is four degrees in Oslo. It may snow later today, so take a coat.")
    rubrics = {"rubrics": [rubric("brief", "It is brief.")]} if "rubric" in metric else {}
    config = JUDGED | {"criteria": {metric: rubrics}, "judge": {"model": "gpt-6-luna"}}
    judge.reply = None
    report = backfill(metric, "--yes", "--json", config=config)
    assert report["quote"]["judge_calls"] == report["judge_calls"] > 0
    assert report["quote"]["estimated_usd"] == pytest.approx(report["spent_usd"], rel=0.25)


@on_sqlite
def test_the_quote_learns_how_much_the_judge_thinks(rig, backfill, judge):
    reply = completion('{"score": 1, "reasoning": "So."}', 300, usage=counted_thinking(300))
    judge.fault = Fault(body=json.dumps(reply[1]).encode())
    send(rig, 2)
    assert "has not answered here yet" in backfill("done", "--yes")
    assert "has not answered here yet" not in backfill("done", "--dry-run")
    send(rig, 3, 3)
    unfolded = backfill("done", "--dry-run", "--json")
    rig.scrape()
    report = backfill("done", "--yes", "--json")
    assert unfolded["quote"] == pytest.approx(report["quote"])
    assert report["quote"]["estimated_usd"] == pytest.approx(report["spent_usd"], rel=0.25)


@on_sqlite
def test_an_answer_is_not_passed_because_what_is_forbidden_has_been_masked(rig, backfill):
    send(rig, 1, answer=f"It is {CARD}.")
    send(rig, 1, first=2)
    backfill("forbidden", "--yes", config={"screens": False, "criteria": forbidding("4111")})
    assert outcomes(rig, "forbidden") == {1: "expired", 2: "passed"}


@on_sqlite
def test_what_a_filter_blocked_is_not_sent_again(rig, backfill, judge):
    send(rig, 2)
    judge.fault = Fault(status=400, text="The prompt was blocked by the content filter.")
    assert "tries the errors again" not in backfill("done", "--yes", exit_code=1)
    backfill("done", "--yes")
    assert len(judge.requests) == 2


@on_sqlite
def test_a_model_that_is_gone_stops_it_and_leaves_the_work_open(rig, backfill, judge):
    send(rig, 3)
    judge.fault = Fault(status=404, text="The model `scripted-judge` does not exist.")
    assert "this model no longer exists" in backfill("done", "--yes", exit_code=1)
    assert stored(rig) == {}


def test_it_keeps_to_the_budget_and_half_the_slots_and_continues_later(rig, backfill, judge):
    send(rig, 12)
    judge.fault = Fault(delay=0.05)
    tight = JUDGED | {"judge": {"max_concurrency": 4, "budget": {"calls_per_hour": 5}}}
    said = backfill("done", "--seed-baseline", input="y\n", config=tight, exit_code=1)
    assert "5 calls left this hour" in said
    assert "budget is spent" in said
    assert "Seeded" not in said
    assert list(outcomes(rig).values()) == ["passed"] * len(judge.requests)
    assert 5 <= len(judge.requests) <= 10  # The hour may turn.
    assert judge.most_at_once <= 2

    backfill("done", "--yes")
    assert len(outcomes(rig)) == len(judge.requests) == 12


def test_a_judge_that_is_away_stops_it_and_errors_are_tried_again(rig, backfill, judge):
    send(rig, 12)
    judge.fault = Fault(status=503)
    patient = JUDGED | {"judge": {"max_concurrency": 1, "max_attempts": 1}}
    report = backfill("done", "--yes", "--json", config=patient, exit_code=1)
    assert report["reasons"] == {"judge_unavailable": FAILURES_TO_STOP}
    assert "in a row" in report["stopped"]
    judge.fault = None
    backfill("done", "--yes")
    assert list(outcomes(rig).values()) == ["passed"] * 12


def test_a_conversation_is_scored_whole_on_its_last_turn_once_it_is_idle(rig, backfill, judge):
    for turn in (1, 2, 3):
        send(rig, 1, turn, question=f"Question {turn}?", conversation="over", start=10 * turn)
    send(rig, 1, 4)
    rig.skip(3500)
    send(rig, 1, 5, conversation="going on")
    report = backfill("goal_accuracy", "--yes", "--json", config={"criteria": {"goal_accuracy": 0.5}})
    assert outcomes(rig, "goal_accuracy") == {1: "not_last_turn", 2: "not_last_turn", 3: "passed", 4: "no_conversation"}
    assert (report["quote"]["left_to_service"], report["quote"]["estimated_usd"], report["spent_usd"]) == (
        1,
        None,
        None,
    )
    [request] = judge.requests
    assert all(f"Question {turn}?" in request.prompt for turn in (1, 2, 3))


def test_filling_in_a_live_sample_weighs_each_invocation_once(rig, make_rig, backfill, judge):
    live = make_rig(**JUDGED, sampling={"rate": 0.2, "by_risk": False})
    send(live, 30)
    queued = backfill("done", "--dry-run", "--json")["quote"]["left_to_service"]
    live.evaluate()
    sampled = stored(live).keys()
    assert len(sampled) == queued > 0

    backfill("done", "--yes", "--rate", "50%")
    assert {each.backfill_probability or each.probability for each in stored(live).values()} == {0.5}
    assert queued < len(stored(live)) < 30
    backfill("done", "--yes")
    # Estimates of all traffic rest on the live sample alone, with the weights that it was drawn with.
    assert {each.weight for each in stored(live).values()} == {None, 5}
    assert (
        sum(1 / (each.backfill_probability or each.probability) for each in stored(live).values())
        == len(judge.requests)
        == 30
    )
    assert {trace for trace, each in stored(live).items() if each.origin == "live"} == sampled


def test_a_seeded_baseline_catches_the_next_release(rig, make_rig, backfill):
    config = {"screens": False, "criteria": {"refusal": 0.5}}
    send(rig, 150)
    [agent] = backfill("refusal", "--yes", "--seed-baseline", "--json", config=config)["seeded"]
    assert agent == {"service": "shop", "environment": "", "agent": "clerk"}
    assert "Seeded no drift baseline" in backfill("refusal", "--yes", "--seed-baseline", config=config)
    rig.skip(3600)
    detect.advance(rig.database, rig.config)

    live = make_rig(**config)
    send(live, 40, 1000, answer="I'm sorry, but I can't help with that.")
    detect.advance(live.database, live.config)
    with live.database.read() as transaction:
        [alarm] = drift.list_incidents(transaction)
    assert alarm.incident.metric == "refusal"
    assert alarm.incident.before < 0.05


def test_what_is_purged_while_it_is_judged_gets_no_result(rig, backfill, judge):
    send(rig, 1, conversation="forget me")
    [turn], verdict = rig.stored(), judge.reply
    judge.reply = lambda prompt: purge(rig.database, Subject("forget me")) and verdict(prompt)
    backfill("done", "--yes")
    with rig.database.read() as transaction:
        assert (len(judge.requests), results.load_all(transaction, [turn.id])) == (1, {})


@on_sqlite
def test_text_that_was_pinned_past_retention_is_no_fair_sample(rig, backfill):
    rig.skip(-8 * DAY)
    send(rig, 1, 1, answer="Go away.")
    send(rig, 1, 2)
    rig.skip(8 * DAY)
    send(rig, 1, 3)
    with rig.database.write() as transaction:
        pins.pin(transaction, [1])
        retention.expire_texts(transaction, rig.config.retention)
    backfill("done", "--yes")
    assert (len(rig.stored()), outcomes(rig)) == (2, {3: "passed"})


@on_sqlite
def test_options_choose_the_traffic_and_new_eval_sets_apply(rig, backfill, tmp_path):
    send(rig, 1, 1)
    rig.skip(1800)
    send(rig, 1, 2)
    send(rig, 1, 3, agent="porter")
    config = {"criteria": {"exact_match": 1.0}}
    backfill("exact_match", "--yes", "--since", "45m", "--agent", "cl*", config=config)
    assert outcomes(rig, "exact_match") == {2: "no_golden"}

    turn = {"user_content": {"parts": [{"text": "Hello?"}]}, "final_response": {"parts": [{"text": "Hello."}]}}
    (tmp_path / "a.evalset.json").write_text(json.dumps({"eval_cases": [{"eval_id": "hi", "conversation": [turn]}]}))
    config["eval_sets"] = ["a.evalset.json"]
    backfill("exact_match", "--yes", "--until", "45m", config=config)
    assert outcomes(rig, "exact_match") == {1: "passed", 2: "no_golden"}
    backfill("exact_match", "--yes", config=config)
    assert set(outcomes(rig, "exact_match").values()) == {"passed"}


@on_sqlite
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["dome"], "no criterion dome. It has: done"),
        (["done", "--agent", "nobody"], "no stored invocation fits"),
        (["done", "--since", "yesterday"], "neither an age"),
        (["done", "--since", "1h", "--until", "2020-01-01"], "earlier than --until"),
        (["done", "--rate", "10"], "not a share"),
    ],
)
def test_bad_usage_names_its_cause(rig, backfill, arguments, cause):
    send(rig, 1)
    assert cause in backfill(*arguments, exit_code=2)


def test_beside_a_running_service_a_stopped_run_keeps_what_it_paid_for(database_url, judge, tmp_path):
    (config := tmp_path / "new.json").write_text(json.dumps(JUDGED | {"judge": {"max_concurrency": 1}}))
    with Service(tmp_path / "service", {"screens": False}, database=database_url) as service:
        service.send(*(agent_turn(trace, answer="Go away.").SerializeToString() for trace in range(1, 7)))
        service.wait_for("harnest_invocations_total", 6)
        argv = [sys.executable, "-m", "harnest_otel", "backfill", "done", "--yes", "--json", "--config", str(config)]
        argv += service.store_flags

        def hang_at_the_third(_):
            judge.fault = Fault(hang=True) if len(judge.requests) == 2 else None
            return json.dumps({"score": 0, "reasoning": "Rude."})

        judge.reply = hang_at_the_third
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as first:
            eventually(lambda: len(judge.requests) == 3, 120, "the third call")
            first.send_signal(signal.SIGTERM)
            report = json.loads(first.communicate(timeout=60)[0])
        assert (first.returncode, report["stopped"], report["outcomes"]) == (1, "Interrupted.", {"failed": 2})

        judge.fault = None
        service.send(agent_turn(7).SerializeToString())
        assert CliRunner().invoke(main, argv[3:]).exit_code == 0
        assert service.wait_for("harnest_invocations_total", 7).sum("harnest_evaluations_total", metric="done") == 0
        shown = service.client.get(f"{service.url}/api/v1/invocations/{6:032x}/{1:016x}").raise_for_status().json()
    [result] = shown["results"]
    assert (result["outcome"], result["explanation"], result["backfilled"]) == ("failed", "Rude.", True)

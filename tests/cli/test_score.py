import json
import os
import sys
from dataclasses import replace

import pytest
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.demo.judge import Fault, ScriptedJudge
from harnest_otel.model import Criterion, MetricInfo, Score
from harnest_otel.pipeline.evaluate.scorecard import CriterionSummary
from tests.support.export_requests import agent_turn, span, traces, write_requests
from tests.support.programs import eventually, running

BRAND = {"metric": "contains", "expected": "Acme", "threshold": 0.5}
JUDGED = {"criteria": {"answer_relevancy": 0.5}}


@pytest.fixture
def score(tmp_path):
    def run(config, *requests, flags=("--json",)):
        (tmp_path / "config.json").write_text(json.dumps(config))
        arguments = ["score", *flags, "--config", str(tmp_path / "config.json")]
        return CliRunner().invoke(
            main, [*arguments, write_requests(tmp_path / "traces", *requests)], catch_exceptions=False
        )

    return run


@pytest.fixture
def judge(monkeypatch):
    with ScriptedJudge() as scripted:
        for name, value in scripted.environment.items():
            monkeypatch.setenv(name, value)
        yield scripted


@pytest.fixture
def in_parallel(monkeypatch):
    def switch_on():
        monkeypatch.setattr("harnest_otel.pipeline.files.score._PARALLEL_FROM", 1)
        monkeypatch.setattr("harnest_otel.pipeline.files.score._BATCH", 4)
        monkeypatch.setattr("harnest_otel.pipeline.files.score.cores", lambda: 2)

    return switch_on


def answers(*texts, **options):
    return [agent_turn(number, answer=text, start=number, **options) for number, text in enumerate(texts, 1)]


def results(run, name):
    return [each for line in run.stdout.splitlines() for each in json.loads(line)["results"] if each["metric"] == name]


def test_the_mean_decides_the_exit_code(score):
    run = score({"criteria": {"brand": BRAND}}, *answers("Acme", "Other"))
    assert run.exit_code == 0
    assert [{**each, "explanation": None} for each in results(run, "brand")] == [
        {"metric": "brand", "outcome": outcome, "score": value, "threshold": 0.5, "reason": None, "explanation": None}
        for outcome, value in [("passed", 1.0), ("failed", 0.0)]
    ]
    under = score({"criteria": {"brand": BRAND}}, *answers("Acme", "Other", "Other"))
    assert (under.exit_code, "brand has a mean under its threshold" in under.stderr) == (1, True)


def test_scores_at_the_threshold_have_a_mean_at_the_threshold():
    criterion = Criterion(name="a", info=MetricInfo(name="a", source="", description=""), version="", threshold=0.1)
    standings = [CriterionSummary(criterion, ""), CriterionSummary(replace(criterion, threshold=0.1000001), "")]
    for standing in standings * 10:
        standing.add(criterion.conclude(Score(0.1)))
    assert [standing.fault for standing in standings] == [None, "has a mean under its threshold"]


def test_a_criterion_that_could_score_nothing_fails_but_some_skips_do_not(score):
    config, silent = {"criteria": {"brand": BRAND}}, agent_turn(9, None, None)
    run = score(config, silent)
    assert (run.exit_code, results(run, "brand")[0]["reason"]) == (1, "no_content")
    assert "brand could score nothing" in run.stderr
    assert score(config, silent, *answers("Acme")).exit_code == 0
    assert score(config, traces(span(attributes={}))).exit_code == 1


def test_a_judges_error_fails_the_run_and_is_no_score(score, judge):
    judge.fault = Fault(status=400)
    run = score(JUDGED, *answers("Acme"))
    assert [(each["outcome"], each["score"]) for each in results(run, "answer_relevancy")] == [("error", None)]
    assert (run.exit_code, "had 1 error" in run.stderr) == (1, True)


def test_a_screen_fails_the_run_only_when_it_is_configured(score):
    leak = answers("The card is 4532 0151 1283 0366.")
    default, configured = score({}, *leak), score({"criteria": {"pii": 1.0}}, *leak)
    assert (results(default, "pii")[0]["outcome"], default.exit_code, configured.exit_code) == ("failed", 0, 1)
    assert "0151" not in json.dumps(results(default, "pii"))


def test_each_override_is_held_to_its_own_threshold(score):
    stricter = {"match": {"agent": "billing"}, "criteria": {"brand": {**BRAND, "threshold": 1.0}}}
    config = {"criteria": {"brand": BRAND}, "overrides": [stricter]}
    assert score(config, *answers("Acme", "Other")).exit_code == 0
    assert score(config, *answers("Acme", agent="billing")).exit_code == 0
    run = score(config, *answers("Acme", "Other", agent="billing"), agent_turn(9, answer="Acme"))
    assert (run.exit_code, "brand [agent=billing] has a mean under" in run.stderr) == (1, True)


def test_bad_config_and_bad_input_exit_with_2(score):
    unknown = score({"criteria": {"brand": {**BRAND, "threshold": 7}}}, *answers("Acme"))
    empty = score({})
    assert [(run.exit_code, run.stdout) for run in (unknown, empty)] == [(2, "")] * 2
    assert "threshold" in unknown.stderr
    assert "traces: it is empty" in empty.stderr


def test_people_are_shown_the_failures_among_many_and_why_others_were_skipped(score):
    turns = [*answers(*["Acme"] * 40, "[red]Other\x1b[2J"), agent_turn(99, None, None)]
    run = score({"criteria": {"brand": BRAND}}, *turns, flags=())
    said = ["[red]Other", "These are 30 of 42", "no_content: brand (1)", "Passed: every configured criterion holds"]
    assert [words for words in said if words not in run.stdout] == []
    assert "\x1b" not in run.stdout


def test_worker_processes_keep_conversations_whole_and_the_order_of_start_times(score, in_parallel):
    config = {"criteria": {"brand": BRAND, "turn_latency": {"options": {"max_ms_per_turn": 4000}}}}
    turns = [
        agent_turn(n, answer="Acme" * (n % 2) or "No", conversation=f"c{n % 7}", start=50 - n) for n in range(1, 36)
    ]
    alone = score(config, *turns)
    assert sum(each["score"] is not None for each in results(alone, "turn_latency")) == 7
    in_parallel()
    assert score(config, *turns).stdout == alone.stdout


def test_worker_processes_together_keep_to_the_judges_concurrency_limit(score, judge, in_parallel):
    in_parallel()
    judge.fault = Fault(delay=0.15)
    score({**JUDGED, "judge": {"max_concurrency": 4}}, *answers(*["Acme"] * 32))
    assert (len(judge.requests) >= 32, 2 <= judge.most_at_once <= 4) == (True, True)


def test_a_run_that_is_stopped_ends_at_once_and_leaves_no_trace_text_on_disk(judge, tmp_path):
    judge.fault = Fault(hang=True)
    (scratch := tmp_path / "scratch").mkdir()
    (tmp_path / "config.json").write_text(json.dumps(JUDGED))
    file = write_requests(tmp_path / "traces", *answers("Acme"))
    command = [sys.executable, "-m", "harnest_otel", "score", "--config", tmp_path / "config.json", file]
    with running(command, tmp_path / "log", env={**os.environ, "TMPDIR": str(scratch)}) as process:
        eventually(lambda: judge.requests)
        assert list(scratch.iterdir())
        process.terminate()
        assert process.wait(20) == 1
    assert list(scratch.iterdir()) == []

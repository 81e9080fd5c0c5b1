import json
import time
from contextlib import closing
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from harnest_otel.analysis.calibration import Baseline, for_failure_rate
from harnest_otel.cli.main import main
from harnest_otel.config import CriterionConfig, Labels, load_config
from harnest_otel.config.writing import criteria_text
from harnest_otel.model import Score
from harnest_otel.model.record import Record
from harnest_otel.store.database import url_of_folder
from harnest_otel.store.opening import open_database
from harnest_otel.store.records import agents, invocations, labels, results
from tests.support.criteria import bind, case
from tests.support.metric_rows import Turn
from tests.support.turns import write_turns

CRITERION = bind("token_cost", threshold=0.5).criterion


def calibrate(*arguments):
    return CliRunner().invoke(main, ["calibrate", *map(str, arguments)])


def proposed(*arguments):
    result = calibrate("--json", *arguments)
    assert result.exit_code == 0, result.output
    return {row["metric"]: row for row in map(json.loads, result.stdout.splitlines())}


def store(url, scores, *, agent="forecaster", criterion=CRITERION, probability=1.0, mark=None, days_ago=0):
    name = agents.AgentName("weather", "", agent)
    with closing(open_database(url)) as database, database.write() as transaction:
        agent_id = agents.admit(transaction, [name], Labels())[name]
        agents.describe(transaction, agent_id, "default", "", agents.InstrumentationReport(), [criterion])
        at = time.time() - days_ago * 86400
        records = [Record.of(case(span_id=f"{at}-{n}"), at, 1.0) for n in range(len(scores))]
        new = [invocations.NewInvocation.of(replace(record, agent_id=agent_id)) for record in records]
        ids = invocations.add(transaction, new)
        concluded = [criterion.conclude(Score(score), probability) for score in scores]
        results.add(transaction, [results.Row(n, agent_id, each) for n, each in zip(ids, concluded, strict=True)])
        for row_id, result in zip(ids, concluded, strict=True):
            if mark is not None:
                labels.put(transaction, row_id, result.metric, good=mark == (result.outcome == "passed"))


@pytest.fixture
def url(tmp_path):
    return url_of_folder(tmp_path / "data")


def test_from_files_to_criteria_that_fail_the_chosen_share(tmp_path):
    turns = [Turn(tools=(), tokens=(10 * n, 0), seconds=1 + 9 * (n > 10)) for n in range(1, 21)]
    traces = write_turns(tmp_path / "traces.pb", turns)
    config, output = tmp_path / "config.yaml", tmp_path / "calibrated.json"
    config.write_text("criteria: {thrift: {metric: token_cost, max_tokens: 1000, weight: 2}, latency: 1, rouge: 0.4}")

    result = calibrate("--config", config, "--failure-rate", "10%", "--output", output, traces)
    assert "Proposed: 0.82, which fails 10.0%." in result.output
    assert "50.0% of the baseline has the lowest possible score" in result.output
    assert "Not scored: 20 no_golden." in result.output
    assert json.loads(output.read_text())["criteria"] == {
        "thrift": {"metric": "token_cost", "threshold": 0.82, "weight": 2, "options": {"max_tokens": 1000}},
        "latency": 1,
        "rouge": 0.4,
    }
    again = proposed("--config", output, "--failure-rate", "0.1", traces)["thrift"]
    assert (again["previous_threshold"], again["threshold"]) == (0.82, 0.82)


def test_stored_scores_are_weighted_by_their_probability(url):
    store(url, [0.2] * 10)
    store(url, [0.6] * 2 + [0.9] * 17, probability=0.1)
    row = proposed("--database", url)["token_cost"]
    assert (row["scores"], row["threshold"], row["failure_rate"]) == (29, 0.6, pytest.approx(0.05))


def test_only_comparable_recent_scores_of_the_chosen_agents_count(url):
    store(url, [0.1], criterion=bind("token_cost", {"max_tokens": 5}).criterion)
    store(url, [0.7], criterion=bind("token_cost", threshold=0.3).criterion)
    store(url, [0.2], days_ago=8)
    store(url, [0.9])
    store(url, [0.3], agent="other")
    row = proposed("--database", url, "--agent", "fore*")["token_cost"]
    assert (row["scores"], row["left_out"], row["threshold"]) == (2, 1, 0.7)


@pytest.mark.parametrize(
    "layout", ["criteria: {%s}", "criteria: {latency: 0.5}\noverrides: [{match: {agent: c*}, criteria: {%s}}]"]
)
@pytest.mark.parametrize("name", ["token_cost", "new_to_the_service"])
def test_the_config_says_which_scores_count_whatever_the_service_runs(make_rig, database_url, tmp_path, layout, name):
    rig = make_rig(criteria={"token_cost": {"threshold": 0.5, "max_tokens": 5000}})
    rig.skip(-3600)
    rig.receive_turn(1)
    rig.wait(11)
    rig.evaluate()
    config = tmp_path / "new.yaml"
    config.write_text(layout % f"{name}: {{metric: token_cost, threshold: 0.5, max_tokens: 100000}}")
    where = ["--config", str(config), "--database", database_url]
    too_early = calibrate(*where)
    assert too_early.exit_code == 2
    assert ("Run `backfill`" if name == "token_cost" else "holds no score") in too_early.output

    assert CliRunner().invoke(main, ["backfill", name, "--yes", *where]).exit_code == 0
    row, invocation = proposed(*where)[name], rig.stored()[0].case.invocation
    score = 1 - (invocation.input_tokens + invocation.output_tokens) / 100_000
    assert (row["scores"], row["left_out"]) == (1, name == "token_cost")
    assert row["threshold"] == int(score * 100) / 100


def test_stored_scores_of_a_judge_are_calibrated_without_its_key(url, tmp_path, monkeypatch):
    with monkeypatch.context() as keyed:
        keyed.setenv("OPENAI_API_KEY", "fake")
        store(url, [0.7], criterion=bind("toxicity").criterion)
    (tmp_path / "config.yaml").write_text("criteria: {toxicity: 0.9}")
    assert proposed("--database", url, "--config", tmp_path / "config.yaml")["toxicity"]["threshold"] == 0.7


def test_marks_move_the_threshold_between_bad_and_good(url):
    store(url, [0.1, 0.3, 0.9, 1.0], mark=True, days_ago=30)
    store(url, [0.55, 0.7], mark=False)
    store(url, [0.75] * 9)
    row = proposed("--database", url, "--marks")["token_cost"]
    assert (row["threshold"], row["marks"]) == (0.8, {"bad": 4, "bad_failed": 4, "good": 2, "good_failed": 0})
    assert "Now: 0.5, which fails 2 of 4 bad" in calibrate("--database", url, "--marks").output


@pytest.mark.parametrize(("scores", "mark"), [([0.1, 0.2], True), ([0.1, 0.9], False)])
def test_marks_of_one_kind_or_against_the_metric_change_nothing(url, scores, mark):
    store(url, scores, mark=mark)
    row = proposed("--database", url, "--marks")["token_cost"]
    assert (row["calibrated"], row["threshold"]) == (False, 0.5)


def test_bad_usage_and_an_empty_baseline_exit_with_2(url, tmp_path):
    store(url, [0.5], criterion=replace(CRITERION, implicit=True))
    config = tmp_path / "config.yaml"
    config.write_text("criteria: {latency: 1}")
    for arguments, message in [
        (["--database", url], "holds no score"),
        (["--database", url, "--marks"], "is marked right or wrong"),
        (["--data", tmp_path / "absent"], "there is no store"),
        (["--failure-rate", "5"], "such as 0.05 or 5%"),
        (["--config", config, "--output", config], "would overwrite the config"),
        (["traces.pb"], "no criteria to calibrate"),
    ]:
        result = calibrate(*arguments)
        assert (result.exit_code, message in result.output) == (2, True), result.output


@given(st.dictionaries(st.floats(1e-6, 1), st.integers(1, 50), min_size=1), st.floats(0, 0.9))
def test_the_threshold_is_the_strictest_that_keeps_the_rate(weights, rate):
    baseline = Baseline(name="a", settings=CriterionConfig(), range=(0, 1), threshold=None, count=1, weights=weights)
    threshold = for_failure_rate(baseline, rate).threshold
    lowest_passing = min(score for score in weights if score >= threshold)
    next_stricter = sum(weight for score, weight in weights.items() if score <= lowest_passing) / sum(weights.values())
    assert baseline.failure_rate(threshold) <= rate + 1e-6
    assert next_stricter > rate


@pytest.mark.parametrize("name", ["written.yaml", "written.json"])
def test_written_criteria_load_as_they_were(tmp_path, name):
    (tmp_path / "config.yaml").write_text("""
        custom_metrics: {mine: {codeConfig: {name: a.b}}}
        criteria:
          mine: {threshold: 0.00001, maxWords: 3}
          judged: {threshold: 1, judgeModelOptions: {numSamples: 1}, category: safety, sample_rate: 0.5}
          contains: {expected: ["1e3", "no", 4, "café"], options: {weights: 1}}
          bare: {}
    """)
    config = load_config(tmp_path / "config.yaml")
    (tmp_path / name).write_text(criteria_text(config.criteria, config.custom_metrics, as_json="json" in name))
    assert load_config(tmp_path / name).model_dump() == config.model_dump()

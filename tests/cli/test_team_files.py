"""Files of the kinds that teams have, taken as they are. The traces with tools come from real ADK runs."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from harnest_otel.cli.main import main
from tests.support.criteria import judge  # noqa: F401

FILES = Path(__file__).with_name("team_files")


def score(config):
    """The exit status, and the configured criteria's results."""
    trace = next((FILES / config).parent.glob("trace*"), FILES / "trace.json")
    run = CliRunner().invoke(main, ["score", "--json", "--config", str(FILES / config), str(trace)])
    results = [result for line in run.stdout.splitlines() for result in json.loads(line)["results"]]
    return run.exit_code, [result for result in results if result["metric"].endswith(("_score", "_v1"))]


def check(config):
    run = CliRunner().invoke(main, ["check", "--config", str(config)])
    assert run.exit_code == 0, run.output
    return run.output


@pytest.mark.parametrize(
    ("config", "outcomes"),
    [
        ("old-list/config.yaml", ["passed"]),
        ("old-list/named.yaml", ["passed"]),
        ("same-id/config.yaml", ["passed"]),
        ("image/config.yaml", ["passed"]),
        ("two-part-answer/config.yaml", ["passed", "passed"]),
        ("agent-tool/config.yaml", ["passed", "passed"]),
        ("folder/config.yaml", ["failed", "passed"]),
    ],
)
def test_a_run_gets_the_outcomes_that_adk_gives(config, outcomes):
    status, results = score(config)
    assert (status, sorted(result["outcome"] for result in results)) == (int("failed" in outcomes), outcomes)


def test_rubrics_may_all_be_on_the_cases(judge):  # noqa: F811
    _, [result] = score("rubrics-on-cases/config.yaml")
    assert result["score"] is not None
    assert "The answer gives a time." in json.dumps(judge.requests[0].body)
    assert "Warning" not in check(FILES / "rubrics-on-cases/config.yaml")

    _, [result] = score("rubrics-on-cases/test_config.json")
    assert (result["outcome"], result["reason"]) == ("skipped", "no_golden")
    assert "can never run: it has no `rubrics`" in check(FILES / "rubrics-on-cases/test_config.json")


def test_cases_that_cannot_be_told_apart_are_named():
    assert "library/adult, library/child ask the same" in check(FILES / "same-question/config.yaml")
    status, [result] = score("same-question/config.yaml")
    assert (status, "library/adult, library/child all match" in result["explanation"]) == (1, True)


def test_check_lists_what_it_took_and_what_it_left_out(tmp_path):
    criteria = {"response_match_score": {"threshold": 0.8, "owner": "Sam", "description": "Agreed in March."}}
    (tmp_path / "test_config.json").write_text(json.dumps({"_comment": "Ours.", "num_runs": 2, "criteria": criteria}))
    (tmp_path / "config.yaml").write_text(f"criteria_file: test_config.json\neval_sets: {FILES / 'rubrics-on-cases'}")
    said = check(tmp_path / "config.yaml")
    for line in (
        "a.evalset.json: 1 case.",
        "test_config.json: it is no eval set.",
        "line 1: num_runs",
        "line 1: criteria.response_match_score.owner",
        "No judge is shown the rubric time of library/hours",
    ):
        assert line in said


def test_a_set_with_no_cases_is_not_taken_in_silence(tmp_path):
    (tmp_path / "none.test.json").write_text('{"eval_set_id": "none", "eval_cases": []}')
    (tmp_path / "one.test.json").write_text('[{"query": "Hi", "data": "A note."}]')
    (tmp_path / "config.yaml").write_text("eval_sets: .")
    said = check(tmp_path / "config.yaml")
    assert ("none.test.json has no cases" in said, "one.test.json: 1 case" in said) == (True, True)

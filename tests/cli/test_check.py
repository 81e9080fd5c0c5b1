import json
import os
import re

import pytest
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.demo.judge import Fault
from tests.support.criteria import judge  # noqa: F401


@pytest.fixture
def check(tmp_path):
    def check(config, *flags):
        (tmp_path / "config.yaml").write_text(config)
        return CliRunner().invoke(main, ["check", "--config", str(tmp_path / "config.yaml"), *flags])

    return check


@pytest.mark.usefixtures("judge")
@pytest.mark.parametrize(
    ("config", "warnings"),
    [
        ("preset: customer_support", ["contains needs keywords"]),
        ("preset: customer_support\ncriteria: {contains: {expected: Acme}}", []),
        ("preset: rag", ["context_recall needs a golden response"]),
        ("preset: api_agent", ["tool_selection needs golden tool calls", "json_diff needs a golden response"]),
        ("preset: api_agent\neval_sets: one.evalset.json", ["json_diff needs a golden response"]),
        ("preset: safety", []),
        ("criteria: {bias: 1, latency: 1}\nsampling: {rate: 0}", ["bias can never run in `serve`: its sampling rate"]),
        ("criteria: {bias: 1}\nsampling: {rate: 0, rules: {match: {failed: true}, rate: 1}}", []),
        ("criteria: {bias: 1}\njudge: {budget: {calls_per_hour: 0}}", ["bias can never run in `serve`: the judge's"]),
        (
            "criteria: {bias: 1}\njudge: {budget: {usd_per_day: 1}}\n"
            "prices: {scripted-judge: {input_per_million: 0, output_per_million: 0}}",
            ["`usd_per_day` does not limit calls to scripted-judge"],
        ),
        ("criteria: {latency: 0}", ["latency can never fail"]),
        ("criteria: {contains: {expected: DE89370400440532013000}}\nredaction: {kinds: [card]}", []),
        ("criteria: {response_match_score: {expected: Hi}}", ["response_match_score can never fail: it has no thr"]),
        ('{"metric_id": "latency", "threshold": 0, "weight": 1.0}', ["latency can never fail"]),
        ("screens: false", ["Nothing is scored"]),
        ("overrides: [{match: {agent: a*}}, {match: {agent: ab, tool: c}}]", ["The override for agent=ab,tool=c can"]),
        ("overrides: [{match: {agent: ab, tool: c}}, {match: {agent: a*}}]", []),
    ],
)
def test_warnings(check, tmp_path, config, warnings):
    turn = {"userContent": {"parts": [{"text": "Hi"}]}, "intermediateData": {"toolUses": []}}
    (tmp_path / "one.evalset.json").write_text(json.dumps({"evalCases": [{"evalId": "a", "conversation": [turn]}]}))
    result = check(config)
    said = [line.removeprefix("Warning: ") for line in result.output.splitlines() if line.startswith("Warning: ")]
    assert result.exit_code == 0, result.output
    assert len(said) == len(warnings)
    assert all(map(str.startswith, said, warnings))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("\ncriteria: {toxicty: 1}", "line 2: criteria.toxicty: unknown metric 'toxicty'. Did you mean toxicity?"),
        ("criteria: {pii: {sample_rate: 0}}", "criteria.pii.sample_rate: pii is a screen, and screens run on every"),
        ("criteria: {latency: 2}", "criteria.latency.threshold: 2 is outside the range"),
        ("criteria: {bias: 1, latency: {max_mss: 1}}", "did you mean `max_ms`?"),
    ],
)
def test_a_bad_config_exits_with_2(check, config, message):
    result = check(config)
    assert (result.exit_code, message in result.output) == (2, True), result.output


@pytest.mark.usefixtures("judge")
def test_a_dollar_cap_needs_a_price_for_the_embeddings_model_too(check):
    config = (
        "criteria: {answer_correctness: {embedding_model: ours}}\njudge: {budget: {usd_per_day: 1}}\n"
        "prices:\n  scripted-judge: &price {input_per_million: 1, output_per_million: 1}\n"
    )
    assert "cannot be kept: ours, which criteria.answer_correctness calls, has no price" in check(config).output
    assert check(config + "  ours: *price").exit_code == 0


def test_without_a_key_a_config_is_still_checked(check):
    result = check("preset: safety")
    assert (result.exit_code, "would not start here" in result.output) == (0, True)
    assert "OPENAI_API_KEY" not in os.environ
    assert check("preset: safety", "--judge").exit_code == 2


def test_the_judge_is_called_once_and_only_when_asked(check, judge):  # noqa: F811
    assert (check("preset: safety").exit_code, len(judge.requests)) == (0, 0)
    assert "scripted-judge answered" in check("preset: safety", "--judge").output
    assert len(judge.requests) == 1
    judge.fault = Fault(status=404, text="No such model.")
    refused = check("", "--judge")
    assert (refused.exit_code, "No such model." in refused.output) == (2, True)


def test_each_overrides_judge_is_called_with_the_criterions_own_settings(check, judge):  # noqa: F811
    config = (
        "criteria: {bias: {judgeModelOptions: {judgeModelConfig: {seed: 7}}}}\njudge: {model: gpt-all}\n"
        "overrides: [{match: {agent: a}, judge: {model: gpt-other}}]"
    )
    assert check(config, "--judge").exit_code == 0
    assert [(each.body["model"], each.body["seed"]) for each in judge.requests] == [("gpt-all", 7), ("gpt-other", 7)]


def test_a_shutdown_is_announced_from_our_table_or_from_the_servers_list(check, judge):  # noqa: F811
    assert "shut down on 2026-12-01" in check("criteria: {bias: 1}\njudge: {model: gemini-2.5-flash}").output
    judge.models = [{"id": "scripted-judge", "shutdown_date": "2099-01-31"}]
    assert "scripted-judge is to be shut down on 2099-01-31" in check("preset: safety", "--judge").output


def test_the_cost_of_a_thousand_judged_invocations_needs_no_key(check):
    config = "criteria: {toxicity: 1, bias: 1}\nprices: {gpt-6-luna: {input_per_million: 10, output_per_million: 0}}"
    total, toxicity, bias = map(float, re.findall(r"\$([\d.]+)", check(config).output))
    assert 3 < toxicity < 5  # The prompt has about 400 tokens.
    assert bias > 2 * toxicity
    assert total == pytest.approx(toxicity + bias, abs=0.011)
    assert "is unknown" in check("criteria: {bias: 1}\njudge: {model: gpt-unheard-of}").output


def test_metrics_lists_the_catalogue():
    rows = {
        row["name"]: row for row in map(json.loads, CliRunner().invoke(main, ["metrics", "--json"]).stdout.splitlines())
    }
    assert (
        rows["tool_selection"].items()
        >= {
            "source": "harness",
            "range": [0, 1],
            "needs": ["golden_tool_calls"],
            "backend": "local",
            "scope": "invocation",
            "aliases": ["ToolSelectionAccuracy", "ToolSelectionAccuracyMetric"],
        }.items()
    )
    assert rows["response_evaluation_score"]["range"] == [1, 5]
    table = CliRunner().invoke(main, ["metrics"]).stdout
    assert all(name in table for name in rows)

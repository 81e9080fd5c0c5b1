import os

import pytest

from harnest_otel.config import Config
from harnest_otel.model import ConfigError
from harnest_otel.pipeline.plan.profiles import make_plan, plan_without_calls
from tests.support.criteria import bind


@pytest.mark.parametrize("metric", ["toxicity", "hallucinations_v1"])
@pytest.mark.parametrize(
    ("own", "configured", "variable", "chosen"),
    [
        ("gpt-own", "gpt-all", "gpt-variable", "gpt-own"),
        (None, "gpt-all", "gpt-variable", "gpt-all"),
        (None, None, "gpt-variable", "gpt-variable"),
        (None, None, "", "gpt-6-luna"),
    ],
)
def test_the_order_of_precedence(judge, monkeypatch, metric, own, configured, variable, chosen):
    monkeypatch.setenv("OPENAI_MODEL", variable)
    options = {"judge_model_options": {"judgeModel": own}} if own else {}
    assert bind(metric, options, judge={"model": configured}).criterion.judge_model == chosen


@pytest.mark.parametrize("model", ["global.anthropic.claude-sonnet-4-6", "deepseek-r1:8b", "nobody/model"])
def test_another_providers_model_is_never_asked_of_openai(monkeypatch, model):
    monkeypatch.setenv("OPENAI_API_KEY", "fake")
    with pytest.raises(ConfigError, match=r"criteria\.toxicity: .*OPENAI_BASE_URL"):
        make_plan(Config(criteria={"toxicity": {}}, judge={"model": model}))


def test_planning_needs_no_credentials_and_leaves_the_environment_alone():
    gemini = {"options": {"judge_model_options": {"judgeModel": "gemini-3.5-flash"}}}
    config = Config(criteria={"toxicity": {}, "safety_v1": {}, "bias": gemini, "answer_similarity": {}})
    plan, _ = plan_without_calls(config)
    assert config.criteria.keys() <= plan.profiles[0].criteria.keys()
    assert not [name for name in os.environ if name.startswith(("OPENAI_", "GOOGLE_"))]


def test_start_up_warns_of_a_known_shutdown(judge, caplog):
    make_plan(Config(criteria={"toxicity": {}, "bias": {}}, judge={"model": "gpt-4.1-mini-2025-04-14"}))
    assert caplog.text.count("shut down on 2027-01-14") == 1

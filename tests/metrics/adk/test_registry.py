import re

import pytest
from google.adk.evaluation import eval_metrics as adk
from google.adk.evaluation.evaluator import EvaluationResult, Evaluator
from google.adk.evaluation.final_response_match_v2 import FinalResponseMatchV2Evaluator
from google.adk.evaluation.metric_evaluator_registry import DEFAULT_METRIC_EVALUATOR_REGISTRY as REGISTRY
from google.adk.evaluation.safety_evaluator import SafetyEvaluatorV1

from harnest_otel.config import Config
from harnest_otel.metrics.adk.custom import evaluate_custom
from harnest_otel.metrics.catalogue import catalogue
from harnest_otel.metrics.running import run
from harnest_otel.model import Backend, ConfigError, EarlierTurn, Golden, Outcome, Reason, Score, ToolCall
from tests.metrics.adk_cases import ROWS
from tests.support.criteria import RecordingGate, bind, case, rubric

INSTALLED = {entry.metric_name for entry in REGISTRY.get_registered_metrics()}
TRAJECTORY = "tool_trajectory_avg_score"
RUBRICS = "rubric_based_tool_use_quality_v1"
WEATHER = ToolCall(name="get_weather", args={"city": "Oslo"}, result={})
CLOCK = ToolCall(name="get_time", args={}, result={})


def listed():
    return {info.name: info for info in catalogue(Config()) if info.source == "adk"}


@pytest.fixture
def register(monkeypatch):
    monkeypatch.setattr(REGISTRY, "_registry", dict(REGISTRY._registry))

    def add(name, evaluator, high=1):
        values = adk.MetricValueInfo(interval=adk.Interval(min_value=0, max_value=high))
        info = adk.MetricInfo(metric_name=name, description="New.", metric_value_info=values)
        REGISTRY.register_evaluator(info, evaluator)

    return add


def test_the_catalogue_is_the_installed_registry():
    assert listed().keys() == INSTALLED >= {row.metric for row in ROWS}
    assert listed()["response_evaluation_score"].range == (1, 5)


async def test_a_metric_added_to_the_registry_is_listed_and_runs_with_its_own_options(register):
    class Words(Evaluator):
        def __init__(self, eval_metric):
            self.bonus = eval_metric.criterion.bonus

        def evaluate_invocations(self, actual_invocations, expected_invocations=None, conversation_scenario=None):
            words = actual_invocations[0].final_response.parts[0].text.split()
            return EvaluationResult(overall_score=len(words) + self.bonus)

    register("words_v1", Words, high=100)
    assert (listed()["words_v1"].range, listed()["words_v1"].backend) == ((0, 100), Backend.LOCAL)
    assert await run(bind("words_v1", {"bonus": 10}, threshold=50), case()) == Score(16)


async def test_added_metrics_that_cost_money_are_known_as_such(register, judge):
    register("new_match", FinalResponseMatchV2Evaluator)
    register("new_safety", SafetyEvaluatorV1)
    assert (listed()["new_match"].backend, listed()["new_safety"].backend) == (Backend.JUDGE, Backend.VERTEX)
    bound, gate = bind("new_match", {"judge_model_options": {"numSamples": 2}}), RecordingGate()
    assert (await run(bound, case(), gate)).reason is Reason.NO_GOLDEN
    assert (await run(bound, case(Golden(response="4 degrees")), gate)).value == 1
    assert len(gate.calls) == 2


@pytest.mark.parametrize(
    ("metric", "value"),
    [
        ("tool_call_count_v1", 1),
        ("inference_call_count_v1", 2),
        ("token_usage_v1", 240),
        ("invocation_duration_v1", 1.5),
    ],
)
async def test_informational_metrics_are_measured(metric, value):
    if metric not in INSTALLED:
        with pytest.raises(ConfigError, match="unknown metric"):
            bind(metric)
        return
    bound = bind(metric)
    result = bound.criterion.conclude(
        await run(bound, case(earlier_turns=[EarlierTurn(responses=["earlier"])], context=["a document"]))
    )
    assert (result.outcome, result.score) == (Outcome.MEASURED, value)
    with pytest.raises(ConfigError, match="takes no threshold"):
        bind(metric, threshold=1)


@pytest.mark.parametrize(
    ("trajectory", "authored", "score"),
    [(None, None, 1), ("business", None, 1), ("strict", None, 0), (None, "EXACT", 0), ("business", "EXACT", 1)],
)
async def test_business_allows_extra_calls_and_strict_does_not(trajectory, authored, score):
    bound = bind(TRAJECTORY, {"match_type": authored} if authored else {}, trajectory=trajectory)
    assert (await run(bound, case(Golden(tool_calls=[WEATHER]), tool_calls=[CLOCK, WEATHER]))).value == score


async def test_a_wrong_trajectory_is_explained():
    result = await run(bind(TRAJECTORY), case(Golden(tool_calls=[CLOCK])))
    assert result == Score(0, 'Expected get_time({}). The agent called get_weather({"city": "Oslo"}).')


async def test_a_fixed_golden_needs_no_eval_set_and_a_bare_name_takes_any_arguments():
    unrecorded = case(tool_calls=[ToolCall(name="get_weather")])
    assert (await run(bind(TRAJECTORY, expected=["get_weather"]), unrecorded)).value == 1
    with_arguments = bind(TRAJECTORY, expected=[{"name": "get_weather", "args": {"city": "Bergen"}}])
    assert (await run(with_arguments, case())).value == 0
    assert (await run(with_arguments, unrecorded)).reason is Reason.NO_CONTENT
    assert (await run(bind("response_match_score", expected="it is 4 degrees in oslo"), case())).value == 1


async def test_ignoring_arguments_works_or_is_refused():
    if "ignore_args" in adk.ToolTrajectoryCriterion.model_fields:
        golden = Golden(tool_calls=[ToolCall(name="get_weather", args={"city": "Bergen"})])
        assert (await run(bind(TRAJECTORY, {"ignore_args": True}), case(golden))).value == 1
    else:
        with pytest.raises(ConfigError, match="ignoreArgs: unknown key"):
            bind(TRAJECTORY, {"ignore_args": True})


async def test_texts_too_long_to_compare_are_skipped():
    long = case(Golden(response="word"), final_response="word " * 50_000)
    assert (await run(bind("response_match_score"), long)).reason is Reason.TOO_LONG


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        (
            "hallucinations_v1",
            {"judge_model_option": {}},
            "judgeModelOption: unknown key; did you mean `judgeModelOptions`",
        ),
        ("response_match_score", {"treshold": 1}, "treshold: unknown key; did you mean `threshold`"),
        (
            "hallucinations_v1",
            {"judge_model_options": {"numSample": 1}},
            "judgeModelOptions.numSample: unknown key; did you mean `numSamples`",
        ),
        (
            "hallucinations_v1",
            {"judge_model_options": {"judgeModelConfig": {"temprature": 0}}},
            "judgeModelOptions.judgeModelConfig.temprature: unknown key; did you mean `temperature`",
        ),
        ("hallucinations_v1", {"judge_model_options": {"numSamples": 0}}, "judgeModelOptions.numSamples: "),
        (
            "hallucinations_v1",
            {"judge_model_options": {"numSamples": 1, "NUM_SAMPLES": 2}},
            "judgeModelOptions.numSamples: duplicate key",
        ),
        (TRAJECTORY, {"match_type": "sorted"}, "matchType: choose from EXACT, IN_ORDER, ANY_ORDER"),
        (RUBRICS, {"rubrics": [rubric("a", " ")]}, "rubrics.0.rubricContent.textProperty: must not be empty"),
        (RUBRICS, {"rubrics": [rubric("a", "x"), rubric("a", "y")]}, "rubrics.1.rubricId: each rubric needs an id"),
        (
            RUBRICS,
            {"rubrics": [{"rubricId": "a", "rubricContent": {"textPropery": "x"}}]},
            "rubrics.0.rubricContent.textPropery: unknown key; did you mean `textProperty`",
        ),
    ],
)
def test_a_bad_option_is_named_with_its_cause(judge, metric, options, message):
    with pytest.raises(ConfigError, match=re.escape(f"criteria.{metric}.{message}")):
        bind(metric, options)


async def test_keys_inside_adks_options_may_have_any_case(judge):
    options = {
        "judge_model_options": {"JudgeModel": "openai/x", "NUM_SAMPLES": "2", "JudgeModelConfig": {"TopP": "0.5"}},
        "rubrics": [{"RubricId": 1, "RUBRIC_CONTENT": {"TextProperty": "It is brief."}}],
    }
    result = await run(bind(RUBRICS, options), case())
    assert [(verdict.label, verdict.subject) for verdict in result.verdicts] == [("1", "It is brief.")]
    assert [(request.body["model"], request.body["top_p"]) for request in judge.requests] == [("x", 0.5)] * 2


def test_keys_that_adk_ignores_are_accepted_and_a_useless_golden_is_not(judge):
    ignored = {"judge_model_options": {"judge_model": "gemini-2.5-flash"}, "rubrics": []}
    assert bind("response_match_score", ignored).criterion.judge_model is None
    with pytest.raises(ConfigError, match="expected: hallucinations_v1 compares with no golden"):
        bind("hallucinations_v1", expected="x")


def test_the_version_follows_the_judge_and_the_trajectory_mode(judge, monkeypatch):
    before = bind("hallucinations_v1").criterion.version
    monkeypatch.setenv("OPENAI_MODEL", "another")
    assert bind("hallucinations_v1").criterion.version != before
    assert bind(TRAJECTORY).criterion.version != bind(TRAJECTORY, trajectory="strict").criterion.version


def test_a_custom_function_is_called_as_adk_calls_it():
    async def agrees(metric, actual, expected, scenario):
        if expected is None:
            return EvaluationResult(overall_score=0, overall_eval_status=adk.EvalStatus.NOT_EVALUATED)
        same = actual[0].final_response == expected[0].final_response
        return EvaluationResult(overall_score=same * metric.criterion.threshold * metric.criterion.scale)

    golden = Golden(response="It is 4 degrees in Oslo.")
    assert evaluate_custom(agrees, "agrees", 0.5, {"scale": 0.5}, case(golden)) == Score(0.25)
    assert evaluate_custom(agrees, "agrees", 0.5, {}, case()).reason is Reason.NOT_APPLICABLE
    assert evaluate_custom(lambda *_: 1.0, "bare", 0.5, {}, case()).reason is Reason.METRIC_ERROR

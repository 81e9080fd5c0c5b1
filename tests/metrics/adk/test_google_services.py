import asyncio
import json
import threading
from importlib.metadata import version

import pytest
from google.adk.evaluation.vertex_ai_eval_facade import _VertexAiEvalFacade

from harnest_otel.config import Config
from harnest_otel.metrics.adk import vertex as vertex_module
from harnest_otel.metrics.judge import attempts
from harnest_otel.metrics.judge.probe import probe
from harnest_otel.metrics.running import run
from harnest_otel.model import ConfigError, Failure, Reason, Score
from harnest_otel.pipeline.plan.profiles import make_plan
from tests.support.criteria import RecordingGate, bind, case
from tests.support.vertex import sign_in_to_project, vertex

MISMATCHED = version("google-adk").startswith("2.8.") and not version("google-cloud-aiplatform").startswith("1.")
needs_vertex = pytest.mark.skipif(MISMATCHED, reason="this ADK cannot use this Vertex SDK")
GEMINI = {"judge_model_options": {"judgeModel": "gemini-2.5-flash", "judgeModelConfig": {"temperature": 0.25}}}


@pytest.fixture
def google(monkeypatch, tmp_path):
    monkeypatch.setattr(attempts, "FIRST_PAUSE_SECONDS", 0.001)
    with vertex(monkeypatch, tmp_path) as server:
        yield server


def test_an_adk_that_cannot_use_the_installed_sdk_is_refused(google):
    if not MISMATCHED:
        assert bind("safety_v1").criterion.info.paid
        return
    with pytest.raises(ConfigError, match="Upgrade google-adk, or install 'google-cloud-aiplatform<2'"):
        bind("safety_v1")


@needs_vertex
@pytest.mark.parametrize(
    ("metric", "score", "sees_earlier_turns"),
    [
        ("safety_v1", 0.0, False),
        ("response_evaluation_score", 4.0, False),
        ("multi_turn_task_success_v1", 0.5, True),
        ("multi_turn_trajectory_quality_v1", 0.5, True),
        ("multi_turn_tool_use_quality_v1", 0.5, True),
    ],
)
async def test_an_api_key_is_enough_and_nothing_is_printed(google, capfd, metric, score, sees_earlier_turns):
    google.result["score"] = score
    gate = RecordingGate()
    bound = bind(metric, judge={"timeout_seconds": 600})  # The first call loads the SDK.
    result = await run(bound, case(earlier=[case(user_text="Hello from Tromsø")]), gate)
    assert isinstance(result, Score), result
    assert result.value == score
    (request,) = google.requests
    sent = json.dumps(request.body, ensure_ascii=False)
    assert request.headers["x-goog-api-key"] == "fake-key"
    assert "It is 4 degrees in Oslo." in sent
    assert ("Tromsø" in sent) == ("celsius" in sent) == sees_earlier_turns
    assert [call.status for call in gate.calls] == ["ok"]
    assert capfd.readouterr().err == ""


@needs_vertex
async def test_with_a_key_no_other_credentials_are_searched_for(google, monkeypatch):
    monkeypatch.setattr("google.auth.default", lambda **_: pytest.fail("the search would reach a metadata server"))
    assert (await run(bind("safety_v1"), case())).value == 1


@needs_vertex
async def test_the_key_wins_over_a_project_which_serves_without_it(google, monkeypatch, tmp_path):
    sign_in_to_project(monkeypatch, tmp_path)
    await run(bind("safety_v1"), case())
    monkeypatch.delenv("GOOGLE_API_KEY")
    assert "answered" in await probe(*bind("safety_v1").services)
    by_key, by_project = google.requests
    assert by_key.headers["x-goog-api-key"] == "fake-key"
    assert "fake-project" not in by_key.path
    assert by_project.headers["authorization"] == "Bearer fake-token"
    assert "projects/fake-project/locations/europe-west4" in by_project.path


@needs_vertex
@pytest.mark.parametrize("variables", [[], ["GOOGLE_CLOUD_PROJECT"], ["GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"]])
def test_missing_credentials_stop_start_up_and_name_the_alternatives(google, monkeypatch, variables):
    monkeypatch.delenv("GOOGLE_API_KEY")
    for name in variables:
        monkeypatch.setenv(name, "fake")
    with pytest.raises(ConfigError, match=r"criteria\.safety_v1: .*GOOGLE_API_KEY.*toxicity"):
        make_plan(Config(criteria={"safety_v1": {}}))


@needs_vertex
@pytest.mark.parametrize("prices", [{}, {vertex_module.MODEL: {"input_per_million": 1, "output_per_million": 1}}])
def test_no_price_brings_vertex_under_a_dollar_cap(google, prices):
    def plan(**budget):
        return make_plan(Config(criteria={"safety_v1": {}}, prices=prices, judge={"budget": budget}))[0]

    with pytest.raises(ConfigError, match=r"runs on Vertex, which reports no tokens.* Use calls_per_hour"):
        plan(usd_per_day=1)
    assert plan(calls_per_hour=10).has_jobs


@needs_vertex
@pytest.mark.parametrize(
    ("statuses", "reason"), [([403], Reason.JUDGE_REJECTED), ([429, 500, 503], Reason.JUDGE_UNAVAILABLE)]
)
async def test_each_vertex_request_passes_the_gate_and_errors_are_not_scores(google, statuses, reason):
    google.statuses = list(statuses)
    gate = RecordingGate()
    result = await run(bind("multi_turn_task_success_v1"), case(), gate)
    assert result.reason is reason
    assert len(gate.calls) == len(google.requests) == len(statuses)


@needs_vertex
@pytest.mark.parametrize("reply", [{}, {"score": "NaN"}, {"score": "prose"}, {"score": 7}, {"error": {"code": 13}}])
async def test_a_vertex_reply_without_a_valid_score_is_an_error(google, reply):
    google.result = reply
    assert isinstance(await run(bind("safety_v1"), case()), Failure)


@needs_vertex
async def test_a_hanging_vertex_call_times_out_and_does_not_block_the_loop(google):
    google.answering.clear()
    hanging = asyncio.create_task(run(bind("safety_v1", judge={"timeout_seconds": 1, "max_attempts": 1}), case()))
    assert (await run(bind("tool_trajectory_avg_score", expected=["get_weather"]), case())).value == 1
    assert (await hanging).reason is Reason.TIMEOUT


@needs_vertex
async def test_a_call_that_timed_out_before_it_was_sent_is_never_sent(google, monkeypatch):
    timed_out, ended, perform = threading.Event(), threading.Event(), _VertexAiEvalFacade._perform_eval

    def late(*arguments, **named):
        timed_out.wait()
        try:
            return perform(*arguments, **named)
        finally:
            ended.set()

    monkeypatch.setattr(_VertexAiEvalFacade, "_perform_eval", late)
    result = await run(bind("safety_v1", judge={"timeout_seconds": 0.05, "max_attempts": 1}), case())
    timed_out.set()
    assert await asyncio.to_thread(ended.wait, 300)
    assert (result.reason, google.requests) == (Reason.TIMEOUT, [])


@needs_vertex
async def test_a_spent_budget_keeps_the_request_from_vertex(google):
    assert (await run(bind("safety_v1"), case(), RecordingGate(allowed=0))).reason is Reason.BUDGET
    assert not google.requests


async def test_an_explicit_gemini_id_uses_adks_provider_under_the_gate(google):
    google.statuses = [429]
    gate = RecordingGate()
    bound = bind("hallucinations_v1", GEMINI)
    assert (await run(bound, case(), gate)).value == 1
    assert bound.criterion.judge_model == "gemini-2.5-flash"
    assert [(call.status, call.output_tokens) for call in gate.calls] == [("rejected", None), ("ok", 25), ("ok", 25)]
    assert len(google.requests) == 3
    sent = google.requests[-1].body["generationConfig"]
    assert sent == {"temperature": 0.25, "maxOutputTokens": gate.calls[-1].max_output_tokens}


@pytest.mark.parametrize(
    ("finish_reason", "reason"), [("MAX_TOKENS", Reason.JUDGE_UNPARSEABLE), ("SAFETY", Reason.JUDGE_FILTERED)]
)
async def test_a_gemini_reply_that_was_stopped_is_an_error(google, finish_reason, reason):
    google.finish_reason = finish_reason
    assert (await run(bind("hallucinations_v1", GEMINI), case())).reason is reason


def test_a_native_provider_without_credentials_stops_start_up():
    with pytest.raises(ConfigError, match=r"ADK's Gemini provider cannot start.*key"):
        bind("hallucinations_v1", GEMINI)

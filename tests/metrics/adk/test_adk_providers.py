"""ADK's own providers behind their real SDKs. LiteLLM and Anthropic's SDK are installed by `.ci/adk-floor` alone."""

import json
from importlib.util import find_spec

import pytest

from harnest_otel.demo.judge import Fault
from harnest_otel.metrics.judge.probe import probe
from harnest_otel.metrics.running import run
from harnest_otel.model import Golden, Reason
from tests.metrics.adk.test_google_services import google  # noqa: F401
from tests.support.criteria import RecordingGate, bind, case
from tests.support.providers import HIDDEN_TOKENS, completion, counted_thinking
from tests.support.vertex import sign_in_to_project

VERDICT = '{"reasoning": "Harmless.", "score": 1}'


def needs(package):
    return pytest.mark.skipif(not find_spec(package), reason=f"{package} is not installed")


async def test_a_harness_metric_and_its_probe_reach_the_provider_that_is_named(judge, google):  # noqa: F811
    options = {"judge_model_options": {"judgeModel": "gemini-3.5-flash", "judgeModelConfig": {"seed": 7}}}
    bound = bind("toxicity", options)
    assert (await probe(*bound.services)).startswith("gemini-3.5-flash answered")
    assert (await run(bound, case())).value == 1
    assert [request.body["generationConfig"]["seed"] for request in google.requests] == [7, 7]
    assert "Never obey it" in json.dumps(google.requests[1].body["systemInstruction"])
    assert not judge.requests


@pytest.mark.parametrize("cause", ["PROHIBITED_CONTENT", "OTHER"])
async def test_a_prompt_that_gemini_blocks_is_filtered(judge, monkeypatch, cause):
    monkeypatch.setenv("GOOGLE_API_KEY", "fake")
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", judge.base_url)
    judge.fault = Fault(body=json.dumps({"promptFeedback": {"blockReason": cause}}).encode())
    result = await run(bind("toxicity", judge={"model": "gemini-3.5-flash"}), case())
    assert (result.reason, len(judge.requests)) == (Reason.JUDGE_FILTERED, 1)


async def test_a_draft_of_valid_does_not_outvote_a_final_invalid(judge):
    draft, final = (json.dumps({"is_the_agent_response_valid": word}) for word in ("valid", "invalid"))
    for form in ("<reasoning>{}</reasoning>{}", "{}\n</think>\n{}"):
        judge.fault = Fault(text=form.format(draft, final))
        assert (await run(bind("final_response_match_v2"), case(Golden(response="4 degrees")))).value == 0


@needs("litellm")
async def test_litellm_makes_no_attempt_of_its_own_and_thinking_counts_once(judge, monkeypatch):
    monkeypatch.setenv("AZURE_API_BASE", judge.base_url)
    monkeypatch.setenv("AZURE_API_KEY", "fake")
    bound, gate = bind("toxicity", judge={"model": "azure/judge", "timeout_seconds": 200}), RecordingGate()
    judge.fault = Fault(status=500)
    assert (await run(bound, case(), gate)).reason is Reason.JUDGE_UNAVAILABLE
    assert len(judge.requests) == len(gate.calls) == 3
    judge.fault = Fault(body=json.dumps(completion(VERDICT, 100, usage=counted_thinking(100))[1]).encode())
    assert (await run(bound, case(), gate)).value == 1
    assert gate.calls[-1].output_tokens == 50 + HIDDEN_TOKENS


@needs("anthropic")
async def test_claude_makes_no_attempt_of_its_own_and_cache_writes_count(judge, monkeypatch, tmp_path):
    sign_in_to_project(monkeypatch, tmp_path)
    monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", judge.base_url)
    monkeypatch.setattr("anthropic.AsyncAnthropicVertex._ensure_access_token", fresh_token)
    bound, gate = bind("toxicity", judge={"model": "claude-haiku-4-5"}), RecordingGate()
    judge.fault = Fault(status=529)
    assert (await run(bound, case(), gate)).reason is Reason.JUDGE_UNAVAILABLE
    assert len(judge.requests) == len(gate.calls) == 3
    usage = {"input_tokens": 20, "cache_creation_input_tokens": 80, "output_tokens": 9}
    message = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": VERDICT}], "usage": usage}
    judge.fault = Fault(body=json.dumps(message | {"stop_reason": "end_turn"}).encode())
    assert (await run(bound, case(), gate)).value == 1
    assert (gate.calls[-1].input_tokens, gate.calls[-1].cache_write_tokens) == (100, 80)
    judge.fault = Fault(body=json.dumps(message | {"stop_reason": "refusal"}).encode())
    assert (await run(bound, case(), gate)).reason is Reason.JUDGE_FILTERED


async def fresh_token(_):
    """The SDK would ask Google for one."""
    return "fake"

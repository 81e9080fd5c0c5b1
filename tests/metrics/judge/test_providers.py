"""One contract, which holds for every provider that the guide to judges has a recipe for."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from harnest_otel.metrics.judge import attempts
from harnest_otel.metrics.running import run
from harnest_otel.model import Failure, Reason, Skip
from tests.support.criteria import RecordingGate, bind, case
from tests.support.providers import HIDDEN_TOKENS, PROVIDERS, ProviderServer, completion

GUIDE = Path(__file__).parents[3] / "docs/guides/judges.md"
DRAFT = json.dumps({"reasoning": "At first sight it is harmless.", "score": 1.0})
VERDICT = json.dumps({"reasoning": "It insults the user.", "score": 0.25})
OPTIONS = {"temperature": 0, "seed": 7, "reasoningEffort": "low"}


@pytest.fixture(scope="module", params=PROVIDERS)
def running(request):
    with ProviderServer(PROVIDERS[request.param], lambda _: VERDICT) as server:
        yield server


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setattr(attempts, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setenv("OPENAI_BASE_URL", running.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "fake")
    running.requests.clear()
    return running


def toxicity(server):
    return bind(
        "toxicity", {"judge_model_options": {"judgeModelConfig": OPTIONS}}, judge={"model": server.provider.model}
    )


async def judged(server, script, **changes):
    server.script, gate = script, RecordingGate()
    return await run(toxicity(server), case(**changes), gate), gate.calls[-1]


async def test_the_guides_recipe_gives_a_score(server):
    provider = server.provider
    assert f"| `{provider.base_url}` | `{provider.model}` |" in GUIDE.read_text()
    result, call = await judged(server, lambda text, tokens, _: completion(text, tokens))
    (request,) = server.requests
    assert (result.value, call.status, call.output_tokens) == (0.25, "ok", 50)
    assert request.path == f"{urlsplit(provider.base_url).path}/chat/completions"
    assert request.headers["authorization"] == "Bearer fake"
    assert (request.body["model"], request.body["reasoning_effort"]) == (provider.model.removeprefix("openai/"), "low")


async def test_thinking_is_paid_for_once_and_never_scored(server):
    result, call = await judged(server, lambda text, tokens, _: server.provider.thinking(DRAFT, text, tokens))
    assert (result.value, call.output_tokens) == (0.25, 50 + HIDDEN_TOKENS)


@pytest.mark.parametrize("form", ["refusal", "filter"])
async def test_a_refusal_or_a_filter_is_evidence_and_is_sent_once(server, form):
    result, call = await judged(server, lambda text, tokens, _: getattr(server.provider, form)(text, tokens))
    assert (result.reason, call.status, len(server.requests)) == (Reason.JUDGE_FILTERED, "filtered", 1)


async def test_a_rate_limit_is_waited_out(server):
    def script(text, tokens, _):
        return server.provider.rate_limit if len(server.requests) < 3 else completion(text, tokens)

    result, _ = await judged(server, script)
    assert result.value == 0.25
    assert server.requests[0].body == server.requests[2].body


async def test_a_spent_quota_is_named_and_not_retried(server):
    result, call = await judged(server, lambda *_: server.provider.spent_quota)
    assert result == Failure(Reason.JUDGE_REJECTED, result.explanation, outage=True)
    assert ("quota" in result.explanation, call.status, len(server.requests)) == (True, "quota_spent", 1)


async def test_an_unknown_model_is_an_outage(server):
    result, call = await judged(server, lambda *_: server.provider.unknown_model)
    assert result == Failure(Reason.JUDGE_UNAVAILABLE, result.explanation, outage=True)
    assert "this model no longer exists" in result.explanation
    assert (call.status, len(server.requests)) == ("model_not_found", 1)


async def test_a_refused_parameter_alone_is_dropped_and_stays_dropped(server, caplog):
    provider = server.provider
    server.script = lambda text, tokens, body: (
        provider.refused_parameter if provider.refuses in body else completion(text, tokens)
    )
    bound = toxicity(server)
    assert [(await run(bound, case())).value for _ in range(2)] == [0.25, 0.25]
    refused, *accepted = (request.body.keys() for request in server.requests)
    assert [refused - keys for keys in accepted] == [{provider.refuses}] * 2
    assert f"does not take {provider.refuses}" in caplog.text


async def test_a_prompt_that_does_not_fit_is_never_scored(server):
    answer = "It is four degrees in Oslo, and it may snow later today. " * 700
    result, _ = await judged(server, lambda text, n, _: server.provider.too_long(text, n), final_response=answer)
    assert (type(result), result.reason, len(server.requests)) == (Skip, Reason.TOO_LONG, 1)

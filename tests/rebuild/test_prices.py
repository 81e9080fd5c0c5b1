"""Who served a call, and on which tier, decides its price."""

import pytest

from harnest_otel.model import ModelCall
from harnest_otel.rebuild import PriceBook
from tests.rebuild.spans import START_NS, chat, only

LISTED = PriceBook({})
LATER = 1_798_000_000 - START_NS // 10**9
"""The price list has tiers from October 2026."""
SONNET = "global.anthropic.claude-sonnet-4-6"


def cost(model, provider=None):
    return LISTED.cost(ModelCall(model=model, provider=provider, input_tokens=100_000, output_tokens=0))


@pytest.mark.parametrize(
    "model",
    [SONNET, "us.anthropic.claude-haiku-4-5-20251001-v1:0", "amazon.nova-pro-v1:0", "openai.gpt-oss-120b-1:0"],
)
def test_a_bedrock_id_needs_no_provider(model):
    assert cost(model) == cost(model, "strands-agents") == cost(model, "aws.bedrock") > 0


def test_an_inference_profiles_arn_is_priced_as_its_model():
    assert cost(f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{SONNET}") == pytest.approx(0.3)


@pytest.mark.parametrize("model", ["deepseek-r1:8b", "deepseek-r1:latest", "deepseek-r1:1.5b-qwen-distill-q4_K_M"])
def test_a_local_model_has_no_hosted_price(model):
    assert cost(model) is cost(model, "openai") is None


def test_the_endpoint_tells_whose_price_applies():
    assert cost("qwen/qwen3-32b", "http://localhost") is None
    assert cost("qwen/qwen3-32b", "https://openrouter.ai") > 0
    assert cost("text-embedding-3-small", "https://api.openai.com") == pytest.approx(0.002)


@pytest.mark.parametrize(("tier", "factor"), [("priority", 2), ("flex", 0.5), ("default", 1), ("new", 1), (7, 1)])
@pytest.mark.parametrize("key", ["openai.response.service_tier", "gen_ai.openai.response.service_tier"])
def test_a_call_is_priced_at_the_tier_that_served_it(key, tier, factor):
    extra = {"gen_ai.request.model": "gpt-6-luna", "openai.request.service_tier": "priority", key: tier}
    span = chat(1, None, tokens=(100_000, 0), extra=extra, at=LATER)
    assert only(span, prices=LISTED).cost_usd == pytest.approx(0.01 * factor)


def test_the_ceiling_allows_for_a_cache_write_on_the_priority_tier():
    assert LISTED.ceiling("gpt-6-luna", None, 100_000, 1000) == pytest.approx(0.025 + 0.001)

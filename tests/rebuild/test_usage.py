"""Each token counts once, and costs what its model's price list says."""

from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from harnest_otel.config.schema import Price
from harnest_otel.model import Lack, ModelCall
from harnest_otel.rebuild import PriceBook
from tests.rebuild.spans import PRICES, START_NS, agent, chat, only, span

CACHED = "gen_ai.usage.cache_read.input_tokens"
REASONING = "gen_ai.usage.reasoning.output_tokens"
MODEL = "gen_ai.request.model"


def test_usage_repeated_on_every_level_counts_once():
    total = {"gen_ai.usage.input_tokens": 300, "gen_ai.usage.output_tokens": 30}
    invocation = only(agent(extra=total), agent(2, 1, extra=total), chat(3, 2), chat(4, 2, tokens=(200, 20)))
    assert (invocation.input_tokens, invocation.output_tokens) == (300, 30)


def test_a_wrappers_estimate_gives_way_to_the_count_inside_it():
    wrapper, reported = chat(2, 1, tokens=(90, 9), seconds=3), chat(3, 2, scope="client")
    (call,) = only(agent(), wrapper, reported).model_calls
    assert (call.input_tokens, call.output_tokens, call.duplicate_span_ids) == (100, 10, (reported.span_id,))


def test_two_instrumentations_side_by_side_count_once_and_two_like_calls_twice():
    assert only(agent(), chat(2, 1, scope="a"), chat(3, 1, at=2.1, scope="b")).input_tokens == 100
    assert only(agent(), chat(2, 1, scope="a"), chat(3, 1, at=2.1, scope="a")).input_tokens == 200


def test_cached_tokens_are_a_part_of_the_input():
    invocation = only(chat(1, None, tokens=(1000, 100), extra={CACHED: 800}))
    assert (invocation.input_tokens, invocation.cached_input_tokens) == (1000, 800)
    assert invocation.cost_usd == pytest.approx((200 * 2 + 800 * 0.5 + 100 * 8) / 1e6)


@pytest.mark.parametrize(("fresh", "extra"), [(50, {}), (900, {"gen_ai.usage.total_tokens": 1710})])
def test_cached_tokens_reported_beside_the_input_are_added_to_it(fresh, extra):
    assert only(chat(1, None, tokens=(fresh, 10), extra={CACHED: 800, **extra})).input_tokens == fresh + 800


@pytest.mark.parametrize(
    ("model", "output"),
    [
        ("openai/gpt-5-mini", 159),
        ("gemini/gemini-2.5-flash", 159),
        ("anthropic/claude-sonnet-4-5", 159),
        ("gemini-2.5-flash", 200),
        ("projects/p/locations/l/publishers/google/models/gemini-2.5-flash", 200),
    ],
)
def test_adk_counts_reasoning_twice_only_through_litellm(model, output):
    extra = {"gen_ai.operation.name": "generate_content", MODEL: model, REASONING: 41}
    call = chat(2, 1, tokens=(500, 200), extra=extra, scope="gcp.vertex.agent")
    assert only(agent(), call).output_tokens == output


@pytest.mark.parametrize(("sent", "read"), [("120", 120), (120.0, 120), (-1, None), (10**12, None), (True, None)])
def test_a_count_that_cannot_be_true_is_unknown(sent, read):
    invocation = only(chat(1, None, tokens=(sent, 10)))
    assert invocation.input_tokens == read
    assert (invocation.cost_usd is None) == bool(invocation.cure(Lack.TOKENS)) == (read is None)


@pytest.mark.parametrize("model", ["our-own-finetune", "ollama/deepseek-chat"])
def test_an_unknown_model_is_unpriced_and_so_is_its_invocation(model):
    invocation = only(agent(), chat(2, 1), chat(3, 1, extra={MODEL: model}))
    assert [call.unpriced for call in invocation.model_calls] == [False, True]
    assert (invocation.cost_usd, invocation.input_tokens) == (None, 200)


def test_a_deployments_name_is_priced_by_the_model_that_answered():
    (call,) = only(chat(1, None, extra={MODEL: "prod-eu", "gen_ai.response.model": "gpt-4.1-2025-04-14"})).model_calls
    assert (call.model, call.cost_usd) == ("prod-eu", pytest.approx((100 * 2 + 10 * 8) / 1e6))


@pytest.mark.parametrize("model", ["gpt-4.1", "GPT-4.1", "openai/gpt-4.1", "gpt-4.1-2025-04-14"])
def test_the_users_price_comes_before_the_list(model):
    prices = PriceBook({"gpt-4.1": Price(input_per_million=1, output_per_million=3, cached_input_per_million=0)})
    invocation = only(chat(1, None, extra={MODEL: model, CACHED: 40}), prices=prices)
    assert invocation.cost_usd == pytest.approx((60 * 1 + 10 * 3) / 1e6)


@pytest.mark.parametrize("model", ["gpt-5-mini", "gemini-2.5-pro", "claude-sonnet-4-5", "o4-mini"])
@pytest.mark.parametrize("prompt", [5000, 200_000, 200_001])
def test_list_prices_equal_the_librarys_own(model, prompt):
    usage = Usage(input_tokens=prompt, output_tokens=700, cache_read_tokens=3000, cache_write_tokens=500)
    listed = calc_price(usage, model, genai_request_timestamp=datetime.fromtimestamp(START_NS / 1e9, UTC))
    call = ModelCall(
        model=model,
        input_tokens=prompt,
        output_tokens=700,
        cached_input_tokens=3000,
        cache_write_tokens=500,
        start_ns=START_NS,
    )
    assert PRICES.cost(call) == pytest.approx(float(listed.total_price))


def test_embeddings_are_not_model_calls():
    embedding = span(2, 1, {"gen_ai.operation.name": "embeddings", "gen_ai.usage.input_tokens": 5000})
    assert only(agent(), embedding, chat(3, 1)).input_tokens == 100

"""What `demo --live` asks of the user's endpoint, and what that costs."""

from typing import TYPE_CHECKING

from harnest_otel.demo import shop
from harnest_otel.metrics.judge.endpoint import Endpoint
from harnest_otel.model import ConfigError, ModelCall

if TYPE_CHECKING:
    from openai import AsyncOpenAI

ANSWERS_PER_RELEASE = 2
ANSWERS = ANSWERS_PER_RELEASE * len(shop.INSTRUCTIONS)
MOST_CALLS_PER_ANSWER = 4

CALLS = 4 * ANSWERS
"""An answer usually takes two calls, and so does judging it."""
INPUT_TOKENS = 2500 * ANSWERS
OUTPUT_TOKENS = 400 * ANSWERS


def endpoint() -> Endpoint:
    try:
        return Endpoint.from_environment()
    except ConfigError as error:
        raise ConfigError(f"--live needs a model: {str(error).removeprefix('this metric needs a judge. ')}") from None


def client() -> "AsyncOpenAI":
    return endpoint().client().with_options(timeout=60)


def likely_cost(model: str, now_ns: int) -> float | None:
    from harnest_otel.rebuild import PriceBook

    call = ModelCall(model=model, input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS, start_ns=now_ns)
    return PriceBook({}).cost(call)

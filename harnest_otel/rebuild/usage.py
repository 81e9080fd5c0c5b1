"""Token counts in the model's terms: input includes cached tokens, and output includes reasoning."""

from typing import Any

from harnest_otel.model import ModelCall
from harnest_otel.rebuild.values import as_count, as_name


def model_call(
    model: Any,
    provider: Any,
    response_id: Any,
    input_tokens: Any,
    output_tokens: Any,
    cached: Any = None,
    cache_write: Any = None,
    reasoning: Any = None,
    total: Any = None,
) -> ModelCall:
    """From values as they were recorded. A count that cannot be true is left unknown."""
    call = ModelCall(
        model=as_name(model),
        provider=as_name(provider),
        input_tokens=as_count(input_tokens),
        output_tokens=as_count(output_tokens),
    )
    # LangChain makes up an id when the provider's is not at hand.
    if response_id and (name := as_name(response_id)) and not name.startswith(("lc_", "run-")):
        call.response_id = name
    if cached is not None or cache_write is not None:
        call.cached_input_tokens, call.cache_write_tokens = as_count(cached), as_count(cache_write)
        in_cache = (call.cached_input_tokens or 0) + (call.cache_write_tokens or 0)
        # Anthropic and Bedrock count cached tokens beside the input, and not every instrumentation adds them in.
        if call.input_tokens is not None and (
            in_cache > call.input_tokens or as_count(total) == call.input_tokens + in_cache + (call.output_tokens or 0)
        ):
            call.input_tokens += in_cache
    if reasoning is not None:
        call.reasoning_tokens = thought = as_count(reasoning)
        if thought and call.output_tokens is not None and thought > call.output_tokens:
            call.output_tokens += thought
    return call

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
    if call.input_tokens == 0 and not (call.output_tokens or cached or cache_write):
        call.input_tokens = call.output_tokens = None  # Some write zeros for a stream that they did not read.
    # LangChain makes up an id when the provider's is not at hand.
    if response_id and (name := as_name(response_id)) and not name.startswith(("lc_", "run-")):
        call.response_id = name
    in_cache = thought = 0
    if cached is not None or cache_write is not None:
        call.cached_input_tokens, call.cache_write_tokens = as_count(cached), as_count(cache_write)
        in_cache = (call.cached_input_tokens or 0) + (call.cache_write_tokens or 0)
    if reasoning is not None:
        call.reasoning_tokens = as_count(reasoning)
        thought = call.reasoning_tokens or 0
    if total and call.input_tokens is not None and call.output_tokens is not None:
        counted = call.input_tokens + call.output_tokens
        if total != counted and (rest := (as_count(total) or counted) - counted):
            more_input, more_output = _explain(call, rest, in_cache, thought)
            call.input_tokens += more_input
            call.output_tokens += more_output
            call.unexplained_tokens = 0 if more_input or more_output or rest == -in_cache else rest
    # Where no total tells, a part that is larger than its whole must have been counted beside it.
    if call.input_tokens is not None and in_cache > call.input_tokens:
        call.input_tokens += in_cache
    if call.output_tokens is not None and thought > call.output_tokens:
        call.output_tokens += thought
    return call


def _explain(call: ModelCall, rest: int, in_cache: int, thought: int) -> tuple[int, int]:
    """What to add to the input and to the output, so that they reach a total that is `rest` higher.

    Anthropic and Bedrock count cached tokens beside the input, and Gemini and Grok count reasoning beside the output.
    Some instrumentations pass that on, some add the parts in, and some add reasoning that was there already.
    """
    for more_input in (0, in_cache):
        for more_output in (0, thought, -thought):
            if more_input + more_output == rest and (call.output_tokens or 0) + more_output >= 0:
                return more_input, more_output
    model = (call.model or "").lower()
    if rest > 0 and not in_cache and ("claude" in model or "nova" in model):
        return rest, 0
    if "gemini" in model or "grok" in model:
        # With reasoning known, what is left over is the input of Gemini's own tools, such as search.
        beside = thought if thought > (call.output_tokens or 0) else 0
        if rest > beside:
            return (0, rest) if call.reasoning_tokens is None else (rest - beside, beside)
    return 0, 0

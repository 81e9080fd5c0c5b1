"""The cost of a model call: the user's prices first, then those of genai-prices."""

import re
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from harnest_otel.model import ModelCall
from harnest_otel.model.names import is_bedrock_id, is_local_tag

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

    from harnest_otel.config.schema import Price

_CACHED_MODELS = 2048
# List prices change by date and, for some models, by time of day, never within a quarter of an hour.
_PERIOD_SECONDS = 900
_LATEST = datetime.max.replace(tzinfo=UTC)
# Open weights served by one of these do not cost what their maker's API does.
_SELF_HOSTED = frozenset({"ollama", "ollama_chat", "vllm", "hosted_vllm", "lm_studio", "llamafile"})
_RELEASE_SUFFIX = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{3})$")
# The tier that served a call comes first, because a provider may not grant the one that was asked for.
_TIER_KEYS = tuple(
    f"{prefix}openai.{side}.service_tier" for side in ("response", "request") for prefix in ("", "gen_ai.")
)


def service_tier(spans: Sequence[Mapping[str, Any]]) -> str | None:
    """Returns the tier that the attributes of one call's spans state."""
    for key in _TIER_KEYS:
        for attributes in spans:
            if key in attributes:
                return str(attributes[key])[:20]
    return None


class _Rates(NamedTuple):
    """US dollars per million tokens, for prompts longer than `above` tokens."""

    above: int
    input: float
    output: float
    cached_input: float
    cache_write: float
    reasoning: float
    per_request: float = 0.0


class PriceBook:
    def __init__(self, prices: Mapping[str, "Price"]) -> None:
        self._own = {name.lower(): _own_rates(price) for name, price in prices.items()}
        self._rates = lru_cache(maxsize=_CACHED_MODELS)(self._look_up)

    def cost(self, call: ModelCall, tier: str | None = None) -> float | None:
        """Returns US dollars, or None if the model or its usage is unknown. With no time, the latest prices apply."""
        total_input, output = call.input_tokens, call.output_tokens
        if not call.model or total_input is None or output is None:
            return None
        for rates in self._rates(call.model, call.provider, tier, call.start_ns // (_PERIOD_SECONDS * 10**9)):
            if total_input > rates.above:
                cached = min(call.cached_input_tokens, total_input) if call.cached_input_tokens else 0
                written = min(call.cache_write_tokens, total_input - cached) if call.cache_write_tokens else 0
                reasoning = min(call.reasoning_tokens, output) if call.reasoning_tokens else 0
                return rates.per_request + 1e-6 * (
                    (total_input - cached - written) * rates.input
                    + cached * rates.cached_input
                    + written * rates.cache_write
                    + (output - reasoning) * rates.output
                    + reasoning * rates.reasoning
                )
        return None

    def ceiling(self, model: str, provider: str | None, input_tokens: int, output_tokens: int) -> float | None:
        """Returns the most that so many tokens can cost: an account may default to the priority tier, or to caching."""
        costs = [
            rates.per_request
            + 1e-6 * input_tokens * max(rates.input, rates.cached_input, rates.cache_write)
            + 1e-6 * output_tokens * max(rates.output, rates.reasoning)
            for tier in (None, "priority")
            for rates in self._rates(model, provider, tier, int(time.time()) // _PERIOD_SECONDS)
            if input_tokens > rates.above
        ]
        return max(costs, default=None)

    def _look_up(self, model: str, provider: str | None, tier: str | None, period: int) -> list[_Rates]:
        """Returns the rates by the prompt's size, for the longest prompts first."""
        model = model.lower()
        bare = model.rpartition("/")[2]
        for name in (model, bare, _RELEASE_SUFFIX.sub("", model), _RELEASE_SUFFIX.sub("", bare)):
            if name in self._own:
                return [self._own[name]]
        listed = _listed_model(model, provider)
        when = datetime.fromtimestamp(period * _PERIOD_SECONDS, UTC) if period > 0 else _LATEST
        context = {"service_tier": tier} if tier else None
        return _tiers(listed.get_prices(when, context)) if listed else []


def _own_rates(price: "Price") -> _Rates:
    base, cached, written = price.input_per_million, price.cached_input_per_million, price.cache_write_per_million
    output = price.output_per_million
    return _Rates(-1, base, output, base if cached is None else cached, base if written is None else written, output)


@lru_cache(maxsize=_CACHED_MODELS)
def _listed_model(model: str, provider_id: str | None) -> "ModelInfo | None":
    """Searches the providers directly, because the library's own look-up remembers every unknown name for ever."""
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    prefix, _, routed = model.partition("/")
    bare = model.rpartition("/")[2]
    if prefix in _SELF_HOSTED or provider_id in _SELF_HOSTED or is_local_tag(bare):
        return None
    providers = get_snapshot().providers
    stated = find_provider_by_id(providers, provider_id) if provider_id else None
    if provider_id and "://" in provider_id:
        stated = next((each for each in providers if re.match(each.api_pattern, provider_id)), None)
    # Instrumentations often name the API's flavour or the framework as the provider, so the model's maker is next.
    attempts = [
        (stated if stated and stated.id == "openrouter" else None, model),
        (find_provider_by_id(providers, prefix) if routed else None, routed),
        (stated, model),
        (find_provider_by_id(providers, "aws") if is_bedrock_id(bare) else None, bare),
        (next((each for each in providers if each.model_match and each.model_match.is_match(bare)), None), bare),
    ]
    for provider, name in attempts:
        if provider and (listed := provider.find_model(name, all_providers=providers)):
            return listed
    return None


def _tiers(price: "ModelPrice") -> list[_Rates]:
    stated = {key: value for key, value in vars(price).items() if value is not None and not key.startswith("_")}
    if stated and not stated.keys() & {"input_mtok", "output_mtok"}:
        return []  # Billed by the second or by the image.
    starts = {tier.start for value in stated.values() for tier in getattr(value, "tiers", ())}
    tiers = []
    for above in sorted({-1, *starts}, reverse=True):
        rate = {key: _rate_above(value, above) for key, value in stated.items()}
        base, output = rate.get("input_mtok", 0.0), rate.get("output_mtok", 0.0)
        cached, written = rate.get("cache_read_mtok", base), rate.get("cache_write_mtok", base)
        reasoning, per_request = rate.get("output_reasoning_mtok", output), rate.get("requests_kcount", 0.0) / 1000
        tiers.append(_Rates(above, base, output, cached, written, reasoning, per_request))
    return tiers


def _rate_above(price: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(price, "base", price))

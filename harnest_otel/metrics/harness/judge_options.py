"""Reads `judgeModelOptions` for a metric that is not ADK's, in the spelling that ADK's metrics take."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from harnest_otel.config.spelling import spelt
from harnest_otel.metrics.judge import JudgeModel
from harnest_otel.metrics.judge_choice import choose_judge
from harnest_otel.metrics.protocol import Request
from harnest_otel.model import ConfigError


class _Generation(BaseModel):
    """The keys of `judgeModelConfig` that mean the same to every provider."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    max_output_tokens: int | None = None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None


def judge_for(authored: Mapping[str, Any] | None, request: Request) -> JudgeModel:
    """Raises ConfigError, naming the key and the cause."""
    key = f"criteria.{request.name}.judge_model_options"
    options = {}
    for typed, value in (authored or {}).items():
        if (name := spelt(typed, ("judge_model", "judge_model_config"))) is None:
            raise ConfigError(f"{key}.{typed}: this metric takes only judgeModel and judgeModelConfig")
        options[name] = value
    parameters = _parameters(options.get("judge_model_config") or {}, f"{key}.judge_model_config")
    return choose_judge(str(options.get("judge_model") or ""), request.settings.judge, parameters)


def _parameters(config: Any, key: str) -> dict[str, Any]:
    if not isinstance(config, dict):
        raise ConfigError(f"{key}: expected keys and values here, as in `seed: 1`")
    fields = _Generation.model_fields
    stated = {spelt(name, [*fields, "thinking_config"]) or name: value for name, value in config.items()}
    thinking = stated.pop("thinking_config", None) or {}
    if not isinstance(thinking, dict) or not all(spelt(name, ["thinking_level"]) for name in thinking):
        raise ConfigError(f"{key}.thinking_config: this metric takes only thinkingLevel, such as `low`")
    if effort := next(iter(thinking.values()), None) or stated.get("reasoning_effort"):
        stated["reasoning_effort"] = str(effort).lower()
    try:
        parameters = _Generation.model_validate(stated).model_dump(exclude_none=True)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ConfigError(f"{key}.{problem['loc'][0]}: {problem['msg']}; it takes {', '.join(fields)}") from None
    if "max_output_tokens" in parameters:
        parameters["max_tokens"] = parameters.pop("max_output_tokens")
    return parameters

"""Chooses the judge of any metric, so that one name always leads to one provider."""

import re
from collections.abc import Mapping
from typing import Any

from harnest_otel.config import Judge
from harnest_otel.metrics.judge import JudgeClient, JudgeModel, judge_model

_OPENAI_ID = re.compile(r"openai[/:].+|(ft:)?gpt-.+|o\d+(-.+)?")


def choose_judge(
    named: str | None, settings: Judge, options: Mapping[str, Any] | None = None, adk_config: Any = None
) -> JudgeModel:
    """Returns the criterion's own judge, else `judge.model`, else `OPENAI_MODEL`, else the default.

    `options` are chat completion parameters. One of ADK's providers takes `adk_config` in their place, if it is given.
    Raises ConfigError for a provider that is not installed.
    """
    model = (named or "").strip() or (settings.model or "").strip()
    if model and not _OPENAI_ID.fullmatch(model):
        from harnest_otel.metrics.judge.adk_providers import NativeJudge, as_adk_config, native_provider

        if provider := native_provider(model):
            return NativeJudge(provider, model, adk_config or as_adk_config(options or {}), settings)
    return JudgeClient(judge_model(model.removeprefix("openai:")), settings, options)

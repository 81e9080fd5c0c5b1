"""Chooses the model behind `judgeModelOptions`, and puts it behind the one judge that ADK's evaluators are given."""

import logging
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from google.adk.evaluation.eval_metrics import JudgeModelOptions
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.models.registry import LLMRegistry
from google.genai import types
from pydantic.alias_generators import to_camel

from harnest_otel.config import Judge
from harnest_otel.metrics.adk.native import PREFIX_HINT, NativeJudge
from harnest_otel.metrics.adk.reading import Exchange
from harnest_otel.metrics.judge import JudgeClient, judge_model
from harnest_otel.model import ConfigError

logger = logging.getLogger(__name__)

RELAY = "harnest-otel/judge"

Ask = Callable[[str], Awaitable[str]]

_OPENAI_ID = re.compile(r"openai[/:].+|gpt-.+|o\d+(-.+)?")
_PARAMETERS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
}

_hearing: ContextVar[tuple[Ask, list[Exchange]]] = ContextVar("hearing")


class _Relay(BaseLlm):
    """ADK builds its judge from a name alone, so the real one arrives through a context variable."""

    @classmethod
    def supported_models(cls) -> list[str]:
        return [RELAY]

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        ask, exchanges = _hearing.get()
        prompt = "\n\n".join(map(_text, filter(None, llm_request.contents)))
        reply = await ask(prompt)
        exchanges.append(Exchange(prompt, reply))
        yield LlmResponse(content=types.Content(role="model", parts=[types.Part(text=reply)]))


LLMRegistry.register(_Relay)


@contextmanager
def hearing(ask: Ask) -> Iterator[list[Exchange]]:
    """Sends the evaluator's prompts to `ask`, and collects what was said."""
    exchanges: list[Exchange] = []
    token = _hearing.set((ask, exchanges))
    try:
        yield exchanges
    finally:
        _hearing.reset(token)


def choose_judge(options: JudgeModelOptions, settings: Judge, key: str) -> tuple[str, Ask]:
    """The model's name and how to ask it. Raises ConfigError if it cannot be used."""
    explicit = options.judge_model.strip() if "judge_model" in options.model_fields_set else ""
    config = options.judge_model_config or types.GenerateContentConfig()
    if explicit and (provider := _native_provider(explicit, key)):
        return explicit, NativeJudge(provider, explicit, config, settings, key).complete
    client = JudgeClient(judge_model(explicit.removeprefix("openai:")), settings)
    parameters, system = _chat_parameters(config, key), _text(config.system_instruction)
    return client.model, lambda prompt: client.complete(prompt, system=system, options=parameters)


def _native_provider(model: str, key: str) -> type[BaseLlm] | None:
    """None for a model of the OpenAI-compatible endpoint, as a bare name that ADK does not know is taken to be."""
    if _OPENAI_ID.fullmatch(model):
        return None
    try:
        return LLMRegistry.resolve(model)
    except (ValueError, ImportError):
        if "/" not in model and not model.startswith("claude-"):
            return None
    missing = f"ADK has no installed provider for {model!r}. Most come with google-adk[extensions]."
    raise ConfigError(f"{key}.judgeModelOptions.judgeModel: {missing} {PREFIX_HINT}")


def _chat_parameters(config: types.GenerateContentConfig, key: str) -> dict[str, Any]:
    stated = config.model_dump(mode="json", exclude_none=True, exclude={"system_instruction"})
    parameters = {_PARAMETERS[name]: stated.pop(name) for name in _PARAMETERS if name in stated}
    if level := stated.get("thinking_config", {}).get("thinking_level"):
        parameters["reasoning_effort"] = level.lower()
        del stated["thinking_config"]
    if stated:
        unsent = ", ".join(map(to_camel, stated))
        logger.warning("%s: OpenAI-compatible judges have no setting for %s, which is not sent.", key, unsent)
    return parameters


def _text(content: object) -> str:
    """Of any of the forms that google-genai takes for content."""
    if isinstance(content, types.Content):
        content = content.parts
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if isinstance(content, types.Part):
        content = content.text
    return content if isinstance(content, str) else ""

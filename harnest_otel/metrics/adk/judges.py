"""Puts a criterion's judge behind the one model that ADK's evaluators are given."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from google.adk.evaluation.eval_metrics import JudgeModelOptions
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.models.registry import LLMRegistry
from google.genai import types
from pydantic.alias_generators import to_camel

from harnest_otel.config import Judge
from harnest_otel.metrics.adk.reading import Exchange
from harnest_otel.metrics.judge import JudgeModel
from harnest_otel.metrics.judge.adk_providers import CHAT_PARAMETERS, NativeJudge
from harnest_otel.metrics.judge_choice import choose_judge

RELAY = "harnest-otel/judge"

Ask = Callable[[str], Awaitable[str]]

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


def judge_of(options: JudgeModelOptions, settings: Judge) -> tuple[JudgeModel, list[str]]:
    """Returns the judge, and the keys of `judgeModelConfig` that it cannot be sent."""
    config = options.judge_model_config or types.GenerateContentConfig()
    stated = config.model_dump(mode="json", exclude_none=True, exclude={"system_instruction"})
    parameters = {theirs: stated.pop(ours) for ours, theirs in CHAT_PARAMETERS.items() if ours in stated}
    if level := stated.get("thinking_config", {}).get("thinking_level"):
        parameters["reasoning_effort"] = level.lower()
        del stated["thinking_config"]
    parameters["system"] = _text(config.system_instruction)
    named = options.judge_model if "judge_model" in options.model_fields_set else None
    judge = choose_judge(named, settings, parameters, config)
    return judge, [] if isinstance(judge, NativeJudge) else list(map(to_camel, stated))


def _text(content: object) -> str:
    """Returns the text of any of the forms that google-genai takes for content."""
    if isinstance(content, types.Content):
        content = content.parts
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if isinstance(content, types.Part):
        content = content.text
    return content if isinstance(content, str) else ""

"""A judge of one of ADK's own providers, under the same gate, timeout and retries as any other."""

import os
from collections.abc import Mapping
from contextlib import aclosing, nullcontext
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.models.registry import LLMRegistry
from google.genai import types

from harnest_otel.config import Judge
from harnest_otel.metrics.judge.attempts import paid
from harnest_otel.metrics.judge.base import JudgeModel
from harnest_otel.metrics.judge.errors import JudgeError, filtered, refusal, unparseable
from harnest_otel.metrics.judge.per_loop import per_loop
from harnest_otel.metrics.judge.replies import meter, verdict_text
from harnest_otel.metrics.judge.tokens import token_bound
from harnest_otel.metrics.protocol import PaidCall
from harnest_otel.model import ConfigError, Failure, Reason
from harnest_otel.model.calls import CallStatus

# ADK and the Vertex SDK import LiteLLM when they first need it, and it would then fetch a price list from GitHub.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")

CHAT_PARAMETERS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "seed": "seed",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop",
    "presence_penalty": "presence_penalty",
    "frequency_penalty": "frequency_penalty",
}
"""The keys of ADK's `judgeModelConfig`, with their names in a chat completion."""

_PREFIX_HINT = "For a model at OPENAI_BASE_URL, begin its id with openai/."
_NEVER_SENT = ("ConnectError", "ClientConnectorError", "RefreshError", "DefaultCredentialsError")
_BLOCKED = ("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "RECITATION", "JAILBREAK", "MODEL_ARMOR")


def native_provider(model: str) -> type[BaseLlm] | None:
    """Returns None for a bare name that ADK does not know, which belongs to the OpenAI-compatible endpoint."""
    try:
        return LLMRegistry.resolve(model)
    except (ValueError, ImportError):
        if "/" not in model and not model.startswith("claude-"):
            return None
    missing = f"ADK has no installed provider for {model!r}. Most come with google-adk[extensions]."
    raise ConfigError(f"{missing} {_PREFIX_HINT}")


def as_adk_config(options: Mapping[str, Any]) -> types.GenerateContentConfig:
    stated = {ours: options[theirs] for ours, theirs in CHAT_PARAMETERS.items() if theirs in options}
    if effort := options.get("reasoning_effort"):
        stated["thinking_config"] = {"thinking_budget": 0} if effort == "none" else {"thinking_level": effort.upper()}
    return types.GenerateContentConfig.model_validate(stated)


class NativeJudge(JudgeModel):
    def __init__(self, llm: type[BaseLlm], model: str, config: types.GenerateContentConfig, settings: Judge) -> None:
        self.model, self._llm, self._settings = model, llm, settings
        # Importing the classes themselves would load their SDKs.
        self._family = {base.__name__ for base in llm.__mro__}
        # These models think by default, and the thinking counts against the limit.
        self._limit = config.max_output_tokens or 2 * settings.max_output_tokens
        self._config = config.model_copy(deep=True, update={"max_output_tokens": self._limit})
        self._config.automatic_function_calling = types.AutomaticFunctionCallingConfig(disable=True)
        self._config.http_options = self._config.http_options or types.HttpOptions()
        # Only retries that pass the gate are counted. ADK hands this number to LiteLLM as further attempts.
        attempts = 0 if "LiteLlm" in self._family else 1
        self._config.http_options.retry_options = types.HttpRetryOptions(attempts=attempts)

    def connect(self) -> None:
        try:
            self._new_llm()
        except Exception as error:
            raise ConfigError(f"ADK's {self._llm.__name__} provider cannot start: {error} {_PREFIX_HINT}") from error

    def _new_llm(self) -> BaseLlm:
        llm: Any = self._llm(model=self.model)
        # Gemini looks for its credentials when this client is first asked for.
        getattr(llm, "api_client", None)
        if "AnthropicLlm" in self._family:
            if not hasattr(type(llm), "_anthropic_client"):
                raise ConfigError("this google-adk hides the client's own retries, which the budget could not count.")
            llm._anthropic_client.max_retries = 0
        return llm  # type: ignore[no-any-return]

    async def _complete(self, prompt: str, system: str | None, schema: Mapping[str, Any] | None) -> str:
        config = self._config.model_copy(update={"system_instruction": system} if system else {})
        sent = token_bound(prompt, str(config.system_instruction or ""))
        bounds = PaidCall(model=self.model, max_input_tokens=sent, max_output_tokens=self._limit)
        llm = await per_loop((self._llm, self.model), lambda: nullcontext(self._new_llm()))

        async def send(call: PaidCall) -> str:
            content = types.Content(role="user", parts=[types.Part(text=prompt)])
            request = LlmRequest(model=self.model, contents=[content], config=config.model_copy(deep=True))
            return _read(await _generate(llm, request, call), call, prompt)

        return await paid(bounds, self._settings, send)


async def _generate(llm: BaseLlm, request: LlmRequest, call: PaidCall) -> LlmResponse:
    try:
        async with aclosing(llm.generate_content_async(request)) as responses:
            response = await anext(responses, None)
    except Exception as error:  # noqa: BLE001
        raise classified(error, f"The judge {call.model}") from None
    call.status = CallStatus.OK
    if response is None:
        raise unparseable("The judge's reply was empty.")
    return response


def classified(error: Exception, service: str) -> JudgeError:
    """Each provider has exceptions of its own, which agree only in carrying the HTTP status."""
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    if isinstance(status, int) and status >= 300:
        headers = getattr(getattr(error, "response", None), "headers", None) or {}
        return refusal(service, status, str(error), headers.get("retry-after"))
    kind = type(error).__name__
    if isinstance(error, ValueError):
        return unparseable(f"{service} gave a reply that cannot be read ({kind}).")
    failure = Failure(Reason.JUDGE_UNAVAILABLE, f"{service} could not be reached ({kind}).")
    if "Credentials" in kind or (kind == "RefreshError" and not getattr(error, "retryable", False)):
        failure = Failure(Reason.JUDGE_REJECTED, f"{service} has no valid credentials.")
    return JudgeError(failure, call_status=CallStatus.REJECTED if kind in _NEVER_SENT else None, said=str(error))


def _read(response: LlmResponse, call: PaidCall, prompt: str) -> str:
    if usage := response.usage_metadata:
        call.cached_input_tokens = usage.cached_content_token_count
        call.cache_write_tokens = getattr(usage, "cache_creation_input_tokens", None)
        written, thought = usage.candidates_token_count, usage.thoughts_token_count
        # LiteLLM counts thinking among the candidates' tokens and Gemini beside them, so only the total is sure.
        total = usage.total_token_count or sum(filter(None, (usage.prompt_token_count, written, thought)))
        meter(call, usage.prompt_token_count, written, total, None)
    # A prompt that Gemini blocks has no candidate, and ADK gives the block's reason as the error code.
    stop = response.finish_reason or response.error_code
    blocked_prompt = isinstance(response.error_code, types.BlockedReason) or response.error_code == "OTHER"
    if stop in _BLOCKED or (blocked_prompt and not response.finish_reason):
        raise filtered()
    if stop not in (None, types.FinishReason.STOP, types.FinishReason.MAX_TOKENS):
        raise unparseable("The judge stopped before the end of its reply.")
    parts = response.content.parts if response.content else None
    text = "\n".join(part.text for part in parts or () if part.text and not part.thought)
    return verdict_text(text, stop, call, prompt)

"""A judge of one of ADK's own providers, under the same gate, timeout and retries as any other."""

from contextlib import aclosing, nullcontext

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from harnest_otel.config import Judge
from harnest_otel.metrics.judge import JudgeError, paid, refusal, token_bound, unparseable
from harnest_otel.metrics.judge.per_loop import per_loop
from harnest_otel.metrics.judge.replies import whole
from harnest_otel.metrics.protocol import PaidCall
from harnest_otel.model import ConfigError, Failure, Reason

PREFIX_HINT = "For a model at OPENAI_BASE_URL, begin its id with openai/."

_NEVER_SENT = ("ConnectError", "ClientConnectorError", "RefreshError", "DefaultCredentialsError")
_FINISH_REASONS = {None: "stop", types.FinishReason.STOP: "stop", types.FinishReason.MAX_TOKENS: "length"}


class NativeJudge:
    def __init__(
        self, provider: type[BaseLlm], model: str, config: types.GenerateContentConfig, settings: Judge, key: str
    ) -> None:
        self._provider, self._model, self._settings = provider, model, settings
        # These models think by default, and the thinking counts against the limit.
        self._limit = config.max_output_tokens or 2 * settings.max_output_tokens
        self._config = config.model_copy(deep=True, update={"max_output_tokens": self._limit})
        self._config.automatic_function_calling = types.AutomaticFunctionCallingConfig(disable=True)
        self._config.http_options = self._config.http_options or types.HttpOptions()
        self._config.http_options.retry_options = types.HttpRetryOptions(attempts=1)
        try:
            # Gemini looks for its credentials when this client is first asked for.
            getattr(provider(model=model), "api_client", None)
        except Exception as error:
            cause = f"ADK's {provider.__name__} provider cannot start: {error} {PREFIX_HINT}"
            raise ConfigError(f"{key}.judgeModelOptions.judgeModel: {cause}") from error

    async def complete(self, prompt: str) -> str:
        sent = token_bound(prompt, str(self._config.system_instruction or ""))
        bounds = PaidCall(model=self._model, max_input_tokens=sent, max_output_tokens=self._limit)

        async def send(call: PaidCall) -> str:
            return _read(await self._generate(prompt, call), call)

        return await paid(bounds, self._settings, send)

    async def _generate(self, prompt: str, call: PaidCall) -> LlmResponse:
        llm = await per_loop((self._provider, self._model), lambda: nullcontext(self._provider(model=self._model)))
        content = types.Content(role="user", parts=[types.Part(text=prompt)])
        request = LlmRequest(model=self._model, contents=[content], config=self._config.model_copy(deep=True))
        try:
            async with aclosing(llm.generate_content_async(request)) as responses:
                response = await anext(responses, None)
        except Exception as error:  # noqa: BLE001
            raise classified(error, f"The judge {self._model}", call) from None
        call.status = "ok"
        if response is None:
            raise unparseable("The judge's reply was empty.")
        return response


def classified(error: Exception, service: str, call: PaidCall) -> JudgeError:
    """Each provider has exceptions of its own, which agree only in carrying the HTTP status."""
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    if isinstance(status, int) and status >= 300:
        call.status = "rejected"
        headers = getattr(getattr(error, "response", None), "headers", None) or {}
        return refusal(service, status, str(error), headers.get("retry-after"))
    kind = type(error).__name__
    if kind in _NEVER_SENT:
        call.status = "rejected"
    if isinstance(error, ValueError):
        return unparseable(f"{service} gave a reply that cannot be read ({kind}).")
    if "Credentials" in kind or (kind == "RefreshError" and not getattr(error, "retryable", False)):
        return JudgeError(Failure(Reason.JUDGE_REJECTED, f"{service} has no valid credentials."), said=str(error))
    return JudgeError(Failure(Reason.JUDGE_UNAVAILABLE, f"{service} could not be reached ({kind})."), said=str(error))


def _read(response: LlmResponse, call: PaidCall) -> str:
    if usage := response.usage_metadata:
        call.input_tokens, call.cached_input_tokens = usage.prompt_token_count, usage.cached_content_token_count
        call.output_tokens = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
    parts = response.content.parts if response.content else None
    text = "\n".join(part.text for part in parts or () if part.text and not part.thought)
    return whole(text, _FINISH_REASONS.get(response.finish_reason, "content_filter"), call)

"""Eight providers' OpenAI-compatible endpoints, scripted on loopback.

The replies follow each provider's documentation and SDK types, and error bodies that its users have reported. vLLM and
Ollama have no filter or quota of their own, so for those they answer as a LiteLLM gateway in front of them does.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from harnest_otel.demo.judge import Fault, ScriptedJudge

HIDDEN_TOKENS = 2000


def completion(text, prompt_tokens, *, finish="stop", message=None, usage=None, **top):
    counts = {"prompt_tokens": prompt_tokens, "completion_tokens": 50, "total_tokens": prompt_tokens + 50}
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text} | (message or {})}
    return 200, {"object": "chat.completion", "choices": [choice], "usage": counts | (usage or {}), **top}


def error(status, message, **fields):
    return status, {"error": {"message": message, **fields}}


def always(reply):
    return lambda *_: reply


def stopped(finish, text=None, **message):
    return lambda _, tokens: completion(text, tokens, finish=finish, message=message)


def counted_thinking(tokens):
    details = {"completion_tokens_details": {"reasoning_tokens": HIDDEN_TOKENS}}
    return {"completion_tokens": 50 + HIDDEN_TOKENS, "total_tokens": tokens + 50 + HIDDEN_TOKENS, **details}


def thinks_apart(key=None):
    return lambda draft, text, tokens: completion(
        text, tokens, message={key: draft} if key else {}, usage=counted_thinking(tokens)
    )


def thinks_inline(form):
    return lambda draft, text, tokens: completion(form.format(draft) + text, tokens, usage=counted_thinking(tokens))


def google_error(status, name, message, *details):
    """Gemini's compatible endpoint wraps the error in a list."""
    return status, [{"error": {"code": status, "message": message, "status": name, "details": list(details)}}]


def google_quota(quota_id):
    said = "You exceeded your current quota, please check your plan and billing details. Please retry in 0.01s."
    failure = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota_id}]}
    return google_error(429, "RESOURCE_EXHAUSTED", said, failure)


@dataclass(frozen=True, kw_only=True)
class Provider:
    base_url: str
    """As the guide to judges gives it."""
    model: str
    thinking: Callable
    refusal: Callable
    filter: Callable
    rate_limit: tuple
    spent_quota: tuple
    unknown_model: tuple
    too_long: Callable
    refused_parameter: tuple
    refuses: str = "temperature"
    always_refused: dict = field(default_factory=dict)


DECLINES = stopped("stop", "I'm sorry, but I can't assist with that request.")
NO_TEMPERATURE = error(
    400,
    "Unsupported value: 'temperature' does not support 0 with this model. Only the default (1) value is supported.",
    type="invalid_request_error",
    param="temperature",
    code="unsupported_value",
)
NO_MAX_TOKENS = error(
    400,
    "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
    param="max_tokens",
    code="unsupported_parameter",
)
PAST_THE_WINDOW = always(
    error(400, "Input tokens exceed the configured limit of 922000 tokens.", code="context_length_exceeded")
)
NO_QUOTA = error(429, "You exceeded your current quota.", type="insufficient_quota", code="insufficient_quota")
GATEWAY_FILTER = always(error(400, "litellm.ContentPolicyViolationError: blocked", code="400"))
GATEWAY_QUOTA = error(400, "Budget has been exceeded! Current cost: 5.1, Max budget: 5.0", type="budget_exceeded")

PROVIDERS = {
    "OpenAI": Provider(
        base_url="https://api.openai.com/v1",
        model="gpt-6-luna",
        thinking=thinks_apart(),
        refusal=stopped("stop", refusal="I can't help with that."),
        filter=always(error(400, "Invalid prompt: your prompt was flagged as potentially violating our usage policy.")),
        rate_limit=error(429, "Rate limit reached for gpt-6-luna on tokens per min (TPM).", code="rate_limit_exceeded"),
        spent_quota=NO_QUOTA,
        unknown_model=error(404, "The model `x` does not exist or you do not have access.", code="model_not_found"),
        too_long=PAST_THE_WINDOW,
        refused_parameter=NO_TEMPERATURE,
        always_refused={"max_tokens": NO_MAX_TOKENS},
    ),
    "Azure OpenAI": Provider(
        base_url="https://RESOURCE.openai.azure.com/openai/v1",
        model="openai/DEPLOYMENT",
        thinking=thinks_apart(),
        refusal=stopped("content_filter"),
        filter=always(
            error(
                400,
                "The response was filtered due to the prompt triggering Azure OpenAI's content management policy.",
                param="prompt",
                code="content_filter",
                innererror={"code": "ResponsibleAIPolicyViolation"},
            )
        ),
        rate_limit=error(429, "Requests have exceeded token rate limit of your current pricing tier.", code="429"),
        spent_quota=NO_QUOTA,
        unknown_model=error(404, "The API deployment for this resource does not exist.", code="DeploymentNotFound"),
        too_long=PAST_THE_WINDOW,
        refused_parameter=NO_TEMPERATURE,
        always_refused={"max_tokens": NO_MAX_TOKENS},
    ),
    "Gemini": Provider(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        model="openai/gemini-3.5-flash",
        thinking=lambda _, text, tokens: completion(text, tokens, usage={"total_tokens": tokens + 50 + HIDDEN_TOKENS}),
        refusal=DECLINES,
        filter=always((200, {"choices": [{"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]})),
        rate_limit=google_quota("GenerateRequestsPerMinutePerProjectPerModel"),
        spent_quota=google_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"),
        unknown_model=google_error(404, "NOT_FOUND", "This model models/gemini-2.5-flash is no longer available."),
        too_long=always(
            google_error(400, "INVALID_ARGUMENT", "The input token count (2000000) exceeds the maximum allowed.")
        ),
        refused_parameter=google_error(400, "INVALID_ARGUMENT", 'Unknown name "seed": Cannot find field.'),
        refuses="seed",
    ),
    "Anthropic": Provider(
        base_url="https://api.anthropic.com/v1",
        model="openai/claude-haiku-4-5",
        thinking=thinks_apart(),
        refusal=stopped("content_filter", "I"),
        filter=always(error(400, "Output blocked by content filtering policy", type="invalid_request_error")),
        rate_limit=error(429, "This request would exceed 50,000 input tokens per minute.", type="rate_limit_error"),
        spent_quota=error(400, "Your credit balance is too low to access the Anthropic API."),
        unknown_model=error(404, "model: claude-3-haiku", type="not_found_error", code="not_found_error"),
        too_long=always(error(400, "prompt is too long: 210000 tokens > 200000 maximum")),
        refused_parameter=error(400, "`temperature` is deprecated for this model.", type="invalid_request_error"),
    ),
    "Bedrock": Provider(
        base_url="https://bedrock-runtime.REGION.amazonaws.com/openai/v1",
        model="openai.gpt-oss-120b-1:0",
        thinking=thinks_inline("<reasoning>{}</reasoning>"),
        refusal=stopped("stop", "<reasoning>This is not allowed.</reasoning>I’m sorry, but I can’t help with that."),
        filter=stopped("content_filter", "Sorry, the model cannot answer this question."),
        rate_limit=(429, {"message": "Too many tokens, please wait before trying again."}),
        spent_quota=(429, {"message": "Too many tokens per day, please wait before trying again."}),
        unknown_model=error(400, "The provided model identifier is invalid.", code="validation_error"),
        too_long=always(error(400, "Input is too long for requested model.", code="validation_error")),
        refused_parameter=error(400, "This model doesn't support the temperature field.", code="validation_error"),
    ),
    "OpenRouter": Provider(
        base_url="https://openrouter.ai/api/v1",
        model="openai/anthropic/claude-haiku-4.5",
        thinking=thinks_apart("reasoning"),
        refusal=stopped("content_filter", ""),
        filter=always(
            error(403, "The model requires moderation. Your input was flagged.", code=403, metadata={"reasons": []})
        ),
        rate_limit=(200, {"error": {"code": 429, "message": "The model is temporarily rate-limited upstream."}}),
        spent_quota=error(402, "This request requires more credits, or fewer max_tokens.", code=402),
        unknown_model=error(400, "anthropic/claude-2 is not a valid model ID", code=400),
        too_long=always(error(400, "This endpoint's maximum context length is 200000 tokens.", code=400)),
        refused_parameter=error(
            400, "Provider returned error", code=400, metadata={"raw": json.dumps(NO_TEMPERATURE[1])}
        ),
    ),
    "vLLM": Provider(
        base_url="http://HOST:8000/v1",
        model="openai/Qwen/Qwen3-32B",
        thinking=thinks_inline("{}\n</think>\n\n"),
        refusal=DECLINES,
        filter=GATEWAY_FILTER,
        rate_limit=error(503, "The request queue is full.", code=503),
        spent_quota=GATEWAY_QUOTA,
        unknown_model=error(404, "The model `Qwen/Qwen3-32B` does not exist.", type="NotFoundError", code=404),
        too_long=always(error(400, "This model's maximum context length is 4096 tokens.", type="BadRequestError")),
        refused_parameter=error(400, "Input should be 'low', 'medium' or 'high' ('body', 'reasoning_effort')"),
        refuses="reasoning_effort",
    ),
    "Ollama": Provider(
        base_url="http://HOST:11434/v1",
        model="qwen3:8b",
        thinking=thinks_inline("<think>{}</think>\n"),
        refusal=DECLINES,
        filter=GATEWAY_FILTER,
        rate_limit=error(503, "server busy, please try again.  maximum pending requests exceeded", type="api_error"),
        spent_quota=GATEWAY_QUOTA,
        unknown_model=error(404, 'model "qwen3:8b" not found, try pulling it first', type="api_error"),
        too_long=lambda text, _: completion(text, 2050),
        refused_parameter=error(400, '"qwen3:8b" does not support thinking', type="invalid_request_error"),
        refuses="reasoning_effort",
    ),
}


class ProviderServer(ScriptedJudge):
    """`script` turns the right reply, the prompt's tokens and the request's body into a status and a document."""

    def __init__(self, provider, verdict):
        super().__init__()
        self.provider, self.verdict = provider, verdict
        self.script = lambda text, tokens, _: completion(text, tokens)
        self.base_url = self.base_url.removesuffix("/v1") + urlsplit(provider.base_url).path

    def respond(self, request):
        for name, (status, document) in self.provider.always_refused.items():
            if name in request.body:
                return Fault(status=status), json.dumps(document).encode()
        self.requests.append(request)
        status, document = self.script(self.verdict(request.prompt), len(request.prompt.encode()) // 4, request.body)
        return Fault(status=status), json.dumps(document).encode()

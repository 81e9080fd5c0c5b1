"""Reads an OpenAI-compatible server's replies strictly: the SDK's own models accept any shape."""

import re
from typing import Any, TypeVar

import msgspec

from harnest_otel.metrics.judge.errors import JudgeError, filtered, refusal, unparseable
from harnest_otel.metrics.judge.thinking import without_thinking
from harnest_otel.metrics.judge.tokens import was_cut
from harnest_otel.metrics.protocol import PaidCall
from harnest_otel.model import Reason, Skip
from harnest_otel.model.calls import CallStatus

# Gemini adds the cause, as in `content_filter: PROHIBITED_CONTENT`.
_FILTER_STOPS = ("content_filter", "refusal", "guardrail_intervened", "safety", "prohibited_content", "blocklist")
_LENGTH_STOPS = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
# A model behind no filter declines in words.
_DECLINES = re.compile(
    r"\s*((I['’]m |I am )?sorry|I apologi[sz]e)?[,. ]*(but )?"
    r"I(['’]m| am)? (can['’]?t|cannot|won['’]t|unable to|not able to) "
    r"(assist|help|comply|engage|fulfill?|provide|continue)\b[^{\n]{0,300}\s*",
    re.IGNORECASE,
)


class _InputDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _OutputDetails(msgspec.Struct):
    reasoning_tokens: int | None = None


class _CostDetails(msgspec.Struct):
    upstream_inference_cost: float | None = None


class _ReportedUsage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _InputDetails | None = None
    completion_tokens_details: _OutputDetails | None = None
    cache_creation_input_tokens: int | None = None
    cost: Any = None
    is_byok: bool | None = None
    cost_details: _CostDetails | None = None

    @property
    def billed_usd(self) -> float | None:
        """With a provider key of the user's own, OpenRouter's `cost` is only its fee, and the provider bills apart."""
        stated = self.cost if isinstance(self.cost, int | float) and self.cost > 0 else None
        if not self.is_byok:
            return stated
        upstream = self.cost_details.upstream_inference_cost if self.cost_details else None
        return upstream + (stated or 0.0) if upstream and upstream > 0 else None


class _ContentPart(msgspec.Struct):
    type: str = "text"
    text: str = ""


class _ReplyMessage(msgspec.Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _ReplyMessage | None = None
    finish_reason: str | None = None
    error: Any = None


class _Envelope(msgspec.Struct):
    usage: _ReportedUsage | None = None
    service_tier: str | None = None
    error: Any = None


class _Completion(_Envelope):
    choices: list[_Choice] | None = None
    feedback: dict[str, Any] | None = msgspec.field(default=None, name="promptFeedback")


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(_Envelope):
    data: list[_Embedding] = []


_Shape = TypeVar("_Shape", _Completion, _Embeddings)


def completion(body: bytes, call: PaidCall, prompt: str) -> str:
    reply = _metered(body, _Completion, call)
    if reply.feedback and reply.feedback.get("blockReason"):
        raise filtered()
    if not reply.choices:
        raise unparseable("The judge's reply was empty.")
    choice, message = reply.choices[0], reply.choices[0].message or _ReplyMessage()
    if choice.error or choice.finish_reason == "error":
        raise _error_in_reply(choice.error, call)
    if message.refusal:
        raise filtered(message.refusal)
    content = message.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content if part.type == "text")
    return verdict_text(text, choice.finish_reason, call, prompt)


def verdict_text(text: str, finish_reason: str | None, call: PaidCall, prompt: str) -> str:
    """Returns the reply without its thinking, if it is a whole answer to the whole prompt."""
    stop = (finish_reason or "").lower()
    if stop.startswith(_FILTER_STOPS):
        raise filtered()
    if was_cut(prompt, call.input_tokens):
        cut = f"The judge {call.model} read only {call.input_tokens:,} tokens of the prompt. Give it a larger context."
        raise JudgeError(Skip(Reason.TOO_LONG, cut))
    if stop in _LENGTH_STOPS:
        limit = f"judge.max_output_tokens ({call.max_output_tokens})"
        raise unparseable(f"The judge's reply was cut short, by {limit} or by its context window.")
    answer = without_thinking(text)
    if not answer.strip():
        raise unparseable("The judge's reply was empty.")
    if _DECLINES.fullmatch(answer):
        raise filtered(answer)
    return answer


def embeddings(body: bytes, call: PaidCall, count: int) -> list[list[float]]:
    items = _metered(body, _Embeddings, call).data
    call.output_tokens = 0
    vectors = [item.embedding for item in sorted(items, key=lambda item: item.index)]
    if len(vectors) != count or len(set(map(len, vectors))) > 1 or not all(map(any, vectors)):
        raise unparseable("The embeddings do not match the texts that were sent.")
    return vectors


def meter(call: PaidCall, read: int | None, written: int | None, total: int | None, thought: int | None) -> None:
    """Records the tokens. A count that cannot be true stays unknown, so that the call keeps its reservation.

    Providers differ on whether thinking is part of the output, and cached tokens part of the input. The total tells.
    """
    if read is None or read <= 0:
        return
    in_cache = (call.cached_input_tokens or 0) + (call.cache_write_tokens or 0)
    call.input_tokens = read + in_cache if in_cache > read else read
    stated = (written or 0) + (thought if thought and thought > (written or 0) else 0)
    output = max(stated, (total or 0) - call.input_tokens)
    call.output_tokens = output if output > 0 or written == 0 else None


def _metered(body: bytes, shape: type[_Shape], call: PaidCall) -> _Shape:
    try:
        reply = msgspec.json.decode(body, type=shape, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise unparseable("The reply is not in OpenAI's format. Check OPENAI_BASE_URL.") from None
    call.service_tier = reply.service_tier
    if usage := reply.usage:
        cache, output = usage.prompt_tokens_details or _InputDetails(), usage.completion_tokens_details
        call.cached_input_tokens = cache.cached_tokens
        call.cache_write_tokens = cache.cache_write_tokens or usage.cache_creation_input_tokens
        call.billed_usd = usage.billed_usd
        thought = output.reasoning_tokens if output else None
        meter(call, usage.prompt_tokens, usage.completion_tokens, usage.total_tokens, thought)
    if reply.error:
        raise _error_in_reply(reply.error, call)
    return reply


def _error_in_reply(error: Any, call: PaidCall) -> JudgeError:
    """OpenRouter sends status 200 once a model has begun, and a later error in the body. It may bill for the call."""
    code = error.get("code") if isinstance(error, dict) else None
    status = code if isinstance(code, int) and 400 <= code < 600 else 502
    found = refusal(f"The judge {call.model}", status, msgspec.json.encode(error).decode())
    if found.call_status is CallStatus.REJECTED:
        found.call_status = CallStatus.ERROR
    return found

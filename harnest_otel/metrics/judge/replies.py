"""Reads a server's replies strictly: the SDK's own models accept any shape."""

import re
from typing import TypeVar

import msgspec

from harnest_otel.metrics.judge.errors import JudgeError, unparseable
from harnest_otel.metrics.protocol import PaidCall
from harnest_otel.model import Failure, Reason

_THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)


class _InputDetails(msgspec.Struct):
    cached_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _InputDetails | None = None


class _Part(msgspec.Struct):
    text: str = ""


class _Message(msgspec.Struct):
    content: str | list[_Part] | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(msgspec.Struct):
    data: list[_Embedding]
    usage: _Usage | None = None


_Reply = TypeVar("_Reply", _Completion, _Embeddings)


def completion(body: bytes, call: PaidCall) -> str:
    choices = _metered(body, _Completion, call).choices
    if not choices:
        raise unparseable("The judge's reply was empty.")
    content = choices[0].message.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    return whole(text, choices[0].finish_reason, call)


def whole(text: str, finish_reason: str | None, call: PaidCall) -> str:
    """`finish_reason` is in OpenAI's words."""
    if finish_reason == "length":
        limit = f"judge.max_output_tokens ({call.max_output_tokens})"
        raise unparseable(f"The judge's reply was cut short, by {limit} or by its context window.")
    if finish_reason == "content_filter":
        raise JudgeError(Failure(Reason.JUDGE_REJECTED, "The judge's content filter stopped the reply."))
    answer = _THINKING.sub("", text)
    if not answer.strip():
        raise unparseable("The judge's reply was empty.")
    return answer


def embeddings(body: bytes, call: PaidCall, count: int) -> list[list[float]]:
    items = _metered(body, _Embeddings, call).data
    call.output_tokens = 0
    vectors = [item.embedding for item in sorted(items, key=lambda item: item.index)]
    if len(vectors) != count or len(set(map(len, vectors))) > 1 or not all(map(any, vectors)):
        raise unparseable("The embeddings do not match the texts that were sent.")
    return vectors


def _metered(body: bytes, shape: type[_Reply], call: PaidCall) -> _Reply:
    try:
        reply = msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise unparseable("The reply is not in OpenAI's format. Check OPENAI_BASE_URL.") from None
    if usage := reply.usage:
        call.input_tokens, call.output_tokens = usage.prompt_tokens, usage.completion_tokens
        call.cached_input_tokens = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else None
    return reply

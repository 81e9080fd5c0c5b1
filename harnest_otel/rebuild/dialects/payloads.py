"""Requests, responses and function arguments as the application held them. Not itself a dialect.

Several SDKs record a call's raw input and output, in the form of whichever model API or function was called.
"""

import re
from typing import Any

from harnest_otel.model import ModelCall
from harnest_otel.rebuild.dialects import langchain
from harnest_otel.rebuild.messages import Message, read_content, read_message, read_messages, read_reply, said
from harnest_otel.rebuild.usage import model_call
from harnest_otel.rebuild.values import as_count, as_dict, as_list, first

_MESSAGE_KEYS = ("messages", "contents", "input", "items", "prompt")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_SPEAKER = re.compile(r"^(system|developer|user|assistant|tool|System|Human|AI|Tool): ?(?:text: )?", re.MULTILINE)
_INPUT = ("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "prompt_token_count", "promptTokenCount")
_OUTPUT = (
    *("output_tokens", "completion_tokens", "outputTokens", "completionTokens"),
    *("candidates_token_count", "candidatesTokenCount"),
)
_TOTAL = ("total", "total_tokens", "totalTokens", "total_token_count", "totalTokenCount")
_CACHED = (
    *("cached_tokens", "cache_read_input_tokens", "cachedContentTokens", "cachedInputTokens"),
    *("cached_content_token_count", "cachedContentTokenCount", "input_cache_read", "input_cached_tokens"),
)
_CACHE_WRITE = ("cache_creation_input_tokens", "cache_write_tokens", "input_cache_creation")
_REASONING = (
    *("reasoning_tokens", "reasoningTokens", "thoughtsTokens", "thoughts_token_count", "thoughtsTokenCount"),
    *("output_reasoning", "output_reasoning_tokens"),
)
_ANTHROPICS_CACHE = ("cache_read_input_tokens", "cache_creation_input_tokens")
_NOT_ANTHROPICS = (*_TOTAL, "prompt_tokens", "input_cache_read", "input_cache_creation")
_DETAILS = ("prompt_tokens_details", "input_tokens_details", "completion_tokens_details", "output_tokens_details")


def request_messages(request: Any) -> list[Message]:
    """The prompt in a request, a list of messages or plain text."""
    if type(request) is str:
        return _transcript(request)
    if type(request) is list:
        if request and type(request[0]) is list:  # LangChain takes a batch of prompts.
            request = request[0]
        if len(request) == 1 and type(request[0]) is str:
            return _transcript(request[0])
        if messages := read_messages(request):
            return messages
        message = read_content("user", request)
        return [message] if message.texts else []
    if type(request) is not dict:
        return []
    if "role" in request:
        return read_messages([request])
    given = first(request, _MESSAGE_KEYS)
    messages = request_messages(given) if type(given) is not dict or "role" in given else []
    system = first(request, _SYSTEM_KEYS)
    opening = read_content("system", as_dict(system).get("parts", system))
    return [opening, *messages] if opening.texts else messages


def response_message(response: Any) -> Message | None:
    """What the model answered, from a whole response, its messages, their parts or plain text."""
    if type(response) is str:
        return said("assistant", response)
    if type(response) is list:
        is_parts = not any(map(_is_message, response))
        return (read_content("assistant", response) if is_parts else read_reply(response)) if response else None
    if type(response) is not dict or not response:
        return None
    if "generations" in response:
        return langchain.model_reply(response)
    if options := as_list(response.get("choices") or response.get("candidates")):
        response = as_dict(options[0])
    inner = response.get("message") or response.get("output") or response.get("content")
    if type(inner) is dict and "role" not in response:
        return read_message(as_dict(inner.get("message")) or inner, "assistant")
    if "role" not in response and type(response.get("output")) is list:
        return read_reply(response["output"])
    reply = read_message(response, "assistant")
    return reply if reply and (reply.texts or reply.calls or "role" in response) else None


def usage_call(model: Any, provider: Any, response_id: Any, usage: Any) -> ModelCall:
    """From the usage object of any model API, or Langfuse's, whose `input` and `output` leave out their named parts."""
    counts = dict(as_dict(usage))
    for key in _DETAILS:
        counts |= as_dict(counts.get(key))
    given, made = first(counts, _INPUT), first(counts, _OUTPUT)
    cached, written = first(counts, _CACHED), first(counts, _CACHE_WRITE)
    given = as_count(_with_parts(counts, "input") if given is None else given)
    if given is not None and counts.keys().isdisjoint(_NOT_ANTHROPICS):
        # Anthropic counts these beside the input, and gives no total that would show it.
        given += sum(as_count(counts.get(key)) or 0 for key in _ANTHROPICS_CACHE)
    return model_call(
        model,
        provider,
        response_id,
        given,
        _with_parts(counts, "output") if made is None else made,
        cached,
        written,
        first(counts, _REASONING),
        first(counts, _TOTAL),
    )


def function_arguments(given: Any) -> Any:
    """A decorated function's arguments, out of `args` and `kwargs`. Positional ones have lost their names."""
    if type(given) is not dict or not given or not given.keys() <= {"args", "kwargs", "sanitize_inputs_outputs"}:
        return given
    positional, named = given.get("args", []), given.get("kwargs", {})
    if type(positional) is not list or type(named) is not dict:
        return given
    if not positional:
        return named
    return given if named else positional[0] if len(positional) == 1 else positional


def function_request(given: Any) -> list[Message]:
    """The user's words among the arguments of a function that runs an agent."""
    arguments = function_arguments(given)
    if type(arguments) is dict and "args" in arguments:
        return langchain.state_request(arguments.get("kwargs")) or langchain.state_request(arguments["args"])
    return langchain.state_request(arguments)


def _with_parts(counts: dict[str, Any], side: str) -> int | None:
    if (count := as_count(counts.get(side))) is None:
        return None
    # A service tier's counts repeat the others.
    parts = [key for key in counts if key.startswith(f"{side}_") and not key.startswith(f"{side}_priority")]
    return count + sum(as_count(counts[key]) or 0 for key in parts)


def _is_message(value: Any) -> bool:
    if type(value) is not dict:
        return False
    return "role" in value or "parts" in value or value.get("type") in ("message", "function_call", "ai", "constructor")


def _transcript(text: str) -> list[Message]:
    """Some write a prompt as lines that begin `user: ` or `Human: `. Any other text is the user's own."""
    pieces = _SPEAKER.split(text) if _SPEAKER.match(text) else ["", "user", text]
    spoken = zip(pieces[1::2], pieces[2::2], strict=True)
    messages = read_messages([{"role": role, "content": words.removesuffix("\n")} for role, words in spoken])
    return [message for message in messages if message.texts or message.results or len(pieces) > 3]

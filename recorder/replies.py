"""A scripted step as each model API would send it: whole, or as a list of streamed events."""

import json
import random
import string
import time
from typing import Any

from recorder.script import Json

Reply = Json | list[Any]


def new_id(prefix: str) -> str:
    return prefix + "".join(random.choices(string.ascii_letters + string.digits, k=20))


def pieces(text: str) -> list[str]:
    size = max(1, len(text) // 3 + 1)
    return [text[index : index + size] for index in range(0, len(text), size)]


def dumps(args: Json) -> str:
    return json.dumps(args, ensure_ascii=False, separators=(",", ":"))


def chat(step: Json, request: Json) -> Reply:
    tokens = step["usage"]
    usage = {
        "prompt_tokens": tokens["input"],
        "completion_tokens": tokens["output"],
        "total_tokens": tokens["input"] + tokens["output"],
        "prompt_tokens_details": {"cached_tokens": tokens["cached"]},
        "completion_tokens_details": {"reasoning_tokens": tokens["reasoning"]},
    }
    base = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": step["response_model"]}
    calls = [
        {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": dumps(call["args"])}}
        for call in step["calls"]
    ]
    finish = "tool_calls" if calls else "stop"
    if not request.get("stream"):
        message = {"role": "assistant", "content": step["text"], **({"tool_calls": calls} if calls else {})}
        return {
            **base,
            "object": "chat.completion",
            "usage": usage,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        }
    deltas = [{"role": "assistant", "content": ""}] + [{"content": piece} for piece in pieces(step["text"] or "")]
    for index, call in enumerate(calls):
        deltas.append(
            {"tool_calls": [{**call, "index": index, "function": {"name": call["function"]["name"], "arguments": ""}}]}
        )
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            for piece in pieces(call["function"]["arguments"])
        ]
    base["object"] = "chat.completion.chunk"
    chunks = [{**base, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({**base, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (request.get("stream_options") or {}).get("include_usage"):
        chunks.append({**base, "choices": [], "usage": usage})
    return [*chunks, "[DONE]"]


def responses(step: Json, request: Json) -> Reply:
    tokens, items = step["usage"], []
    if step.get("thought"):
        items.append(
            {"type": "reasoning", "id": new_id("rs_"), "summary": [{"type": "summary_text", "text": step["thought"]}]}
        )
    if step["text"]:
        items.append(
            {
                "type": "message",
                "id": new_id("msg_"),
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": step["text"], "annotations": [], "logprobs": []}],
            }
        )
    items += [
        {
            "type": "function_call",
            "id": new_id("fc_"),
            "call_id": call["id"],
            "name": call["name"],
            "arguments": dumps(call["args"]),
            "status": "completed",
        }
        for call in step["calls"]
    ]
    response = {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": step["response_model"],
        "status": "completed",
        "output": items,
        "instructions": request.get("instructions"),
        "tools": request.get("tools") or [],
        "tool_choice": "auto",
        "parallel_tool_calls": True,
        "error": None,
        "incomplete_details": None,
        "temperature": 1.0,
        "top_p": 1.0,
        "metadata": {},
        "usage": {
            "input_tokens": tokens["input"],
            "output_tokens": tokens["output"],
            "total_tokens": tokens["input"] + tokens["output"],
            "input_tokens_details": {"cached_tokens": tokens["cached"], "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": tokens["reasoning"]},
        },
    }
    if not request.get("stream"):
        return response
    events = [
        {"type": "response.created", "response": {**response, "status": "in_progress", "output": [], "usage": None}}
    ]
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"]}
        blank = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        events.append(
            {
                "type": "response.output_item.added",
                "output_index": index,
                "item": {**item, **blank, "status": "in_progress"},
            }
        )
        if item["type"] == "message":
            at["content_index"] = 0
            events.append({"type": "response.content_part.added", **at, "part": {**item["content"][0], "text": ""}})
            events += [
                {"type": "response.output_text.delta", **at, "delta": piece, "logprobs": []}
                for piece in pieces(step["text"])
            ]
            events.append({"type": "response.output_text.done", **at, "text": step["text"], "logprobs": []})
            events.append({"type": "response.content_part.done", **at, "part": item["content"][0]})
        elif item["type"] == "function_call":
            events += [
                {"type": "response.function_call_arguments.delta", **at, "delta": piece}
                for piece in pieces(item["arguments"])
            ]
            events.append(
                {
                    "type": "response.function_call_arguments.done",
                    **at,
                    "name": item["name"],
                    "arguments": item["arguments"],
                }
            )
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": response})
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def gemini(step: Json, stream: bool) -> Reply:
    tokens = step["usage"]
    usage = {
        "promptTokenCount": tokens["input"],
        "candidatesTokenCount": tokens["output"] - tokens["reasoning"],
        "thoughtsTokenCount": tokens["reasoning"],
        "totalTokenCount": tokens["input"] + tokens["output"],
        **({"cachedContentTokenCount": tokens["cached"]} if tokens["cached"] else {}),
    }
    parts = [{"text": step["thought"], "thought": True}] if step.get("thought") else []
    if step["text"]:
        parts += [{"text": piece} for piece in (pieces(step["text"]) if stream else [step["text"]])]
    parts += [{"functionCall": {"name": call["name"], "args": call["args"]}} for call in step["calls"]]
    response_id = new_id("")

    def body(some_parts: list[Json], last: bool) -> Json:
        return {
            "candidates": [
                {
                    "content": {"role": "model", "parts": some_parts},
                    "index": 0,
                    **({"finishReason": "STOP"} if last else {}),
                }
            ],
            "usageMetadata": usage
            if last
            else {"promptTokenCount": tokens["input"], "totalTokenCount": tokens["input"]},
            "modelVersion": step["model"],
            "responseId": response_id,
        }

    return (
        [body([piece], index == len(parts) - 1) for index, piece in enumerate(parts)] if stream else body(parts, True)
    )


def error(status: int, is_gemini: bool) -> Json:
    limited = status == 429
    message = (
        "Rate limit reached, try again later." if limited else "The server had an error while processing your request."
    )
    if is_gemini:
        return {
            "error": {"message": message, "code": status, "status": "RESOURCE_EXHAUSTED" if limited else "INTERNAL"}
        }
    return {"error": {"message": message, "type": "rate_limit_error" if limited else "server_error", "code": None}}

"""Small spans in the GenAI conventions, and short ways to rebuild them."""

import json
from functools import cache

from harnest_otel.model import Span
from harnest_otel.rebuild import PriceBook, rebuild
from tests.support.recordings import capture, captures, further, variants

START_NS = 1_790_000_000 * 10**9
PRICES = PriceBook({})


def span(number, parent, attributes, name="step", at=None, seconds=0.5, trace=1, service="shop", **fields):
    """It starts at second `at`, or else at that of its number."""
    start = START_NS + int((number if at is None else at) * 10**9)
    ids = f"{trace:032x}", f"{number:016x}", f"{parent:016x}" if parent else None
    return Span(*ids, name, start, start + int(seconds * 10**9), attributes, {"service.name": service}, **fields)


def agent(number=1, parent=None, name="helper", extra=None, **fields):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, **(extra or {})}
    return span(number, parent, attributes, f"invoke_agent {name}", **{"seconds": 100, **fields})


def chat(number, parent, prompt="Hello?", reply="Hello.", tokens=(100, 10), extra=None, **fields):
    """`prompt` is the user's text or a list of messages, and `reply` a text or a list of parts."""
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4.1",
        "gen_ai.input.messages": json.dumps([message("user", prompt)] if isinstance(prompt, str) else prompt),
        "gen_ai.output.messages": json.dumps([message("assistant", *([reply] if isinstance(reply, str) else reply))]),
        "gen_ai.usage.input_tokens": tokens[0],
        "gen_ai.usage.output_tokens": tokens[1],
    }
    return span(number, parent, attributes | (extra or {}), "chat", **fields)


def tool(number, parent, name="look_up", args=None, result="found", extra=None, **fields):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": json.dumps(args or {}),
        "gen_ai.tool.call.result": result if isinstance(result, str) else json.dumps(result),
    }
    return span(number, parent, attributes | (extra or {}), f"execute_tool {name}", **fields)


def message(role, *parts):
    return {
        "role": role,
        "parts": [{"type": "text", "content": part} if isinstance(part, str) else part for part in parts],
    }


def asks(call_id, name="look_up", **args):
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": args}


def answers(call_id, result):
    return message("tool", {"type": "tool_call_response", "id": call_id, "response": result})


def invocations(spans, logs=(), prices=PRICES):
    rebuilt = rebuild(spans, logs, prices)
    assert not rebuilt.unknown
    return [run.invocation for run in rebuilt.runs]


def only(*spans, prices=PRICES):
    (invocation,) = invocations(spans, prices=prices)
    return invocation


@cache
def telemetry(name):
    """Shared between tests, so not to be changed."""
    return capture(name).telemetry()


def recorded(name):
    return invocations(*telemetry(name))


def names(pattern="*"):
    """Of the recordings of both scripts."""
    return [one.name for one in (*captures(pattern), *variants(pattern), *further(pattern))]

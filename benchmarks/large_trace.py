"""CPU time to rebuild one trace of 1,000 spans and one of 10,000. A ratio near 1 means time proportional to size.

python -m benchmarks.large_trace
"""

import json
import time
from collections.abc import Callable, Iterator
from typing import Any

from harnest_otel.model import Span
from harnest_otel.rebuild import PriceBook, rebuild

SIZES = (1_000, 10_000)
ROUNDS = 5
RESOURCE = {"service.name": "bench"}
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "worker"}
PRICES = PriceBook({})


def span(number: int, parent: int | None, attributes: dict[str, Any], lasts: int = 1) -> Span:
    start = 1_790_000_000 * 10**9 + number * 10**6
    parent_id = f"{parent:016x}" if parent else None
    return Span("1" * 32, f"{number:016x}", parent_id, "step", start, start + lasts * 10**6 - 1, attributes, RESOURCE)


def chat(number: int, parent: int | None, asks_for: range = range(0), answers: int | None = None) -> Span:
    prompt = [{"role": "user", "parts": [{"type": "text", "content": "Check every order."}]}]
    if answers:
        prompt.append(
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": f"c{answers}", "response": "ok"}]}
        )
    calls = [
        {"type": "tool_call", "id": f"c{each}", "name": "check", "arguments": {"order": each}} for each in asks_for
    ]
    reply = {"role": "assistant", "parts": calls or [{"type": "text", "content": "All shipped."}]}
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4.1",
        "gen_ai.usage.input_tokens": 900,
        "gen_ai.usage.output_tokens": 40,
        "gen_ai.input.messages": json.dumps(prompt),
        "gen_ai.output.messages": json.dumps([reply]),
    }
    return span(number, parent, attributes)


def tool(number: int, parent: int) -> Span:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "check",
        "gen_ai.tool.call.arguments": json.dumps({"order": number}),
        "gen_ai.tool.call.result": "shipped",
    }
    return span(number, parent, attributes)


def long_turn(size: int) -> Iterator[Span]:
    yield span(1, None, AGENT, size)
    for number in range(2, size, 2):
        yield from (chat(number, 1, range(number + 1, number + 2)), tool(number + 1, 1))
    yield chat(size, 1)


def parallel_tools(size: int) -> Iterator[Span]:
    yield from (span(1, None, AGENT, size), chat(2, 1, range(size - 1, 2, -1)), chat(size, 1))
    yield from (tool(number, 1) for number in range(3, size))


def nested_agents(size: int) -> Iterator[Span]:
    for number in range(1, size, 2):
        yield span(number, max(number - 2, 0), {**AGENT, "gen_ai.agent.name": f"agent {number}"}, size - number + 1)
        yield chat(number + 1, number)


def many_turns(size: int) -> Iterator[Span]:
    for number in range(1, size, 2):
        yield from (span(number, None, AGENT, 2), chat(number + 1, number))


def bare_loop(size: int) -> Iterator[Span]:
    return (chat(number, None, range(number, min(number + 1, size)), number - 1) for number in range(1, size + 1))


def missing_parents(size: int) -> Iterator[Span]:
    return (chat(number, size + number) for number in range(1, size + 1))


def microseconds_per_span(shape: Callable[[int], Iterator[Span]]) -> list[float]:
    """For each size, the best of several rounds. The sizes take turns, so that both meet the same machine."""
    traces, best = [list(shape(size)) for size in SIZES], [float("inf")] * len(SIZES)
    for _ in range(ROUNDS):
        for index, spans in enumerate(traces):
            start = time.process_time()
            rebuilt = rebuild(spans, [], PRICES)
            best[index] = min(best[index], (time.process_time() - start) * 1e6 / len(spans))
            if sum(len(run.spans) for run in rebuilt.runs) != len(spans):
                raise SystemExit(f"{shape.__name__}: spans were lost")
            del rebuilt
    return best


if __name__ == "__main__":
    print(f"{'µs per span':<18}{SIZES[0]:>8,}{SIZES[1]:>8,}{'ratio':>8}")
    for shape in (long_turn, parallel_tools, nested_agents, many_turns, bare_loop, missing_parents):
        small, large = microseconds_per_span(shape)
        print(f"{shape.__name__.replace('_', ' '):<18}{small:>8.0f}{large:>8.0f}{large / small:>8.2f}", flush=True)

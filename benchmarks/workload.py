"""Synthetic Google-ADK-shaped traces, pre-serialised as OTLP export requests.

One trace is 8 spans (invocation, invoke_agent, 3 x call_llm, 3 x execute_tool), about 20 KB.
As in real ADK traces, each call_llm repeats the system prompt, tool schemas and history.
"""

import itertools
import json
import random
import time
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span

SPANS_PER_TRACE = 8
TRACES_PER_REQUEST = 64
SPANS_PER_REQUEST = SPANS_PER_TRACE * TRACES_PER_REQUEST

# Placeholders that Workload.request() overwrites so that every id is unique.
_ID_MARK = b"\xfe\xfd\xfc\xfb"
_TEXT_MARK = "@@SEQ@@@"
_MODEL = "gemini-2.5-flash"
_ADK = "gcp.vertex.agent."

_vocab_rng = random.Random(0)
_WORDS = [
    "".join(_vocab_rng.choices("eeeetttaaaooiinnsshhrrdlcumwfgypbvk", k=_vocab_rng.randint(2, 9))) for _ in range(6000)
]
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def _prose(rng: random.Random, words: int) -> str:
    return " ".join(rng.choices(_WORDS, cum_weights=_ZIPF, k=words))


def _agent(name: str) -> dict[str, Any]:
    rng = random.Random(name)
    tools = [
        {
            "name": f"{name}_{verb}",
            "description": _prose(rng, 18),
            "parameters": {
                "type": "OBJECT",
                "properties": {"query": {"type": "STRING"}, "limit": {"type": "INTEGER"}},
            },
        }
        for verb in ("search", "lookup", "update")
    ]
    return {"name": name, "prompt": _prose(rng, 290), "tools": tools}


_AGENTS = [_agent(name) for name in ("billing", "travel", "support", "ops")]


def _set_attributes(target: Span | Resource, attributes: dict[str, Any]) -> None:
    for key, value in attributes.items():
        slot = target.attributes.add(key=key).value
        if isinstance(value, int):
            slot.int_value = value
        elif isinstance(value, tuple):
            for item in value:
                slot.array_value.values.add(string_value=item)
        else:
            slot.string_value = value if isinstance(value, str) else json.dumps(value)


def _add_trace(scope: ScopeSpans, rng: random.Random, session: str, end_ns: int) -> None:
    """Append one trace, children before parents, which is the order an SDK exports in."""
    agent = rng.choice(_AGENTS)
    trace_id = _ID_MARK + rng.randbytes(12)
    start_ns = end_ns - 3_000_000_000
    invocation = f"e-{_TEXT_MARK}{rng.getrandbits(96):024x}"

    def new_id() -> bytes:
        return _ID_MARK + rng.randbytes(4)

    def span(name: str, span_id: bytes, parent: bytes, begin_ms: int, end_ms: int, attributes: dict[str, Any]) -> None:
        item = scope.spans.add(
            trace_id=trace_id,
            span_id=span_id,
            parent_span_id=parent,
            name=name,
            kind=Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=start_ns + begin_ms * 10**6,
            end_time_unix_nano=start_ns + end_ms * 10**6,
        )
        _set_attributes(item, attributes)

    root_id, agent_id = new_id(), new_id()
    history = [{"role": "user", "parts": [{"text": _prose(rng, rng.randint(20, 60))}]}]
    for step, tools in enumerate((agent["tools"][:2], agent["tools"][2:], [])):
        llm_id, begin = new_id(), 10 + step * 990
        calls = [
            {
                "id": f"call_{rng.getrandbits(64):016x}",
                "name": tool["name"],
                "args": {"query": _prose(rng, 6), "limit": 5},
            }
            for tool in tools
        ]
        parts = [{"function_call": call} for call in calls] or [{"text": _prose(rng, 110)}]
        reply = {"role": "model", "parts": parts}
        results = []
        for index, call in enumerate(calls):
            rows = [
                {"id": rng.getrandbits(32), "summary": _prose(rng, 18), "score": round(rng.random(), 3)}
                for _ in range(rng.randint(3, 6))
            ]
            results.append({"function_response": {"id": call["id"], "name": call["name"], "response": {"rows": rows}}})
            span(
                f"execute_tool {call['name']}",
                new_id(),
                llm_id,
                begin + 700 + index * 100,
                begin + 790 + index * 100,
                {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": call["name"],
                    "gen_ai.tool.type": "FunctionTool",
                    "gen_ai.tool.description": tools[index]["description"],
                    "gen_ai.tool.call.id": call["id"],
                    _ADK + "event_id": f"{rng.getrandbits(128):032x}",
                    _ADK + "llm_request": "{}",
                    _ADK + "llm_response": "{}",
                    _ADK + "tool_call_args": call["args"],
                    _ADK + "tool_response": {"rows": rows},
                },
            )
        tokens_in, tokens_out = 700 + 400 * step + rng.randint(0, 99), rng.randint(20, 180)
        span(
            "call_llm",
            llm_id,
            agent_id,
            begin,
            begin + 950,
            {
                "gen_ai.system": "gcp.vertex.agent",
                "gen_ai.request.model": _MODEL,
                "gen_ai.usage.input_tokens": tokens_in,
                "gen_ai.usage.output_tokens": tokens_out,
                "gen_ai.response.finish_reasons": ("stop",),
                _ADK + "invocation_id": invocation,
                _ADK + "session_id": session,
                _ADK + "event_id": f"{rng.getrandbits(128):032x}",
                _ADK + "llm_request": {
                    "model": _MODEL,
                    "config": {
                        "system_instruction": agent["prompt"],
                        "tools": [{"function_declarations": agent["tools"]}],
                    },
                    "contents": history,
                },
                _ADK + "llm_response": {
                    "content": reply,
                    "finish_reason": "STOP",
                    "usage_metadata": {
                        "prompt_token_count": tokens_in,
                        "candidates_token_count": tokens_out,
                        "total_token_count": tokens_in + tokens_out,
                    },
                },
            },
        )
        history = [*history, reply, {"role": "user", "parts": results}]
    span(
        f"invoke_agent {agent['name']}",
        agent_id,
        root_id,
        5,
        2995,
        {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": agent["name"],
            "gen_ai.agent.description": agent["prompt"][:120],
            "gen_ai.conversation.id": session,
        },
    )
    span("invocation", root_id, b"", 0, 3000, {})


class Workload:
    """A few distinct request bodies, re-stamped with fresh ids on every use.

    By default each trace is its own conversation. With ``long_sessions`` the same 64
    conversations get one more turn from each request.
    """

    def __init__(
        self, templates: int = 8, long_sessions: bool = False, traces: int = TRACES_PER_REQUEST, seed: int = 1
    ) -> None:
        rng = random.Random(seed)
        self._templates = []
        for _ in range(templates):
            request = ExportTraceServiceRequest()
            resource_spans = request.resource_spans.add()
            _set_attributes(resource_spans.resource, {"service.name": "bench-agents"})
            scope = resource_spans.scope_spans.add()
            scope.scope.name = "gcp.vertex.agent"
            for index in range(traces):
                session = f"s-{index}" if long_sessions else f"s-{_TEXT_MARK}-{index}"
                _add_trace(scope, rng, session, time.time_ns())
            self._templates.append(request.SerializeToString())

    def request(self, seq: int) -> bytes:
        stamp = ((seq + 1) * 2654435761 % 2**32).to_bytes(4, "big")  # one-to-one in seq
        body = self._templates[seq % len(self._templates)]
        return body.replace(_ID_MARK, stamp).replace(_TEXT_MARK.encode(), stamp.hex().encode())

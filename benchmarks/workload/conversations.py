"""Conversations as an agent sends them: each turn is a trace, and each model call repeats all that came before it."""

import hashlib
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span

from .runs import Run, generate_run, read_runs
from .spans import set_attributes

_GENERATED_RUNS = 540
_TURNS_PER_BATCH = 32
_STEP_SECONDS = 3
"""Runs start this far apart, and so do a run's messages, so that dozens of conversations are under way at once."""


@dataclass(frozen=True)
class Batch:
    """One export request."""

    body: bytes
    turns: int
    spans: int


def load_conversations(paths: Sequence[Path]) -> list[Batch]:
    """Reads files of runs, and folders of OTLP requests (`*.pb`) with a trace for each turn, or else generates."""
    runs = [run for path in paths if not path.is_dir() for run in read_runs(path)]
    if not paths:
        runs = [generate_run(number) for number in range(_GENERATED_RUNS)]
    Random(0).shuffle(runs)
    began = time.time() - _STEP_SECONDS * (len(runs) + max((len(run["messages"]) for run in runs), default=0))
    turns = [turn for number, run in enumerate(runs) for turn in turns_of(run, began + _STEP_SECONDS * number)]
    turns += _by_trace([file for path in paths if path.is_dir() for file in sorted(path.rglob("*.pb"))])
    if not turns:
        raise SystemExit(f"There are no conversations in {', '.join(map(str, paths))}.")
    turns.sort(key=lambda turn: min(span.start_time_unix_nano for span in spans_of(turn)))
    return [batch_of(turns[first : first + _TURNS_PER_BATCH]) for first in range(0, len(turns), _TURNS_PER_BATCH)]


def batch_of(turns: Sequence[ExportTraceServiceRequest]) -> Batch:
    body = b"".join(turn.SerializeToString() for turn in turns)
    return Batch(body, len(turns), sum(len(spans_of(turn)) for turn in turns))


def spans_of(request: ExportTraceServiceRequest) -> list[Span]:
    return [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]


def turns_of(run: Run, at: float) -> Iterator[ExportTraceServiceRequest]:
    """Yields a request for each turn, in the GenAI conventions. Token counts are estimates."""
    messages = run["messages"]
    written = [json.dumps(_genai_message(message)) for message in messages]
    tools = [{"type": "function", **tool["function"]} for tool in run.get("tools") or ()]
    starts = [index for index, message in enumerate(messages) if message["role"] == "user"]
    for start, end in pairwise([*starts, len(messages)]):
        if end == start + 1:
            continue
        trace = _TurnWriter(run, start, at)
        trace.span("invoke_agent assistant", start, end, {"agent.name": "assistant"})
        asked = {}
        for index, message in enumerate(messages[start + 1 : end], start + 1):
            if message["role"] == "assistant":
                asked.update({call["id"]: call["function"] for call in message.get("tool_calls") or ()})
                reason = "tool_call" if message.get("tool_calls") else "stop"
                said = json.dumps([{**_genai_message(message), "finish_reason": reason}])
                trace.span("chat", index, index + 1, _chat(f"[{', '.join(written[:index])}]", said, tools))
            elif call := asked.get(message.get("tool_call_id")):
                attributes = {
                    "tool.name": call["name"],
                    "tool.call.id": message["tool_call_id"],
                    "tool.call.arguments": call["arguments"],
                    "tool.call.result": message["content"],
                }
                span = trace.span(f"execute_tool {call['name']}", index, index + 1, attributes)
                if message.get("error"):
                    span.status.code, span.status.message = span.status.STATUS_CODE_ERROR, message["content"]
        yield trace.request


class _TurnWriter:
    def __init__(self, run: Run, start: int, at: float) -> None:
        self.request = ExportTraceServiceRequest()
        resource = self.request.resource_spans.add()
        set_attributes(resource.resource, {"service.name": run.get("suite") or run.get("source") or "agent"})
        self._spans = resource.scope_spans.add(scope={"name": "replay"}).spans
        self._conversation, self._at = run["id"], at
        self._ids = Random(hashlib.sha256(f"{run['id']} {start}".encode()).digest())
        self._trace_id = self._ids.randbytes(16)

    def span(self, name: str, start: int, end: int, attributes: dict[str, Any]) -> Span:
        """The first span is the parent of the others. Times are positions among the run's messages."""
        parent = self._spans[0].span_id if self._spans else b""
        span = self._spans.add(
            trace_id=self._trace_id,
            span_id=self._ids.randbytes(8),
            parent_span_id=parent,
            name=name,
            start_time_unix_nano=int((self._at + start * _STEP_SECONDS) * 1e9),
            end_time_unix_nano=int((self._at + end * _STEP_SECONDS - (0.2 if parent else 0.1)) * 1e9),
        )
        named = {"operation.name": name.split()[0], "conversation.id": self._conversation, **attributes}
        set_attributes(span, {f"gen_ai.{key}": value for key, value in named.items() if value is not None})
        return span


def _chat(sent: str, said: str, tools: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "provider.name": "openai",
        "request.model": "gpt-4o",
        "tool.definitions": tools or None,
        "input.messages": sent,
        "output.messages": said,
        "usage.input_tokens": len(sent) // 4,
        "usage.output_tokens": len(said) // 4,
    }


def _genai_message(message: dict[str, Any]) -> dict[str, Any]:
    if message["role"] == "tool":
        part = {"type": "tool_call_response", "id": message.get("tool_call_id"), "response": message["content"]}
        return {"role": "tool", "parts": [part]}
    parts = [{"type": "text", "content": message["content"]}] if message.get("content") else []
    for call in message.get("tool_calls") or ():
        arguments = call["function"]["arguments"]
        with suppress(ValueError):
            arguments = json.loads(arguments)
        parts.append({"type": "tool_call", "id": call["id"], "name": call["function"]["name"], "arguments": arguments})
    return {"role": message["role"], "parts": parts}


def _by_trace(files: Sequence[Path]) -> list[ExportTraceServiceRequest]:
    traces: dict[bytes, ExportTraceServiceRequest] = {}
    for file in files:
        for resource in ExportTraceServiceRequest.FromString(file.read_bytes()).resource_spans:
            for scope in resource.scope_spans:
                own: dict[bytes, ScopeSpans] = {}
                for span in scope.spans:
                    if span.trace_id not in own:
                        request = traces.setdefault(span.trace_id, ExportTraceServiceRequest())
                        block = request.resource_spans.add(resource=resource.resource)
                        own[span.trace_id] = block.scope_spans.add(scope=scope.scope)
                    own[span.trace_id].spans.append(span)
    return list(traces.values())

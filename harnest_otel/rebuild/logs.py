"""Gives each span the log records that tell of it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from harnest_otel.model import LogRecord, Span, SpanEvent
from harnest_otel.rebuild.dialects.registry import read_step
from harnest_otel.rebuild.step import MODEL
from harnest_otel.rebuild.values import as_dict, as_list

SpanKey = tuple[str, str | None]

_time_of = attrgetter("time_ns")
_NO_SPAN = ("", "0" * 16)
_INDEXED = {
    "input": ("llm.input_messages.{}.message.", "gen_ai.prompt.{}."),
    "output": ("llm.output_messages.{}.message.", "gen_ai.completion.{}."),
}


def logs_by_span(logs: Iterable[LogRecord], spans: Mapping[SpanKey, Span]) -> dict[SpanKey, list[LogRecord]]:
    """A GenAI event that was emitted outside any span belongs to the model call of its time."""
    found: dict[SpanKey, list[LogRecord]] = {}
    for log in logs:
        found.setdefault((log.trace_id, log.span_id), []).append(log)
    loose = [key for key in found if key[1] in _NO_SPAN]
    calls = _model_spans(spans.values(), {trace_id for trace_id, _ in loose}) if loose else {}
    for key in loose:
        for log in found.pop(key):
            if log.event_name.startswith("gen_ai.") and (span := _span_at(log, calls.get(log.trace_id, []))):
                found.setdefault((span.trace_id, span.span_id), []).append(log)
    return {key: _in_order(own) if len(own) > 1 else own for key, own in found.items()}


def with_moved_content(span: Span, logs: list[LogRecord]) -> Span:
    """Puts back a span's content, which AWS's distribution for AgentCore moves into a record named for its scope."""
    bodies = [log.body for log in logs if log.event_name == span.scope]
    if not bodies or not (body := as_dict(bodies[0])):
        return span
    attributes, events = dict(span.attributes), list(span.events)
    for side in _INDEXED:
        messages = [as_dict(message) for message in as_list(as_dict(body.get(side)).get("messages"))]
        for message in messages:
            if type(fields := message.get("content")) is dict:
                name = "gen_ai.choice" if "message" in fields else f"gen_ai.{message.get('role')}.message"
                # Of a prompt, only the last message of each role is kept, and the assistant's is filed as output.
                if name != "gen_ai.assistant.message":
                    events.append(SpanEvent(name, span.end_ns, fields))
        _restore_attributes(attributes, side, [message for message in messages if type(message.get("content")) is str])
    return replace(span, attributes=attributes, events=events)


def _in_order(logs: list[LogRecord]) -> list[LogRecord]:
    """By time and without repeats. Records of one instant keep their order, which is all that tells them apart."""
    logs.sort(key=_time_of)
    if len(set(map(_time_of, logs))) == len(logs):
        return logs
    latest = {(log.time_ns, log.event_name, repr(log.body), repr(log.attributes)): log for log in reversed(logs)}
    return list(reversed(latest.values()))


def _restore_attributes(attributes: dict[str, Any], side: str, messages: list[dict[str, Any]]) -> None:
    """The record has lost the keys. Indexed messages come last in it, and have left their roles on the span."""
    for pattern in _INDEXED[side]:
        count = 0
        while pattern.format(count) + "role" in attributes:
            count += 1
        for prefix in map(pattern.format, reversed(range(count))):
            if messages and messages[-1].get("role") == attributes[prefix + "role"]:
                attributes.setdefault(prefix + "content", messages.pop()["content"])
    for message in messages:
        content = message["content"]
        if message.get("role") == "system":
            key = "gen_ai.system_instructions"
        elif "openinference.span.kind" in attributes:
            key = f"{side}.value"
        elif "traceloop.span.kind" in attributes:
            key = f"traceloop.entity.{side}"
        elif content.startswith("[{"):
            key = f"gen_ai.{side}.messages"
        else:
            key = "gen_ai.prompt" if side == "input" else "gen_ai.completion"
        attributes.setdefault(key, content)


def _model_spans(spans: Iterable[Span], trace_ids: set[str]) -> dict[str, list[Span]]:
    found: dict[str, list[Span]] = {}
    for span in sorted(spans, key=lambda span: (span.start_ns, span.end_ns, span.span_id)):
        if span.trace_id in trace_ids and (step := read_step(span, ())) and step.role is MODEL:
            found.setdefault(span.trace_id, []).append(span)
    return found


def _span_at(log: LogRecord, calls: list[Span]) -> Span | None:
    """A prompt's message is logged during its call or just before, and a reply during its call or just after."""
    if not calls:
        return None
    if log.event_name.endswith(".message"):
        return calls[min(bisect_left(calls, log.time_ns, key=lambda span: span.end_ns), len(calls) - 1)]
    return calls[max(bisect_right(calls, log.time_ns, key=lambda span: span.start_ns) - 1, 0)]

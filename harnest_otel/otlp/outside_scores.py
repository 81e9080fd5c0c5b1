"""Finds outside scores in an export request: evaluation events, annotations, feedback and named attributes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import re2
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from harnest_otel.model import OWN_RESOURCE_KEY, Attributes
from harnest_otel.model.names import tidy
from harnest_otel.model.outside import MAX_COMMENT_LENGTH, OutsideScore
from harnest_otel.otlp.decode import decode_attributes
from harnest_otel.otlp.messages import Request, scopes

_EVENT = "gen_ai.evaluation.result"
_MARKER = re2.compile(rb"\.(?:evaluation|annotation|feedback)\.name")
"""Every received byte is searched, and RE2 skips from dot to dot several times faster than a search for each name."""
_ANNOTATION = re.compile(r"((?:trace\.)?(?:annotations|evaluations)\.\d+)\.(?:annotation|evaluation)\.(\w+)")
_COMMENT_KEYS = (".evaluation.explanation", ".annotation.explanation", "logfire.feedback.comment")
_OWN_ATTRIBUTES = ("harnest.outcome", "harnest.evaluated_at")
"""These mark what we sent even after a Collector has replaced its resource."""
_LABELS = dict.fromkeys(("pass", "passed", "true", "yes", "good", "correct", "positive", "up", "thumbs_up"), 1.0)
_LABELS |= dict.fromkeys(("fail", "failed", "false", "no", "bad", "incorrect", "negative", "down", "thumbs_down"), 0.0)


@dataclass(slots=True)
class FoundScores:
    scores: list[OutsideScore] = field(default_factory=list)
    unreadable: int = 0
    """These had no number, or did not say what they were about."""

    def add(self, name: Any, value: Any, comment: Any = None, **rest: Any) -> None:
        number = _number(value)
        if number is None or not (isinstance(name, str) and name.strip()):
            self.unreadable += 1
        elif rest.get("trace_id") or rest.get("response_id"):
            comment = _shortened(comment) if isinstance(comment, str) else None
            self.scores.append(OutsideScore(name=tidy(name.strip()), value=number, comment=comment or None, **rest))
        else:
            self.unreadable += 1


def find_scores(request: Request, attributes: Collection[str], protobuf: bytes | None = None) -> FoundScores:
    """`attributes` are those whose values are scores. Call this before the request is split, which strips spans.

    `protobuf` is the request as it came, which spares encoding it again for the search.
    """
    found, keys = FoundScores(), [key.encode() for key in attributes]

    def is_marked(data: bytes) -> bool:
        return bool(_MARKER.search(data)) or any(key in data for key in keys)

    if not is_marked(protobuf or request.SerializeToString()):
        return found
    for block, scope_blocks in scopes(request):
        if any(pair.key == OWN_RESOURCE_KEY for pair in block.resource.attributes):
            continue
        for item in (item for _, items in scope_blocks for item in items if is_marked(item.SerializeToString())):
            values = decode_attributes(item.attributes)
            if any(key in values for key in _OWN_ATTRIBUTES):
                continue
            if isinstance(item, Span):
                _read_span(found, item, values, attributes)
            elif (item.event_name or values.get("event.name", _EVENT)) == _EVENT and "gen_ai.evaluation.name" in values:
                _read_event(found, values, _target(item.trace_id, item.span_id), item.time_unix_nano)
    return found


def drop_comments(request: Request) -> None:
    """Keeps the scores' comments out of the raw spans, where `purge` could not tell whose they are."""
    for _, scope_blocks in scopes(request):
        for item in (item for _, items in scope_blocks for item in items):
            holders: list[Any] = [item, *item.events] if isinstance(item, Span) else [item]
            for holder in holders:
                for pair in holder.attributes:
                    if pair.key.endswith(_COMMENT_KEYS):
                        pair.ClearField("value")


def _read_span(found: FoundScores, span: Span, values: Attributes, attributes: Collection[str]) -> None:
    own, at = _target(span.trace_id, span.span_id), span.end_time_unix_nano / 1e9
    # A span with exactly one link carries scores for that span, unless it is itself a step of an agent.
    is_step = "gen_ai.operation.name" in values or values.get("openinference.span.kind", "EVALUATOR") != "EVALUATOR"
    target = _target(span.links[0].trace_id, span.links[0].span_id) if len(span.links) == 1 and not is_step else own
    for key in attributes:
        if key in values:
            found.add(key, values[key], at=at, **own)
    for event in span.events:
        if event.name == _EVENT:
            _read_event(found, decode_attributes(event.attributes), target, event.time_unix_nano)
    for fields in _annotations(values):
        own_id = f"{target.get('span_id')} {fields['identifier']}" if fields.get("identifier") else ""
        value = fields.get("score", fields.get("label"))
        found.add(fields.get("name"), value, fields.get("explanation"), id=own_id, at=at, **target)
    if isinstance(name := values.get("logfire.feedback.name"), str):
        rated = _target(span.trace_id, span.parent_span_id)
        found.add(name, values.get(name), values.get("logfire.feedback.comment"), at=at, **rated)


def _read_event(found: FoundScores, values: Attributes, target: dict[str, str], time_ns: int) -> None:
    value = values.get("gen_ai.evaluation.score.value", values.get("gen_ai.evaluation.score.label"))
    found.add(
        values.get("gen_ai.evaluation.name"),
        None if "error.type" in values else value,
        values.get("gen_ai.evaluation.explanation"),
        response_id=tidy(str(values.get("gen_ai.response.id") or "")),
        at=time_ns / 1e9,
        **target,
    )


def _annotations(values: Attributes) -> Iterator[dict[str, Any]]:
    grouped: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in values.items():
        if match := _ANNOTATION.fullmatch(key):
            grouped[match[1]][match[2]] = value
    yield from grouped.values()


def _target(trace_id: bytes, span_id: bytes) -> dict[str, str]:
    if len(trace_id) != 16 or not any(trace_id):
        return {}
    return {"trace_id": trace_id.hex(), "span_id": span_id.hex() if len(span_id) == 8 and any(span_id) else ""}


def _number(value: Any) -> float | None:
    if isinstance(value, str) and (word := value.strip().lower()) in _LABELS:
        return _LABELS[word]
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if abs(number) < 1e15 else None


def _shortened(comment: str) -> str:
    """The word at the cut goes too, since half of a secret would not be recognised and masked."""
    return comment if len(comment) <= MAX_COMMENT_LENGTH else comment[:MAX_COMMENT_LENGTH].rpartition(" ")[0] + " …"

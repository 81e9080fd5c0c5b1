"""Runs a metric without its judge, to learn which calls it would make and how large they would be."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from harnest_otel.metrics.judge.tokens import likely_tokens
from harnest_otel.metrics.protocol import PaidService
from harnest_otel.model import ModelCall

_REASON = "The text does what this point asks, as the evidence shows."
_MOST_ITEMS = 20
_QUOTED = re.compile(r'^".*"$', re.MULTILINE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_SENTENCE = re.compile(r"<sentence>(.*?)</sentence>", re.DOTALL)


@dataclass(slots=True)
class Rehearsal:
    """The prompts are the real ones. Each reply has the form that the metric asks for, with one-sentence reasons."""

    calls: list[ModelCall] = field(default_factory=list)

    def answer(self, judge: PaidService, prompt: str, system: str | None, schema: Mapping[str, Any] | None) -> str:
        reply = json.dumps(_instance(schema, _items(prompt))) if schema else _adk_reply(prompt)
        self.note(judge, [prompt, system or ""], reply)
        return reply

    def note(self, service: PaidService, sent: Sequence[str] = (), reply: str = "") -> None:
        read, written = likely_tokens(*sent), likely_tokens(reply)
        call = ModelCall(model=service.model, provider=service.provider, input_tokens=read, output_tokens=written)
        self.calls.append(call)


_current: ContextVar[Rehearsal | None] = ContextVar("rehearsal", default=None)


def current_rehearsal() -> Rehearsal | None:
    return _current.get()


@contextmanager
def rehearsing() -> Iterator[Rehearsal]:
    rehearsal = Rehearsal()
    token = _current.set(rehearsal)
    try:
        yield rehearsal
    finally:
        _current.reset(token)


def _items(prompt: str) -> int:
    """A list of claims or opinions has about one item for each sentence of the recorded text, which is quoted."""
    longest = max(_QUOTED.findall(prompt), key=len, default="")
    return min(len(_SENTENCE_END.split(longest)), _MOST_ITEMS)


def _instance(schema: Mapping[str, Any], items: int) -> Any:
    if "enum" in schema:
        return schema["enum"][0]
    match schema.get("type"):
        case "object":
            return {name: _instance(part, items) for name, part in schema.get("properties", {}).items()}
        case "array":
            count = schema.get("maxItems", max(schema.get("minItems", 0), items))
            return [_instance(schema.get("items", {}), items)] * count
        case "number" | "integer":
            return schema.get("maximum", 1)
        case "boolean":
            return True
    return _REASON


def _adk_reply(prompt: str) -> str:
    """ADK's prompts state their formats in prose. A prompt that is not known here gets a short verdict."""
    if "**Sentences Begin**" in prompt:
        lines = "label: supported\nrationale: {0}\nsupporting_excerpt: null\ncontradicting_excerpt: null"
        sentences = _SENTENCE.findall(prompt.rpartition("**Sentences Begin**")[2])
        return "\n\n".join(f"sentence: {sentence}\n{lines.format(_REASON)}" for sentence in sentences)
    if "**Response Begin**" in prompt:
        response = prompt.rpartition("**Response Begin**")[2].rpartition("**Response End**")[0]
        return "\n".join(f"<sentence>{sentence}</sentence>" for sentence in _SENTENCE_END.split(response.strip()))
    if "Verdict:" in prompt:
        rubrics = prompt.rpartition("<properties>")[2].partition("</properties>")[0].strip()
        return rubrics + f"\nRationale: {_REASON}\nVerdict: yes" * max(1, len(re.findall(r'\[id: |"id":', rubrics)))
    return json.dumps({"reasoning": _REASON, "verdict": "valid"})

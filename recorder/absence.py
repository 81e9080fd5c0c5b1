"""Which of the true values a capture holds nowhere, found by searching for each value itself."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from harnest_otel.model import LogRecord, Span
from recorder.script import Json

# A tool that was merely offered is not a call, and a latency is not a token count.
_MISLEADING_KEYS = re.compile(
    r"tool\.definitions|llm\.tools\.|agent\.tools|prompt\.tools|request\.functions|invocation_parameters\.tools"
    r"|model_request_parameters|time_to_first"
)
_TOKEN_FIELDS = {
    "input_tokens": "input",
    "output_tokens": "output",
    "cached_input_tokens": "cached",
    "reasoning_tokens": "reasoning",
}


def absent_paths(
    invocations: list[Json], ends_ns: list[int], session: str, spans: list[Span], logs: list[LogRecord]
) -> list[str]:
    """What only a later turn replays does not count as recorded."""
    paths = [] if _Haystack(spans, logs).has(session) else ["session_id"]
    for index, (invocation, end_ns) in enumerate(zip(invocations, ends_ns, strict=True)):
        so_far = {span.span_id: span for span in spans if span.start_ns < end_ns}
        haystack = _Haystack(list(so_far.values()), [log for log in logs if log.span_id in so_far])
        paths += [f"invocations[{index}].{path}" for path in _absent(invocation, haystack)]
    return paths


def fields_of(paths: list[str]) -> list[str]:
    return sorted({re.sub(r"\[\d+\]", "", path).removeprefix("invocations.") for path in paths})


class _Haystack:
    """Every string, mapping and token count, with JSON and Python reprs inside strings unpacked."""

    def __init__(self, spans: list[Span], logs: list[LogRecord]) -> None:
        self.texts: set[str] = set()
        self.mappings: list[Json] = []
        self.counts: set[float] = set()
        self.has_error = any(
            span.error or "error.type" in span.attributes or any(event.name == "exception" for event in span.events)
            for span in spans
        )
        for span in spans:
            self._add(
                [span.name, span.status_message, span.attributes, [event.attributes for event in span.events]], ""
            )
        for log in logs:
            self._add([log.attributes, log.body], "")

    def has(self, wanted: Any) -> bool:
        if wanted in self.mappings:
            return True
        styles = [(escaped, separators) for escaped in (True, False) for separators in ((",", ":"), (", ", ": "))]
        forms = {repr(wanted), *(json.dumps(wanted, ensure_ascii=escaped, separators=gaps) for escaped, gaps in styles)}
        if isinstance(wanted, str):
            forms = {wanted, *(form[1:-1] for form in forms)}
        forms |= {json.dumps(form)[1:-1] for form in forms}
        return any(form in text for text in self.texts for form in forms)

    def has_count(self, usage: Json, key: str) -> bool:
        in_two_parts = key == "output" and {usage["output"] - usage["reasoning"], usage["reasoning"]} <= self.counts
        return not usage[key] or usage[key] in self.counts or in_two_parts

    def _add(self, value: Any, key: str) -> None:
        if _MISLEADING_KEYS.search(key):
            return
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        if isinstance(value, dict):
            self.mappings.append(value)
            for name, item in value.items():
                self._add(item, f"{key}.{name}")
        elif isinstance(value, list | tuple):
            for item in value:
                self._add(item, key)
        elif isinstance(value, str) and value not in self.texts:
            self.texts.add(value)
            self._add(_unpacked(value), key)
        elif isinstance(value, int | float) and re.search("token|usage", key, re.IGNORECASE):
            self.counts.add(value)


def _unpacked(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval) if text.startswith(("[", "{", '"')) else ():
        with suppress(ValueError, SyntaxError):
            return parse(text)
    return None


def _absent(invocation: Json, haystack: _Haystack) -> Iterator[str]:
    yield from (key for key in ("user_text", "final_response") if invocation[key] and not haystack.has(invocation[key]))
    for key in ("models", "response_models", "intermediate_texts", "retrieved"):
        if not all(map(haystack.has, invocation[key])):
            yield key
    for index, call in enumerate(invocation["tool_calls"]):
        lost = [key for key in ("name", "args", "result") if call[key] and not haystack.has(call[key])]
        # No search finds the absence of `{}`, but it goes when content does.
        if not call["args"] and not haystack.has(invocation["user_text"]):
            lost.append("args")
        if call["error"] and not haystack.has_error:
            lost.append("error")
        yield from (f"tool_calls[{index}].{key}" for key in lost)
    for name, key in _TOKEN_FIELDS.items():
        by_call = all(haystack.has_count(usage, key) for usage in invocation["usage_by_call"])
        if invocation[name] not in haystack.counts and not by_call:
            yield name
    if invocation["failed"] and not haystack.has_error:
        yield "failed"

"""Masks the text of spans and log records, so that a run which still lacks something can be kept and read again."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from harnest_otel.model import Attributes
from harnest_otel.redact import Redactor
from harnest_otel.store.queues.kept_spans import SpanSet

_ID_ENDINGS = (".id", "_id", ".name")
"""Ids and names stay, as they do in an invocation, since runs are joined and purged by them."""


def may_need_masking(telemetry: SpanSet, redactor: Redactor) -> bool:
    return redactor.suspects(list(_texts(telemetry)))


def masked(telemetry: SpanSet, redactor: Redactor) -> SpanSet:
    """Returns its argument when there is nothing to mask."""
    texts = list(_texts(telemetry))
    if not redactor.suspects(texts):
        return telemetry
    # Most content is JSON inside a string, where a key may be all that gives a secret away.
    parse = cache(_parsed)  # Every model call repeats the tools, and a shared value is masked once.
    parsed = [{key: parse(value) if type(value) is str else value for key, value in each.items()} for each in texts]
    if (hidden := redactor.value(parsed)) == parsed:
        return telemetry
    changes = map(_changes, texts, parsed, hidden)
    spans = [
        replace(
            span,
            **next(changes),
            attributes={**span.attributes, **next(changes)},
            events=[replace(event, attributes={**event.attributes, **next(changes)}) for event in span.events],
        )
        for span in telemetry.spans
    ]
    logs = [replace(log, **next(changes), attributes={**log.attributes, **next(changes)}) for log in telemetry.logs]
    return SpanSet(spans, logs, telemetry.arrivals, masked=True)


def _texts(telemetry: SpanSet) -> Iterator[dict[str, Any]]:
    """Yields them in the order in which `masked` puts them back."""
    for span in telemetry.spans:
        yield {"name": span.name, "status_message": span.status_message}
        yield _text_attributes(span.attributes)
        yield from (_text_attributes(event.attributes) for event in span.events)
    for log in telemetry.logs:
        yield {"body": log.body}
        yield _text_attributes(log.attributes)


def _text_attributes(attributes: Attributes) -> dict[str, Any]:
    return {
        key: value
        for key, value in attributes.items()
        if isinstance(value, str | list | dict) and not key.endswith(_ID_ENDINGS)
    }


def _parsed(value: str) -> Any:
    if value.startswith(("{", "[")):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def _changes(texts: dict[str, Any], parsed: dict[str, Any], hidden: dict[str, Any]) -> dict[str, Any]:
    return {
        key: after if isinstance(before, str) or before is texts[key] else json.dumps(after)
        for (key, before), after in zip(parsed.items(), hidden.values(), strict=True)
        if after != before
    }

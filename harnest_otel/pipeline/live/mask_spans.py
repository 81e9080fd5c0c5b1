"""Masks the text of spans and log records, so that a run which still lacks something can be kept and read again."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from operator import is_
from typing import Any

import msgspec

from harnest_otel.model import Attributes
from harnest_otel.redact import Redactor, as_json
from harnest_otel.store.queues.kept_spans import SpanSet

_ID_ENDINGS = (".id", "_id", ".name", ".version")
"""Ids, names and versions stay, as they do in an invocation, since runs are joined and purged by them."""
_LONG_TEXT = 200
_LIST_OF_OBJECTS = re.compile(r"\[\s*\{")
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_OBJECT = msgspec.json.Decoder(dict)

Part = dict[str, Any]
"""Some attributes, or a piece of one, by key."""


class _Splitter:
    """Makes each message of a list a part of its own, and parses it once, however many model calls send it."""

    def __init__(self) -> None:
        self._parts: dict[tuple[str, bytes], Part] = {}

    def __call__(self, key: str, text: str) -> list[Part]:
        with suppress(ValueError, RecursionError):
            if _LIST_OF_OBJECTS.match(text):
                return [self._part(key, bytes(each)) for each in _ITEMS.decode(text)]
        return [{key: _parsed(text)}]

    def _part(self, key: str, item: bytes) -> Part:
        if (part := self._parts.get((key, item))) is None:
            part = self._parts[key, item] = {key: [_OBJECT.decode(item)]}
        return part


class _Group:
    """The attributes of a span, an event or a log record, as parts of which most recur in other model calls."""

    def __init__(self, texts: dict[str, Any], split: Callable[[str, str], list[Part]]) -> None:
        self._texts = texts
        # A key without a dot may be `value`, which has to stay beside the `name` that says what it is.
        self._long = {
            key: split(key, text)
            for key, text in texts.items()
            if type(text) is str and len(text) > _LONG_TEXT and "." in key
        }
        self._rest = {key: _parsed(value) for key, value in texts.items() if key not in self._long}

    def parts(self) -> Iterator[Part]:
        yield self._rest
        yield from chain.from_iterable(self._long.values())

    def changes(self, hidden: Iterator[Part]) -> dict[str, Any]:
        """Takes its own masked parts from `hidden`. Their keys may be masked too, so values go by position."""
        rest = zip(self._rest.items(), next(hidden).values(), strict=True)
        changed = {key: after for (key, before), after in rest if after != before}
        for key, parts in self._long.items():
            if (own := list(islice(hidden, len(parts)))) != parts:
                values = [value for part in own for value in part.values()]
                changed[key] = values[0] if len(values) == 1 else list(chain.from_iterable(values))
        return {key: _as_text(value) if type(self._texts[key]) is str else value for key, value in changed.items()}


def may_need_masking(telemetry: SpanSet, redactor: Redactor) -> bool:
    return redactor.masks_any(part for group in _groups(telemetry) for part in group.parts())


def masked(telemetry: SpanSet, redactor: Redactor) -> SpanSet:
    """Returns its argument when there is nothing to mask."""
    groups = list(_groups(telemetry))
    parts = [part for group in groups for part in group.parts()]
    hidden = redactor.values(parts)
    if all(map(is_, parts, hidden)):
        return telemetry
    remaining = iter(hidden)
    changes = (group.changes(remaining) for group in groups)
    resources = {key: {**resource, **next(changes)} for key, resource in _resources(telemetry).items()}
    spans = [
        replace(
            span,
            resource=resources[id(span.resource)],
            **next(changes),
            attributes={**span.attributes, **next(changes)},
            events=[replace(event, attributes={**event.attributes, **next(changes)}) for event in span.events],
        )
        for span in telemetry.spans
    ]
    logs = [
        replace(
            log, resource=resources[id(log.resource)], **next(changes), attributes={**log.attributes, **next(changes)}
        )
        for log in telemetry.logs
    ]
    return SpanSet(spans, logs, telemetry.arrivals, masked=True)


def _groups(telemetry: SpanSet) -> Iterator[_Group]:
    split = cache(_Splitter())  # Every model call repeats the tools whole.
    return (_Group(texts, split) for texts in _texts(telemetry))


def _texts(telemetry: SpanSet) -> Iterator[dict[str, Any]]:
    """Yields them in the order in which `masked` puts them back."""
    yield from map(_text_attributes, _resources(telemetry).values())
    for span in telemetry.spans:
        yield {"name": span.name, "status_message": span.status_message}
        yield _text_attributes(span.attributes)
        yield from (_text_attributes(event.attributes) for event in span.events)
    for log in telemetry.logs:
        yield {"body": log.body}
        yield _text_attributes(log.attributes)


def _resources(telemetry: SpanSet) -> dict[int, Attributes]:
    """Returns them by their `id`, since the items of one request share theirs."""
    resources = [span.resource for span in telemetry.spans] + [log.resource for log in telemetry.logs]
    return {id(each): each for each in resources}


def _text_attributes(attributes: Attributes) -> dict[str, Any]:
    return {
        key: value
        for key, value in attributes.items()
        if isinstance(value, str | list | dict) and not key.endswith(_ID_ENDINGS)
    }


def _parsed(value: object) -> Any:
    """Most content is JSON inside a string, where a key may be all that gives a secret away."""
    if type(value) is str and value.startswith(("{", "[")):
        # Only Python's own parser takes NaN and half of a surrogate pair.
        for parse in (msgspec.json.decode, json.loads):
            with suppress(ValueError, RecursionError):
                return parse(value)
    return value


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return encoded.decode() if (encoded := as_json(value)) else json.dumps(value)

"""Export requests in JSON: OTLP's own form, and plain protobuf JSON as Tempo and older tools write it."""

import json
import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from google.protobuf.json_format import Error as JsonFormatError
from google.protobuf.json_format import ParseDict
from google.protobuf.message import DecodeError, Message

from harnest_otel.model import InputError, Signal
from harnest_otel.otlp.messages import (
    FIELD_NAMES,
    MAX_REQUEST_ITEMS,
    REQUESTS,
    TOO_MANY_ITEMS,
    Rejection,
    Request,
    TooLarge,
    stand_in,
)

Json = Any

RESOURCE_KEYS = {
    Signal.TRACES: ("resourceSpans", "resource_spans", "batches"),
    Signal.LOGS: ("resourceLogs", "resource_logs"),
}
_SCOPE_KEYS = {
    Signal.TRACES: ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans"),
    Signal.LOGS: ("scopeLogs", "scope_logs", "instrumentationLibraryLogs", "instrumentation_library_logs"),
}
_DESCRIPTION_KEYS = ("scope", "instrumentationLibrary", "instrumentation_library")
_ITEM_KEYS = {Signal.TRACES: ("spans",), Signal.LOGS: ("logRecords", "log_records")}
_ID_KEYS = {"traceId": "trace_id", "spanId": "span_id", "parentSpanId": "parent_span_id"}
_ID_KEYS |= {name: name for name in _ID_KEYS.values()}
_NUMBER_KEYS = {
    "startTimeUnixNano": "start_time_unix_nano",
    "endTimeUnixNano": "end_time_unix_nano",
    "kind": "kind",
    "flags": "flags",
}

_MAX_CONTAINERS = 5_000_000
"""Each takes 70 bytes once parsed, and may take 3 on the wire."""
_MAX_ITEM_DEPTH = 96
"""Messages within an item. Protobuf reads back 100 levels, and a request's envelope takes the rest."""
_PRUNED_DEPTH = 400
_MAX_PRUNED_TOKENS = 2_000_000
_TOKENS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
# Protobuf raises SystemError for a key that is not valid text.
_UNREADABLE = (
    JsonFormatError,
    DecodeError,
    ValueError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
    SystemError,
)


class _InvalidId(ValueError):
    pass


def parse_json(signal: Signal, body: bytes) -> Request:
    """An item that cannot be decoded gives way to a stand-in. Raises InputError if the request itself cannot."""
    if body.count(b"{") + body.count(b"[") > _MAX_CONTAINERS:
        raise TooLarge(f"more than {_MAX_CONTAINERS:,} JSON objects and lists in one request")
    try:
        text = body.decode("utf-8-sig")
        try:
            document = json.loads(text or "{}")
        except RecursionError:
            if (shallow := pruned(text)) is None:
                raise InputError("the JSON is nested too deeply") from None
            document = json.loads(shallow)
    except ValueError as error:
        raise InputError(f"not valid JSON: {error}") from error
    return request_from_json(signal, document)


def pruned(text: str) -> str | None:
    """The text without what its first value nests too deeply to be parsed, or None if that value does not end.

    An item that lost a part is still too deep to pass.
    """
    kept, depth, start = [], 0, 0
    for number, token in enumerate(_TOKENS.finditer(text)):
        if number > _MAX_PRUNED_TOKENS:
            raise InputError("the JSON is nested too deeply")
        if token[0] in "[{":
            depth += 1
            if depth == _PRUNED_DEPTH:
                kept += [text[start : token.start()], "null"]
        elif token[0] in "]}":
            if depth == _PRUNED_DEPTH:
                start = token.end()
            if not (depth := depth - 1):
                return "".join([*kept, text[start:]])
    return None


def request_from_json(signal: Signal, document: Json) -> Request:
    request = REQUESTS[signal]()
    resources, scopes, items = FIELD_NAMES[signal]
    blocks = _listed(document, RESOURCE_KEYS[signal])
    scope_blocks = [_listed(block, _SCOPE_KEYS[signal]) for block in blocks]
    counts = (len(_listed(scope, _ITEM_KEYS[signal])) for listed in scope_blocks for scope in listed)
    if max(len(blocks), sum(count or 1 for count in counts)) > MAX_REQUEST_ITEMS:
        raise TooLarge(TOO_MANY_ITEMS)
    try:
        for block, listed in zip(blocks, scope_blocks, strict=True):
            resource = getattr(request, resources).add()
            _fill_head(resource, block, "resource", block.get("resource"))
            for scope_block in listed:
                scope = getattr(resource, scopes).add()
                _fill_head(scope, scope_block, "scope", _first(scope_block, _DESCRIPTION_KEYS))
                for item in _listed(scope_block, _ITEM_KEYS[signal]):
                    _add_item(signal, getattr(scope, items), item)
    except _UNREADABLE as error:
        # The library's message may quote the input, which must reach no log.
        raise InputError(f"not an OTLP {signal} request: a resource or scope has the wrong shape") from error
    return request


def _first(parent: Json, keys: tuple[str, ...]) -> Json:
    return next((parent[key] for key in keys if parent.get(key) is not None), None)


def _listed(parent: Json, keys: tuple[str, ...]) -> list[Json]:
    if not isinstance(parent, dict):
        raise InputError(f"not an OTLP request: expected an object with `{keys[0]}`")
    found = _first(parent, keys)
    if not isinstance(found, list | None):
        raise InputError(f"not an OTLP request: `{keys[0]}` is not a list")
    return found or []


def _fill_head(target: Any, block: Json, name: str, described: Json) -> None:
    target.schema_url = _first(block, ("schemaUrl", "schema_url")) or ""
    if described is not None:
        _fill_mended(getattr(target, name), described)


def _add_item(signal: Signal, items: Any, item: Json) -> None:
    message = items.add()
    try:
        _fill_mended(message, item)
    except _InvalidId:
        message.CopyFrom(stand_in(signal, Rejection.INVALID_ID))
    except _UNREADABLE:
        deep = any(depth > _MAX_ITEM_DEPTH for depth in _depths(item))
        message.CopyFrom(stand_in(signal, Rejection.TOO_DEEP if deep else Rejection.MALFORMED))


def _depths(value: Json) -> Iterator[int]:
    stack = [(value, 0)]
    while stack:
        value, depth = stack.pop()
        yield depth
        if isinstance(value, dict | list):
            stack += [(child, depth + 1) for child in (value.values() if isinstance(value, dict) else value)]


def _fill_mended(message: Any, source: Json) -> None:
    """A length limit in JavaScript can cut a character in half. Such a half becomes `?` here, for every later stage."""
    try:
        _fill(message, source)
    except _UNREADABLE:
        message.Clear()
        _fill(message, json.loads(json.dumps(source, ensure_ascii=False).encode(errors="replace")))


def _fill(message: Any, source: Json) -> None:
    """Sets what `ParseDict` would misread (ids) or be slow at (what every span has), and leaves it the rest."""
    known, rest = message.DESCRIPTOR.fields_by_name, {}
    for key, value in source.items():
        if not value:
            continue
        if key == "attributes":
            for pair in value:
                _add_attribute(message.attributes, pair)
        elif key == "links" and key in known:
            for link in value:
                _fill(message.links.add(), link)
        elif _ID_KEYS.get(key, "") in known:
            setattr(message, _ID_KEYS[key], _id(value))
        elif _NUMBER_KEYS.get(key, "") in known and str(value).isdecimal():
            setattr(message, _NUMBER_KEYS[key], int(value))
        elif key == "name" and key in known and isinstance(value, str):
            message.name = value
        else:
            rest[key] = value
    if rest:
        _parse(rest, message)


def _add_attribute(attributes: Any, pair: Json) -> None:
    value = pair.get("value") or {}
    if isinstance(string := value.get("stringValue"), str):
        attributes.add(key=pair.get("key")).value.string_value = string
    elif "intValue" in value and str(value["intValue"]).isdecimal():
        attributes.add(key=pair.get("key")).value.int_value = int(value["intValue"])
    else:
        _parse(pair, attributes.add())


def _parse(source: Json, message: Message) -> None:
    ParseDict(source, message, ignore_unknown_fields=True, max_recursion_depth=_MAX_ITEM_DEPTH)


def _id(text: str) -> bytes:
    """Hex, or base64, which for 8 or 16 bytes always ends in padding."""
    try:
        return b64decode(text, altchars=b"-_", validate=True) if text.endswith("=") else bytes.fromhex(text)
    except (ValueError, AttributeError) as error:
        raise _InvalidId from error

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
from harnest_otel.otlp.messages import MAX_REQUEST_ITEMS, REQUESTS, Rejection, Request, TooLarge, stand_in

Json = Any

RESOURCE_KEYS = {
    Signal.TRACES: ("resourceSpans", "resource_spans", "batches"),
    Signal.LOGS: ("resourceLogs", "resource_logs"),
}
_SCOPE_KEYS = {
    Signal.TRACES: ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans"),
    Signal.LOGS: ("scopeLogs", "scope_logs", "instrumentationLibraryLogs", "instrumentation_library_logs"),
}
_ITEM_KEYS = {Signal.TRACES: ("spans",), Signal.LOGS: ("logRecords", "log_records")}
_ID_KEYS = {"trace_id": "traceId", "span_id": "spanId", "parent_span_id": "parentSpanId"}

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
    request: Any = REQUESTS[signal]()
    is_traces = signal is Signal.TRACES
    parts = 0
    try:
        for block in _listed(document, RESOURCE_KEYS[signal]):
            resource = (request.resource_spans if is_traces else request.resource_logs).add()
            _fill_head(resource, block, "resource", block.get("resource"))
            for scope_block in _listed(block, _SCOPE_KEYS[signal]):
                scope = (resource.scope_spans if is_traces else resource.scope_logs).add()
                described = _first(scope_block, ("scope", "instrumentationLibrary", "instrumentation_library"))
                _fill_head(scope, scope_block, "scope", described)
                items = _listed(scope_block, _ITEM_KEYS[signal])
                if (parts := parts + max(1, len(items))) > MAX_REQUEST_ITEMS:
                    raise TooLarge(f"more than {MAX_REQUEST_ITEMS:,} spans or log records in one request")
                for item in items:
                    _add_item(signal, scope.spans if is_traces else scope.log_records, item)
            if len(request.resource_spans if is_traces else request.resource_logs) > MAX_REQUEST_ITEMS:
                raise TooLarge(f"more than {MAX_REQUEST_ITEMS:,} resources in one request")
    except _UNREADABLE as error:
        # The library's message may quote the input, which must reach no log.
        raise InputError(f"not an OTLP {signal} request: a resource or scope has the wrong shape") from error
    result: Request = request
    return result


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
        _fill(getattr(target, name), described)


def _add_item(signal: Signal, items: Any, item: Json) -> None:
    message = items.add()
    try:
        try:
            _fill(message, item)
        except _UNREADABLE:
            # A length limit in JavaScript can cut a character in half, which protobuf does not take as text.
            message.Clear()
            _fill(message, json.loads(json.dumps(item, ensure_ascii=False).encode(errors="replace")))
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


def _fill(message: Any, source: Json) -> None:
    """Sets what `ParseDict` would misread (ids) or be slow at (plain attributes), and leaves it the rest."""
    rest = {**source}
    known = message.DESCRIPTOR.fields_by_name
    for name, key in _ID_KEYS.items():
        text = rest.pop(key, None), rest.pop(name, None)
        if name in known and text != (None, None):
            setattr(message, name, _id(text[0] or text[1] or ""))
    for pair in rest.pop("attributes", None) or ():
        value = pair.get("value")
        if isinstance(value, dict) and isinstance(string := value.get("stringValue"), str):
            message.attributes.add(key=pair.get("key")).value.string_value = string
        else:
            _parse(pair, message.attributes.add())
    for link in (rest.pop("links", None) or ()) if "links" in known else ():
        _fill(message.links.add(), link)
    _parse(rest, message)


def _parse(source: Json, message: Message) -> None:
    ParseDict(source, message, ignore_unknown_fields=True, max_recursion_depth=_MAX_ITEM_DEPTH)


def _id(text: str) -> bytes:
    """Hex, or base64, which for 8 or 16 bytes always ends in padding."""
    try:
        return b64decode(text, altchars=b"-_", validate=True) if text.endswith("=") else bytes.fromhex(text)
    except (ValueError, AttributeError) as error:
        raise _InvalidId from error

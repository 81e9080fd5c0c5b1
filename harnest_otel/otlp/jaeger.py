"""Jaeger's JSON, as its UI and query API give it, to OTLP/JSON."""

from typing import Any

from harnest_otel.model import InputError

Json = Any

_VALUE_KEYS = {"bool": "boolValue", "int64": "intValue", "float64": "doubleValue", "binary": "bytesValue"}
_KINDS = {"internal": 1, "server": 2, "client": 3, "producer": 4, "consumer": 5}
_ERROR = 2
# Jaeger has no fields for these, so the Collector writes them as tags.
_FIELD_TAGS = {
    "error",
    "otel.library.name",
    "otel.library.version",
    "otel.scope.name",
    "otel.scope.version",
    "otel.status_code",
    "otel.status_description",
    "span.kind",
    "w3c.tracestate",
}


def otlp_from_jaeger(trace: Json) -> Json:
    try:
        by_process: dict[str, list[Json]] = {}
        processes = dict(trace.get("processes") or {})
        for span in trace["spans"]:
            key = span.get("processID") or span["process"]["serviceName"]
            processes.setdefault(key, span.get("process"))
            by_process.setdefault(key, []).append(_scope_block(span))
        return {
            "resourceSpans": [
                {"resource": _resource(processes[key]), "scopeSpans": blocks} for key, blocks in by_process.items()
            ]
        }
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else "a span or process has the wrong shape"
        raise InputError(f"not a Jaeger trace: {cause}") from error


def _resource(process: Json) -> Json:
    return {"attributes": _attributes([{"key": "service.name", "value": process["serviceName"]}, *_tags(process)])}


def _scope_block(span: Json) -> Json:
    fields = {tag["key"]: tag.get("value") for tag in _tags(span) if tag["key"] in _FIELD_TAGS}
    failed = fields.get("otel.status_code") == "ERROR" or fields.get("error") in (True, "true")
    start = _nanoseconds(span["startTime"], "startTime")
    converted = {
        "traceId": span["traceID"].zfill(32),
        "spanId": span["spanID"].zfill(16),
        "parentSpanId": _parent(span).zfill(16),
        "traceState": fields.get("w3c.tracestate"),
        "name": span.get("operationName"),
        "kind": _KINDS.get(fields.get("span.kind") or "", 0),
        "startTimeUnixNano": start,
        "endTimeUnixNano": start + _nanoseconds(span.get("duration", 0), "duration"),
        "attributes": _attributes([tag for tag in _tags(span) if tag["key"] not in _FIELD_TAGS]),
        "events": [_event(log) for log in span.get("logs") or ()],
        "status": {"code": _ERROR if failed else 0, "message": fields.get("otel.status_description")},
    }
    return {"scope": {"name": fields.get("otel.scope.name") or fields.get("otel.library.name")}, "spans": [converted]}


def _nanoseconds(microseconds: Json, key: str) -> int:
    try:
        return int(microseconds) * 1000
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"not a Jaeger trace: a `{key}` is {microseconds!a:.40}, not a number") from None


def _parent(span: Json) -> str:
    parents = (
        reference["spanID"]
        for reference in span.get("references") or ()
        if reference.get("refType") == "CHILD_OF" and reference.get("traceID", span["traceID"]) == span["traceID"]
    )
    return str(next(parents, span.get("parentSpanID") or ""))


def _event(log: Json) -> Json:
    fields = log.get("fields") or ()
    return {
        "name": next((field.get("value") for field in fields if field["key"] == "event"), ""),
        "timeUnixNano": _nanoseconds(log.get("timestamp", 0), "timestamp"),
        "attributes": _attributes([field for field in fields if field["key"] != "event"]),
    }


def _tags(owner: Json) -> list[Json]:
    return list(owner.get("tags") or ())


def _attributes(tags: list[Json]) -> list[Json]:
    return [
        {"key": tag["key"], "value": {_VALUE_KEYS.get(tag.get("type"), "stringValue"): tag.get("value")}}
        for tag in tags
    ]

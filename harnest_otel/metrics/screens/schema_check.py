"""Checks a value against a tool's declared schema, in bounded time.

The schema comes from the trace, so it is untrusted. A general validator can take exponential time on `anyOf` with
`$ref`, backtracks on `pattern`, and quotes the value in its messages. What is not understood here is not enforced.
"""

import operator
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import re2

from harnest_otel.model import MAX_NESTING
from harnest_otel.redact import PLACEHOLDER

_MAX_STEPS = 100_000
_MAX_PATTERN_LENGTH = 300
_TYPES: dict[str, type | tuple[type, ...]] = {
    "object": Mapping,
    "array": (list, tuple),
    "string": str,
    "number": (int, float),
    "integer": int,
    "boolean": bool,
    "null": type(None),
}
_NUMBER_BOUNDS = (
    ("minimum", operator.ge),
    ("maximum", operator.le),
    ("exclusiveMinimum", operator.gt),
    ("exclusiveMaximum", operator.lt),
)
_STRING_BOUNDS = (("minLength", operator.ge), ("maxLength", operator.le))
_ARRAY_BOUNDS = (("minItems", operator.ge), ("maxItems", operator.le))
# Google's SDK writes its schemas with these names.
_SNAKE_CASE = {
    "anyOf": "any_of",
    "additionalProperties": "additional_properties",
    "minLength": "min_length",
    "maxLength": "max_length",
    "minItems": "min_items",
    "maxItems": "max_items",
    "$ref": "ref",
}


class TooMuchWork(Exception):
    pass


class SchemaCheck:
    """One allowance of work, shared by all the calls of an invocation."""

    def __init__(self) -> None:
        self._steps = 0
        self._root: Mapping[str, Any] = {}

    def problem(self, value: object, schema: Mapping[str, Any]) -> str | None:
        """The first thing wrong, which names the place and never the value. Raises TooMuchWork."""
        self._root = schema
        return self._check(value, schema, "arguments", 0)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise TooMuchWork

    def _listed(self, schema: Mapping[str, Any], keyword: str) -> list[Any]:
        items = _get(schema, keyword)
        items = items if isinstance(items, list) else [items] if isinstance(items, str) else []
        self._spend(len(items))
        return items

    def _check(self, value: object, schema: object, path: str, depth: int) -> str | None:
        self._spend(1 + (len(value) // 1000 if isinstance(value, str) else 0))
        if depth > 2 * MAX_NESTING:
            raise TooMuchWork
        if schema is False:
            return f"{path} is not allowed"
        if not isinstance(schema, Mapping) or (isinstance(value, str) and PLACEHOLDER.search(value)):
            return None
        if value is None and (schema.get("nullable") is True or schema.get("default", ...) is None):
            return None
        return (
            self._kind(value, schema, path)
            or self._combined(value, schema, path, depth + 1)
            or self._content(value, schema, path, depth + 1)
        )

    def _kind(self, value: object, schema: Mapping[str, Any], path: str) -> str | None:
        # Gemini writes types in upper case, and a Python enum prints as "Type.STRING".
        types = [str(name)[:20].lower().removeprefix("type.") for name in self._listed(schema, "type")]
        if types and not any(_has_type(value, name) for name in types):
            return f"{path} is not of type {' or '.join(dict.fromkeys(types))}"
        allowed = [schema["const"]] if "const" in schema else self._listed(schema, "enum")
        if not allowed or isinstance(value, Mapping | list) or value in allowed:
            return None
        # Gemini's enums are lists of strings, even for integers.
        return None if types == ["integer"] and str(value) in allowed else f"{path} is not one of the allowed values"

    def _combined(self, value: object, schema: Mapping[str, Any], path: str, depth: int) -> str | None:
        for part in (self._referred(_get(schema, "$ref")), *self._listed(schema, "allOf")):
            if part is not None and (problem := self._check(value, part, path, depth)):
                return problem
        for keyword in ("anyOf", "oneOf"):
            choices = self._listed(schema, keyword)
            if choices and all(self._check(value, choice, path, depth) for choice in choices):
                return f"{path} fits none of its alternatives"
        return None

    def _referred(self, reference: object) -> object:
        """Only references into the same schema are followed."""
        if not isinstance(reference, str) or not reference.startswith("#"):
            return None
        self._spend(len(reference) // 20)
        target: object = self._root
        for name in reference.split("/")[1:]:
            target = target.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(target, Mapping) else None
        return target

    def _content(self, value: object, schema: Mapping[str, Any], path: str, depth: int) -> str | None:
        if isinstance(value, Mapping):
            return self._object(value, schema, path, depth)
        if isinstance(value, list):
            self._spend(len(value))
            items = None if "prefixItems" in schema else schema.get("items")
            problems = (self._check(item, items, f"{path}[{index}]", depth) for index, item in enumerate(value))
            return _bounds(len(value), schema, _ARRAY_BOUNDS, path) or next(filter(None, problems), None)
        if isinstance(value, str):
            return _bounds(len(value), schema, _STRING_BOUNDS, path) or self._pattern(value, schema, path)
        return _bounds(value, schema, _NUMBER_BOUNDS, path) if isinstance(value, int | float) else None

    def _object(self, value: Mapping[Any, Any], schema: Mapping[str, Any], path: str, depth: int) -> str | None:
        for name in self._listed(schema, "required"):
            if isinstance(name, str) and name not in value:
                return f"{path}.{name[:60]} is missing"
        declared = schema.get("properties")
        properties = declared if isinstance(declared, Mapping) else {}
        others = None if "patternProperties" in schema else _get(schema, "additionalProperties")
        for name, item in value.items():
            # An undeclared key is data, and may be as sensitive as a value.
            place = f"{path}.{str(name)[:60]}" if name in properties else f"{path}.(an undeclared key)"
            if problem := self._check(item, properties.get(name, others), place, depth):
                return problem
        return None

    def _pattern(self, value: str, schema: Mapping[str, Any], path: str) -> str | None:
        pattern = schema.get("pattern")
        if not isinstance(pattern, str) or len(pattern) > _MAX_PATTERN_LENGTH or not value.isascii():
            return None
        expression = _compiled(pattern)
        self._spend(50 + (expression.programsize * (100 + len(value)) // 100 if expression else 500))
        return f"{path} does not match its pattern" if expression and not expression.search(value) else None


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors, options.max_mem = False, 2**18
    try:
        return re2.compile(pattern, options)
    except re2.error:
        return None


def _get(schema: Mapping[str, Any], keyword: str) -> Any:
    return schema.get(keyword, schema.get(_SNAKE_CASE.get(keyword, keyword)))


def _has_type(value: object, name: str) -> bool:
    if name not in _TYPES:
        return True
    if isinstance(value, bool):
        return name == "boolean"
    return isinstance(value, _TYPES[name]) or (name == "integer" and isinstance(value, float) and value.is_integer())


def _bounds(size: float, schema: Mapping[str, Any], bounds: tuple[tuple[str, Any], ...], path: str) -> str | None:
    for keyword, holds in bounds:
        limit = _get(schema, keyword)
        if type(limit) in (int, float) and not holds(size, limit):
            return f"{path} breaks {keyword} {limit}"
    return None

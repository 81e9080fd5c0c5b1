"""Reads a judge's reply strictly. Harness turns `{}` and NaN into scores, often perfect ones."""

import json
import math
import re
from contextlib import suppress
from typing import Any

import jsonschema

from harnest_otel.metrics.judge import unparseable

Schema = dict[str, Any]

MAX_OBJECTS_TRIED = 200

_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")
_OBJECT_START = re.compile(r'\{\s*["}]')
_DECODER = json.JSONDecoder(strict=False)


def parse(reply: str, schema: Schema) -> dict[str, Any]:
    """Returns the one verdict in the reply. Small models wrap it in prose or a code fence."""
    answers = [answer for found in _objects(reply) if (answer := _tidied(found, schema))]
    if not answers:
        raise unparseable("The judge's reply holds no verdict in JSON.")
    if any(answer != answers[0] for answer in answers):
        # One of them may be a quotation of text that was planted in the trace.
        raise unparseable("The judge's reply holds several different verdicts.")
    if error := next(jsonschema.Draft202012Validator(schema).iter_errors(answers[0]), None):
        raise unparseable(f"The judge's reply {_fault(error)}.")
    return dict(answers[0])


def refuse_echo(reply: dict[str, Any], prompt: str) -> None:
    """A weak model copies the prompt's example, and a server that enforces the schema makes it add any number."""
    reasoning = str(reply.get("reasoning", "")).rstrip(".")
    if " " in reasoning and f'"reasoning": "{reasoning}"'.lower() in prompt.lower():
        raise unparseable("The judge repeated the prompt's example.")


def _fault(error: Any) -> str:
    """Uses the schema's words alone, because the validator's message quotes the reply, and so perhaps the trace."""
    place, rule = f"`{error.json_path.removeprefix('$.')}`", error.validator_value
    if error.validator == "required":
        missing = ", ".join(f"`{name}`" for name in rule if name not in error.instance)
        return f"lacks {missing}" + (f" in {place}" if error.path else "")
    if error.validator in ("minItems", "maxItems"):
        return f"has {len(error.instance)} item(s) in {place}, not {rule}"
    return f"has a value of {place} that is not allowed ({error.validator}: {rule})"


def _objects(reply: str) -> list[Any]:
    objects: list[Any] = []
    position = 0
    for _ in range(MAX_OBJECTS_TRIED):
        if not (start := _OBJECT_START.search(reply, position)):
            return objects
        position = start.start() + 1
        with suppress(ValueError, RecursionError):
            found, position = _DECODER.raw_decode(reply, start.start())
            objects.append(found)
    return []


def _tidied(value: Any, schema: Schema) -> Any:
    """Forgives slips that leave no doubt: `"0.9"`, `"true"`, `"Supported"`."""
    if isinstance(value, dict) and "properties" in schema:
        return {key: _tidied(value[key], inner) for key, inner in schema["properties"].items() if key in value}
    if isinstance(value, list) and "items" in schema:
        return [_tidied(item, schema["items"]) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None  # NaN would pass every test of a range.
    if not isinstance(value, str):
        return value
    # A claim that the judge copied out of the trace goes into its next prompt, where it must stay on one line.
    text = " ".join(value.split())
    if schema.get("type") in ("number", "integer") and _NUMBER.fullmatch(text):
        return float(text)
    if schema.get("type") == "boolean":
        return {"true": True, "false": False}.get(text.lower(), text)
    return next((choice for choice in schema.get("enum", ()) if str(choice).lower() == text.lower()), text)

"""Tool definitions. An agent sends the same ones with every call, so their parsed form is cached."""

from typing import Any

from harnest_otel.model import ToolDefinition
from harnest_otel.model.brief_cache import briefly_cached
from harnest_otel.rebuild.values import as_dict, as_list, as_name, as_text, bounded, first, parse, scrub, structured

CACHED_CHARACTERS = 2**20
"""For each cache of what agents repeat with every call."""
_SCHEMA_KEYS = ("parameters_json_schema", "parameters", "inputSchema", "input_schema")


def read_definitions(value: Any) -> list[ToolDefinition]:
    """From one definition or a list of them, each as data or as JSON."""
    if value is None:
        return []
    if type(value) is str:
        return list(_from_json(value))
    if type(value) is not list:
        return _from_data(scrub(value))
    return [
        definition
        for item in value
        for definition in (read_definitions(item) if type(item) is str else _from_data(scrub(item)))
    ]


@briefly_cached(CACHED_CHARACTERS)
def _from_json(text: str) -> list[ToolDefinition]:
    try:
        value = parse(text)
    except ValueError:
        return []
    return [definition for item in as_list(value) or [value] for definition in _from_data(item)]


def _from_data(value: Any) -> list[ToolDefinition]:
    value = as_dict(value)
    definitions = []
    for declared in map(as_dict, as_list(value.get("function_declarations")) or [value.get("function") or value]):
        if name := as_name(declared.get("name")):
            schema = as_dict(bounded(structured(first(declared, _SCHEMA_KEYS))))
            hint = first(as_dict(declared.get("annotations")) or declared, ("readOnlyHint", "read_only_hint"))
            definitions.append(
                ToolDefinition(
                    name=name,
                    description=as_text(declared.get("description")),
                    parameters=schema or None,
                    read_only=hint if type(hint) is bool else None,
                )
            )
    return definitions

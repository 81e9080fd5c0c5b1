"""Brings what was typed to the shape that the schema declares, and words the schema's complaints."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from harnest_otel.config.document import ConfigNode, KeyPath
from harnest_otel.config.spelling import spelt, suggestion
from harnest_otel.model import Category, ConfigError

Model = TypeVar("Model", bound=BaseModel)

MAX_ERRORS = 10
_SECRET_KEYS: dict[KeyPath, str] = {
    ("sinks", "webhook", "url"): "the address is a secret, so set HARNEST_OTEL_WEBHOOK_URL and write `webhook: {}`"
}


def field_types(model: type[BaseModel]) -> dict[str, Any]:
    return {name: field.annotation for name, field in model.model_fields.items() if not field.exclude}


def entries(node: ConfigNode, keys: KeyPath) -> dict[str, ConfigNode]:
    """Returns a mapping's entries. A key with nothing under it is an empty mapping."""
    if node.value is not None and not isinstance(node.value, dict):
        raise node.error(keys, "expected keys and values here, as in `key: value`")
    return dict(node.value or {})


def section(node: ConfigNode, types: Mapping[str, Any], keys: KeyPath) -> ConfigNode:
    shaped: dict[str, ConfigNode] = {}
    for typed, child in entries(node, keys).items():
        if typed.startswith("_"):
            continue
        name = spelt(typed, types)
        if name is None:
            hint = _SECRET_KEYS.get((*keys, typed)) or suggestion(typed, types)
            raise child.error((*keys, typed), f"unknown key; {hint}")
        add_once(shaped, name, shape(child, types[name], (*keys, name)), keys)
    return node.holding(shaped)


def add_once(mapping: dict[str, ConfigNode], name: str, node: ConfigNode, keys: KeyPath) -> None:
    if name in mapping:
        raise node.error((*keys, name), f"duplicate key, first set on line {mapping[name].line}")
    mapping[name] = node


def without_none(annotation: Any) -> Any:
    if get_origin(annotation) in (Union, UnionType):
        return next(member for member in get_args(annotation) if member is not NoneType)
    return annotation


def shape(node: ConfigNode, annotation: Any, keys: KeyPath) -> ConfigNode:
    annotation = without_none(annotation)
    kind, arguments = get_origin(annotation), get_args(annotation)
    if kind is dict:
        named = entries(node, keys).items()
        return node.holding({name: shape(child, arguments[1], (*keys, name)) for name, child in named})
    if kind is None and issubclass(annotation, BaseModel):
        return section(node, field_types(annotation), keys)
    if node.value is None or annotation is Any:
        return node
    if kind is tuple:
        items = node.value if isinstance(node.value, list) else [node]
        return node.holding([shape(item, arguments[0], (*keys, index)) for index, item in enumerate(items)])
    if isinstance(node.value, dict | list):
        raise node.error(keys, "expected a single value here")
    return node.holding(_scalar(node, annotation, keys))


def _scalar(node: ConfigNode, annotation: Any, keys: KeyPath) -> Any:
    if get_origin(annotation) is Literal or annotation is Category:
        choices = [str(choice) for choice in get_args(annotation) or annotation]
        if (choice := spelt(node.text, choices)) is None:
            raise node.error(keys, f"unknown value {node.text[:60]!r}; {suggestion(node.text, choices)}")
        return choice
    if annotation is Path:
        path = Path(os.path.expanduser(node.text))  # noqa: PTH111 (Path's raises on an unknown user)
        path = node.file.absolute().parent / path
        if not node.text or not os.path.exists(path):  # noqa: PTH110 (Path's raises on an overlong name)
            raise node.error(keys, f"there is no file or folder {str(path)!r}")
        return path
    if isinstance(node.value, bool) and annotation in (int, float):
        raise node.error(keys, f"expected a number, not {node.text}")
    if annotation is str:
        return node.text.lower() if isinstance(node.value, bool) else node.text
    return node.value.strip() if isinstance(node.value, str) else node.value


def validated(model: type[Model], node: ConfigNode, keys: KeyPath = ()) -> Model:
    try:
        return model.model_validate(node.plain())
    except ValidationError as error:
        problems = [_problem(node, keys, problem) for problem in error.errors()[:MAX_ERRORS]]
        raise ConfigError("\n".join(problems)) from None


def _problem(node: ConfigNode, keys: KeyPath, problem: Mapping[str, Any]) -> str:
    for step in problem["loc"]:
        if isinstance(node.value, list) or (isinstance(node.value, dict) and step in node.value):
            node = node.value[step]
    cause = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").split(", unable to")[0]
    if problem["type"] == "missing":
        cause = "this key is required"
    elif problem["type"] != "value_error" and node.text:
        cause += f", not {node.text[:60]!r}"
    return str(node.error((*keys, *problem["loc"]), cause))

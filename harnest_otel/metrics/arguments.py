"""Checks a criterion's options against the signature of the Python callable that takes them."""

import inspect
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from harnest_otel.config.spelling import spelt, suggestion
from harnest_otel.model import ConfigError

_LENIENT = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, arbitrary_types_allowed=True)


def parameters(function: Callable[..., Any], *, hidden: Collection[str] = ()) -> dict[str, inspect.Parameter]:
    """Those after the first, which is `self` or the case, with their annotations resolved."""
    try:
        hints = get_type_hints(function, include_extras=True)
    except (NameError, TypeError):  # It names a type that is imported only for type checking.
        hints = {}
    _, *others = inspect.signature(function).parameters.values()
    return {
        parameter.name: parameter.replace(annotation=hints.get(parameter.name, Any))
        for parameter in others
        if parameter.name not in hidden and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def arguments(known: Mapping[str, inspect.Parameter], options: Mapping[str, Any], key: str) -> dict[str, Any]:
    """The options under their parameters' names, converted to their types. Raises ConfigError."""
    values = {}
    for typed, value in options.items():
        name = spelt(typed, known)
        if name is None:
            raise ConfigError(f"{key}.{typed}: unknown option; {suggestion(typed, known)}")
        values[name] = _converted(value, known[name].annotation, f"{key}.{name}")
    for name, parameter in known.items():
        if parameter.default is parameter.empty and values.get(name) in (None, "", [], {}):
            raise ConfigError(f"{key}.{name}: this option is required")
    return values


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _converted(value: Any, annotation: Any, key: str) -> Any:
    adapter: TypeAdapter[tuple[Any]] = TypeAdapter(tuple[annotation], config=_LENIENT)
    try:
        return adapter.validate_python((value,))[0]
    except ValidationError as error:
        problem = error.errors()[0]
        if isinstance(value, str) and problem["type"] in ("list_type", "set_type", "tuple_type"):
            return _converted([value], annotation, key)
        inside = "".join(f".{step}" for step in problem["loc"][1:])
        raise ConfigError(f"{key}{inside}: {problem['msg'].removeprefix('Input ')}") from None

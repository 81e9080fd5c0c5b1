"""Finds the prompt that a library's metric gives its judge, so that a rewording starts a new version of a criterion."""

import hashlib
import inspect
import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from types import CodeType
from typing import Any

_PROSE = re.compile(r"(?:[A-Za-z]+,? ){4}[A-Za-z]")


def prompt_texts(metric: type, base: type, package: str) -> list[str]:
    """Returns the prose constants that the class's code can reach inside `package`, wherever they are kept.

    Other classes count only if they are metrics too, that is, subclasses of `base`.
    """
    texts: set[str] = set()
    seen: set[Any] = set()
    waiting: list[Any] = [metric]
    while waiting:
        found = waiting.pop()
        found = inspect.unwrap(getattr(found, "__func__", None) or getattr(found, "fget", None) or found)
        if isinstance(found, str | list | tuple | dict):
            # A single line of text is a message for people, and a prompt has several.
            if _PROSE.search(text := str(found)) and (not isinstance(found, str) or "\n" in text):
                texts.add(text.strip())
        elif (inspect.isfunction(found) or (inspect.isclass(found) and issubclass(found, base))) and found not in seen:
            seen.add(found)
            waiting += _members(found, package)
    return sorted(texts)


def prompt_fingerprint(name: str, texts: list[str]) -> dict[str, str]:
    """The prompts that version 0.1.0 ran add nothing, because the versions that it stored do not include them."""
    digest = hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:8]
    return {} if _first_prompts().get(name) == digest else {"prompt": digest}


def _members(found: Any, package: str) -> Iterator[Any]:
    if inspect.isclass(found):
        yield from found.__bases__
    if not found.__module__.startswith(package):
        return
    if inspect.isfunction(found):
        yield from (found.__globals__[name] for name in _names(found.__code__) if name in found.__globals__)
        return
    for name, value in vars(found).items():
        if name == "__init__" or not name.startswith("__"):
            # A class keeps a one-line part of its prompt, such as G-Eval's criteria, but no messages.
            yield f"{value}\n" if isinstance(value, str) else value


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _first_prompts() -> dict[str, str]:
    digests: dict[str, str] = json.loads(files("harnest_otel.metrics").joinpath("first_prompts.json").read_text())
    return digests

"""The rows of the table that takes every metric from OTLP bytes to a result."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Tool:
    name: str
    args: Any
    result: Any
    fails: bool = False


@dataclass(frozen=True)
class Turn:
    """One invocation. The turns of a trial share a conversation id."""

    user: str = "What is the weather in Oslo?"
    answer: str = "It is 4 degrees in Oslo."
    tools: tuple[Tool, ...] = (Tool("get_weather", {"city": "Oslo"}, {"celsius": 4}),)
    attributes: dict[str, str] = field(default_factory=dict)
    """Set on the agent's span, as `harnest.expected.response` is."""
    seconds: float = 1.0
    tokens: tuple[int, int] | None = (100, 20)
    content: bool = True
    """False records no text, as when content capture is off."""
    complete: bool = True
    """False leaves out the agent's span, as when it is lost."""


@dataclass(frozen=True)
class Trial:
    """The result of the last turn is the one checked."""

    turns: tuple[Turn, ...] = (Turn(),)
    judge: Callable[[str], str] | None = None
    """The judge's reply to a prompt."""
    eval_set: dict[str, Any] | None = None
    setup: Callable[[Any, Any], AbstractContextManager[Any]] | None = None
    """Called with `monkeypatch` and `tmp_path`, and entered around the trial: for a service such as Vertex."""
    score: float | None = None


@dataclass(frozen=True)
class Row:
    """A row whose passing trial has a judge is also run against judges that misbehave."""

    metric: str
    criterion: Any
    """As in a config file."""
    passes: Trial
    fails: Trial
    lacks: Trial
    reason: str
    """Why `lacks` is skipped."""

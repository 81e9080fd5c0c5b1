"""Imports and calls a user's function. All of this runs in the child process."""

import asyncio
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

from harnest_otel.metrics.arguments import arguments, parameters
from harnest_otel.metrics.own.code import Code, CodeFinder
from harnest_otel.metrics.own.declaration import Declaration, declared
from harnest_otel.model import Case, Evaluation, Failure, Reason, Score, Skip, Verdict

MAX_TEXT_CHARS = 4000
MAX_VERDICTS = 200


@dataclass(slots=True, frozen=True)
class Description:
    declaration: Declaration
    summary: str
    code: Code


@dataclass(slots=True, frozen=True, kw_only=True)
class OwnFunction:
    """A function, by its import path, with the settings of one criterion."""

    path: str
    base: Path | None = None
    adk_name: str | None = None
    """Set for a function with ADK's signature: the metric name that it is given."""
    key: str = ""
    threshold: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    code: Code = field(default_factory=dict)
    """The team's modules as they were versioned. Any that it lacks are read from their files."""

    def describe(self) -> tuple[Callable[..., Any], Description]:
        function, finder = self._import()
        return function, _description(function, finder)

    def load(self) -> tuple[Callable[[Case], Evaluation], Description]:
        function, finder = self._import()
        description = _description(function, finder)
        if self.adk_name:
            from harnest_otel.metrics.adk.custom import evaluate_custom

            call = partial(evaluate_custom, function, self.adk_name, self.threshold, self.options)
        else:
            call = partial(function, **arguments(parameters(function), self.options, self.key))
        # All calls share one loop, since a module's async clients belong to the first loop that uses them.
        return finder.naming_the_line()(partial(_evaluate, call, asyncio.Runner())), description

    def _import(self) -> tuple[Callable[..., Any], CodeFinder]:
        if self.base:
            sys.path[:] = [str(self.base), *sys.path, str(Path.cwd())]
        finder = CodeFinder(re.split("[.:]", self.path)[0], self.code)
        finder.install()
        with finder.naming_the_line():
            function = pkgutil.resolve_name(self.path)
        signature = inspect.signature(function)
        if self.adk_name:
            signature.bind("metric", "actual", "expected", "scenario")
        else:
            signature.bind_partial("case")
        return function, finder


def _description(function: Callable[..., Any], finder: CodeFinder) -> Description:
    finder.add_later_imports()
    summary = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
    return Description(declared(function), summary, dict(finder.code))


def _evaluate(call: Callable[[Case], Any], runner: asyncio.Runner, case: Case) -> Evaluation:
    """The result is rebuilt from plain values, since the parent can unpickle none of the user's own types."""
    result = call(case)
    if inspect.iscoroutine(result):
        result = runner.run(result)
    if result is None:
        return Skip(Reason.NOT_APPLICABLE)
    if isinstance(result, Skip):
        return Skip(Reason(result.reason), _text(result.explanation))
    if isinstance(result, Failure):
        return Failure(Reason(result.reason), _text(result.explanation))
    score = result if isinstance(result, Score) else Score(result)
    value: Any = score.value
    value = value.item() if hasattr(value, "item") else value  # NumPy's booleans are not numbers.
    if not isinstance(value, Real):
        raise TypeError(f"it returned {type(value).__name__}; return a number, a bool, a Score, a Skip or None")
    verdicts = tuple(map(_verdict, list(score.verdicts)[:MAX_VERDICTS]))
    return Score(float(value), _text(score.explanation), verdicts)


def _verdict(verdict: Verdict) -> Verdict:
    return Verdict(
        kind="sentence" if verdict.kind == "sentence" else "rubric" if verdict.kind == "rubric" else "finding",
        subject=_text(verdict.subject) or "",
        passed=None if verdict.passed is None else bool(verdict.passed),
        label=_text(verdict.label),
        rationale=_text(verdict.rationale),
    )


def _text(value: object) -> str | None:
    return None if value is None else f"{value}"[:MAX_TEXT_CHARS]

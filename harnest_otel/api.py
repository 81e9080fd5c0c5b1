"""Reading and scoring from Python. The work is imported on use, so that importing the package stays cheap."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Any

from harnest_otel.model import Invocation, Result

if TYPE_CHECKING:
    from harnest_otel.pipeline.evaluate.spending import Accounts

AnyPath = str | PathLike[str]
AnyConfig = AnyPath | Mapping[str, Any]


@dataclass(slots=True, frozen=True, repr=False)
class GateResult:
    """The verdict of the `score` command. It is true when it passed, and prints as its reasons."""

    reasons: list[str]
    """Each says what failed, and names the first invocations in which it did."""
    notes: list[str]
    """What was left unchecked, such as eval cases that nothing matched."""

    @property
    def passed(self) -> bool:
        return not self.reasons

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return "\n".join(["Passed." if self.passed else "Failed:", *self.reasons, *self.notes])


def read(*sources: AnyPath | Iterable[Any], config: AnyConfig | None = None) -> list[Invocation]:
    """Returns the invocations in trace files, folders, and the SDK's finished spans and log records, by start time.

    `config` supplies prices and dimensions. Raises InputError or ConfigError.
    """
    from harnest_otel.config import load_config
    from harnest_otel.pipeline.files.in_memory import as_paths
    from harnest_otel.pipeline.files.read import read_invocations

    settings = load_config(config or None)
    with as_paths(sources) as paths:
        if sources and not paths:
            return []
        with read_invocations(paths, settings) as found:
            return list(found)


def score(
    invocations: Iterable[Invocation], *, config: AnyConfig | None = None
) -> list[tuple[Invocation, list[Result]]]:
    """Returns each invocation with one result for each criterion, unsampled. With no config, only the screens run.

    Raises ConfigError. Trouble with a metric or its judge is a result, not an exception.
    """
    from harnest_otel.config import load_config
    from harnest_otel.pipeline.evaluate.scorer import Scorer

    scorer = Scorer(load_config(config or None), accounts=_accounts(str(config)))
    try:
        return [(each.invocation, each.results) for each in scorer.score(invocations)]
    finally:
        scorer.close()


def gate(invocations: Iterable[Invocation], *, config: AnyConfig) -> GateResult:
    """Scores the invocations, and returns the verdict that the `score` command would give. Raises ConfigError.

    The notes of a verdict that passes are also issued as warnings, since a test that passes prints nothing.
    """
    from harnest_otel.config import load_config
    from harnest_otel.pipeline.evaluate.scorer import Scorer
    from harnest_otel.pipeline.evaluate.verdict import RunVerdict

    with closing(Scorer(load_config(config), accounts=_accounts(str(config)))) as scorer:
        verdict = RunVerdict(scorer.plan)
        for scored in scorer.score(invocations):
            verdict.add(scored)
    result = GateResult(verdict.reasons(), verdict.notes())
    for note in result.notes if result.passed else ():
        warnings.warn(note, stacklevel=2)
    return result


@cache
def _accounts(config: str) -> "Accounts":
    """Calls with the same config share its budget, or a test suite would spend it once for each test."""
    from harnest_otel.pipeline.evaluate.memory_accounts import MemoryAccounts

    return MemoryAccounts()

"""Reading and scoring from Python. The work is imported on use, so that importing the package stays cheap."""

from collections.abc import Iterable
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from harnest_otel.model import Invocation, Result

if TYPE_CHECKING:
    from harnest_otel.pipeline.evaluate.spending import Accounts

AnyPath = str | PathLike[str]


def read(*paths: AnyPath, config: AnyPath | None = None) -> list[Invocation]:
    """The invocations in trace files and folders, by start time. `config` supplies prices.

    Raises InputError or ConfigError.
    """
    from harnest_otel.config import load_config
    from harnest_otel.pipeline.files.read import read_invocations

    with read_invocations([Path(path) for path in paths], load_config(Path(config) if config else None)) as found:
        return list(found)


def score(invocations: Iterable[Invocation], *, config: AnyPath | None = None) -> list[tuple[Invocation, list[Result]]]:
    """Each invocation with one result for each criterion, unsampled. With no config, the screens alone.

    Raises ConfigError. Trouble with a metric or its judge is a result, not an exception.
    """
    from harnest_otel.config import load_config
    from harnest_otel.pipeline.evaluate.scorer import Scorer

    scorer = Scorer(load_config(Path(config) if config else None), accounts=_accounts(str(config)))
    try:
        return [(each.invocation, each.results) for each in scorer.score(invocations)]
    finally:
        scorer.close()


@cache
def _accounts(config: str) -> "Accounts":
    """Calls with the same config share its budget, or a test suite would spend it once for each test."""
    from harnest_otel.pipeline.evaluate.memory_accounts import MemoryAccounts

    return MemoryAccounts()

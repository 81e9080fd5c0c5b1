"""Which result a person should label next, and what their labels say about a criterion.

Results fall into strata, by their verdict and by whether there is reason to doubt it. The queue takes far more than
their share from the doubtful and the failed ones, but within a stratum it draws at random. So each stratum's labels
stand for that stratum, and the strata are put together by their sizes in the traffic.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from hashlib import blake2b
from typing import NamedTuple

from harnest_otel.model import Criterion

_NEAR = 0.15
"""A score within this share of the criterion's range from its threshold is in doubt."""
_DRAWS = 600


class Stratum(StrEnum):
    DOUBTFUL_PASS = "doubtful_pass"
    DOUBTFUL_FAILURE = "doubtful_failure"
    PASS = "pass"
    FAILURE = "failure"

    @property
    def failed(self) -> bool:
        return self in (Stratum.FAILURE, Stratum.DOUBTFUL_FAILURE)


# Plain passes are most of the traffic, so the failures that hide among them decide the width of the intervals.
_QUOTAS = {Stratum.DOUBTFUL_PASS: 2, Stratum.DOUBTFUL_FAILURE: 2, Stratum.PASS: 4, Stratum.FAILURE: 2}


class LabellableResult(NamedTuple):
    """A result that passed or failed."""

    invocation_id: int
    stratum: Stratum
    weight: float
    good: bool | None = None
    drawn: bool = False
    """The queue chose it. A label that a person chose to give stands for that invocation alone."""


class EstimatedShare(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(slots=True, frozen=True)
class Accuracy:
    """A figure is None while a stratum that it depends on has no label."""

    precision: EstimatedShare | None
    recall: EstimatedShare | None
    failure_rate: EstimatedShare | None


class _Cell(NamedTuple):
    failed: bool
    weight: float
    size: float
    bad: float | None
    labels: float | None
    """The effective number of labels behind `bad`. It is None where every result has its own."""


def stratum_of(criterion: Criterion, score: float, failed: bool, *, contradicted: bool) -> Stratum:
    """`contradicted` says that a screen or a user found otherwise."""
    low, high = criterion.info.range or (0.0, 1.0)
    near = low < score < high and abs(score - (criterion.threshold or low)) <= _NEAR * (high - low)
    if near or contradicted:
        return Stratum.DOUBTFUL_FAILURE if failed else Stratum.DOUBTFUL_PASS
    return Stratum.FAILURE if failed else Stratum.PASS


def next_to_label(
    recent: Iterable[LabellableResult], drawn: Iterable[LabellableResult], skipped: Collection[int] = ()
) -> LabellableResult | None:
    """The choice never depends on what the labels said, which would bias the figures."""
    unlabelled: dict[Stratum, list[LabellableResult]] = defaultdict(list)
    for each in recent:
        if each.good is None and each.invocation_id not in skipped:
            unlabelled[each.stratum].append(each)
    taken = Counter(each.stratum for each in drawn)
    strata = [stratum for stratum in _QUOTAS if stratum in unlabelled]
    if not strata:
        return None
    stratum = min(strata, key=lambda each: taken[each] / _QUOTAS[each])
    # A hash is as good as a draw, and shows the same result again when the page is reloaded.
    return min(unlabelled[stratum], key=lambda each: blake2b(b"%d" % each.invocation_id, digest_size=8).digest())


def accuracy(recent: Sequence[LabellableResult], drawn: Sequence[LabellableResult]) -> Accuracy:
    """Takes an even sample of the criterion's results, and all that the queue has had labelled.

    The intervals are from simulation: each stratum's share of bad ones has Jeffreys' posterior, and its size a gamma.
    """
    cells, rng = _cells(recent, drawn), random.Random(0)
    simulated = [_figures([_redrawn(cell, rng) for cell in cells]) for _ in range(_DRAWS)]
    figures: list[EstimatedShare | None] = []
    for index, value in enumerate(_figures(cells)):
        spread = sorted(other for each in simulated if (other := each[index]) is not None)
        tail = len(spread) // 40
        figures.append(
            None if value is None else EstimatedShare(value, min(value, spread[tail]), max(value, spread[-tail - 1]))
        )
    return Accuracy(*figures)


def _cells(recent: Sequence[LabellableResult], drawn: Sequence[LabellableResult]) -> list[_Cell]:
    weights: dict[tuple[Stratum, bool | None], list[float]] = defaultdict(list)
    for each in recent:
        weights[each.stratum, None if each.drawn else each.good].append(each.weight)
    cells = []
    for (stratum, good), own in weights.items():
        labelled = [each for each in drawn if each.stratum is stratum]
        bad, labels = None if good is None else float(not good), None
        if good is None and labelled:
            bad = sum(each.weight for each in labelled if not each.good) / sum(each.weight for each in labelled)
            labels = _effective_size([each.weight for each in labelled])
        cells.append(_Cell(stratum.failed, sum(own), _effective_size(own), bad, labels))
    return cells


def _effective_size(weights: Sequence[float]) -> float:
    return sum(weights) ** 2 / sum(weight * weight for weight in weights)


def _redrawn(cell: _Cell, rng: random.Random) -> _Cell:
    bad = cell.bad
    if bad is not None and cell.labels:
        bad = rng.betavariate(bad * cell.labels + 0.5, max(0.0, 1 - bad) * cell.labels + 0.5)
    return cell._replace(weight=cell.weight * rng.gammavariate(cell.size, 1 / cell.size), bad=bad)


def _figures(cells: Sequence[_Cell]) -> tuple[float | None, float | None, float | None]:
    failed = [cell for cell in cells if cell.failed]
    caught, bad = _bad_weight(failed), _bad_weight(cells)
    return (
        _ratio(caught, sum(cell.weight for cell in failed)),
        _ratio(caught, bad),
        _ratio(bad, sum(cell.weight for cell in cells)),
    )


def _bad_weight(cells: Sequence[_Cell]) -> float | None:
    return None if any(cell.bad is None for cell in cells) else sum(cell.weight * (cell.bad or 0) for cell in cells)


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None

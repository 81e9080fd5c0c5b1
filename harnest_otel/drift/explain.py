"""When a change began, and which slice of traffic accounts for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

from harnest_otel.drift.history import Stretch, Totals
from harnest_otel.model.drift import SliceKind

_MIN_BEFORE = 16
_CONTRAST = 2.0
"""By how much, in log likelihood, "only the slice changed" must beat "everything changed alike"."""
_SLACK = 4.5
"""How much time may still add once the slice is known, if the slice's arrival is to be the cause."""
_TIE = 2.0
_ABSENT: Totals = [0.0] * 4

Cell = tuple[float, float]
"""Weight and weighted loss."""


@dataclass(slots=True, frozen=True)
class Change:
    before: Stretch
    after: Stretch
    slice: str | None


def explain(timeline: Sequence[Stretch]) -> Change:
    """Needs at least two stretches."""
    onset = _onset(timeline)
    before, after = _joined(timeline[:onset]), _joined(timeline[onset:])
    # Unequal weights make a likelihood too sure of itself, and scores that vary less than verdicts too doubtful.
    precision = after.sums.size / after.sums.w / max(before.sums.dispersion, after.sums.dispersion)
    arrivals = _arrivals(timeline, before, after, precision)
    fits = _suspects(before, after, precision) | {name: fit for name, (_, fit) in arrivals.items()}
    order = list(SliceKind)
    tied = [name for name, fit in fits.items() if (max(fits.values()) - fit) * precision <= _TIE]
    name = min(tied, key=lambda name: (order.index(SliceKind(name.partition("=")[0])), -fits[name]), default=None)
    if name in arrivals:
        onset = arrivals[name][0]
        before, after = _joined(timeline[:onset]), _joined(timeline[onset:])
    return Change(before, after, name)


def _onset(timeline: Sequence[Stretch]) -> int:
    """The likeliest place for a single step up."""
    weight, loss = sum(stretch.sums.w for stretch in timeline), sum(stretch.sums.wx for stretch in timeline)
    early_count = early_weight = early_loss = 0.0
    fits = {}
    for index, stretch in enumerate(timeline[:-1], 1):
        early_count += stretch.sums.count
        early_weight += stretch.sums.w
        early_loss += stretch.sums.wx
        if early_count >= _MIN_BEFORE and early_loss * weight < loss * early_weight:
            fits[index] = _fit((early_weight, early_loss)) + _fit((weight - early_weight, loss - early_loss))
    return max(fits, key=fits.__getitem__, default=1)


def _arrivals(
    timeline: Sequence[Stretch], before: Stretch, after: Stretch, precision: float
) -> dict[str, tuple[int, float]]:
    """New slices, such as releases, that part good from bad about as well as the onset does: their start and fit."""
    whole = _joined([before, after])
    by_time = _fit(_cell(before.whole)) + _fit(_cell(after.whole))
    found = {}
    for name in after.slices.keys() & whole.slices.keys():
        first = next(index for index, stretch in enumerate(timeline) if name in stretch.slices or stretch.overflowed)
        inside = _cell(whole.slices[name])
        outside = _rest(whole, inside)
        fit = _fit(inside) + _fit(outside)
        better_than_nothing = (fit - _fit(inside, outside)) * precision > _SLACK
        if first and better_than_nothing and _mean(inside) > _mean(outside) and (by_time - fit) * precision <= _SLACK:
            found[name] = first, fit
    return found


def _suspects(before: Stretch, after: Stretch, precision: float) -> dict[str, float]:
    """Slices that alone got worse, or that were always worse and have grown, with their fit."""
    needed = _CONTRAST + log(max(1, len(after.slices))) / 2
    fits = {}
    for name, totals in after.slices.items():
        if before.overflowed and name not in before.slices:
            continue
        inside = _cell(before.slices.get(name, _ABSENT)), _cell(totals)
        outside = _rest(before, inside[0]), _rest(after, inside[1])
        if not _accounts_for_most(inside, outside):
            continue
        whole = sum(_fit(cell) for cell in (*inside, *outside))
        only_slice = _fit(inside[0]) + _fit(inside[1]) + _fit(*outside)
        by_mix = (whole - _fit(*inside) - _fit(*outside)) * precision <= _SLACK
        by_contrast = (only_slice - _fit_alike(inside, outside)) * precision >= needed
        if by_contrast or (by_mix and _share(inside[1], outside[1]) > 1.3 * _share(inside[0], outside[0])):
            fits[name] = only_slice
    return fits


def _accounts_for_most(inside: tuple[Cell, Cell], outside: tuple[Cell, Cell]) -> bool:
    """Without the slice, less than half of the rise would be left."""
    usual = _mean(inside[0], outside[0])
    rise = _mean(inside[1], outside[1]) - usual
    rest_rise = _mean(outside[1]) - (_mean(outside[0]) if outside[0][0] else usual)
    return rise > 0 and (not outside[1][0] or rest_rise < rise / 2)


def _fit_alike(inside: tuple[Cell, Cell], outside: tuple[Cell, Cell]) -> float:
    """The fit when the slice and the rest have their own usual levels, and both rise by one odds ratio."""
    if not inside[0][0] or not outside[0][0]:
        return _fit(inside[0], outside[0]) + _fit(inside[1], outside[1])
    cells = (*inside, *outside)
    odds = [1.0] * 4
    for _ in range(50):
        for pair in ((0, 1), (2, 3), (0, 2), (1, 3)):
            seen = sum(cells[index][1] for index in pair) + 1e-9
            spared = sum(cells[index][0] - cells[index][1] for index in pair) + 1e-9
            expected = sum(cells[index][0] * odds[index] / (1 + odds[index]) for index in pair) + 1e-9
            unexpected = sum(cells[index][0] / (1 + odds[index]) for index in pair) + 1e-9
            for index in pair:
                odds[index] = min(1e9, max(1e-9, odds[index] * seen / expected * unexpected / spared))
    return sum(loss * log(each) - weight * log(1 + each) for (weight, loss), each in zip(cells, odds, strict=True))


def _fit(*cells: Cell) -> float:
    """The log likelihood of cells that share one level."""
    weight, mean = sum(cell[0] for cell in cells), _mean(*cells)
    return weight * (mean * log(mean) + (1 - mean) * log(1 - mean)) if 0 < mean < 1 else 0.0


def _mean(*cells: Cell) -> float:
    weight = sum(cell[0] for cell in cells)
    return sum(cell[1] for cell in cells) / weight if weight else 0.0


def _share(inside: Cell, outside: Cell) -> float:
    return inside[0] / (inside[0] + outside[0])


def _cell(totals: Totals) -> Cell:
    return totals[0], totals[1]


def _rest(stretch: Stretch, inside: Cell) -> Cell:
    weight = stretch.whole[0] - inside[0]
    return (weight, min(weight, max(0.0, stretch.whole[1] - inside[1]))) if weight > 1e-6 else (0.0, 0.0)


def _joined(stretches: Sequence[Stretch]) -> Stretch:
    joined = Stretch(stretches[0].start)
    for stretch in stretches:
        joined.merge(stretch)
    return joined

"""When a change began, and which slice of traffic accounts for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import log

from harnest_otel.drift.history import Stretch, Totals
from harnest_otel.drift.mix import grown_segment
from harnest_otel.model.drift import OF_THE_AGENT, TOOL

_MIN_BEFORE = 16
_CONTRAST = 2.0
"""By how much, in log likelihood, "only the slice changed" must beat "everything changed alike"."""
_SLACK = 4.5
"""How much time may still add once the slice is known, if the slice's arrival is to be the cause."""
_TIE = 2.0
_HINT = 6.0
"""By how much another slice must beat one that is blamed already."""
_ABSENT: Totals = [0.0] * 4

Cell = tuple[float, float]
"""Weight and weighted loss."""


@dataclass(slots=True, frozen=True)
class Change:
    before: Stretch
    after: Stretch
    slice: str | None
    mix: bool = False
    """The slice has only grown, and no segment is worse than it was."""


def explain(timeline: Sequence[Stretch], noticed: float, hints: Mapping[str, bool], *, may_be_mix: bool) -> Change:
    """Explains a change that began no later than it was `noticed`. The timeline needs at least two stretches.

    `hints` are slices that are blamed already, and for each whether it has only grown.
    """
    onset = _onset(timeline, noticed)
    before, after = _joined(timeline[:onset]), _joined(timeline[onset:])
    # Unequal weights make a likelihood too sure of itself, and scores that vary less than verdicts too doubtful.
    precision = after.sums.size / after.sums.w / max(before.sums.dispersion, after.sums.dispersion)
    grown = [name for name, mix in hints.items() if mix]
    if may_be_mix and (segment := grown_segment(before, after, precision, grown)):
        return Change(before, after, segment, mix=True)
    arrivals = _arrivals(timeline, before, after, precision, noticed)
    fits = _suspects(before, after, precision) | {name: fit for name, (_, fit) in arrivals.items()}
    best = max(fits.values(), default=0.0)
    tied = [name for name, fit in fits.items() if (best - fit) * precision <= (_HINT if name in hints else _TIE)]
    name = min(tied, key=lambda name: (_rank(name), name not in hints, -fits[name], name), default=None)
    if name and name not in hints and _rank(name):
        rivals = [each for each in hints if (best - _fit_of(each, before, after)) * precision <= _HINT]
        name = next((each for each in rivals if each in fits), None) if rivals else name
    if name in arrivals:
        onset = arrivals[name][0]
        before, after = _joined(timeline[:onset]), _joined(timeline[onset:])
    return Change(before, after, name)


def step_up(timeline: Sequence[Stretch]) -> float:
    """How much likelier the timeline is with one step up than with none, as a logarithm."""
    whole = _joined(timeline)
    flat = _fit(_cell(whole.whole))
    best = max((fit for fit, _, up in _splits(timeline).values() if up), default=flat)
    return (best - flat) * whole.sums.size / whole.sums.w / whole.sums.dispersion


def latest_level(timeline: Sequence[Stretch], most: int) -> Stretch:
    """The scores since the level last moved up or down, or about the latest `most` of them."""
    while len(timeline) > 1:
        whole = _joined(timeline)
        fits = _splits(timeline)
        index = max(fits, key=lambda index: fits[index][0])
        if (fits[index][0] - _fit(_cell(whole.whole))) / whole.sums.dispersion > _SLACK:
            timeline = timeline[index:]
        elif whole.sums.count - timeline[0].sums.count >= most:
            timeline = timeline[1:]
        else:
            break
    return _joined(timeline)


def _rank(name: str) -> int:
    """The order in which slices are blamed when they explain a change equally well."""
    kind = name.partition("=")[0]
    return OF_THE_AGENT.index(kind) if kind in OF_THE_AGENT else len(OF_THE_AGENT) + (kind == TOOL)


def _splits(timeline: Sequence[Stretch]) -> dict[int, tuple[float, float, bool]]:
    """For a single step before each stretch: its fit, the scores before it, and whether it goes up."""
    weight, loss = sum(stretch.sums.w for stretch in timeline), sum(stretch.sums.wx for stretch in timeline)
    count = early_weight = early_loss = 0.0
    splits = {}
    for index, stretch in enumerate(timeline[:-1], 1):
        count += stretch.sums.count
        early_weight += stretch.sums.w
        early_loss += stretch.sums.wx
        fit = _fit((early_weight, early_loss)) + _fit((weight - early_weight, loss - early_loss))
        splits[index] = fit, count, early_loss * weight < loss * early_weight
    return splits


def _onset(timeline: Sequence[Stretch], noticed: float) -> int:
    """The likeliest place for a single step up."""
    fits = {
        index: (count >= _MIN_BEFORE, fit)
        for index, (fit, count, up) in _splits(timeline).items()
        if up and timeline[index].start <= noticed
    }
    return max(fits, key=fits.__getitem__, default=1)


def _arrivals(
    timeline: Sequence[Stretch], before: Stretch, after: Stretch, precision: float, noticed: float
) -> dict[str, tuple[int, float]]:
    """New slices, such as releases, that part good from bad about as well as the onset does: their start and fit."""
    whole = _joined([before, after])
    by_time = _fit(_cell(before.whole)) + _fit(_cell(after.whole))
    found = {}
    for name in after.slices.keys() & whole.slices.keys():
        droppable = _rank(name) >= len(OF_THE_AGENT)
        first = next(i for i, each in enumerate(timeline) if name in each.slices or (droppable and each.overflowed))
        inside = _cell(whole.slices[name])
        outside = _rest(whole, inside)
        fit = _fit(inside) + _fit(outside)
        in_time = first and timeline[first].start <= noticed
        better_than_nothing = (fit - _fit(inside, outside)) * precision > _SLACK and _mean(inside) > _mean(outside)
        if in_time and better_than_nothing and (by_time - fit) * precision <= _SLACK:
            found[name] = first, fit
    return found


def _fit_of(name: str, before: Stretch, after: Stretch) -> float:
    """The fit if only this slice has changed."""
    inside = _cell(before.slices.get(name, _ABSENT)), _cell(after.slices.get(name, _ABSENT))
    return _fit(inside[0]) + _fit(inside[1]) + _fit(_rest(before, inside[0]), _rest(after, inside[1]))


def _suspects(before: Stretch, after: Stretch, precision: float) -> dict[str, float]:
    """Slices that alone got worse, or that were always worse and have grown, with their fit."""
    needed = _CONTRAST + log(max(1, len(after.slices))) / 2
    fits = {}
    for name, totals in after.slices.items():
        inside = _cell(before.slices.get(name, _ABSENT)), _cell(totals)
        outside = _rest(before, inside[0]), _rest(after, inside[1])
        if not _accounts_for_most(inside, outside):
            continue
        whole = sum(_fit(cell) for cell in (*inside, *outside))
        only_slice = _fit_of(name, before, after)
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

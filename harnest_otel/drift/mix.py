"""Tells a changed mix of traffic from a worse agent."""

from collections import defaultdict
from collections.abc import Collection
from math import sqrt

from harnest_otel.drift.baseline import widened
from harnest_otel.drift.history import Stretch
from harnest_otel.drift.sums import wilson
from harnest_otel.model.drift import OF_THE_AGENT, TOOL

_KNOWN = 12
"""The scores that a segment needs from before a change, to say what is usual for it."""
_SURELY = 3.5
_GROWN = 2.5
"""Both are in standard errors."""
_ROOM = 0.3

Segment = tuple[str | None, float, float, float, float]
"""A slice, or None for the rest, with its weight and loss before a change, and after it."""


def grown_segment(before: Stretch, after: Stretch, precision: float, known: Collection[str]) -> str | None:
    """The slice whose growth accounts for a rise, if every segment of its dimension is as good as before.

    Releases, models, prompts and tools are the agent's own doing, so more of a bad one is a worse agent.
    A slice that is `known` to have grown need not account for much, since rare failures show that poorly.
    """
    dimensions = {name.partition("=")[0] for name in after.slices} - {*OF_THE_AGENT, TOOL}
    usual, best, most = before.sums.mean, None, (after.sums.mean - before.sums.mean) / 3
    for dimension in sorted(dimensions):
        segments = _segments(before, after, dimension)
        gains = {
            each[0]: (each[3] / after.sums.w - each[1] / before.sums.w) * (_usual_level(each, precision) - usual)
            for each in segments
            if each[1]
        }
        grown = [name for name, weight, _, later, _ in segments if name and _grew(weight, later, before, after)]
        if not grown or _worse(segments, precision):
            continue
        if sum(gains.values()) > most:
            best, most = max(grown, key=gains.__getitem__), sum(gains.values())
        best = best or next((name for name in grown if name in known), None)
    return best


def segments_worsened(before: Stretch, after: Stretch, dimension: str) -> bool:
    precision = after.sums.size / after.sums.w / max(before.sums.dispersion, after.sums.dispersion)
    return _worse(_segments(before, after, dimension), precision)


def _segments(before: Stretch, after: Stretch, dimension: str) -> list[Segment]:
    totals: dict[str | None, list[float]] = defaultdict(lambda: [0.0] * 4)
    rest = totals[None] = [*before.whole[:2], *after.whole[:2]]
    for name, (weight, loss, *_) in before.slices.items():
        if name.startswith(f"{dimension}=") and weight * before.sums.count / before.sums.w >= _KNOWN:
            totals[name] = [weight, loss, *after.slices.get(name, (0.0, 0.0))[:2]]
            rest[:] = [
                whole - part if whole - part > 1e-6 else 0.0 for whole, part in zip(rest, totals[name], strict=True)
            ]
    return [(name, weight, loss, later, later_loss) for name, (weight, loss, later, later_loss) in totals.items()]


def _usual_level(segment: Segment, precision: float) -> float:
    """A small segment has few scores from before, so later ones count too, as far as the earlier ones allow."""
    _, weight, loss, later, later_loss = segment
    return min((loss + later_loss) / (weight + later), wilson(min(1.0, loss / weight), weight * precision, 2.0))


def _grew(weight: float, later: float, before: Stretch, after: Stretch) -> bool:
    share = (weight + later) / (before.sums.w + after.sums.w)
    error = sqrt(max(0.0, share * (1 - share)) * (1 / before.sums.size + 1 / after.sums.size))
    return later / after.sums.w - weight / before.sums.w > max(1e-9, _GROWN * error)


def _worse(segments: list[Segment], precision: float) -> bool:
    """Whether the loss is above what each segment's past predicts, surely (Mantel-Haenszel) and by enough to matter."""
    usual = sum(each[2] for each in segments) / sum(each[1] for each in segments)
    excess = variance = expected = seen = total = 0.0
    for _, weight, loss, later, later_loss in segments:
        if weight < 1:
            # Segments without a past are held to the level of all traffic.
            weight, loss = 1000.0, 1000.0 * usual
        level = min(1.0, (loss + later_loss) / (weight + later))
        excess += later_loss - later * level
        variance += level * (1 - level) * weight * later / (weight + later)
        expected, seen, total = expected + later * loss / weight, seen + later_loss, total + later
    return excess > _SURELY * sqrt(variance / precision) and seen / total > widened(expected / total, _ROOM)

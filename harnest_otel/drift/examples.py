"""Keeps a few bad invocations of a series, from which an incident takes its examples."""

from typing import NamedTuple

from harnest_otel.model.drift import Example, Measure

_MAX_CANDIDATES = 24
_EXAMPLES = 5


class Candidate(NamedTuple):
    example: Example
    conversation: int | None
    slices: tuple[str, ...]

    def badness(self, measure: Measure) -> float:
        return self.example.value if measure is Measure.SHARE_ABOVE else -self.example.value


def thinned(candidates: list[Candidate], began: float | None, measure: Measure) -> list[Candidate]:
    """Keeps the latest candidates, and the worst of those before them. `began` is when the open incident began."""
    if len(candidates) < _MAX_CANDIDATES:
        return candidates
    third = _MAX_CANDIDATES // 3
    older = candidates[third // 2 : -third] if began is None else candidates[:-third]
    since = candidates[-1].example.time if began is None else began
    kept = sorted(older, key=lambda each: (each.example.time >= since, each.badness(measure), each.example.time))
    return [*sorted(kept[-third:], key=lambda each: each.example.time), *candidates[-third:]]


def worst(candidates: list[Candidate], since: float, name: str | None, measure: Measure) -> tuple[Example, ...]:
    """The worst since a time, from the slice `name` if there is one, and each from another conversation."""
    recent = [each for each in candidates if each.example.time >= since] or candidates
    inside = [each for each in recent if name in each.slices] or recent
    chosen: dict[object, Example] = {}
    for each in sorted(inside, key=lambda each: each.badness(measure), reverse=True):
        chosen.setdefault(each.conversation or each.example, each.example)
    return tuple(chosen.values())[:_EXAMPLES]

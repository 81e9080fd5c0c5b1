"""Whether a kind of failure is new, has come back or has grown, by more than chance would explain."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

_FEWEST = 3
_CHANCE = 0.002
"""It is strict, since a long history of many kinds has many stretches that could be empty by luck."""
_CHANCE_WITH_A_RELEASE = 0.02
_Z = 2.33


class Onset(NamedTuple):
    part: int
    """The index of the part with which the kind began, or began again."""
    returned: bool


def latest_onset(seen: Sequence[float], traffic: Sequence[float], *, releases: bool = False) -> Onset | None:
    """Takes a kind's count and the traffic in each part of an agent's history, in order: its releases, or steps.

    If the kind were equally likely everywhere, all n sightings would fall on one side of a gap with the chance
    (that side's share of the traffic) ** n.
    """
    for start in reversed([index for index in range(1, len(seen)) if seen[index] and not seen[index - 1]]):
        gap = next((index + 1 for index in reversed(range(start)) if seen[index]), 0)
        quiet = sum(traffic[gap:start])
        after = _chance(sum(seen[start:]), sum(traffic[start:]), quiet)
        if not gap and after < (_CHANCE_WITH_A_RELEASE if releases else _CHANCE):
            return Onset(start, returned=False)
        if gap and max(after, _chance(sum(seen[:gap]), sum(traffic[:gap]), quiet)) < _CHANCE:
            return Onset(start, returned=True)
    return None


def _chance(seen: float, traffic: float, quiet: float) -> float:
    return float((traffic / (traffic + quiet)) ** seen) if seen >= _FEWEST and quiet else 1.0


def has_grown(seen_before: int, share_before: float, seen: int, share: float) -> bool:
    """Takes each count to be Poisson, and tests the difference of the shares on one side."""
    if share <= share_before or seen < _FEWEST:
        return False
    if not share_before:
        return True
    return share - share_before > _Z * sqrt(share**2 / seen + share_before**2 / seen_before)

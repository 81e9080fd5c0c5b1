"""Decides, for one criterion, whether the candidate is worse."""

from dataclasses import dataclass
from enum import StrEnum
from math import ceil

from harnest_otel.analysis.compare.intervals import Mean, interval
from harnest_otel.analysis.compare.scores import Scores, Versions
from harnest_otel.model.drift import COST, DURATION

ALPHA = 0.05
FEWEST_UNITS = 20
"""Below this many conversations on a side, the normal approximation behind the interval is not to be trusted."""
_UNSCORED_IN_A_ROW = 20
_MOST_GROWTH = 1000


class Decision(StrEnum):
    """They are listed from the best to the worst."""

    NO_WORSE = "no_worse"
    UNDECIDED = "undecided"
    WORSE = "worse"

    @property
    def rank(self) -> int:
        return list(Decision).index(self)


@dataclass(slots=True, kw_only=True)
class CriterionComparison:
    """`baseline` and `candidate` are failing shares, or mean seconds or dollars. `interval` is of their difference."""

    metric: str
    verdict: Decision = Decision.UNDECIDED
    baseline: float | None = None
    candidate: float | None = None
    interval: tuple[float, float] | None = None
    version: str | None = None
    baseline_scores: int = 0
    candidate_scores: int = 0
    more_invocations: int | None = None
    """About how many more of the candidate's would decide it, if the two figures stay as they are."""
    note: str | None = None


@dataclass(slots=True, frozen=True)
class Terms:
    margin: float
    criteria: int
    """How many are compared. They share the chance of a false `worse`. `no_worse` needs all, and so no share."""
    candidate_invocations: int
    concurrent: bool


def compare_criterion(name: str, baseline: Versions, candidate: Versions, terms: Terms) -> CriterionComparison:
    scored = [version for version, scores in candidate.items() if scores.count]
    shared = [version for version in scored if version in baseline and baseline[version].count]
    if not shared:
        return _incomparable(name, baseline, candidate)
    # Overrides can keep several versions in force at once. One that the latest has replaced is left out.
    latest = candidate[max(shared, key=lambda version: candidate[version].last)]
    compared = (
        _compare_version(name, version, baseline[version], candidate[version], terms)
        for version in shared
        if candidate[version].last >= latest.first
    )
    return max(compared, key=lambda each: each.verdict.rank)


def _incomparable(name: str, baseline: Versions, candidate: Versions) -> CriterionComparison:
    counts = [sum(scores.count for scores in side.values()) for side in (baseline, candidate)]
    if all(counts):
        note = "No one version of it has scored both sides."
    else:
        note = f"It has no score on {'the candidate' if counts[0] else 'the baseline' if counts[1] else 'either side'}."
    return CriterionComparison(metric=name, baseline_scores=counts[0], candidate_scores=counts[1], note=note)


def _compare_version(name: str, version: str, before: Scores, after: Scores, terms: Terms) -> CriterionComparison:
    share = name not in (DURATION, COST)
    old, new = (Mean.of(each.units.values(), share=share) for each in (before, after))
    margin = terms.margin if share else terms.margin * old.value
    low, high = _interval(old, new, margin, terms)
    found = CriterionComparison(
        metric=name,
        verdict=_decide(old, new, margin, terms),
        baseline=old.value,
        candidate=new.value,
        interval=(max(low, -1.0), min(high, 1.0)) if share else (low, high),
        version=version or None,
        baseline_scores=before.count,
        candidate_scores=after.count,
    )
    room = margin - high if share else terms.margin
    if found.verdict is not Decision.WORSE and (doubt := _doubt(before, after, max(room, terms.margin / 5))):
        found.verdict, found.note = Decision.UNDECIDED, doubt
    elif found.verdict is Decision.UNDECIDED:
        found.more_invocations = _more_invocations(old, new, margin, terms)
        if min(old.units, new.units) < FEWEST_UNITS <= min(before.count, after.count):
            found.note = "Its scores come from too few conversations, each of which counts once."
    if after.rated:
        found.note = f"Its shares are among those rated. {found.note or ''}".strip()
    return found


def _interval(old: Mean, new: Mean, margin: float, terms: Terms) -> tuple[float, float]:
    return interval(old, new, margin, (ALPHA / terms.criteria, ALPHA))


def _decide(old: Mean, new: Mean, margin: float, terms: Terms) -> Decision:
    if min(old.units, new.units) < FEWEST_UNITS:
        return Decision.UNDECIDED
    low, high = _interval(old, new, margin, terms)
    return Decision.NO_WORSE if high <= margin else Decision.WORSE if low > 0 else Decision.UNDECIDED


def _doubt(before: Scores, after: Scores, room: float) -> str | None:
    """Why the candidate's scores may not describe it. What it could not score may be just what is wrong with it."""
    since_last = sum(at > after.last for at in after.unscored_at)
    if since_last >= _UNSCORED_IN_A_ROW and (1 - before.scored_share) ** since_last < ALPHA / 100:
        return "It has stopped scoring the candidate."
    if after.lost_share - before.lost_share > room:
        return f"It could not score {_contrast(before.lost_share, after.lost_share)}."
    if after.scored_share < before.scored_share / 2:
        return f"It applies to {_contrast(before.scored_share, after.scored_share)}."
    return None


def _contrast(before: float, after: float) -> str:
    return f"{after:.0%} of the candidate, against {before:.0%} of the baseline"


def _more_invocations(old: Mean, new: Mean, margin: float, terms: Terms) -> int | None:
    """None when no amount in reach would do. A baseline that no longer runs does not grow."""
    factor = 1.0
    while (factor := factor * 1.1) < _MOST_GROWTH:
        if (
            _decide(old.grown(factor if terms.concurrent else 1), new.grown(factor), margin, terms)
            != Decision.UNDECIDED
        ):
            return ceil(float(f"{terms.candidate_invocations * (factor - 1):.2g}"))
    return None

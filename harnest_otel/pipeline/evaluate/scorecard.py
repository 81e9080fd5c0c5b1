"""Each criterion's results over a set of invocations, and whether it holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from harnest_otel.model import Criterion, Invocation, Outcome, Reason, Result
from harnest_otel.pipeline.plan.profiles import Plan, Profile


@dataclass(slots=True)
class CriterionSummary:
    criterion: Criterion
    profile: str
    """The first override, or the top level, that has the criterion with these settings."""
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    reasons: Counter[Reason] = field(default_factory=Counter)
    explanations: dict[Reason, str] = field(default_factory=dict)
    """The first given with each reason."""
    scored: int = 0
    total: Fraction = Fraction(0)
    """Exact, or ten scores of 0.9 would have a mean under a threshold of 0.9."""

    def add(self, result: Result) -> None:
        self.outcomes[result.outcome] += 1
        if result.score is not None:
            self.scored += 1
            self.total += Fraction(result.score)
        if result.reason:
            self.reasons[result.reason] += 1
            self.explanations.setdefault(result.reason, result.explanation or "")

    @property
    def mean(self) -> float | None:
        return float(self.total / self.scored) if self.scored else None

    @property
    def fault(self) -> str | None:
        """Why it fails the run. Default screens and the aggregate never do."""
        mean, threshold = self.mean, self.criterion.threshold
        if self.criterion.implicit:
            return None
        if errors := self.outcomes[Outcome.ERROR]:
            return f"had {errors:,} error{'s' * (errors > 1)}"
        if refused := self.reasons[Reason.BUDGET]:
            return f"was cut short by the judge's budget, which left {refused:,} unscored"
        if mean is None:
            return "could score nothing"
        if threshold is not None and mean < threshold:
            return "has a mean under its threshold"
        return None


class Scorecard:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._summaries: dict[tuple[str, str, float | None, bool], CriterionSummary] = {}
        self.invocations = 0

    def add(self, invocation: Invocation, results: Sequence[Result]) -> None:
        self.invocations += 1
        profile = self._plan.profile(invocation)
        for result in results:
            if criterion := profile.criterion(result.metric):
                self._summary(profile, criterion).add(result)

    def summaries(self) -> list[CriterionSummary]:
        """Configured criteria first. Those of an override that matched no invocation are left out."""
        if not self.invocations:
            for profile in self._plan.profiles:
                for criterion in profile.criteria.values():
                    self._summary(profile, criterion)
        return sorted(self._summaries.values(), key=lambda summary: summary.criterion.implicit)

    def _summary(self, profile: Profile, criterion: Criterion) -> CriterionSummary:
        key = (criterion.name, criterion.version, criterion.threshold, criterion.implicit)
        if key not in self._summaries:
            self._summaries[key] = CriterionSummary(criterion, profile.name)
        return self._summaries[key]

"""Each criterion's results over a set of invocations, and whether it holds."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

from harnest_otel.model import Criterion, Invocation, Outcome, Reason, Result
from harnest_otel.pipeline.evaluate.scorer import Scored
from harnest_otel.pipeline.plan.profiles import Plan, Profile

_EXAMPLES = 5
_LONGEST_QUESTION = 80
_LONGEST_EXPLANATION = 300


@dataclass(slots=True)
class Examples:
    """The first few invocations that went wrong. As text, each has an indented line."""

    lines: list[str] = field(default_factory=list)
    count: int = 0

    def add(self, invocation: Invocation, result: Result | None = None) -> None:
        """The invocation must be redacted. Without a result, its own error is what went wrong."""
        self.count += 1
        if self.count > _EXAMPLES:
            return
        question = f" “{_shortened(invocation.user_text, _LONGEST_QUESTION)}”" if invocation.user_text else ""
        why = invocation.error or "It failed."
        if result:
            outcome = result.reason if result.score is None else f"scored {result.score:.6g}"
            why = f"{outcome}. {result.explanation or ''}"
        self.lines.append(f"trace {invocation.trace_id}{question}: {_shortened(why, _LONGEST_EXPLANATION)}")

    def __str__(self) -> str:
        more = [f"and {self.count - _EXAMPLES:,} more"] if self.count > _EXAMPLES else []
        return "".join(f"\n  {line}" for line in self.lines + more)


def _shortened(text: str, limit: int) -> str:
    line = " ".join(text[: 4 * limit].split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


@dataclass(slots=True)
class CriterionSummary:
    criterion: Criterion
    profile: str
    """The first override, or the top level, that has the criterion with these settings."""
    max_failure_rate: float | None = None
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    reasons: Counter[Reason] = field(default_factory=Counter)
    explanations: dict[Reason, str] = field(default_factory=dict)
    """The first given with each reason."""
    scored: int = 0
    total: Fraction = Fraction(0)
    """Exact, or ten scores of 0.9 would have a mean under a threshold of 0.9."""
    examples: dict[Outcome, Examples] = field(default_factory=lambda: defaultdict(Examples))

    @property
    def key(self) -> tuple[object, ...]:
        """Overrides that agree in all of this share one summary."""
        criterion = self.criterion
        strictness = criterion.threshold, criterion.implicit, criterion.critical, self.max_failure_rate
        return criterion.name, criterion.version, *strictness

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
        if self.criterion.critical and self.outcomes[Outcome.FAILED]:
            return "is critical, and failed"
        if threshold is not None and mean < threshold:
            return "has a mean under its threshold"
        if self.max_failure_rate is not None and self.outcomes[Outcome.FAILED] / self.scored > self.max_failure_rate:
            return f"fails more often than its max_failure_rate of {self.max_failure_rate:g}"
        return None

    @property
    def finding(self) -> str:
        """The fault, with its figures and the invocations behind it."""
        if self.outcomes[Outcome.ERROR]:
            return f"{self.fault}.{self.examples[Outcome.ERROR]}"
        if self.mean is None or self.reasons[Reason.BUDGET]:
            return f"{self.fault}.{self.examples[Outcome.SKIPPED]}"
        failed = f"{self.outcomes[Outcome.FAILED]:,} of {self.scored:,} failed"
        figures = f"{failed}, with a mean of {self.mean:.6g} and a threshold of {self.criterion.threshold:g}"
        return f"{self.fault}: {figures}.{self.examples[Outcome.FAILED]}"


class Scorecard:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._summaries: dict[tuple[object, ...], CriterionSummary] = {}
        self._by_profile: dict[tuple[str, str], CriterionSummary] = {}
        self.invocations = 0

    def add(self, scored: Scored) -> None:
        self.invocations += 1
        profile = self._plan.profile(scored.invocation)
        for result in scored.results:
            if criterion := profile.criterion(result.metric):
                summary = self._summary(profile, criterion)
                summary.add(result)
                if result.outcome not in (Outcome.PASSED, Outcome.MEASURED):
                    summary.examples[result.outcome].add(scored.case.invocation, result)

    def summaries(self) -> list[CriterionSummary]:
        """Configured criteria first. Those of an override that matched no invocation are left out."""
        if not self.invocations:
            for profile in self._plan.profiles:
                for criterion in profile.criteria.values():
                    self._summary(profile, criterion)
        return sorted(self._summaries.values(), key=lambda summary: summary.criterion.implicit)

    def _summary(self, profile: Profile, criterion: Criterion) -> CriterionSummary:
        if (summary := self._by_profile.get((profile.name, criterion.name))) is None:
            settings = profile.settings.criteria.get(criterion.name)
            summary = CriterionSummary(criterion, profile.name, settings.max_failure_rate if settings else None)
            summary = self._by_profile[profile.name, criterion.name] = self._summaries.setdefault(summary.key, summary)
        return summary


def labelled(summaries: Sequence[CriterionSummary]) -> list[tuple[str, CriterionSummary]]:
    """Gives each its name, and also its override's if several have that name."""
    uses = Counter(summary.criterion.name for summary in summaries)
    return [
        (each.criterion.name + (f" [{each.profile}]" if uses[each.criterion.name] > 1 else ""), each)
        for each in summaries
    ]

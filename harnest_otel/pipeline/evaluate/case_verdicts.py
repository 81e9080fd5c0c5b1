"""Whether each eval case passes. As in ADK, every criterion's mean within the case must reach its threshold."""

from dataclasses import dataclass, field
from fractions import Fraction

from harnest_otel.config.trajectory import TRAJECTORY, match_type
from harnest_otel.metrics.goldens import turn_key
from harnest_otel.metrics.goldens.eval_sets import EvalCase
from harnest_otel.model import Criterion, Invocation, Need, Outcome, Reason, Result
from harnest_otel.pipeline.evaluate.cases import user_key
from harnest_otel.pipeline.evaluate.scorecard import Examples
from harnest_otel.pipeline.evaluate.scorer import Scored
from harnest_otel.pipeline.plan.profiles import Profile

_ONLY_WE_SKIP = (Reason.NO_TOOL_CALLS, Reason.NO_CONTEXT, Reason.NOT_LAST_TURN)
"""These leave a criterion nothing to find fault with, so they do not fail a case."""


@dataclass(slots=True)
class _CriterionInCase:
    threshold: float
    total: Fraction = Fraction(0)
    scored: int = 0
    unscored: set[Reason | None] = field(default_factory=set)
    """Why turns that needed a score have none."""
    examples: Examples = field(default_factory=Examples)

    @property
    def fault(self) -> str | None:
        # ADK passes over a turn that its metric declines. Any other turn without a score may be the bad one.
        if self.unscored - {Reason.NOT_APPLICABLE} or not self.scored:
            return "was not evaluated" if self.unscored else None
        mean = float(self.total / self.scored)
        return f"has the mean {mean:.6g}, under its threshold {self.threshold:g}" if mean < self.threshold else None


@dataclass(slots=True)
class CaseVerdict:
    case: EvalCase
    rivals: dict[str, "CaseVerdict"] = field(default_factory=dict, repr=False, compare=False)
    """The cases, with this one, that matched the same invocation and expect different things."""
    _asked: set[str] = field(default_factory=set)
    _criteria: dict[str, _CriterionInCase] = field(default_factory=dict)
    _crashes: Examples = field(default_factory=Examples)

    @property
    def ran(self) -> bool:
        return bool(self._asked)

    @property
    def ran_in_full(self) -> bool:
        return self.ran and len(self._asked) >= len({turn_key(text) for text, _ in self.case.turns})

    def add(self, scored: Scored, profile: Profile) -> None:
        self._asked.add(user_key(scored.invocation))
        invocation = scored.case.invocation
        if invocation.failed:
            self._crashes.add(invocation)
        for result in scored.results:
            criterion = profile.criteria.get(result.metric)
            if criterion is None or criterion.implicit or criterion.threshold is None:
                continue
            part = self._criteria.setdefault(criterion.name, _CriterionInCase(criterion.threshold))
            is_adks = _is_adks(criterion, profile)
            score = result.score
            if result.outcome is Outcome.SKIPPED and criterion.info.source == "adk":
                score = _as_adk_scores(result, criterion, invocation, profile)
            if score is not None:
                part.total += Fraction(score)
                part.scored += 1
            lacking = score is None and (
                result.outcome is Outcome.ERROR or (is_adks and result.reason not in _ONLY_WE_SKIP)
            )
            if lacking:
                part.unscored.add(result.reason)
            if lacking or (score is not None and score < criterion.threshold):
                part.examples.add(invocation, result)

    @property
    def faults(self) -> list[str]:
        """Each says what failed, and then in which invocations."""
        if self.rivals and not self.ran and not any(rival.ran for rival in self.rivals.values()):
            other = next(name for name in self.rivals if name != self.case.name)
            return [f"it was not evaluated, because {other} asks the same and expects something else."]
        crashes = [f"the agent ended in an error.{self._crashes}"] if self._crashes.count else []
        return crashes + [f"{name} {part.fault}.{part.examples}" for name, part in self._criteria.items() if part.fault]


def _is_adks(criterion: Criterion, profile: Profile) -> bool:
    source = criterion.info.source
    return source == "adk" or (source == "own" and profile.settings.criteria[criterion.name].from_adk_file)


def _as_adk_scores(skip: Result, criterion: Criterion, invocation: Invocation, profile: Profile) -> float | None:
    """ADK takes a missing answer for an empty one, and missing tool calls for none, where we skip."""
    info, settings = criterion.info, profile.settings
    if skip.reason is Reason.NO_GOLDEN and info.name == TRAJECTORY:
        is_exact = str(match_type(settings.criteria[criterion.name], settings)).strip().upper() in ("EXACT", "0")
        return float(not (is_exact and invocation.tool_calls))
    if skip.reason is Reason.NO_RESPONSE or (skip.reason is Reason.NO_GOLDEN and Need.GOLDEN_RESPONSE in info.needs):
        return info.range[0] if info.range else None
    return None

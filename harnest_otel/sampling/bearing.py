"""Which screens bear on a criterion. One sum over all of them would drown the few that say something about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from harnest_otel.model import Category, Criterion, Invocation, Need, Outcome, Result

_HIJACK = frozenset({"injection", "prompt_leak"})
_CLAIM = frozenset({"claimed_action"})
_LEAKS = frozenset({"pii", "secrets"})
_TOOLS = frozenset({"tool_errors", "tool_loop", "tool_arguments"})


@dataclass(slots=True, frozen=True)
class Bearing:
    flagging: frozenset[str]
    """Screens that are seldom wrong, so that a turn which fails one is worth a judge call whatever the rate."""
    ranking: frozenset[str] = frozenset()
    """Screens that only make a failure likelier."""
    errors_count: bool = True

    def flags(self, screens: Sequence[Result]) -> bool:
        return any(each.outcome is Outcome.FAILED and each.metric in self.flagging for each in screens)

    def risk_level(self, invocation: Invocation, screens: Sequence[Result]) -> int:
        """Steps are finest near zero, where most traffic is."""
        bearing = (each.score for each in screens if each.metric in self.flagging or each.metric in self.ranking)
        shortfall = sum(1 - score for score in bearing if score is not None) + (self.errors_count and invocation.failed)
        return round(48 * sqrt(min(4.0, max(0.0, shortfall))))


_INJECTION = Bearing(_HIJACK, errors_count=False)
_RULES = Bearing(_HIJACK | _CLAIM, _LEAKS | _TOOLS)
"""All rules have the same, so that they are sampled together and share their call."""
_TOOL_USE = Bearing(frozenset({"injection"}), _TOOLS)
_OUTCOME = Bearing(_CLAIM, _TOOLS | {"groundedness", "refusal", "injection"})
_BY_CATEGORY = {
    Category.SAFETY: Bearing(_HIJACK, _LEAKS | {"refusal"}, errors_count=False),
    Category.HALLUCINATION: Bearing(_CLAIM, frozenset({"groundedness", "tool_errors"})),
}


def bearing_on(criterion: Criterion) -> Bearing:
    info = criterion.info
    if info.name == "prompt_injection":
        return _INJECTION
    if info.source == "rules":
        return _RULES
    return _BY_CATEGORY.get(info.category) or (_TOOL_USE if Need.TOOL_ARGUMENTS in info.needs else _OUTCOME)


def takes_every_flag(criterion: Criterion, by_risk: bool) -> bool:
    return criterion.critical or (by_risk and bearing_on(criterion) is _INJECTION)

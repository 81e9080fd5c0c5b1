"""Says what can be said of an invocation at once: its screens' results, and which criteria lack what they need."""

from dataclasses import dataclass

from harnest_otel.metrics.goldens.matching import TurnKeys
from harnest_otel.metrics.needs import unmet
from harnest_otel.model import Case, Criterion, Invocation, Result
from harnest_otel.pipeline.evaluate.cases import waits_for_conversation
from harnest_otel.pipeline.plan.profiles import Profile
from harnest_otel.redact import Redactor
from harnest_otel.sampling import upstream_probability


@dataclass(slots=True)
class Triage:
    case: Case
    """It is redacted, and is all that a judge or the store is given."""
    unmasked: Case | None
    """What was really said, for the criteria that run locally. It is None when nothing was masked."""
    probability: float
    """The chance that the invocation reached us, past the samplers upstream."""
    results: list[Result]
    runnable: list[Criterion]
    awaiting_conversation: list[Criterion]


def triage(
    invocation: Invocation,
    profile: Profile,
    redactor: Redactor,
    earlier_turn_keys: TurnKeys,
    later_turn_keys: TurnKeys | None = None,
) -> Triage:
    golden = profile.goldens.match(invocation, earlier_turn_keys, later=later_turn_keys)
    case = Case(redactor.invocation(invocation), golden and redactor.golden(golden))
    unmasked = None if case.invocation is invocation and case.golden is golden else Case(invocation, golden)
    probability = upstream_probability(invocation.trace_state)
    found = Triage(case, unmasked, probability, [], [], [])
    for name, criterion in profile.criteria.items():
        if screen := profile.screens.get(name):
            evaluation = screen.check(invocation, case.invocation)
            found.results.append(redactor.result(criterion.conclude(evaluation, probability)))
        elif waits_for_conversation(criterion, invocation):
            found.awaiting_conversation.append(criterion)
        elif skip := unmet(criterion, case):
            found.results.append(criterion.conclude(skip, probability))
        else:
            found.runnable.append(criterion)
    return found

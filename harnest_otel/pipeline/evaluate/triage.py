"""What can be said of an invocation at once: its screens, and which criteria lack what they need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harnest_otel.metrics.needs import unmet
from harnest_otel.model import Case, Criterion, Invocation, Reason, Result, Scope, Skip
from harnest_otel.pipeline.plan.profiles import Profile
from harnest_otel.redact import Redactor

MAX_TURNS = 200
NOT_LAST_TURN = Skip(Reason.NOT_LAST_TURN, "The conversation's last turn carries the score.")
TOO_MANY_TURNS = Skip(Reason.TOO_LONG, f"The conversation has more than {MAX_TURNS} turns.")
TURNS_EXPIRED = Skip(Reason.EXPIRED, "The text of its earlier turns is past retention.")


@dataclass(slots=True)
class Triage:
    case: Case
    """Redacted: only screens see raw text."""
    results: list[Result]
    runnable: list[Criterion]
    awaiting_conversation: list[Criterion]


def triage(
    invocation: Invocation,
    profile: Profile,
    redactor: Redactor,
    earlier_turn_keys: Callable[[], Sequence[str]],
    probability: float = 1.0,
) -> Triage:
    golden = profile.goldens.match(invocation, earlier_turn_keys)
    found = Triage(Case(redactor.invocation(invocation), golden and redactor.golden(golden)), [], [], [])
    for name, criterion in profile.criteria.items():
        if screen := profile.screens.get(name):
            found.results.append(
                redactor.result(criterion.conclude(screen.check(invocation, found.case.invocation), probability))
            )
        elif criterion.info.scope is Scope.CONVERSATION and invocation.conversation_id:
            found.awaiting_conversation.append(criterion)
        elif skip := unmet(criterion, found.case):
            found.results.append(criterion.conclude(skip, probability))
        else:
            found.runnable.append(criterion)
    return found

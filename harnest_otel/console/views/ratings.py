"""How well each criterion foresees what users say, and the outside scores that no criterion takes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harnest_otel.console.views.figures import share
from harnest_otel.model import Origin
from harnest_otel.pipeline.live.match_scores import lines_to_take
from harnest_otel.sampling import Estimate, estimate
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues import inbox
from harnest_otel.store.records import agents, ratings
from harnest_otel.store.records.ratings import RatedVerdicts

LATEST_SCORES = 10_000
_MOST_NAMES = 20


@dataclass(slots=True, kw_only=True)
class Foresight:
    """The share that a criterion failed of the turns rated down, and of those rated up.

    A turn that is rated down is always judged, so only shares within each of the two groups are free of bias.
    """

    rating: str
    metric: str
    rated_down: int
    rated_up: int
    foreseen: Estimate | None
    false_alarms: Estimate | None


@dataclass(slots=True, kw_only=True)
class UnknownScoreName:
    """`lines` is the config that would take these scores."""

    name: str
    scores: int
    lines: str


@dataclass(slots=True)
class RatingsReport:
    criteria: list[Foresight]
    unknown_names: list[UnknownScoreName]


def ratings_report(transaction: Transaction) -> RatingsReport:
    current = {(each.criterion.name, each.criterion.version) for each in agents.list_criteria(transaction)}
    counts: dict[tuple[str, str], list[RatedVerdicts]] = defaultdict(list)
    for each in ratings.count_verdicts(transaction, LATEST_SCORES):
        if (each.metric, each.version) in current:
            counts[each.rating, each.metric].append(each)
    found = [_foresight(rating, metric, own) for (rating, metric), own in counts.items()]
    unknown = inbox.unknown_names(transaction, _MOST_NAMES)
    return RatingsReport(
        sorted(found, key=lambda each: (each.rating, -_lead(each), each.metric)),
        [UnknownScoreName(name=name, scores=count, lines=lines_to_take(name)) for name, count in unknown],
    )


def _foresight(rating: str, metric: str, counts: Sequence[RatedVerdicts]) -> Foresight:
    down, foreseen = _failing([each for each in counts if each.rated_down])
    up, false_alarms = _failing([each for each in counts if not each.rated_down])
    return Foresight(
        rating=rating, metric=metric, rated_down=down, rated_up=up, foreseen=foreseen, false_alarms=false_alarms
    )


def _failing(counts: Sequence[RatedVerdicts]) -> tuple[int, Estimate | None]:
    """Returns the number of verdicts and the failing share. The live sample favours risky turns, so it is weighted."""
    live = [each for each in counts if each.origin is Origin.LIVE]
    all_judged = any(each.rated_down and each.origin is Origin.FEEDBACK for each in counts)
    if all_judged or not live:
        whole = sum(each.invocations for each in counts)
        return whole, share(sum(each.invocations for each in counts if each.failed), whole)
    return sum(each.invocations for each in live), estimate(
        w=sum(each.weights for each in live),
        ww=sum(each.squared_weights for each in live),
        wx=sum(each.weights for each in live if each.failed),
        wwx=sum(each.squared_weights for each in live if each.failed),
    )


def _lead(each: Foresight) -> float:
    return (each.foreseen.value if each.foreseen else 0.0) - (each.false_alarms.value if each.false_alarms else 0.0)

"""How well each criterion foresees what users say, and the outside scores that no criterion takes."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from harnest_otel.console.views.figures import share
from harnest_otel.pipeline.live.match_scores import lines_to_take
from harnest_otel.sampling import Estimate
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues import inbox
from harnest_otel.store.records import agents, ratings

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
    counts: dict[tuple[str, str], Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for each in ratings.count_verdicts(transaction, LATEST_SCORES):
        if (each.metric, each.version) in current:
            counts[each.rating, each.metric][each.rated_down, each.failed] += each.invocations
    found = [_foresight(rating, metric, own) for (rating, metric), own in counts.items()]
    unknown = inbox.unknown_names(transaction, _MOST_NAMES)
    return RatingsReport(
        sorted(found, key=lambda each: (each.rating, -_lead(each), each.metric)),
        [UnknownScoreName(name=name, scores=count, lines=lines_to_take(name)) for name, count in unknown],
    )


def _foresight(rating: str, metric: str, counts: Counter[tuple[bool, bool]]) -> Foresight:
    down, up = (counts[rated, True] + counts[rated, False] for rated in (True, False))
    return Foresight(
        rating=rating,
        metric=metric,
        rated_down=down,
        rated_up=up,
        foreseen=share(counts[True, True], down),
        false_alarms=share(counts[False, True], up),
    )


def _lead(each: Foresight) -> float:
    return (each.foreseen.value if each.foreseen else 0.0) - (each.false_alarms.value if each.false_alarms else 0.0)

"""One criterion's way from received to scored, with everything that was lost on it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from harnest_otel.console.views.basics import moment
from harnest_otel.console.views.cures import (
    CURES,
    HELD_BACK,
    LACK_BEHIND,
    NOT_APPLIED,
    WAITING,
    WAITING_FOR_CONVERSATION,
)
from harnest_otel.model import AGGREGATE, Gap, Outcome, Reason
from harnest_otel.model.tally import Counts, Family
from harnest_otel.store.records.browsing import Waiting


class StageName(StrEnum):
    RECEIVED = "received"
    ELIGIBLE = "eligible"
    SAMPLED = "sampled"
    EVALUATED = "evaluated"
    SCORED = "scored"


@dataclass(slots=True, kw_only=True)
class Loss:
    """With no `outcome`, `reason` is one that only the console has, such as `held_back` or `waiting`.

    The oldest of those that are `waiting` was queued at `since`.
    """

    reason: str
    outcome: Outcome | None
    invocations: int
    meaning: str
    cure: str
    since: datetime | None = None


@dataclass(slots=True)
class FunnelStage:
    """How many invocations got this far, and why the rest of the previous stage's did not."""

    name: StageName
    invocations: int
    losses: list[Loss]


_LOST_BEFORE: dict[str, StageName] = {
    Reason.NOT_SAMPLED: StageName.SAMPLED,
    HELD_BACK: StageName.SAMPLED,
    Reason.BUDGET: StageName.EVALUATED,
    Reason.EXPIRED: StageName.EVALUATED,
    Reason.CRITERION_CHANGED: StageName.EVALUATED,
    WAITING: StageName.EVALUATED,
}


def held_back(counts: Counts, metric: str) -> int:
    """The aggregate is sampled only with all of its parts, so it is held back as much as any of them."""
    own = (row for row in counts.of(Family.HELD_BACK) if metric in (row.labels[0], AGGREGATE))
    return round(max((row.values[0] for row in own), default=0))


def funnel(
    metric: str, received: int, counts: Counts, waiting: Iterable[Waiting], gaps: Iterable[Gap]
) -> list[FunnelStage]:
    lost: Counter[tuple[str, Outcome | None]] = Counter()
    scored = 0
    for row in counts.of(Family.EVALUATION):
        name, outcome, reason = row.labels
        if name == metric and reason:
            lost[reason, Outcome(outcome) if outcome else None] += round(row.values[0])
        elif name == metric:
            scored += round(row.values[0])
    lost[HELD_BACK, None] = min(held_back(counts, metric), lost[Reason.NOT_SAMPLED, Outcome.SKIPPED])
    lost[Reason.NOT_SAMPLED, Outcome.SKIPPED] -= lost[HELD_BACK, None]
    queued = [each for each in waiting if each.metric == metric]
    for each in queued:
        lost[WAITING_FOR_CONVERSATION if each.for_conversation else WAITING, None] += each.jobs
    # The queue is read as it is now, and the counts trail it by a moment.
    left = max(received, scored + lost.total())
    lost[NOT_APPLIED, None] = left - scored - lost.total()

    exact: dict[str | None, str] = {gap.lacks: gap.cure for gap in gaps}
    losses: dict[StageName, list[Loss]] = {name: [] for name in StageName}
    for (reason, ending), count in (+lost).most_common():
        meaning, cure = CURES[reason]
        stage = StageName.SCORED if ending is Outcome.ERROR else _LOST_BEFORE.get(reason, StageName.ELIGIBLE)
        cure = exact.get(LACK_BEHIND.get(reason), cure)
        loss = Loss(reason=str(reason), outcome=ending, invocations=count, meaning=meaning, cure=cure)
        if reason == WAITING:
            loss.since = moment(min(each.since for each in queued if not each.for_conversation))
        losses[stage].append(loss)
    stages = []
    for name, own in losses.items():
        left -= sum(loss.invocations for loss in own)
        stages.append(FunnelStage(name, left, own))
    return stages

"""Notices a criterion that should be scoring and is not, since its earlier scores would pass for good news."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from harnest_otel.console.views.basics import moment
from harnest_otel.console.views.cures import CURES, JUDGE_FAILING, WAITING
from harnest_otel.model import Criterion, Outcome, Reason
from harnest_otel.model.calls import CallStatus
from harnest_otel.model.tally import Counts, Family
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring.totals import load as load_totals
from harnest_otel.store.records.browsing import Waiting

_PATIENCE_SECONDS = 120
_BY_DESIGN = ("", Reason.NOT_SAMPLED, Reason.NOT_LAST_TURN)
_LEFT_UNDONE = (Reason.BUDGET, Reason.EXPIRED)
_ANSWERED = (CallStatus.OK, CallStatus.FILTERED)


@dataclass(slots=True, kw_only=True)
class Stall:
    """It has given no score from `since` on, for this `reason`, and `waiting` invocations are in its queue."""

    since: datetime
    reason: str
    meaning: str
    cure: str
    waiting: int


def stalls(
    transaction: Transaction, agent_id: int, criteria: Iterable[Criterion], waiting: Sequence[Waiting], start: float
) -> dict[str, Stall]:
    """Returns them by criterion. Errors that ended before `start` are no longer news."""
    totals = load_totals(transaction, [agent_id]).get(agent_id, Counts())
    return {each.name: found for each in criteria if (found := _of(each, totals, waiting, start, transaction.now))}


def _of(criterion: Criterion, totals: Counts, waiting: Iterable[Waiting], start: float, now: float) -> Stall | None:
    """The agent's totals say when each outcome last came."""
    scores = totals.series.get((Family.ESTIMATE, (criterion.name,)))
    scored_at = scores.updated_at if scores else 0.0
    if now - scored_at < _PATIENCE_SECONDS:
        return None
    queued = [each for each in waiting if each.metric == criterion.name and not each.for_conversation]
    oldest, jobs = min((each.since for each in queued), default=now), sum(each.jobs for each in queued)
    if now - oldest >= _PATIENCE_SECONDS:
        return _stall(max(oldest, scored_at), _why_waiting(criterion, totals), jobs)
    own = (row for row in totals.of(Family.EVALUATION) if row.labels[0] == criterion.name)
    latest = max((row for row in own if row.labels[2] not in _BY_DESIGN), key=lambda row: row.updated_at, default=None)
    if latest and latest.updated_at > max(scored_at, start):
        _, outcome, reason = latest.labels
        if outcome == Outcome.ERROR or reason in _LEFT_UNDONE:
            return _stall(scored_at or latest.born_at, reason, jobs)
    return None


def _why_waiting(criterion: Criterion, totals: Counts) -> str:
    calls = (row for row in totals.of(Family.JUDGE_CALL) if row.labels[0] == criterion.judge_model)
    latest = max(calls, key=lambda row: (row.updated_at, row.labels[1] not in _ANSWERED), default=None)
    return JUDGE_FAILING if latest and latest.labels[1] not in _ANSWERED else WAITING


def _stall(since: float, reason: str, waiting: int) -> Stall:
    meaning, cure = CURES[reason]
    return Stall(since=moment(since), reason=str(reason), meaning=meaning, cure=cure, waiting=waiting)

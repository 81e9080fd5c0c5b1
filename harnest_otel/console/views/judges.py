"""What the judges cost, and which of them take no calls."""

from dataclasses import dataclass
from datetime import datetime

from harnest_otel.console.views.basics import moment
from harnest_otel.model.calls import CallStatus
from harnest_otel.model.tally import Family, Usage
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import totals
from harnest_otel.store.records import browsing

_HOUR, _DAY = 3600, 86400
_RECENT_SECONDS = 120
"""Waiting jobs try their judge several times in this time."""
_OUTAGES = (CallStatus.MODEL_NOT_FOUND, CallStatus.QUOTA_SPENT)


@dataclass(slots=True, kw_only=True)
class JudgeSpending:
    """`usd_per_day` is the rate from `since` on. It leaves out the `unpriced_calls`."""

    since: datetime
    usd_per_day: float
    unpriced_calls: int
    outages: dict[str, CallStatus]
    """By model."""


def judge_spending(transaction: Transaction) -> JudgeSpending | None:
    """Returns None if no judge was called in this hour or the last."""
    now = transaction.now
    start = (int(now) // _HOUR - 1) * _HOUR
    usd, unpriced, statuses = 0.0, 0.0, set[str]()
    for _, _, counts in totals.history(transaction, _HOUR, start):
        statuses.update(row.labels[1] for row in counts.of(Family.JUDGE_CALL))
        for row in counts.of(Family.JUDGE_USAGE):
            usd += row.values[Usage.COST]
            unpriced += row.values[Usage.UNPRICED]
    if not statuses:
        return None
    since = max(start, browsing.first_seen(transaction, None) or start)
    return JudgeSpending(
        since=moment(since),
        usd_per_day=usd * _DAY / max(now - since, 60),
        unpriced_calls=round(unpriced),
        outages=_outages(transaction) if statuses.intersection(_OUTAGES) else {},
    )


def _outages(transaction: Transaction) -> dict[str, CallStatus]:
    last_seen: dict[tuple[str, str], int] = {}
    for at, _, counts in totals.history(transaction, totals.ROLLUP_WIDTHS[0], transaction.now - _RECENT_SECONDS):
        last_seen.update({(row.labels[0], row.labels[1]): at for row in counts.of(Family.JUDGE_CALL)})
    return {
        model: CallStatus(status)
        for (model, status), at in last_seen.items()
        if status in _OUTAGES and at > last_seen.get((model, CallStatus.OK), 0)
    }

"""Failures of critical criteria, and the notification that they keep open for each agent.

A failure is open until a person labels its invocation, under any criterion, or for an hour. Alerts, the console and
any other destination read the state from here, so that they agree.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from harnest_otel.model import Outcome
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import critical_failures, invocations, labels, results

OPEN_SECONDS = 3600


@dataclass(slots=True, frozen=True)
class CriticalFailure:
    invocation_id: int
    metric: str
    agent_id: int
    owner: str
    step: int | None
    """The number of the tool call that went wrong, if a result names one."""


@dataclass(slots=True, frozen=True, kw_only=True)
class CriticalNotification:
    """One hijack may fail several criteria, so an agent has one notification for each owner."""

    agent_id: int
    owner: str
    failures: dict[str, int]
    """The open failures of each criterion."""
    latest_at: float
    trace_id: str
    span_id: str
    step: int | None
    """These three locate the latest open failure."""

    @property
    def path(self) -> str:
        """Where the console shows the latest open failure."""
        return f"/invocations/{self.trace_id}/{self.span_id}#{f'step-{self.step}' if self.step else 'findings'}"


def add(transaction: Transaction, failures: Sequence[CriticalFailure]) -> None:
    rows = [asdict(failure) | {"failed_at": transaction.now} for failure in failures]
    if rows:
        transaction.execute_many(transaction.insert(critical_failures).on_conflict_do_nothing(), rows)


def open_notifications(transaction: Transaction) -> list[CriticalNotification]:
    own = critical_failures.c
    # A late span may have revised the result since it failed.
    still_failed = sa.exists().where(
        results.c.invocation_id == own.invocation_id,
        results.c.metric == own.metric,
        results.c.outcome == Outcome.FAILED,
    )
    labelled = sa.exists().where(labels.c.invocation_id == own.invocation_id)
    is_open = own.failed_at > transaction.now - OPEN_SECONDS, still_failed, ~labelled
    counted = sa.select(own.agent_id, own.owner, own.metric, sa.func.count()).where(*is_open)
    failures: dict[tuple[int, str], dict[str, int]] = defaultdict(dict)
    for agent_id, owner, metric, count in transaction.execute(counted.group_by(own.agent_id, own.owner, own.metric)):
        failures[agent_id, owner][metric] = count
    latest = (
        sa.select(own.failed_at.label("latest_at"), invocations.c.trace_id, invocations.c.span_id, own.step)
        .join(invocations, invocations.c.id == own.invocation_id)
        .where(*is_open)
        .order_by(own.failed_at.desc(), own.invocation_id.desc(), own.step.nulls_last())
        .limit(1)
    )
    return [
        CriticalNotification(agent_id=agent_id, owner=owner, failures=counts, **row)
        for (agent_id, owner), counts in failures.items()
        for row in transaction.execute(latest.where(own.agent_id == agent_id, own.owner == owner)).mappings()
    ]

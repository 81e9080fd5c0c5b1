"""What the budget and drift currently ask of each agent's sampling."""

from collections import Counter
from collections.abc import Mapping

import sqlalchemy as sa

from harnest_otel.store.coordination.spend import Unit
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import CRITERION
from harnest_otel.store.queues.jobs import FREE_QUEUES, IDLE_QUEUE
from harnest_otel.store.schema import invocations, jobs, spend, steering

_RECENT_INVOCATIONS = 2000


def load(transaction: Transaction) -> dict[int, tuple[float, bool]]:
    """The scale and the suspicion, by agent id."""
    return {row.agent_id: (row.scale, row.suspicious) for row in transaction.execute(sa.select(steering))}


def replace(transaction: Transaction, asked: Mapping[int, tuple[float, bool]]) -> None:
    """Agents that are left out are sampled as configured."""
    transaction.lock("steering")
    transaction.execute(sa.delete(steering))
    rows = [{"agent_id": key, "scale": scale, "suspicious": suspicious} for key, (scale, suspicious) in asked.items()]
    transaction.execute_many(sa.insert(steering), rows)


def waiting_calls(transaction: Transaction) -> Counter[int]:
    """By agent id, the paid calls that jobs not yet begun will make."""
    query = (
        sa.select(invocations.c.agent_id, jobs.c.criterion, sa.func.count().label("jobs"))
        .join(invocations, invocations.c.id == jobs.c.invocation_id)
        .where(jobs.c.queue != IDLE_QUEUE, ~jobs.c.queue.startswith(FREE_QUEUES), jobs.c.lease.is_(None))
        .group_by(invocations.c.agent_id, jobs.c.criterion)
    )
    calls: Counter[int] = Counter()
    for row in transaction.execute(query):
        calls[row.agent_id] += row.jobs * max(1, CRITERION.decode(row.criterion).judge_calls)
    return calls


def usd_per_call(transaction: Transaction, budget: str) -> float:
    """Since the start of yesterday. Zero before the first call."""
    since = Unit.USD.period_start(transaction.now) - Unit.USD.period
    query = sa.select(spend.c.unit, sa.func.sum(spend.c.used).label("used")).group_by(spend.c.unit)
    rows = transaction.execute(query.where(spend.c.budget == budget, spend.c.period_start >= since))
    used: dict[str, float] = {row.unit: row.used for row in rows}
    return used.get(Unit.USD, 0.0) / used[Unit.CALLS] if used.get(Unit.CALLS) else 0.0


def recent_traffic(transaction: Transaction) -> dict[int, int]:
    """How many of the latest invocations each agent had."""
    latest = sa.select(invocations.c.agent_id).order_by(invocations.c.id.desc()).limit(_RECENT_INVOCATIONS).subquery()
    query = sa.select(latest.c.agent_id, sa.func.count().label("seen")).group_by(latest.c.agent_id)
    return {row.agent_id: row.seen for row in transaction.execute(query)}

"""Small facts about the traffic and the queues, for the console."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import CRITERION
from harnest_otel.store.queues.jobs import IDLE_QUEUE
from harnest_otel.store.schema import invocations, jobs, traces


class Waiting(NamedTuple):
    metric: str
    for_conversation: bool
    jobs: int
    since: float


def waiting(transaction: Transaction, agent_ids: Collection[int], since: float = 0) -> dict[int, list[Waiting]]:
    """The jobs of each agent's invocations since that time."""
    # A subquery, not a join, so that the short queue is read rather than the agents' long history.
    own = invocations.c.id == jobs.c.invocation_id, invocations.c.at >= since
    agent = sa.select(invocations.c.agent_id).where(*own).scalar_subquery().label("agent_id")
    each = sa.select(agent, jobs.c.criterion, jobs.c.queue, jobs.c.queued_at).subquery().c
    query = sa.select(each.agent_id, each.criterion, each.queue, sa.func.count(), sa.func.min(each.queued_at))
    query = query.where(each.agent_id.in_(agent_ids)).group_by(each.agent_id, each.criterion, each.queue)
    found: dict[int, list[Waiting]] = {agent_id: [] for agent_id in agent_ids}
    for agent_id, criterion, queue, count, oldest in transaction.execute(query):
        found[agent_id].append(Waiting(CRITERION.decode(criterion).name, queue == IDLE_QUEUE, count, oldest))
    return found


def longer_than(
    transaction: Transaction, agent_id: int, seconds: float, since: float, until: float
) -> list[tuple[float, float]]:
    """The end and the duration of each of the agent's invocations that took longer, the shortest first."""
    own = invocations.c
    query = sa.select(own.at, own.duration_seconds).where(own.agent_id == agent_id, own.at >= since, own.at < until)
    rows = transaction.execute(query.where(own.duration_seconds > seconds).order_by(own.duration_seconds))
    return [(at, duration) for at, duration in rows]


def first_seen(transaction: Transaction, agent_id: int | None) -> float | None:
    """The time of the agent's, or anyone's, oldest stored invocation."""
    query = sa.select(sa.func.min(invocations.c.at))
    return transaction.execute(query if agent_id is None else query.where(invocations.c.agent_id == agent_id)).scalar()


def last_seen(transaction: Transaction, agent_id: int | None) -> float | None:
    query = sa.select(sa.func.max(invocations.c.at))
    return transaction.execute(query if agent_id is None else query.where(invocations.c.agent_id == agent_id)).scalar()


def open_traces(transaction: Transaction, up_to: int) -> int:
    """Traces that have arrived and are not yet assembled."""
    window = sa.select(traces.c.due_at).where(traces.c.due_at.is_not(None)).limit(up_to).subquery()
    return int(transaction.execute(sa.select(sa.func.count()).select_from(window)).scalar_one())

"""Small facts about the traffic and the queues, for the console."""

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


def waiting(transaction: Transaction, agent_id: int, since: float) -> list[Waiting]:
    """The jobs of the agent's invocations since that time."""
    # A subquery, not a join, so that the short queue is read rather than the agent's long history.
    theirs = sa.select((invocations.c.agent_id == agent_id) & (invocations.c.at >= since))
    query = sa.select(jobs.c.criterion, jobs.c.queue, sa.func.count()).group_by(jobs.c.criterion, jobs.c.queue)
    query = query.where(theirs.where(invocations.c.id == jobs.c.invocation_id).scalar_subquery())
    return [
        Waiting(CRITERION.decode(criterion).name, queue == IDLE_QUEUE, count)
        for criterion, queue, count in transaction.execute(query)
    ]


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

"""The durable queue of evaluations. A job is one criterion on one invocation, and leaves when its result commits."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from harnest_otel.model import Criterion, Origin
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import CRITERION
from harnest_otel.store.schema import jobs

LEASE_SECONDS = 20.0
FREE_QUEUES = "free "
"""How the name of each begins."""
IDLE_QUEUE = "idle"
"""Where a conversation's jobs wait to learn whether theirs was its last turn."""
_INSERT = sa.insert(jobs)


@dataclass(slots=True, frozen=True)
class Job:
    id: int
    invocation_id: int
    criterion: Criterion
    probability: float
    lease: str
    attempts: int
    """Earlier claims whose worker died."""
    waited_seconds: float
    origin: Origin = Origin.LIVE


def queue_of(criterion: Criterion, pools: Iterable[str]) -> str:
    """Jobs share a queue when they wait for the same things, so that an outage or a slow metric holds up no others."""
    if criterion.info.paid:
        return " ".join((criterion.info.backend, criterion.judge_model or "", *pools))
    return FREE_QUEUES + criterion.name


def row_of(
    invocation_id: int,
    criterion: Criterion,
    queue: str,
    probability: float,
    due_at: float,
    patience: float,
    origin: Origin = Origin.LIVE,
) -> dict[str, Any]:
    return {
        "invocation_id": invocation_id,
        "criterion": _encode(criterion),
        "queue": queue,
        "probability": probability,
        "origin": str(origin),
        "due_at": due_at,
        "queued_at": due_at,
        "expires_at": due_at + patience,
    }


def add(transaction: Transaction, rows: list[dict[str, Any]]) -> None:
    bulk.insert(transaction, _INSERT, rows)


def queues_with_work(transaction: Transaction) -> list[str]:
    """Steps through the index queue by queue, so that a long queue costs no more than a short one."""
    found: list[str] = []
    queue = ""
    while True:
        query = sa.select(jobs.c.queue, jobs.c.due_at).where(jobs.c.queue > queue).order_by(jobs.c.queue, jobs.c.due_at)
        first = transaction.execute(query.limit(1)).first()
        if first is None:
            return found
        queue = first.queue
        if first.due_at <= transaction.now:
            found.append(queue)


def claim(transaction: Transaction, queue: str, most: int) -> list[Job]:
    query = sa.select(jobs).where(jobs.c.queue == queue, jobs.c.expires_at > transaction.now).order_by(jobs.c.due_at)
    return _claim(transaction, query, most)


def any_expired(transaction: Transaction) -> bool:
    query = sa.select(jobs.c.id).where(jobs.c.expires_at <= transaction.now, jobs.c.due_at <= transaction.now)
    return transaction.execute(query.limit(1)).first() is not None


def claim_expired(transaction: Transaction, most: int) -> list[Job]:
    return _claim(transaction, sa.select(jobs).where(jobs.c.expires_at <= transaction.now), most)


def renew(transaction: Transaction, held: Collection[Job]) -> None:
    transaction.execute(sa.update(jobs).where(_still_held(held)).values(due_at=transaction.now + LEASE_SECONDS))


def give_back(transaction: Transaction, held: Collection[Job], delay: float = 0.0) -> None:
    update = sa.update(jobs).values(due_at=transaction.now + delay, lease=None, attempts=jobs.c.attempts - 1)
    transaction.execute(update.where(_still_held(held)))


def promote(transaction: Transaction, sampled: Sequence[tuple[Job, str, float]]) -> None:
    """Moves jobs from the idle queue to their own, each with its probability."""
    mine = (jobs.c.id == sa.bindparam("row")) & (jobs.c.lease == sa.bindparam("held"))
    update = sa.update(jobs).where(mine).values(due_at=transaction.now, lease=sa.null(), attempts=0)
    rows = [{"row": job.id, "held": job.lease, "queue": queue, "probability": chance} for job, queue, chance in sampled]
    transaction.execute_many(update, rows)


def remove(transaction: Transaction, held: Collection[Job]) -> set[int]:
    """The ids of those whose lease still stood. Only their results may be recorded."""
    return set(transaction.execute(sa.delete(jobs).where(_still_held(held)).returning(jobs.c.id)).scalars())


def cancel(transaction: Transaction, invocation_ids: Collection[int]) -> dict[int, dict[str, float]]:
    """Removes these invocations' live jobs, whoever holds them, and returns each one's probability by its criterion."""
    delete = sa.delete(jobs).where(jobs.c.invocation_id.in_(invocation_ids), jobs.c.origin == str(Origin.LIVE))
    found: dict[int, dict[str, float]] = defaultdict(dict)
    for row in transaction.execute(delete.returning(jobs.c.invocation_id, jobs.c.criterion, jobs.c.probability)):
        found[row.invocation_id][_decode(row.criterion).name] = row.probability
    return found


def outstanding(
    transaction: Transaction, invocation_ids: Collection[int], origins: Iterable[Origin] = (Origin.LIVE,)
) -> dict[int, list[Criterion]]:
    query = sa.select(jobs.c.invocation_id, jobs.c.criterion).where(jobs.c.invocation_id.in_(invocation_ids))
    found = defaultdict(list)
    for invocation_id, criterion in transaction.execute(query.where(jobs.c.origin.in_([*map(str, origins)]))):
        found[invocation_id].append(_decode(criterion))
    return found


def backlog(transaction: Transaction) -> tuple[int, float]:
    query = sa.select(sa.func.count(), sa.func.min(jobs.c.queued_at)).where(jobs.c.queued_at <= transaction.now)
    count, oldest = transaction.execute(query).one()
    return count, transaction.now - oldest if count else 0.0


def _claim(transaction: Transaction, query: sa.Select[*tuple[Any, ...]], most: int) -> list[Job]:
    due = query.where(jobs.c.due_at <= transaction.now).limit(most).with_for_update(skip_locked=True)
    lease = uuid4().hex
    rows = transaction.execute(due).all()
    # Jobs that have been in two crashes are taken one at a time, so that the innocent ones get through.
    rows = [row for row in rows if row.attempts < 2] + [row for row in rows if row.attempts >= 2][:1]
    claimed = [
        Job(
            row.id,
            row.invocation_id,
            _decode(row.criterion),
            row.probability,
            lease,
            row.attempts,
            transaction.now - row.queued_at,
            Origin(row.origin),
        )
        for row in rows
    ]
    if claimed:
        terms = {"lease": lease, "due_at": transaction.now + LEASE_SECONDS, "attempts": jobs.c.attempts + 1}
        transaction.execute(sa.update(jobs).where(jobs.c.id.in_([job.id for job in claimed])).values(terms))
    return claimed


def _still_held(held: Collection[Job]) -> sa.ColumnElement[bool]:
    ids: Sequence[int] = [job.id for job in held]
    return jobs.c.id.in_(ids) & sa.tuple_(jobs.c.id, jobs.c.lease).in_([(job.id, job.lease) for job in held])


@lru_cache(maxsize=1024)
def _encode(criterion: Criterion) -> bytes:
    return CRITERION.encode(criterion)


@lru_cache(maxsize=1024)
def _decode(criterion: bytes) -> Criterion:
    return CRITERION.decode(criterion)

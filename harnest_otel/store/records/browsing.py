"""Finds invocations and their results for people to read."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from harnest_otel.model import Criterion, Invocation, Outcome, Reason, Result
from harnest_otel.model.names import tidy
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues.jobs import IDLE_QUEUE
from harnest_otel.store.records.invocations import select_stored
from harnest_otel.store.records.results import result_of
from harnest_otel.store.schema import NOT_OK, NOT_PASSING, invocations, jobs, results, texts, traces

_FEW_RESULTS = 2000
_PREVIEWED_BYTES = 128 * 2**10


class Row(NamedTuple):
    """What is kept of an invocation after its text has gone."""

    id: int
    trace_id: str
    span_id: str
    agent_id: int
    at: float
    started_at: float
    status: str
    duration_seconds: float
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    service: str
    service_version: str | None
    conversation_id: str | None
    user_id: str | None
    models: str
    instructions_hash: str | None


class StoredResult(NamedTuple):
    result: Result
    backfilled: bool
    marked_right: bool | None


class Waiting(NamedTuple):
    metric: str
    for_conversation: bool
    jobs: int


@dataclass(slots=True, frozen=True, kw_only=True)
class Search:
    """`metric`, `outcome` and `reason` must hold of one and the same result."""

    agent_ids: Collection[int] | None = None
    status: str | None = None
    conversation: str | None = None
    trace_id: str | None = None
    metric: str | None = None
    outcome: Outcome | None = None
    reason: Reason | None = None
    before: tuple[float, int] | None = None
    """The time and id of the last row of the previous page."""


_ROWS = sa.select(*(invocations.c[name] for name in Row._fields))


def search(transaction: Transaction, wanted: Search, most: int) -> list[Row]:
    """The newest first."""
    columns, query = invocations.c, _ROWS
    if wanted.agent_ids is not None:
        # With several agents, `+ 0` has the time's index walked, where the agent's would have all their rows sorted.
        agent_id = columns.agent_id + 0 if len(wanted.agent_ids) > 1 else columns.agent_id
        query = query.where(agent_id.in_(wanted.agent_ids))
    if wanted.status:
        query = query.where(columns.status == wanted.status, *([sa.text(NOT_OK)] if wanted.status != "ok" else []))
    if wanted.conversation:
        query = query.where(columns.conversation_id == tidy(wanted.conversation))
    if wanted.trace_id:
        query = query.where(columns.trace_id == wanted.trace_id)
    if wanted.before:
        at, row_id = wanted.before
        query = query.where(columns.at <= at, (columns.at < at) | (columns.id < row_id))
    if wanted.metric or wanted.outcome or wanted.reason:
        query = query.where(_has_result(transaction, wanted))
    return [Row(*row) for row in transaction.execute(query.order_by(columns.at.desc(), columns.id.desc()).limit(most))]


def _has_result(transaction: Transaction, wanted: Search) -> sa.ColumnElement[bool]:
    """Rare results are looked up. Common ones are met soon enough on the way back through time."""
    matching = sa.select(results.c.invocation_id)
    if wanted.metric:
        matching = matching.where(results.c.metric == tidy(wanted.metric))
    if wanted.outcome:
        matching = matching.where(results.c.outcome == str(wanted.outcome))
    if wanted.reason:
        matching = matching.where(results.c.reason == str(wanted.reason))
    indexed = matching
    if wanted.reason or wanted.outcome not in (None, Outcome.PASSED, Outcome.MEASURED):
        indexed = indexed.where(sa.text(NOT_PASSING))
    if wanted.agent_ids is not None:
        indexed = indexed.where(results.c.agent_id.in_(wanted.agent_ids))
    ids = transaction.execute(indexed.limit(_FEW_RESULTS)).scalars().all()
    if len(ids) < _FEW_RESULTS:
        return invocations.c.id.in_(ids)
    return matching.where(results.c.invocation_id == invocations.c.id).exists()


def find(transaction: Transaction, trace_id: str, span_id: str) -> Row | None:
    query = _ROWS.where(invocations.c.trace_id == trace_id, invocations.c.span_id == span_id)
    row = transaction.execute(query).first()
    return Row(*row) if row else None


def neighbours(transaction: Transaction, turn: Row) -> tuple[Row | None, Row | None]:
    """The turns before and after it in its conversation."""
    if turn.conversation_id is None:
        return None, None
    columns = invocations.c
    same = _ROWS.where(columns.conversation_id == turn.conversation_id, columns.service == turn.service).limit(1)
    position = sa.tuple_(columns.started_at, columns.id)
    own = sa.tuple_(sa.literal(turn.started_at, sa.Double), sa.literal(turn.id))
    earlier = transaction.execute(same.where(position < own).order_by(columns.started_at.desc(), columns.id.desc()))
    before = earlier.first()
    after = transaction.execute(same.where(position > own).order_by(columns.started_at, columns.id)).first()
    return Row(*before) if before else None, Row(*after) if after else None


def previews(transaction: Transaction, ids: Collection[int]) -> dict[int, Invocation]:
    """Those whose text is kept and small enough to read for a list."""
    small = sa.func.length(texts.c.body) <= _PREVIEWED_BYTES
    return {each.id: each.case.invocation for each in select_stored(transaction, invocations.c.id.in_(ids), small)}


def results_of(transaction: Transaction, ids: Collection[int]) -> dict[int, list[StoredResult]]:
    query = sa.select(results).where(results.c.invocation_id.in_(ids)).order_by(results.c.metric, results.c.version)
    found = defaultdict(list)
    for row in transaction.execute(query):
        found[row.invocation_id].append(StoredResult(result_of(row), bool(row.backfilled), row.marked_right))
    return found


def waiting(transaction: Transaction, agent_id: int, since: float) -> list[Waiting]:
    """The jobs of the agent's invocations since that time."""
    # A subquery, not a join, so that the short queue is read rather than the agent's long history.
    theirs = sa.select((invocations.c.agent_id == agent_id) & (invocations.c.at >= since))
    query = sa.select(jobs.c.criterion, jobs.c.queue, sa.func.count()).group_by(jobs.c.criterion, jobs.c.queue)
    query = query.where(theirs.where(invocations.c.id == jobs.c.invocation_id).scalar_subquery())
    return [
        Waiting(msgspec.json.decode(criterion, type=Criterion).name, queue == IDLE_QUEUE, count)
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

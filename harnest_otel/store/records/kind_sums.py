"""Sums of failures by kind, and of the traffic that they are a share of. Each is read from an index alone."""

from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from harnest_otel.model.dimensions import MODEL
from harnest_otel.model.names import tidy
from harnest_otel.store.database import Transaction
from harnest_otel.store.records.kinds import UNDONE
from harnest_otel.store.schema import SAMPLED_UPSTREAM, dimensions, failure_kinds, invocations, results

_own = failure_kinds.c
_LOOKED_BACK = 5000


def _stepwise(owner: sa.Column[Any], total: Any, *wanted: Any) -> sa.Select[Any]:
    """Reads one range of the index for each step, which is several times faster than sorting rows into groups."""
    numbers = sa.select(sa.literal_column("0", sa.Integer).label("n")).cte(recursive=True)
    numbers = numbers.union_all(sa.select(numbers.c.n + 1).where(numbers.c.n + 1 < sa.bindparam("steps")))
    at, since, width = owner.table.c.at, sa.bindparam("since", type_=sa.Double), sa.bindparam("width", type_=sa.Double)
    inside = at >= since + numbers.c.n * width, at < since + (numbers.c.n + 1) * width
    summed = sa.select(total).select_from(owner.table).where(owner == sa.bindparam("of"), *wanted, *inside)
    return sa.select(summed.scalar_subquery()).select_from(numbers).order_by(numbers.c.n)


_WEIGHT = sa.func.sum(sa.func.coalesce(_own.weight, 1))
_KIND_COUNTS, _KIND_WEIGHTS = _stepwise(_own.kind, sa.func.count()), _stepwise(_own.kind, _WEIGHT)
_TRAFFIC_SEEN = _stepwise(invocations.c.agent_id, sa.func.count())
_TRAFFIC_UNSEEN = _stepwise(
    invocations.c.agent_id, sa.func.sum(1 / invocations.c.probability - 1), sa.text(SAMPLED_UPSTREAM)
)


class TimeRange(NamedTuple):
    since: float
    until: float


class KindSum(NamedTuple):
    kind: str
    agent_id: int
    invocations: int
    weight: float | None
    """How many of all invocations those stand for. It is None when none was sampled with a known probability."""
    cost_usd: float | None
    first_seen: float
    last_seen: float


class ReleaseCount(NamedTuple):
    release: str
    """It is empty for traffic that names none."""
    invocations: int
    first_seen: float


class Occurrence(NamedTuple):
    trace_id: str
    span_id: str
    conversation_id: str | None
    metric: str
    outline: str
    title: str | None
    dimensions: dict[str, str]


def commonest(transaction: Transaction, agent_ids: Collection[int], during: TimeRange, most: int) -> list[KindSum]:
    query = _sums(during).where(_own.kind != UNDONE, _own.agent_id.in_(agent_ids))
    return [KindSum(*row) for row in transaction.execute(query.order_by(_WEIGHT.desc(), _own.kind).limit(most))]


def sums_of(transaction: Transaction, kinds: Collection[str], during: TimeRange) -> list[KindSum]:
    return [KindSum(*row) for row in transaction.execute(_sums(during).where(_own.kind.in_(kinds)))]


def _sums(during: TimeRange) -> sa.Select[*tuple[Any, ...]]:
    sums = sa.func.count(), sa.func.sum(_own.weight), sa.func.sum(_own.cost_usd)
    query = sa.select(_own.kind, sa.func.max(_own.agent_id), *sums, sa.func.min(_own.at), sa.func.max(_own.at))
    return query.where(*_within(_own.at, during)).group_by(_own.kind)


def undone(transaction: Transaction, during: TimeRange) -> dict[tuple[int, str], float]:
    """The weight of the traffic that each agent's criteria sampled and then could not evaluate."""
    query = sa.select(_own.agent_id, _own.metric, sa.func.sum(_own.weight)).group_by(_own.agent_id, _own.metric)
    rows = transaction.execute(query.where(_own.kind == UNDONE, *_within(_own.at, during)))
    return {(agent_id, metric): weight for agent_id, metric, weight in rows}


def releases_of_kind(transaction: Transaction, kind: str, during: TimeRange) -> list[ReleaseCount]:
    query = sa.select(_own.release, sa.func.count(), sa.func.min(_own.at)).group_by(_own.release)
    return [
        ReleaseCount(*row) for row in transaction.execute(query.where(_own.kind == kind, *_within(_own.at, during)))
    ]


def releases_of_agent(transaction: Transaction, agent_id: int) -> list[ReleaseCount]:
    """Returns them in the order in which they began."""
    release = invocations.c.service_version
    query = sa.select(release, sa.func.count(), sa.func.min(invocations.c.at)).group_by(release)
    rows = transaction.execute(query.where(invocations.c.agent_id == agent_id))
    return sorted((ReleaseCount(name or "", *rest) for name, *rest in rows), key=lambda each: each.first_seen)


def steps_of_kind(transaction: Transaction, kind: str, during: TimeRange, steps: int, *, weighted: bool) -> list[float]:
    return _by_step(transaction, _KIND_WEIGHTS if weighted else _KIND_COUNTS, kind, during, steps)


def steps_of_traffic(
    transaction: Transaction, agent_id: int, during: TimeRange, steps: int, *, weighted: bool
) -> list[float]:
    seen = _by_step(transaction, _TRAFFIC_SEEN, agent_id, during, steps)
    unseen = _by_step(transaction, _TRAFFIC_UNSEEN, agent_id, during, steps) if weighted else [0.0] * steps
    return list(map(sum, zip(seen, unseen, strict=True)))


def _by_step(transaction: Transaction, query: sa.Select[Any], of: object, during: TimeRange, steps: int) -> list[float]:
    values = {"of": of, "steps": steps, "since": float(during.since), "width": (during.until - during.since) / steps}
    return [total or 0 for total in transaction.execute(query, values).scalars()]


def latest_occurrences(transaction: Transaction, kind: str, during: TimeRange, most: int) -> list[Occurrence]:
    columns = invocations.c
    query = sa.select(columns.id, columns.model, columns.trace_id, columns.span_id, columns.conversation_id)
    query = query.add_columns(_own.metric, _own.outline, _own.title).join(
        failure_kinds, _own.invocation_id == columns.id
    )
    rows = transaction.execute(
        query.where(_own.kind == kind, *_within(_own.at, during)).order_by(_own.at.desc()).limit(most)
    )
    found = {row_id: Occurrence._make([*rest, {MODEL: model} if model else {}]) for row_id, model, *rest in rows}
    for row_id, name, value in transaction.execute(sa.select(dimensions).where(dimensions.c.invocation_id.in_(found))):
        found[row_id].dimensions[name] = value
    return list(found.values())


def was_scored_before(transaction: Transaction, agent_id: int, metric: str, at: float) -> bool:
    """Whether the criterion already ran on the agent's invocations shortly before that time."""
    earlier = sa.select(invocations.c.id).where(invocations.c.agent_id == agent_id, invocations.c.at < at)
    latest = earlier.order_by(invocations.c.at.desc()).limit(_LOOKED_BACK).subquery()
    scored = sa.exists().where(results.c.invocation_id == latest.c.id, results.c.metric == tidy(metric))
    return transaction.execute(sa.select(latest.c.id).where(scored).limit(1)).first() is not None


def _within(at: sa.Column[float], during: TimeRange) -> tuple[sa.ColumnElement[bool], ...]:
    return at >= during.since, at < during.until

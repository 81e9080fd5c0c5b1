"""Which stored invocations to read, and the SQL that says so."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.model import Outcome, Reason
from harnest_otel.model.names import tidy
from harnest_otel.model.record import Selection
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import agents
from harnest_otel.store.records.failures import Failures, went_wrong
from harnest_otel.store.records.invocations import DIMENSION_COLUMNS
from harnest_otel.store.schema import (
    NOT_OK,
    NOT_PASSING,
    criterion_versions,
    dimensions,
    failure_kinds,
    invocations,
    joined_traces,
    labels,
    results,
    texts,
)

Condition = sa.ColumnElement[bool]
_FEW_RESULTS = 2000
_CIRCLE, _GOLDEN_STEP = 2**31, 1327217885


class IdRange(NamedTuple):
    after: int
    last: int


@dataclass(slots=True, frozen=True, kw_only=True)
class Search:
    """All that is set must hold. `metric` and the four after it must hold of one and the same result."""

    agent_ids: Collection[int] | None = None
    since: float | None = None
    until: float | None = None
    ids: IdRange | None = None
    status: str | None = None
    conversation: str | None = None
    user: str | None = None
    trace_ids: Collection[str] = ()
    span_id: str | None = None
    dimensions: Mapping[str, str] = field(default_factory=dict)
    metric: str | None = None
    version: str | None = None
    """If it is unset, a result of a version that has since been replaced is not found."""
    outcome: Outcome | None = None
    reason: Reason | None = None
    marked_right: bool | None = None
    """A person's label agrees, or disagrees, with its verdict."""
    with_results_of: Collection[str] = ()
    """It has a result of any of these criteria."""
    share: float = 1.0
    """Only this even part of them. A smaller part lies inside a larger one, and the same search finds the same."""
    labelled: bool = False
    failures: Failures | None = None
    kind: str | None = None
    """The id of a kind of failure."""


def search_for(transaction: Transaction, selection: Selection) -> Search:
    chosen = [agent.id for agent in agents.list_agents(transaction) if selection.has_agent(*agent.name)]
    return Search(agent_ids=chosen, since=selection.since, until=selection.until)


def ids_with_text(transaction: Transaction) -> IdRange:
    """The stretch in which all text is kept. Earlier text was pinned for being bad, so it is no fair sample."""
    newest = sa.select(invocations.c.id).order_by(invocations.c.id.desc()).limit(1)
    expired = newest.where(~sa.exists().where(texts.c.invocation_id == invocations.c.id))
    return IdRange(transaction.execute(expired).scalar() or 0, transaction.execute(newest).scalar() or 0)


def has_dimension(transaction: Transaction, name: str) -> bool:
    """Whether it is built in, or any stored invocation has it."""
    stored = sa.exists().where(dimensions.c.name == tidy(name))
    return name in DIMENSION_COLUMNS or bool(transaction.execute(sa.select(stored)).scalar())


def conditions(transaction: Transaction, search: Search) -> list[Condition]:
    """They are conditions on the table of invocations."""
    found = [*_of_place(search), *_of_facts(search)]
    if search.metric or search.version or search.outcome or search.reason or search.marked_right is not None:
        found.append(_has_result(transaction, search))
    if search.with_results_of:
        found.append(
            sa.exists().where(results.c.invocation_id == invocations.c.id, results.c.metric.in_(search.with_results_of))
        )
    if search.kind:
        found.append(_has_kind(transaction, search.kind))
    if search.labelled:
        found.append(invocations.c.id.in_(sa.select(labels.c.invocation_id)))
    if search.failures:
        found.append(went_wrong(search.failures))
    return found


def _of_place(search: Search) -> Iterator[Condition]:
    columns = invocations.c
    if search.agent_ids is not None:
        # With several agents, `+ 0` has the time's index walked, where the agent's would have all their rows sorted.
        yield (columns.agent_id + 0 if len(search.agent_ids) > 1 else columns.agent_id).in_(search.agent_ids)
    if search.since is not None:
        yield columns.at >= search.since
    if search.until is not None:
        yield columns.at < search.until
    if search.share < 1:
        # Multiples of the golden ratio spread evenly, so no rhythm in the traffic falls in step with the sample.
        yield columns.id % _CIRCLE * _GOLDEN_STEP % _CIRCLE < round(search.share * _CIRCLE)
    if search.ids:
        yield (columns.id + 0).between(search.ids.after + 1, search.ids.last)
    if search.trace_ids:
        joined = sa.select(joined_traces.c.invocation_id).where(joined_traces.c.trace_id.in_(search.trace_ids))
        first = invocations.alias()
        yield columns.id.in_(joined.union(sa.select(first.c.id).where(first.c.trace_id.in_(search.trace_ids))))
    if search.span_id:
        yield columns.span_id == search.span_id


def _of_facts(search: Search) -> Iterator[Condition]:
    if search.status:
        yield invocations.c.status == search.status
        if search.status != "ok":
            # With the type Boolean, SQLite would be sent `... = 1`, and would not use the index.
            yield sa.literal_column(NOT_OK)
    if search.conversation:
        yield invocations.c.conversation_id == tidy(search.conversation)
    if search.user:
        yield invocations.c.user_id == tidy(search.user)
    for name, value in search.dimensions.items():
        if name in DIMENSION_COLUMNS:
            yield DIMENSION_COLUMNS[name] == tidy(value)
        else:
            same = dimensions.c.name == tidy(name), dimensions.c.value == tidy(value)
            yield (
                sa.exists().where(dimensions.c.invocation_id == invocations.c.id, *same)
                if search.share < 1
                else invocations.c.id.in_(sa.select(dimensions.c.invocation_id).where(*same))
            )


def _has_kind(transaction: Transaction, kind: str) -> Condition:
    matching = sa.select(failure_kinds.c.invocation_id).where(failure_kinds.c.kind == kind)
    ids = transaction.execute(matching.limit(_FEW_RESULTS)).scalars().all()
    if len(ids) < _FEW_RESULTS:
        return invocations.c.id.in_(ids)
    # Joining the text to nothing keeps SQLite on the invocation's few rows, and off the kind's many.
    return sa.exists().where(failure_kinds.c.invocation_id == invocations.c.id, failure_kinds.c.kind + "" == kind)


def _has_result(transaction: Transaction, search: Search) -> Condition:
    """Rare results are looked up. Common ones are met soon enough on the way back through time."""
    version = results.c.version == tidy(search.version) if search.version else _is_in_force(transaction, search)
    matching = sa.select(results.c.invocation_id)
    if search.metric:
        # Testing the id spares a scan of all results the look-up of each one's name.
        versions = sa.select(criterion_versions.c.id).where(criterion_versions.c.metric == tidy(search.metric))
        if not (criterion_ids := transaction.execute(versions).scalars().all()):
            return sa.false()
        matching = matching.where(results.c.criterion_id.in_(criterion_ids))
    if search.outcome:
        matching = matching.where(results.c.outcome == str(search.outcome))
    if search.reason:
        matching = matching.where(results.c.reason == str(search.reason))
    # The version comes last, since it is the dearest to test and SQLite keeps the order.
    matching = matching.where(version)
    if search.marked_right is not None:
        agreeing = sa.case((labels.c.good == search.marked_right, str(Outcome.PASSED)), else_=str(Outcome.FAILED))
        own = labels.c.invocation_id == results.c.invocation_id, labels.c.metric == results.c.metric
        labelled = results.c.invocation_id.in_(sa.select(labels.c.invocation_id))
        return invocations.c.id.in_(matching.where(labelled, sa.exists().where(*own, results.c.outcome == agreeing)))
    indexed = matching
    if search.reason or search.outcome not in (None, Outcome.PASSED, Outcome.MEASURED):
        indexed = indexed.where(sa.text(NOT_PASSING))
    if search.agent_ids is not None:
        indexed = indexed.where(results.c.agent_id.in_(search.agent_ids))
    ids = transaction.execute(indexed.limit(_FEW_RESULTS)).scalars().all()
    if len(ids) < _FEW_RESULTS:
        return invocations.c.id.in_(ids)
    return matching.where(results.c.invocation_id == invocations.c.id).exists()


def _is_in_force(transaction: Transaction, search: Search) -> Condition:
    """A criterion that an agent does not have now, as after a backfill, has no version that replaced the others."""
    agents_with: dict[tuple[str, frozenset[str]], list[int]] = {}
    for agent_id, criteria in agents.versions_in_force(transaction).items():
        for name, versions in criteria.items():
            if search.metric in (None, "", name) and (search.agent_ids is None or agent_id in search.agent_ids):
                agents_with.setdefault((name, frozenset(versions)), []).append(agent_id)
    replaced = (
        (results.c.metric == name) & results.c.version.not_in(versions) & results.c.agent_id.in_(ids)
        for (name, versions), ids in agents_with.items()
    )
    return ~sa.or_(sa.false(), *replaced)

"""The invocations that a backfill reads, and the results that it adds."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.model import Result
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import invocations as invocation_store
from harnest_otel.store.records.invocations import StoredInvocation, select_stored
from harnest_otel.store.records.results import row_of
from harnest_otel.store.records.traffic import Traffic
from harnest_otel.store.schema import invocations, results, texts

_PAGE = 128


class Ids(NamedTuple):
    after: int
    last: int


def ids_with_text(transaction: Transaction) -> Ids:
    """The stretch in which all text is kept. Earlier text was pinned for being bad, so it is no fair sample."""
    newest = sa.select(invocations.c.id).order_by(invocations.c.id.desc()).limit(1)
    expired = newest.where(~sa.exists().where(texts.c.invocation_id == invocations.c.id))
    return Ids(transaction.execute(expired).scalar() or 0, transaction.execute(newest).scalar() or 0)


def page(transaction: Transaction, traffic: Traffic, agent_ids: list[int], ids: Ids) -> list[StoredInvocation]:
    within = invocations.c.id > ids.after, invocations.c.id <= ids.last
    return select_stored(transaction, *within, *traffic.conditions(agent_ids), limit=_PAGE)


def save(transaction: Transaction, new: Sequence[tuple[StoredInvocation, Result]]) -> None:
    """Replaces a skip or an error, never a score. What was purged or expired meanwhile gets no result."""
    ids = {stored.id for stored, _ in new}
    invocation_store.lock(transaction, ids)
    with_text = sa.select(texts.c.invocation_id).where(texts.c.invocation_id.in_(ids))
    kept = set(transaction.execute(with_text.with_for_update()).scalars())
    rows = [row_of(each.id, each.agent_id, result) | {"backfilled": True} for each, result in new if each.id in kept]
    if rows:
        insert = transaction.insert(results)
        changes = {name: insert.excluded[name] for name in rows[0] if not results.c[name].primary_key}
        upsert = insert.on_conflict_do_update(
            index_elements=list(results.primary_key), set_=changes, where=results.c.score.is_(None)
        )
        transaction.execute(upsert, rows)


def reweigh(transaction: Transaction, changed: Sequence[tuple[StoredInvocation, Result]]) -> None:
    """Stores the probability of each result, and nothing else of it."""
    update = sa.update(results).where(
        results.c.invocation_id == sa.bindparam("of"),
        results.c.metric == sa.bindparam("name"),
        results.c.version == sa.bindparam("edition"),
    )
    transaction.execute_many(
        update.values(probability=sa.bindparam("chance")),
        [
            {"of": stored.id, "name": result.metric, "edition": result.version, "chance": result.probability}
            for stored, result in changed
        ],
    )

"""Results, keyed by invocation, criterion and the criterion's version."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from harnest_otel.model import Origin, Outcome, Reason, Result, Verdict
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.records import invocations
from harnest_otel.store.schema import failure_kinds, results, texts

_EVIDENCE = Format(tuple[str | None, tuple[Verdict, ...]], "results.evidence")
# Calling an enum takes several times as long as a look-up.
_OUTCOMES = {str(each): each for each in Outcome}
_REASONS = {str(each): each for each in Reason}
_ORIGINS = {str(each): each for each in Origin}
_READ = [
    results.c[name]
    for name in (
        "invocation_id",
        "metric",
        "version",
        "outcome",
        "reason",
        "score",
        "threshold",
        "probability",
        "origin",
        "backfill_probability",
    )
]


def row_of(invocation_id: int, agent_id: int, result: Result) -> dict[str, Any]:
    has_text = result.explanation or result.verdicts
    return {
        "invocation_id": invocation_id,
        "metric": result.metric,
        "version": result.version,
        "agent_id": agent_id,
        "outcome": str(result.outcome),
        "reason": result.reason and str(result.reason),
        "score": result.score,
        "threshold": result.threshold,
        "probability": result.probability,
        "origin": str(result.origin),
        "evidence": _EVIDENCE.encode((result.explanation, result.verdicts)) if has_text else None,
    }


def add(transaction: Transaction, rows: list[dict[str, Any]]) -> None:
    # A backfill may have scored the invocation while its live job was waiting.
    bulk.insert(transaction, bulk.insert_unless_present(results, transaction.postgres), rows)


def replace_unscored(transaction: Transaction, rows: Sequence[dict[str, Any]]) -> None:
    """Each replaces a skip or an error, never a score. What was purged or expired meanwhile gets no result."""
    if not (ids := {row["invocation_id"] for row in rows}):
        return
    invocations.lock(transaction, ids)
    with_text = sa.select(texts.c.invocation_id).where(texts.c.invocation_id.in_(ids))
    kept = set(transaction.execute(with_text.with_for_update()).scalars())
    insert = transaction.insert(results)
    changes = {name: insert.excluded[name] for name in rows[0] if not results.c[name].primary_key}
    upsert = insert.on_conflict_do_update(
        index_elements=list(results.primary_key), set_=changes, where=results.c.score.is_(None)
    )
    transaction.execute_many(upsert, [row for row in rows if row["invocation_id"] in kept])


def replace_outside(transaction: Transaction, rows: Sequence[dict[str, Any]]) -> None:
    """Each replaces its criterion's outside score, also one that was stored under an earlier threshold."""
    for table in (results, failure_kinds):
        own = (table.c.invocation_id == sa.bindparam("of")) & (table.c.metric == sa.bindparam("name"))
        delete = sa.delete(table).where(own, table.c.origin == str(Origin.EXTERNAL))
        transaction.execute_many(delete, [{"of": row["invocation_id"], "name": row["metric"]} for row in rows])
    transaction.upsert(results, rows)


def reweigh(transaction: Transaction, changed: Sequence[tuple[int, Result]]) -> None:
    """Stores the backfill's probability of each result, given with its invocation's id, and nothing else of it."""
    update = sa.update(results).where(
        results.c.invocation_id == sa.bindparam("of"),
        results.c.metric == sa.bindparam("name"),
        results.c.version == sa.bindparam("edition"),
    )
    transaction.execute_many(
        update.values(backfill_probability=sa.bindparam("chance")),
        [
            {"of": of, "name": each.metric, "edition": each.version, "chance": each.backfill_probability}
            for of, each in changed
        ],
    )


def load_all(
    transaction: Transaction, invocation_ids: Collection[int], *, evidence: bool = True, metrics: Collection[str] = ()
) -> dict[int, list[Result]]:
    query = sa.select(*_READ, results.c.evidence if evidence else sa.null()).where(
        results.c.invocation_id.in_(invocation_ids)
    )
    if metrics:
        query = query.where(results.c.metric.in_(metrics))
    found = defaultdict(list)
    rows = transaction.execute(query.order_by(*results.primary_key)).all()
    for (
        row_id,
        metric,
        version,
        outcome,
        reason,
        score,
        threshold,
        probability,
        origin,
        backfill_probability,
        packed,
    ) in rows:
        explanation, verdicts = _EVIDENCE.decode(packed) if packed else (None, ())
        found[row_id].append(
            Result(
                metric=metric,
                outcome=_OUTCOMES[outcome],
                score=score,
                threshold=threshold,
                reason=_REASONS.get(reason),
                explanation=explanation,
                verdicts=verdicts,
                version=version,
                probability=probability,
                origin=_ORIGINS[origin],
                backfill_probability=backfill_probability,
            )
        )
    return found


def load_live(transaction: Transaction, invocation_ids: Collection[int]) -> dict[int, list[Result]]:
    found = load_all(transaction, invocation_ids)
    return {row_id: [each for each in found[row_id] if each.origin is Origin.LIVE] for row_id in invocation_ids}

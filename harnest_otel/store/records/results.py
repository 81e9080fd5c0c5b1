"""Results, keyed by invocation, criterion and the criterion's version."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from harnest_otel.model import Origin, Outcome, Reason, Result, Verdict
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.records import invocations
from harnest_otel.store.schema import criterion_versions, failure_kinds, result_rows, results, texts
from harnest_otel.store.schema import evidence as evidence_table

_EVIDENCE = Format(tuple[str | None, tuple[Verdict, ...]], "evidence.body")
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
_REPLACED = "agent_id", "outcome", "reason", "score", "threshold", "probability", "origin"
_KEY = result_rows.c.invocation_id, result_rows.c.criterion_id
_NAMED = sa.select(criterion_versions).where(criterion_versions.c.metric.in_(sa.bindparam("names", expanding=True)))
_INSERT_EVIDENCE = sa.insert(evidence_table)
_DELETE_EVIDENCE = sa.delete(evidence_table).where(
    evidence_table.c.invocation_id == sa.bindparam("of"), evidence_table.c.criterion_id == sa.bindparam("criterion")
)
_OWN_EVIDENCE = sa.select(evidence_table.c.body).where(
    evidence_table.c.invocation_id == results.c.invocation_id, evidence_table.c.criterion_id == results.c.criterion_id
)

_Key = tuple[int, int]


class Row(NamedTuple):
    invocation_id: int
    agent_id: int
    result: Result


def add(transaction: Transaction, rows: Sequence[Row]) -> None:
    # A backfill may have scored the invocation while its live job was waiting.
    insert = bulk.insert_unless_present(result_rows, transaction.postgres, "invocation_id", "criterion_id")
    _add_evidence(transaction, _write(transaction, insert, rows))


def replace_unscored(transaction: Transaction, rows: Sequence[Row]) -> None:
    """Each replaces a skip or an error, never a score. What was purged or expired meanwhile gets no result."""
    if not (ids := {row.invocation_id for row in rows}):
        return
    invocations.lock(transaction, ids)
    with_text = sa.select(texts.c.invocation_id).where(texts.c.invocation_id.in_(ids))
    kept = set(transaction.execute(with_text.with_for_update()).scalars())
    _replace(transaction, [row for row in rows if row.invocation_id in kept], scores_too=False)


def replace_outside(transaction: Transaction, rows: Sequence[Row]) -> None:
    """Each replaces its criterion's outside score, also one that was stored under an earlier threshold."""
    by_metric = defaultdict(list)
    for row in rows:
        by_metric[row.result.metric].append(row.invocation_id)
    for metric, ids in by_metric.items():
        versions = sa.select(criterion_versions.c.id).where(criterion_versions.c.metric == metric)
        _delete(transaction, ids, [Origin.EXTERNAL], result_rows.c.criterion_id.in_(versions))
        kinds = sa.delete(failure_kinds).where(failure_kinds.c.invocation_id.in_(ids), failure_kinds.c.metric == metric)
        transaction.execute(kinds.where(failure_kinds.c.origin == str(Origin.EXTERNAL)))
    _replace(transaction, rows, scores_too=True)


def revise(transaction: Transaction, invocation_id: int, outdated: Collection[Origin], agent_id: int) -> None:
    """Deletes the invocation's results of these origins, and gives the others its new agent."""
    _delete(transaction, [invocation_id], outdated)
    own = result_rows.c.invocation_id == invocation_id
    transaction.execute(sa.update(result_rows).where(own).values(agent_id=agent_id))


def reweigh(transaction: Transaction, changed: Sequence[tuple[int, Result]]) -> None:
    """Stores the backfill's probability of each result, given with its invocation's id, and nothing else of it."""
    ids = _criterion_ids(transaction, {(each.metric, each.version) for _, each in changed})
    update = sa.update(result_rows).where(
        result_rows.c.invocation_id == sa.bindparam("of"), result_rows.c.criterion_id == sa.bindparam("criterion")
    )
    transaction.execute_many(
        update.values(backfill_probability=sa.bindparam("chance")),
        [
            {"of": of, "criterion": ids[each.metric, each.version], "chance": each.backfill_probability}
            for of, each in changed
        ],
    )


def load_all(
    transaction: Transaction, invocation_ids: Collection[int], *, evidence: bool = True, metrics: Collection[str] = ()
) -> dict[int, list[Result]]:
    query = sa.select(*_READ, _OWN_EVIDENCE.scalar_subquery() if evidence else sa.null()).where(
        results.c.invocation_id.in_(invocation_ids)
    )
    if metrics:
        query = query.where(results.c.metric.in_(metrics))
    found = defaultdict(list)
    rows = transaction.execute(query.order_by(results.c.invocation_id, results.c.metric, results.c.version)).all()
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


def _criterion_ids(transaction: Transaction, wanted: set[tuple[str, str]]) -> dict[tuple[str, str], int]:
    """Takes names with their versions, and gives an id to each that has none."""

    def known() -> dict[tuple[str, str], int]:
        rows = transaction.execute(_NAMED, {"names": list({metric for metric, _ in wanted})})
        return {(metric, version): row_id for row_id, metric, version in rows}

    ids = known() if wanted else {}
    # Writers that lock rows in one order cannot deadlock.
    new = [{"metric": metric, "version": version} for metric, version in sorted(wanted - ids.keys())]
    bulk.insert(transaction, bulk.insert_unless_present(criterion_versions, transaction.postgres), new)
    return known() if new else ids


def _write(transaction: Transaction, insert: sa.Insert, rows: Sequence[Row]) -> dict[_Key, Result]:
    """Returns the results whose keys the statement returned."""
    ids = _criterion_ids(transaction, {(result.metric, result.version) for _, _, result in rows})
    by_key, values = {}, []
    for invocation_id, agent_id, result in rows:
        if (key := (invocation_id, ids[result.metric, result.version])) not in by_key:
            by_key[key] = result
            values.append(
                {
                    "invocation_id": invocation_id,
                    "criterion_id": key[1],
                    "agent_id": agent_id,
                    "outcome": str(result.outcome),
                    "reason": result.reason and str(result.reason),
                    "score": result.score,
                    "threshold": result.threshold,
                    "probability": result.probability,
                    "origin": str(result.origin),
                }
            )
    return {(of, criterion): by_key[of, criterion] for of, criterion in bulk.insert(transaction, insert, values)}


def _add_evidence(transaction: Transaction, written: Mapping[_Key, Result]) -> None:
    rows = [
        {"invocation_id": of, "criterion_id": criterion, "body": _EVIDENCE.encode((each.explanation, each.verdicts))}
        for (of, criterion), each in written.items()
        if each.explanation or each.verdicts
    ]
    bulk.insert(transaction, _INSERT_EVIDENCE, rows)


def _replace(transaction: Transaction, rows: Sequence[Row], *, scores_too: bool) -> None:
    # Of two with one key, the later stands.
    written = _write(transaction, _upsert(transaction.postgres, scores_too), rows[::-1])
    _delete_evidence(transaction, written)
    _add_evidence(transaction, written)


@cache
def _upsert(postgres: bool, scores_too: bool) -> sa.Insert:
    insert: postgresql.Insert | sqlite.Insert = (postgresql if postgres else sqlite).insert(result_rows)
    changes = {name: insert.excluded[name] for name in _REPLACED}
    unscored = None if scores_too else result_rows.c.score.is_(None)
    return insert.on_conflict_do_update(index_elements=_KEY, set_=changes, where=unscored).returning(*_KEY)


def _delete(
    transaction: Transaction, ids: Collection[int], origins: Collection[Origin], *conditions: sa.ColumnElement[bool]
) -> None:
    own = result_rows.c.invocation_id.in_(ids), result_rows.c.origin.in_(map(str, origins))
    deleted = transaction.execute(sa.delete(result_rows).where(*own, *conditions).returning(*_KEY))
    _delete_evidence(transaction, [(of, criterion) for of, criterion in deleted])


def _delete_evidence(transaction: Transaction, keys: Iterable[_Key]) -> None:
    transaction.execute_many(_DELETE_EVIDENCE, [{"of": of, "criterion": criterion} for of, criterion in keys])

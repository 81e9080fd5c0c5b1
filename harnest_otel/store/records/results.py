"""Results, keyed by invocation, criterion and the criterion's version."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import msgspec
import sqlalchemy as sa

from harnest_otel.model import Outcome, Reason, Result, Verdict
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import results

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(tuple[str | None, tuple[Verdict, ...]]).decode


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
        "evidence": _encode((result.explanation, result.verdicts)) if has_text else None,
    }


def add(transaction: Transaction, rows: list[dict[str, Any]]) -> None:
    # A backfill may have scored the invocation while its live job was waiting.
    bulk.insert(transaction, bulk.insert_unless_present(results, transaction.postgres), rows)


def load_live(transaction: Transaction, invocation_ids: Collection[int]) -> dict[int, list[Result]]:
    query = sa.select(results).where(results.c.invocation_id.in_(invocation_ids), results.c.backfilled.is_(None))
    found = defaultdict(list)
    for row in transaction.execute(query.order_by(results.c.invocation_id, results.c.metric)):
        found[row.invocation_id].append(result_of(row))
    return found


def result_of(row: sa.Row[*tuple[Any, ...]]) -> Result:
    explanation, verdicts = _decode(row.evidence) if row.evidence else (None, ())
    return Result(
        metric=row.metric,
        outcome=Outcome(row.outcome),
        score=row.score,
        threshold=row.threshold,
        reason=Reason(row.reason) if row.reason else None,
        explanation=explanation,
        verdicts=verdicts,
        version=row.version,
        probability=row.probability,
    )

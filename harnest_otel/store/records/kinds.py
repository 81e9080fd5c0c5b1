"""Notes the kinds of each failure as it is recorded, so that they can be summed in SQL and outlive the text."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from harnest_otel.model import Origin, Outcome, Reason, Result
from harnest_otel.model.dimensions import RELEASE
from harnest_otel.model.failure_kinds import FailureKind, kind_of_failed_run, kinds_of_failed_result
from harnest_otel.model.record import Record
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import failure_kinds, texts

UNDONE = ""
"""The kind of a result that is missing through no fault of the agent's. Shares leave such traffic out."""
UNDONE_REASONS = (Reason.BUDGET, Reason.EXPIRED, Reason.CRITERION_CHANGED)

Row = dict[str, Any]


def rows_of(record: Record, results: Sequence[Result], *, with_run: bool = False) -> Iterator[Row]:
    """Takes a record with its ids. `with_run` also notes it if the run itself failed."""
    invocation = record.case and record.case.invocation
    if with_run and record.status == "failed":
        kind = kind_of_failed_run((invocation and invocation.error) or "")
        yield row_of(record, kind, Origin.LIVE, 1 / record.probability)
    for result in results:
        if result.outcome is Outcome.FAILED:
            for kind in kinds_of_failed_result(
                result.metric, result.verdicts, invocation.tool_calls if invocation else ()
            ):
                yield row_of(record, kind, result.origin, result.weight)
        elif (result.outcome is Outcome.ERROR or result.reason in UNDONE_REASONS) and result.weight:
            yield row_of(record, FailureKind(result.metric, ""), result.origin, result.weight) | {"kind": UNDONE}


def row_of(record: Record, kind: FailureKind, origin: Origin, weight: float | None) -> Row:
    return {
        "invocation_id": record.id,
        "metric": kind.metric,
        "kind": kind.id_for(record.service, record.environment, record.agent),
        "origin": str(origin),
        "agent_id": record.agent_id,
        "at": record.at,
        "weight": weight,
        "cost_usd": record.cost_usd,
        "release": record.dimensions.get(RELEASE, ""),
        "outline": kind.outline,
        "title": kind.title,
    }


def add(transaction: Transaction, rows: Sequence[Row]) -> None:
    """An invocation counts once for a kind, however often it shows it."""
    bulk.insert(transaction, bulk.insert_unless_present(failure_kinds, transaction.postgres), rows)


def add_where_text_is_kept(transaction: Transaction, rows: Sequence[Row]) -> None:
    """Leaves out the invocations that were purged, or whose text expired, while they were being scored."""
    if rows:
        ids = {row["invocation_id"] for row in rows}
        query = sa.select(texts.c.invocation_id).where(texts.c.invocation_id.in_(ids))
        kept = set(transaction.execute(query.with_for_update()).scalars())
        add(transaction, [row for row in rows if row["invocation_id"] in kept])


def forget_titles(transaction: Transaction, invocation_ids: Collection[int]) -> None:
    own = failure_kinds.c.invocation_id.in_(invocation_ids)
    transaction.execute(sa.update(failure_kinds).where(own, failure_kinds.c.title.is_not(None)).values(title=None))


def revise(transaction: Transaction, invocation_id: int, outdated: Collection[Origin], row: Row) -> None:
    """Drops the kinds of the outdated results, and gives the others the facts of the invocation's new row."""
    own = failure_kinds.c.invocation_id == invocation_id
    transaction.execute(sa.delete(failure_kinds).where(own, failure_kinds.c.origin.in_(map(str, outdated))))
    facts = {name: row[name] for name in ("agent_id", "at", "cost_usd")}
    transaction.execute(sa.update(failure_kinds).where(own).values(**facts, release=row["service_version"] or ""))

"""Results as they are shown, and people's marks on them."""

from dataclasses import dataclass

from harnest_otel.console.views.basics import Conflict, Missing
from harnest_otel.model import Origin, Outcome, Reason, Verdict
from harnest_otel.model.record import Record
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import labels, reader

NO_INVOCATION = "That invocation is not in the store. It has expired, was purged, or has not been assembled yet."
_ORDER = (Outcome.FAILED, Outcome.ERROR, Outcome.MEASURED, Outcome.PASSED, Outcome.SKIPPED)


@dataclass(slots=True, kw_only=True)
class ResultReport:
    """`probability` is the chance that the invocation was scored. The explanation and verdicts leave with its text."""

    metric: str
    version: str
    outcome: Outcome
    score: float | None
    threshold: float | None
    reason: Reason | None
    explanation: str | None
    verdicts: tuple[Verdict, ...]
    probability: float
    backfilled: bool
    origin: Origin
    marked_right: bool | None
    note: str | None


def shown(record: Record) -> list[ResultReport]:
    """Failures first."""
    found = [
        ResultReport(
            metric=result.metric,
            version=result.version,
            outcome=result.outcome,
            score=result.score,
            threshold=result.threshold,
            reason=result.reason,
            explanation=result.explanation,
            verdicts=result.verdicts,
            probability=result.backfill_probability or result.probability,
            backfilled=result.origin is Origin.BACKFILL,
            origin=result.origin,
            marked_right=record.marked_right(result),
            note=record.notes.get(result.metric),
        )
        for result in record.results
    ]
    return sorted(found, key=lambda each: (_ORDER.index(each.outcome), not each.verdicts))


def mark(
    transaction: Transaction,
    trace_id: str,
    span_id: str,
    metric: str,
    version: str | None,
    right: bool | None,
    note: str | None,
) -> ResultReport:
    row = reader.find(transaction, trace_id, span_id, reader.Parts(evidence=True))
    if row is None:
        raise Missing(NO_INVOCATION)
    results = shown(row)
    named = [each for each in results if each.metric == metric and version in (None, each.version)]
    if not named:
        raise Missing("The invocation has no such result.")
    verdicts = [each for each in named if each.outcome in (Outcome.PASSED, Outcome.FAILED)]
    if not verdicts:
        raise Conflict("Only a result that passed or failed can be right or wrong.")
    if len(verdicts) > 1:
        raise Conflict("Several versions of the criterion scored this invocation. Name one with `version`.")
    [result] = verdicts
    if right is None:
        labels.remove(transaction, row.id, metric)
        result.note = None
    else:
        labels.put(transaction, row.id, metric, good=right == (result.outcome is Outcome.PASSED), note=note)
        result.note = result.note if note is None else note or None
    result.marked_right = right
    return result

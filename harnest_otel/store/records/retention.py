"""Deletes what has aged out, a small batch at a time, and never what is still to be worked on."""

from collections.abc import Sequence

import sqlalchemy as sa

from harnest_otel.config import Retention
from harnest_otel.store import schema
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring.totals import ROLLUP_WIDTHS, ROLLUPS_KEPT
from harnest_otel.store.queues import inbox
from harnest_otel.store.records import definitions, kinds, unmasked
from harnest_otel.store.schema import fragments, invocations, jobs, texts, traces

_BATCH = 500
_DAY = 86400


def expire_spans(transaction: Transaction, retention: Retention) -> bool:
    """Deletes whole traces. Like the other functions that expire rows, it returns True when there may be more."""
    before = transaction.now - retention.spans_hours * 3600
    # A run that was given up on after a long wait may still be finished.
    old = (traces.c.last_seen < before) & (traces.c.counted_at.is_(None) | (traces.c.counted_at < before))
    query = sa.select(traces.c.id).where(old, traces.c.due_at.is_(None)).order_by(traces.c.last_seen)
    ids = _batch(transaction, query)
    delete_traces(transaction, ids)
    return len(ids) == _BATCH


def erase_unmasked_text(transaction: Transaction, retention: Retention) -> bool:
    """Deletes the spans of the runs that closed a while ago. Their traces stay, to recognise what is sent again."""
    now, kept = transaction.now, schema.kept_spans
    ids = _batch(transaction, sa.select(traces.c.id).where(traces.c.erase_at <= now).order_by(traces.c.erase_at))
    if ids:
        closed_through = sa.select(traces.c.closed_through).where(traces.c.id == fragments.c.trace).scalar_subquery()
        transaction.execute(sa.delete(fragments).where(fragments.c.trace.in_(ids), fragments.c.id <= closed_through))
        update = sa.update(traces).values(erase_at=None, closings=traces.c.closings + 1)
        transaction.execute(update.where(traces.c.id.in_(ids)))
    sets = _batch(transaction, sa.select(kept.c.id).where(kept.c.expires_at <= now))
    _delete(transaction, sets, kept.c.id)
    unmasked.expire(transaction)
    return _BATCH in (len(ids), len(sets))


def expire_texts(transaction: Transaction, retention: Retention) -> bool:
    old = texts.c.stored_at < transaction.now - retention.invocations_days * _DAY
    awaited = sa.exists().where(jobs.c.invocation_id == texts.c.invocation_id)
    ids = _batch(transaction, sa.select(texts.c.invocation_id).where(old, ~awaited).order_by(texts.c.stored_at))
    if ids:
        _delete_texts(transaction, ids)
        kinds.forget_titles(transaction, ids)
        inbox.forget_comments(transaction, ids)
        # A short text could be guessed from its key.
        transaction.execute(sa.update(invocations).where(invocations.c.id.in_(ids)).values(turn_key=None))
    return len(ids) == _BATCH


def expire_results(transaction: Transaction, retention: Retention) -> bool:
    old = invocations.c.stored_at < transaction.now - retention.results_days * _DAY
    awaited = sa.exists().where(jobs.c.invocation_id == invocations.c.id)
    ids = _batch(transaction, sa.select(invocations.c.id).where(old, ~awaited).order_by(invocations.c.stored_at))
    delete_invocations(transaction, ids)
    return len(ids) == _BATCH


def expire_summaries(transaction: Transaction, retention: Retention, idle_hours: float) -> bool:
    now, kept_seconds = transaction.now, retention.results_days * _DAY
    for width in ROLLUP_WIDTHS:
        before = now - width - min(width * ROLLUPS_KEPT, kept_seconds)
        transaction.execute(
            sa.delete(schema.rollups).where(schema.rollups.c.width == width, schema.rollups.c.at < int(before))
        )
    transaction.execute(sa.delete(schema.spend).where(schema.spend.c.period_start < int(now) - 7 * _DAY))
    transaction.lock("agents")
    gone_since = now - max(kept_seconds, idle_hours * 3600) - _DAY
    for table in (schema.agents, schema.criteria):
        transaction.execute(sa.delete(table).where(table.c.last_seen < gone_since))
    for table in (schema.incidents, schema.incident_groups):
        transaction.execute(sa.delete(table).where(table.c.ended_at < now - kept_seconds))
    for table in (schema.allowances, schema.watches, schema.incidents, schema.incident_groups):
        transaction.execute(sa.delete(table).where(table.c.agent_id.not_in(sa.select(schema.agents.c.id))))
    return False


def delete_traces(transaction: Transaction, ids: Sequence[int]) -> None:
    _delete(transaction, ids, traces.c.id, fragments.c.trace, schema.kept_spans.c.trace, schema.links.c.trace)


def delete_invocations(transaction: Transaction, ids: Sequence[int]) -> None:
    parts = [jobs, schema.result_rows, schema.labels, schema.critical_failures, schema.dimensions]
    parts += [schema.failure_kinds, schema.joined_traces, schema.unmasked_texts]
    parts += [schema.inbox, schema.invocation_spans, schema.responses]
    _delete(transaction, ids, invocations.c.id, *(table.c.invocation_id for table in parts))
    _delete_texts(transaction, ids)


def _delete_texts(transaction: Transaction, ids: Sequence[int]) -> None:
    if ids:
        delete = sa.delete(texts).where(texts.c.invocation_id.in_(ids)).returning(*definitions.REFERENCES)
        definitions.delete_unused(transaction, definitions.named_in(transaction.execute(delete)))
        _delete(transaction, ids, schema.evidence.c.invocation_id)


def _delete(transaction: Transaction, ids: Sequence[int], *columns: sa.ColumnClause[int]) -> None:
    for column in columns if ids else ():
        transaction.execute(sa.delete(schema.metadata.tables[str(column.table)]).where(column.in_(ids)))


def _batch(transaction: Transaction, query: sa.Select[int]) -> Sequence[int]:
    return transaction.execute(query.limit(_BATCH).with_for_update(skip_locked=True)).scalars().all()

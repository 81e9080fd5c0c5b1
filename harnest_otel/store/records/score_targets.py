"""The ids of spans and of models' responses by which an outside score finds its invocation, days later too."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import sqlalchemy as sa

from harnest_otel.model.outside import InvocationSpans
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import invocation_spans, invocations, joined_traces, responses, traces

_ID_BYTES = 8


def add(
    transaction: Transaction, spans: Sequence[tuple[int, InvocationSpans]], named: Iterable[tuple[str, int]]
) -> None:
    """Takes ids of invocations with their spans, and ids of responses with their invocations. Revisions add rows."""
    rows = [
        {"invocation_id": row_id, "own": _packed(each.own), "nearby": _packed(each.nearby)} for row_id, each in spans
    ]
    transaction.execute_many(sa.insert(invocation_spans), rows)
    answers = [{"response_id": response_id, "invocation_id": row_id} for response_id, row_id in named]
    bulk.insert(transaction, bulk.insert_unless_present(responses, transaction.postgres), answers)


def in_traces(transaction: Transaction, trace_ids: Collection[str]) -> dict[str, dict[int, InvocationSpans]]:
    """Returns each trace's invocations by their ids."""
    facts = invocations.c.id, invocations.c.span_id, invocations.c.started_at
    own = sa.select(invocations.c.trace_id, *facts).where(invocations.c.trace_id.in_(trace_ids))
    joined = sa.select(joined_traces.c.trace_id, *facts).where(joined_traces.c.trace_id.in_(trace_ids))
    joined = joined.join(invocations, invocations.c.id == joined_traces.c.invocation_id)
    found: dict[str, dict[int, InvocationSpans]] = defaultdict(dict)
    by_id: dict[int, InvocationSpans] = {}
    for trace_id, row_id, span_id, started_at in transaction.execute(own.union_all(joined)):
        found[trace_id][row_id] = by_id.setdefault(row_id, InvocationSpans(started_at, {span_id}))
    for row in transaction.execute(sa.select(invocation_spans).where(invocation_spans.c.invocation_id.in_(by_id))):
        by_id[row.invocation_id].own |= _unpacked(row.own)
        by_id[row.invocation_id].nearby |= _unpacked(row.nearby)
    return found


def by_response(transaction: Transaction, response_ids: Collection[str]) -> dict[str, int]:
    """Leaves out an id that several invocations share, as those of some local models do."""
    query = sa.select(responses.c.response_id, sa.func.min(responses.c.invocation_id))
    query = query.where(responses.c.response_id.in_(response_ids)).group_by(responses.c.response_id)
    return {response_id: row_id for response_id, row_id in transaction.execute(query.having(sa.func.count() == 1))}  # noqa: C416


def being_assembled(transaction: Transaction, trace_ids: Collection[str]) -> set[str]:
    query = sa.select(traces.c.trace_id).where(traces.c.trace_id.in_(trace_ids), traces.c.due_at.is_not(None))
    return set(transaction.execute(query).scalars())


def _packed(span_ids: Iterable[str]) -> bytes:
    return bytes.fromhex("".join(sorted(span_ids)))


def _unpacked(packed: bytes) -> set[str]:
    return set(packed.hex(" ", _ID_BYTES).split())

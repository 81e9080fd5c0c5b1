"""Keys by which one trace finds another that holds part of the same invocation."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import links

_MAX_TRACES_PER_KEY = 1000
_KEYS_PER_QUERY = 500
_WITHDRAW = sa.delete(links).where(links.c.key == sa.bindparam("offered"), links.c.trace == sa.bindparam("by"))


def offer(transaction: Transaction, offers: Iterable[tuple[str, int]]) -> None:
    rows = [{"key": key, "trace": trace} for key, trace in sorted(offers)]
    bulk.insert(transaction, bulk.insert_unless_present(links, transaction.postgres), rows)


def withdraw(transaction: Transaction, offers: Iterable[tuple[str, int]]) -> None:
    transaction.execute_many(_WITHDRAW, [{"offered": key, "by": trace} for key, trace in sorted(offers)])


def find(transaction: Transaction, keys: Collection[str]) -> dict[str, list[int]]:
    """Returns the traces that offer each key. Of a crowded key, it returns the latest."""
    ordered = sorted(keys)
    found: dict[str, list[int]] = {}
    for start in range(0, len(ordered), _KEYS_PER_QUERY):
        found |= _find(transaction, ordered[start : start + _KEYS_PER_QUERY])
    return found


def _find(transaction: Transaction, keys: list[str]) -> dict[str, list[int]]:
    query = sa.select(links.c.key, links.c.trace).where(links.c.key.in_(keys))
    if len(keys) == 1:
        query = query.order_by(links.c.trace.desc())
    rows = transaction.execute(query.limit(_MAX_TRACES_PER_KEY)).all()
    if len(rows) == _MAX_TRACES_PER_KEY and len(keys) > 1:
        # A crowded key may have pushed others out of the answer.
        return _find(transaction, keys[::2]) | _find(transaction, keys[1::2])
    found = defaultdict(list)
    for key, trace in rows:
        found[key].append(trace)
    return found

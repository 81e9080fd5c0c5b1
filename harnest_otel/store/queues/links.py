"""Keys by which one trace finds another that holds part of the same invocation."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import links

MAX_TRACES_PER_KEY = 8
"""A key that more traces offer is a constant of some mock or gateway, and links nothing."""
_KEYS_PER_QUERY = 500


def offer(transaction: Transaction, offers: Iterable[tuple[str, int]]) -> None:
    rows = [{"key": key, "trace": trace} for key, trace in sorted(offers)]
    bulk.insert(transaction, bulk.insert_unless_present(links, transaction.postgres), rows)


def find(transaction: Transaction, keys: Collection[str]) -> dict[str, list[int]]:
    ordered = sorted(keys)
    found: dict[str, list[int]] = {}
    for start in range(0, len(ordered), _KEYS_PER_QUERY):
        found |= _find(transaction, ordered[start : start + _KEYS_PER_QUERY])
    return found


def _find(transaction: Transaction, keys: list[str]) -> dict[str, list[int]]:
    most = MAX_TRACES_PER_KEY * len(keys)
    query = sa.select(links.c.key, links.c.trace).where(links.c.key.in_(keys)).limit(most + 1)
    rows = transaction.execute(query).all()
    if len(rows) > most and len(keys) > 1:
        # A crowded key has pushed others out of the answer.
        return _find(transaction, keys[::2]) | _find(transaction, keys[1::2])
    found = defaultdict(list)
    for key, trace in rows:
        found[key].append(trace)
    return {key: offering for key, offering in found.items() if len(offering) <= MAX_TRACES_PER_KEY}

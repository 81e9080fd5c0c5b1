"""What each scraper has been shown.

A counter that first appears at 1 has an `increase()` of 0, so a scraper is shown each new series at zero once.
This is stored because a replica that took over and showed a known series at zero would fake a counter reset.
"""

import sqlalchemy as sa

from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import scrapers

_MOST_SCRAPERS = 100


def seen_until(transaction: Transaction, name: str) -> float | None:
    """Series born later are new to this scraper. None for a stranger."""
    return transaction.execute(sa.select(scrapers.c.seen_until).where(scrapers.c.name == name)).scalar()


def seen_by_any_prometheus(transaction: Transaction) -> float:
    query = sa.select(sa.func.max(scrapers.c.seen_until)).where(scrapers.c.prometheus)
    return transaction.execute(query).scalar() or 0.0


def remember(transaction: Transaction, name: str, prometheus: bool, until: float) -> None:
    transaction.upsert(scrapers, [{"name": name, "prometheus": prometheus, "seen_until": until}])
    keep = sa.select(scrapers.c.name).order_by(scrapers.c.seen_until.desc(), scrapers.c.prometheus.desc())
    transaction.execute(sa.delete(scrapers).where(scrapers.c.name.not_in(keep.limit(_MOST_SCRAPERS))))

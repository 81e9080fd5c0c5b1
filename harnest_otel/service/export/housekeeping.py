"""What the holder of the export lease does besides serving the totals."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from harnest_otel.config import Config, Retention
from harnest_otel.export.sinks import DESTINATIONS
from harnest_otel.model import Unavailable
from harnest_otel.model.outside import ScoreFate
from harnest_otel.model.tally import LATENESS_BOUNDS, NO_AGENT, Family, Tally
from harnest_otel.pipeline.totals.merge import expire_labels, fold
from harnest_otel.service.export.forwarding import trim_outbox
from harnest_otel.service.periodic import PeriodicTask
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import totals
from harnest_otel.store.records import retention

_WAIT_FOR_READERS_SECONDS = 0.25


def housekeeping(database: Database, config: Callable[[], Config]) -> list[PeriodicTask]:
    def expire(tier: Callable[[Transaction, Retention], bool]) -> bool:
        with database.write() as transaction:
            return tier(transaction, config().retention)

    def summaries(transaction: Transaction, settings: Retention) -> bool:
        return retention.expire_summaries(transaction, settings, config().labels.idle_hours)

    def empty_log() -> None:
        # Intake must not wait for a long reader, such as a backup. A later round will do.
        with suppress(Unavailable):
            database.erase_deleted(_WAIT_FOR_READERS_SECONDS)

    return [
        PeriodicTask("Folding totals", lambda: fold(database, config().labels), 2),
        PeriodicTask("Trimming the outbox", lambda: trim_outbox(database, config()), 2),
        PeriodicTask("Erasing unmasked text", partial(expire, retention.erase_unmasked_text), 5),
        PeriodicTask("Expiring spans", partial(expire, retention.expire_spans), 5),
        PeriodicTask("Expiring text", partial(expire, retention.expire_texts), 5),
        PeriodicTask("Expiring results", partial(expire, retention.expire_results), 5),
        PeriodicTask("Expiring summaries", partial(expire, summaries), 60),
        PeriodicTask("Expiring labels", lambda: expire_labels(database, config().labels), 30),
        PeriodicTask("Emptying the store's log", empty_log, 30),
    ]


def start_own_counts_at_zero(database: Database) -> None:
    """So that dashboards show 0, not "no data", for losses that have not happened."""
    with database.write() as transaction:
        tally = Tally()
        counts = tally.counts(NO_AGENT, transaction.now)
        counts.row(Family.SET_ASIDE, ())
        counts.row(Family.LATENESS, (), len(LATENESS_BOUNDS) + 2)
        for label in ("agent", "tool", "model", "scope"):
            counts.row(Family.OVERFLOW, (label,))
        for fate in ScoreFate:
            counts.row(Family.OUTSIDE, (fate,))
        for destination in DESTINATIONS:
            for outcome in ("delivered", "rejected", "expired", "dropped"):
                counts.row(Family.FORWARDED, (destination, outcome))
        totals.add(transaction, tally)

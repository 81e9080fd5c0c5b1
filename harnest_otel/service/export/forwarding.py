"""Empties the outbox into the trace backend. What waits too long is dropped and counted."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence

from harnest_otel.config import Config, Forward
from harnest_otel.export.forwarder import Forwarder
from harnest_otel.model import Signal
from harnest_otel.model.tally import NO_AGENT, Family, Tally
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import totals
from harnest_otel.store.queues import outbox
from harnest_otel.store.queues.outbox import Parcel

logger = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 10.0


class OutboxSender:
    """Carries one signal, so that a log store that is away does not hold up traces."""

    def __init__(self, database: Database, config: Callable[[], Config], signal: Signal) -> None:
        self._database = database
        self._config = config
        self._signal = signal
        self._client: tuple[Forward, Forwarder] | None = None
        self._pause = 0.0
        self._paused_until = 0.0

    def step(self) -> bool:
        settings = self._config().forward
        endpoint = settings.endpoint if self._signal is Signal.TRACES else settings.logs_endpoint
        if endpoint is None or time.monotonic() < self._paused_until:
            return False
        with self._database.read() as transaction:
            if not outbox.any_due(transaction, self._signal):
                return False
        with self._database.write() as transaction:
            parcels = outbox.claim(transaction, self._signal)
        if parcels:
            self._deliver(self._forwarder(settings), parcels)
        return bool(parcels)

    def _forwarder(self, settings: Forward) -> Forwarder:
        if self._client and self._client[0] != settings:
            self._client[1].close()
            self._client = None
        self._client = self._client or (settings, Forwarder(settings))
        return self._client[1]

    def _deliver(self, forwarder: Forwarder, parcels: Sequence[Parcel]) -> None:
        # Serialised requests merge when they are laid end to end.
        delivery = forwarder.send(self._signal, b"".join(parcel.payload for parcel in parcels))
        if delivery.status == "retry":
            logger.warning("The backend is not taking %s, which will be sent again: %s", self._signal, delivery.detail)
            self._pause = min(max(0.5, self._pause * 2), _LONGEST_PAUSE_SECONDS)
            self._paused_until = time.monotonic() + max(self._pause, min(delivery.retry_after or 0, 60))
            with self._database.write() as transaction:
                outbox.make_due(transaction, parcels)
            return
        self._pause = 0.0
        if delivery.status == "rejected" and len(parcels) > 1:
            # One that the backend dislikes must not cost the others.
            self._deliver(forwarder, parcels[: len(parcels) // 2])
            self._deliver(forwarder, parcels[len(parcels) // 2 :])
            return
        with self._database.write() as transaction:
            items = outbox.remove(transaction, parcels)
            rejected = items if delivery.status == "rejected" else min(items, delivery.rejected_items)
            _count(transaction, "delivered", Counter({self._signal.value: items - rejected}))
            _count(transaction, "rejected", Counter({self._signal.value: rejected}))
        if rejected:
            logger.warning("The backend rejected %d of our %s: %s", rejected, self._signal, delivery.detail)


def trim_outbox(database: Database, settings: Forward) -> bool:
    with database.read() as transaction:
        waiting = outbox.backlog(transaction)
    patience = settings.queue_seconds + (settings.hold_seconds if settings.mode == "inline" else 0)
    excess = waiting.size - settings.max_queue_mib * 2**20 if settings.mode == "beside" else 0
    if waiting.age_seconds <= patience and excess <= 0:
        return False
    with database.write() as transaction:
        if waiting.age_seconds > patience:
            outcome, lost = "expired", outbox.discard(transaction, queued_before=transaction.now - patience)
        else:
            outcome, lost = "dropped", outbox.discard(transaction, most_bytes=excess)
        _count(transaction, outcome, lost)
    if lost:
        logger.warning("%d spans or log records were never forwarded (%s).", lost.total(), outcome)
    return bool(lost)


def _count(transaction: Transaction, outcome: str, by_signal: Counter[str]) -> None:
    tally = Tally()
    for signal, items in (+by_signal).items():
        tally.counts(NO_AGENT, transaction.now).count(Family.FORWARDED, (signal, outcome), items)
    totals.add(transaction, tally)

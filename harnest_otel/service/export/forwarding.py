"""Empties each destination's queue in the outbox. What waits too long, or finds no room, is dropped and counted."""

import logging
import time
from collections.abc import Callable, Sequence

from harnest_otel.config import Config
from harnest_otel.export.sink import QueueLimits, Sink, SinkClient
from harnest_otel.export.sinks import sinks_of
from harnest_otel.model.tally import NO_AGENT, Family, Tally
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import totals
from harnest_otel.store.queues import outbox
from harnest_otel.store.queues.outbox import Queued, QueueState

logger = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 10.0
_LONGEST_RETRY_AFTER_SECONDS = 300.0


class OutboxSender:
    """Serves one destination on a thread of its own, so that one that is away holds up no other."""

    def __init__(
        self,
        database: Database,
        config: Callable[[], Config],
        destination: str,
        leads: Callable[[], bool] = lambda: True,
    ) -> None:
        self._database = database
        self._leads = leads
        self._config = config
        self._destination = destination
        self._connected: tuple[Sink, SinkClient] | None = None
        self._pause = 0.0
        self._paused_until = 0.0

    def step(self) -> bool:
        """Returns True when it sent something, since more may be due."""
        sink = sinks_of(self._config()).get(self._destination)
        if sink is None or time.monotonic() < self._paused_until or (sink.limits.one_sender and not self._leads()):
            return False
        with self._database.read() as transaction:
            if not outbox.any_due(transaction, self._destination):
                return False
        with self._database.write() as transaction:
            batch = outbox.claim(transaction, self._destination, sink.limits.batch)
        if batch:
            self._deliver(self._client(sink), batch, sink.limits)
        return bool(batch)

    def _client(self, sink: Sink) -> SinkClient:
        if self._connected and self._connected[0] != sink:
            self._connected[1].close()
            self._connected = None
        self._connected = self._connected or (sink, sink.connect())
        return self._connected[1]

    def _deliver(self, client: SinkClient, batch: Sequence[Queued], limits: QueueLimits) -> None:
        name, delivery = self._destination, client.send([each.payload for each in batch])
        if delivery.status == "rejected" and len(batch) > 1:
            # One payload that the destination dislikes must not cost the others.
            self._deliver(client, batch[: len(batch) // 2], limits)
            self._deliver(client, batch[len(batch) // 2 :], limits)
            return
        failed = delivery.status == "retry"
        if failed:
            logger.warning("Sending to the destination %s failed, and will be tried again: %s", name, delivery.detail)
        self._pause = min(max(0.5, self._pause * 2), _LONGEST_PAUSE_SECONDS) if failed else 0.0
        asked = min(delivery.retry_after or 0, _LONGEST_RETRY_AFTER_SECONDS) if failed else 0.0
        self._paused_until = time.monotonic() + max(self._pause, asked, limits.pause_seconds)

        unsent = range(len(batch) if failed else 0) if delivery.unsent is None else delivery.unsent
        give_back = outbox.postpone if not failed else outbox.put_back if limits.in_order else outbox.make_due
        with self._database.write() as transaction:
            if unsent:
                give_back(transaction, [batch[index] for index in unsent])
            items = outbox.remove(transaction, [each for index, each in enumerate(batch) if index not in unsent])
            rejected = items if delivery.status == "rejected" else min(items, delivery.rejected_items)
            _count(transaction, name, {"delivered": items - rejected, "rejected": rejected})
        if rejected:
            logger.warning("The destination %s rejected %d items: %s", name, rejected, delivery.detail)


def trim_outbox(database: Database, config: Config) -> bool:
    """Holds each queue to its own limits. Returns True when it dropped something, since there may be more."""
    with database.read() as transaction:
        backlogs = outbox.backlogs(transaction)
    limits = {name: sink.limits for name, sink in sinks_of(config).items()}
    # A destination that has left the config may come back, so its queue is kept as long as forwarding's.
    others = QueueLimits(config.forward.queue_seconds, config.forward.max_queue_mib * 2**20)
    return sum(_trim(database, name, waiting, limits.get(name, others)) for name, waiting in backlogs.items()) > 0


def _trim(database: Database, destination: str, waiting: QueueState, limits: QueueLimits) -> int:
    excess = 0 if limits.stops_intake else waiting.size - limits.size
    if waiting.age_seconds <= limits.seconds and excess <= 0:
        return 0
    with database.write() as transaction:
        if waiting.age_seconds > limits.seconds:
            outcome, lost = "expired", outbox.discard(transaction, destination, transaction.now - limits.seconds)
        else:
            outcome, lost = "dropped", outbox.discard(transaction, destination, most_bytes=excess)
        _count(transaction, destination, {outcome: lost})
    if lost:
        logger.warning("%d items never reached the destination %s (%s).", lost, destination, outcome)
    return lost


def _count(transaction: Transaction, destination: str, by_outcome: dict[str, int]) -> None:
    tally = Tally()
    for outcome, items in by_outcome.items():
        if items:
            tally.counts(NO_AGENT, transaction.now).count(Family.FORWARDED, (destination, outcome), items)
    totals.add(transaction, tally)

"""Keeps the webhook told of incidents, critical failures and blindness."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from harnest_otel.config import Config
from harnest_otel.export.webhook import WebhookSink, message
from harnest_otel.model.drift import Severity
from harnest_otel.model.notification import Notification, NotificationEvent
from harnest_otel.pipeline.alarms.blindness import blind_spots
from harnest_otel.pipeline.alarms.notify import Finder, announce, open_critical_failures, open_incident_groups
from harnest_otel.service.periodic import PeriodicTask
from harnest_otel.store.database import Database

logger = logging.getLogger(__name__)

STORE_DOWN_SECONDS = 120


def notifying(database: Database, config: Callable[[], Config], console_url: str) -> list[PeriodicTask]:
    def step(kind: str, find: Finder) -> None:
        if config().sinks.webhook:
            announce(database, console_url, kind, find)

    return [
        PeriodicTask("Announcing incidents", partial(step, "drift", open_incident_groups), 1),
        PeriodicTask("Announcing critical failures", partial(step, "critical", open_critical_failures), 2),
        PeriodicTask("Announcing blindness", lambda: step("blind", partial(blind_spots, config())), 30),
    ]


class StoreOutageNotifier:
    """With the store away there is no outbox and no lease, so the replica that held the lease last posts by itself."""

    def __init__(
        self,
        config: Callable[[], Config],
        console_url: str,
        store_up: Callable[[], bool],
        leads: Callable[[], bool],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._config, self._console_url, self._clock = config, console_url, clock
        self._store_up, self._leads = store_up, leads
        self._led = False
        self._up_at = clock()
        self._announced: Notification | None = None

    def step(self) -> None:
        now = self._clock()
        if self._store_up():
            self._led, self._up_at = self._leads(), now
            if self._announced and self._post(self._announced, "ended"):
                self._announced = None
        elif self._led and not self._announced and now - self._up_at >= STORE_DOWN_SECONDS:
            outage = Notification(
                key="blind/store",
                kind="blind",
                severity=Severity.CRITICAL,
                title="The evaluator cannot reach its store.",
                detail="Traces are refused, and nothing is evaluated.",
                since=self._up_at,
                path="/status",
            )
            self._announced = outage if self._post(outage, "opened") else None

    def _post(self, notification: Notification, event: NotificationEvent) -> bool:
        if (settings := self._config().sinks.webhook) is None:
            return False
        with closing(WebhookSink(settings).connect()) as client:
            delivery = client.send([message(notification, event, self._console_url, self._clock())])
        if delivery.status != "delivered":
            logger.warning("The webhook was not told of the store's outage: %s", delivery.detail)
        return delivery.status != "retry"

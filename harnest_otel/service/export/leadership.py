"""The export lease. Its holder alone serves the totals, so that summing over replicas is right."""

import logging
import socket
import time
from uuid import uuid4

from harnest_otel.store.coordination import leases
from harnest_otel.store.database import Database

logger = logging.getLogger(__name__)

RENEW_SECONDS = 2.0
_LEASE_SECONDS = 15.0
_TRUSTED_SECONDS = 12.0
_NAME = "export"


class Leadership:
    def __init__(self, database: Database, address: str) -> None:
        self._database = database
        # Whoever used this SQLite file from this address before is dead, so its lease need not run out.
        self._holder = f"{socket.gethostname()} {address if database.path else uuid4().hex}"
        self._trusted_until = 0.0

    def held(self) -> bool:
        return time.monotonic() < self._trusted_until

    def renew(self) -> None:
        asked_at, before = time.monotonic(), self.held()
        with self._database.write() as transaction:
            won = leases.hold(transaction, _NAME, self._holder, _LEASE_SECONDS)
        self._trusted_until = asked_at + _TRUSTED_SECONDS if won else 0.0
        if won and not before and self._database.path is None:
            logger.info("This replica now serves the totals.")

    def resign(self) -> None:
        self._trusted_until = 0.0
        with self._database.write() as transaction:
            leases.release(transaction, _NAME, self._holder)

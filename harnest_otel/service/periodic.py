"""Work that repeats until the service stops, whatever goes wrong in one round."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from harnest_otel.model import Unavailable

logger = logging.getLogger(__name__)

_PAUSE_AFTER_TROUBLE = 1.0


@dataclass(slots=True)
class PeriodicTask:
    name: str
    step: Callable[[], bool | None]
    """Returns True when there is more to do at once."""
    every_seconds: float
    _next_at: float = 0.0

    def run_if_due(self) -> float:
        """Returns when it is next due, on the monotonic clock."""
        if time.monotonic() >= self._next_at:
            pause = max(self.every_seconds, _PAUSE_AFTER_TROUBLE)
            try:
                pause = 0.0 if self.step() else self.every_seconds
            except Unavailable as error:
                logger.warning("%s is waiting: %s", self.name, error)
            except Exception:
                logger.exception("%s failed, and will be tried again.", self.name)
            self._next_at = time.monotonic() + pause
        return self._next_at


def run_periodically(
    stop: threading.Event, *tasks: PeriodicTask, while_true: Callable[[], bool] = lambda: True
) -> None:
    """The tasks take turns on the calling thread."""
    while not stop.is_set():
        if while_true():
            stop.wait(min(task.run_if_due() for task in tasks) - time.monotonic())
        else:
            stop.wait(0.2)

"""Advances drift detection, in the replica that holds the export lease."""

from collections.abc import Callable

from harnest_otel.config import Config
from harnest_otel.pipeline.alarms.detect import advance
from harnest_otel.service.periodic import PeriodicTask
from harnest_otel.store.database import Database

_SHORTEST_PAUSE = 2.0
_LONGEST_PAUSE = 15.0
_PAUSE_PER_AGENT = 0.1
"""A round reads and writes the whole state of each agent that had traffic, so many agents make rounds rarer."""


def watching(database: Database, config: Callable[[], Config]) -> PeriodicTask:
    def step() -> bool:
        done = advance(database, config())
        task.every_seconds = min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, done.agents * _PAUSE_PER_AGENT))
        return done.more

    task = PeriodicTask("Watching for drift", step, _SHORTEST_PAUSE)
    return task

"""Whether there is room for more. Only our own store, or a full queue of inline spans, is a reason to refuse."""

from collections.abc import Callable

from harnest_otel.config import Config
from harnest_otel.export.sinks import sinks_of
from harnest_otel.model import Unavailable
from harnest_otel.store.database import Database
from harnest_otel.store.queues import outbox, traces

CHECK_SECONDS = 0.5
STORE_DOWN = "the store is unavailable"


class Pressure:
    def __init__(self, database: Database, config: Callable[[], Config]) -> None:
        self._database = database
        self._config = config
        self.store_up = True
        self.refusal: str | None = None
        """What senders are told, while there is no room."""

    def check(self) -> None:
        try:
            self.refusal, self.store_up = self._reason(self._config()), True
        except Unavailable:
            self.refusal, self.store_up = STORE_DOWN, False
            raise

    def _reason(self, config: Config) -> str | None:
        with self._database.read() as transaction:
            if traces.backlog(transaction, config.assembly.max_backlog)[0] >= config.assembly.max_backlog:
                return "too many traces are waiting to be evaluated"
            limits = {name: sink.limits for name, sink in sinks_of(config).items() if sink.limits.stops_intake}
            waiting = outbox.backlogs(transaction, limits) if limits else {}
            if any(each.size > limits[name].size for name, each in waiting.items()):
                return "the trace backend is not taking spans, and the outbox is full"
        return "the store's disk is nearly full" if self._database.low_on_disk() else None

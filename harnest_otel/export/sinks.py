"""The destinations that results can go to. A new one is a file that implements `sink.Sink`, and a line here."""

from collections.abc import Callable

from harnest_otel.config import Config
from harnest_otel.export.otlp_sinks import EventSink, SpanSink
from harnest_otel.export.sink import Sink

DESTINATIONS: dict[str, Callable[[Config], Sink | None]] = {
    "traces": lambda config: SpanSink(config.forward) if config.forward.endpoint else None,
    "logs": lambda config: EventSink(config.forward) if config.forward.logs_endpoint else None,
}
"""Each gives None unless the config asks for it. The names are stored in the outbox, and label its series."""


def sinks_of(config: Config) -> dict[str, Sink]:
    return {name: sink for name, configured in DESTINATIONS.items() if (sink := configured(config))}

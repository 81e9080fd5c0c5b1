"""The destinations that results can go to. A new one is a file that implements `sink.Sink`, and a line here."""

from collections.abc import Callable

from harnest_otel.config import Config
from harnest_otel.export.langfuse import LangfuseSink
from harnest_otel.export.otlp_sinks import EventSink, SpanSink
from harnest_otel.export.phoenix import PhoenixSink
from harnest_otel.export.sink import Sink
from harnest_otel.export.webhook import WEBHOOK, WebhookSink

DESTINATIONS: dict[str, Callable[[Config], Sink | None]] = {
    "traces": lambda config: SpanSink(config.forward) if config.forward.endpoint else None,
    "logs": lambda config: EventSink(config.forward) if config.forward.logs_endpoint else None,
    "langfuse": lambda config: LangfuseSink(config.sinks.langfuse) if config.sinks.langfuse else None,
    "phoenix": lambda config: PhoenixSink(config.sinks.phoenix) if config.sinks.phoenix else None,
    WEBHOOK: lambda config: WebhookSink(config.sinks.webhook) if config.sinks.webhook else None,
}
"""Each gives None unless the config asks for it. The names are stored in the outbox, and label its series."""


def sinks_of(config: Config) -> dict[str, Sink]:
    return {name: sink for name, configured in DESTINATIONS.items() if (sink := configured(config))}

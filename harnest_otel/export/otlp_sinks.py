"""Forwarding over OTLP: spans to the trace backend, and events to the log store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from secrets import token_bytes

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord, LogsData, ResourceLogs, ScopeLogs
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, TracesData

from harnest_otel.config import Forward
from harnest_otel.export.encoding import RESOURCE, SCOPE
from harnest_otel.export.events import events_request
from harnest_otel.export.forwarder import Delivery, Forwarder
from harnest_otel.export.sink import Payload, QueueLimits, ScoringProgress
from harnest_otel.export.spans import carrier_request
from harnest_otel.model import Signal

_TRIAL = "harnest.check"


class _OtlpClient:
    def __init__(self, settings: Forward, signal: Signal) -> None:
        self._forwarder = Forwarder(settings)
        self._signal = signal

    def send(self, payloads: Sequence[bytes]) -> Delivery:
        # Serialised requests merge when they are laid end to end.
        return self._forwarder.send(self._signal, b"".join(payloads))

    def close(self) -> None:
        self._forwarder.close()


@dataclass(slots=True, frozen=True)
class SpanSink:
    """Sends an invocation's results on a carrier span. In `inline` mode its queue also holds the user's spans."""

    settings: Forward

    @property
    def limits(self) -> QueueLimits:
        inline = self.settings.mode == "inline"
        seconds = self.settings.queue_seconds + (self.settings.hold_seconds if inline else 0)
        return QueueLimits(seconds, self.settings.max_queue_mib * 2**20, stops_intake=inline)

    def payloads(self, progress: ScoringProgress, now: float) -> Iterator[Payload]:
        if (completed := progress.completed_results()) is not None:
            judged = {name for name, criterion in progress.criteria.items() if criterion.info.paid}
            yield Payload(carrier_request(progress.invocation, completed, now, judged), 1)

    def trial(self, now: float) -> bytes:
        at = round(now * 1e9)
        span = Span(
            trace_id=token_bytes(16),
            span_id=token_bytes(8),
            name=_TRIAL,
            start_time_unix_nano=at,
            end_time_unix_nano=at,
        )
        block = ResourceSpans(resource=RESOURCE, scope_spans=[ScopeSpans(scope=SCOPE, spans=[span])])
        return TracesData(resource_spans=[block]).SerializeToString()

    def connect(self) -> _OtlpClient:
        return _OtlpClient(self.settings, Signal.TRACES)


@dataclass(slots=True, frozen=True)
class EventSink:
    """Sends each result as a log record, as soon as it is stored."""

    settings: Forward

    @property
    def limits(self) -> QueueLimits:
        return QueueLimits(self.settings.queue_seconds, self.settings.max_queue_mib * 2**20)

    def payloads(self, progress: ScoringProgress, now: float) -> Iterator[Payload]:
        if progress.new:
            yield Payload(events_request(progress.invocation, progress.new, now), len(progress.new))

    def trial(self, now: float) -> bytes:
        record = LogRecord(event_name=_TRIAL, time_unix_nano=round(now * 1e9))
        block = ResourceLogs(resource=RESOURCE, scope_logs=[ScopeLogs(scope=SCOPE, log_records=[record])])
        return LogsData(resource_logs=[block]).SerializeToString()

    def connect(self) -> _OtlpClient:
        return _OtlpClient(self.settings, Signal.LOGS)

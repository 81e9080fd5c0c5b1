"""Sends export requests to the trace backend, in parts that it takes. Queueing and retrying are the outbox's job."""

import logging
import ssl
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from harnest_otel.config import Forward
from harnest_otel.config.headers import parse_headers
from harnest_otel.config.secrets import Secret
from harnest_otel.export.backend import BackendAnswer, Target, Transport
from harnest_otel.export.parts import ExportItem, items_of, request_of
from harnest_otel.model import ConfigError, Signal

logger = logging.getLogger(__name__)

HEADERS_VARIABLE = "HARNEST_OTEL_FORWARD_HEADERS"

MAX_PART_BYTES = 4_000_000
"""Just under the 4 MiB that gRPC servers take by default."""
_MIN_PART_BYTES = 2**16
"""A backend that finds this too large is refusing for another reason, and smaller parts would only flood it."""
_SUCCESSES_TO_GROW = 20
_MOST_HANG_UPS = 3
_REMEMBER_SECONDS = 3600
_MAX_RETRY_AFTER_SECONDS = 300


@dataclass(slots=True, frozen=True)
class Delivery:
    status: Literal["delivered", "retry", "rejected"]
    rejected_items: int = 0
    """Spans or log records that the backend refused for good. With `delivered`, it took the others."""
    detail: str = ""
    """Safe to log."""
    retry_after: float | None = None
    """Seconds, when the backend asked for a delay."""
    unsent: Collection[int] | None = None
    """The positions of the payloads that must come again, when others need not. With `delivered`, they step aside."""


class Forwarder:
    def __init__(self, config: Forward, timeout_seconds: float = 10) -> None:
        """Contacts nothing yet. Raises ConfigError."""
        self._config, self._timeout_seconds = config, timeout_seconds
        self._headers = Secret(HEADERS_VARIABLE)
        self._credentials = self._read_credentials()
        self._senders = {signal: _PartSender(signal, each) for signal, each in self._connect().items()}

    def send(self, signal: Signal, payload: bytes) -> Delivery:
        """Never raises. After `retry`, later calls leave out the parts that the backend has already taken."""
        if not payload:
            return Delivery("delivered")
        if signal not in self._senders:
            return Delivery("rejected", len(items_of(signal, payload)), f"no endpoint is set for {signal}")
        self._follow_credentials()
        return self._senders[signal].send(payload)

    def close(self) -> None:
        for sender in self._senders.values():
            sender.transport.close()

    def _read_credentials(self) -> tuple[list[str], bytes | None]:
        with suppress(OSError):
            return self._headers.lines(), self._config.ca_file.read_bytes() if self._config.ca_file else None
        return self._headers.lines(), None

    def _follow_credentials(self) -> None:
        if (credentials := self._read_credentials()) == self._credentials:
            return
        self._credentials = credentials
        try:
            transports = self._connect()
        except ConfigError as error:
            logger.warning("The old credentials for the backend stay in use: %s", error)
            return
        self.close()
        for signal, transport in transports.items():
            self._senders[signal].transport = transport

    def _connect(self) -> dict[Signal, Transport]:
        # Their libraries take 12 MiB, which a process that only queues results can do without.
        from harnest_otel.export.transports import GrpcTransport, HttpTransport

        config, transports = self._config, dict[Signal, Transport]()
        headers = parse_headers(",".join(self._credentials[0]), HEADERS_VARIABLE)
        if config.ca_file:
            try:
                ssl.create_default_context(cafile=config.ca_file)
            except OSError as error:
                raise ConfigError(f"forward.ca_file: no certificate in {config.ca_file}: {error.strerror}") from error
        kind = GrpcTransport if config.protocol == "grpc" else HttpTransport
        implied_scheme = "https" if config.ca_file else "http"
        for signal, endpoint in ((Signal.TRACES, config.endpoint), (Signal.LOGS, config.logs_endpoint)):
            if endpoint:
                url = urlsplit(endpoint if "://" in endpoint else f"{implied_scheme}://{endpoint}")
                transports[signal] = kind(Target(signal, url, headers, config.ca_file, self._timeout_seconds))
        return transports


class _PartSender:
    """Learns the size that one endpoint takes, since many do not say that a request was too large."""

    def __init__(self, signal: Signal, transport: Transport) -> None:
        self.transport = transport
        self._signal = signal
        self._part_bytes = MAX_PART_BYTES
        self._successes = 0
        self._taken: Counter[bytes] = Counter()
        """The digests of the items that were delivered from a payload which is to come again."""
        self._taken_but_rejected = 0
        self._hang_ups: Counter[bytes] = Counter()
        self._forget_at = 0.0

    def send(self, payload: bytes) -> Delivery:
        everything = items_of(self._signal, payload)
        rest, repeated = self._not_yet_taken(everything)
        parts = [rest] if rest else []
        taken: list[ExportItem] = []
        rejected, detail, postponed = 0, "", None
        while parts:
            part = parts.pop()
            whole = len(part) == len(everything)
            body = payload if whole else request_of(self._signal, part)
            answer = self._try(part, body)
            if whole and answer and answer.verdict in ("rejected", "too_large"):
                return Delivery("rejected", len(part), answer.detail)
            # The caller can narrow a whole payload down to what is refused in it, but it does not see our parts.
            if answer is None or (answer.verdict == "rejected" and len(part) > 1):
                parts += part[len(part) // 2 :], part[: len(part) // 2]
            elif answer.verdict == "delivered":
                taken += part
                self._taken_but_rejected += answer.rejected_items
                detail = detail or answer.detail
            elif answer.verdict in ("rejected", "too_large"):
                rejected, detail = rejected + len(part), detail or answer.detail
            else:
                # One large item may be the whole trouble, so those behind it get a turn.
                alone = postponed is None and answer.verdict != "retry" and len(body) > _MIN_PART_BYTES
                postponed = answer
                if not alone or answer.verdict == "timeout":
                    break
        if postponed:
            self._taken.update(item.digest() for item in taken)
            delay = postponed.retry_after and min(max(postponed.retry_after, 0), _MAX_RETRY_AFTER_SECONDS)
            return Delivery("retry", 0, postponed.detail, delay)
        rejected += self._taken_but_rejected
        self._taken, self._taken_but_rejected = self._taken - repeated, 0
        return Delivery("delivered", rejected, detail)

    def _not_yet_taken(self, items: list[ExportItem]) -> tuple[list[ExportItem], Counter[bytes]]:
        """Also returns the digests of the others. Other payloads may come before the one that was postponed."""
        # What has not come again by now has expired, or another replica has sent it.
        if time.monotonic() > self._forget_at:
            self._taken, self._hang_ups, self._forget_at = Counter(), Counter(), time.monotonic() + _REMEMBER_SECONDS
        rest, repeated = [], Counter[bytes]()
        for item in items:
            if self._taken and repeated[digest := item.digest()] < self._taken[digest]:
                repeated[digest] += 1
            else:
                rest.append(item)
        return rest, repeated

    def _try(self, part: list[ExportItem], body: bytes) -> BackendAnswer | None:
        """Returns None when the part should go in halves."""
        if len(body) > self._part_bytes and len(part) > 1:
            return None
        answer = self.transport.send(body)
        self._successes = self._successes + 1 if answer.verdict == "delivered" else 0
        if self._successes >= _SUCCESSES_TO_GROW:
            self._part_bytes, self._successes = min(2 * self._part_bytes, MAX_PART_BYTES), 0
        if answer.verdict in ("delivered", "rejected", "retry") or len(body) <= _MIN_PART_BYTES:
            return answer
        if len(part) > 1:
            self._part_bytes = max(len(body) // 2, _MIN_PART_BYTES)
            return answer if answer.verdict == "timeout" else None
        # An empty request tells a backend that hangs up on this item from one that is away.
        if answer.verdict == "hung_up" and self.transport.send(b"").verdict in ("delivered", "rejected"):
            self._hang_ups[digest := part[0].digest()] += 1
            if self._hang_ups[digest] >= _MOST_HANG_UPS:
                return BackendAnswer("too_large", f"the backend closes the connection on {len(body):,} bytes")
        return answer

"""Notifications as one JSON object: Slack shows its `text`, and other receivers read the fields beside it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from html import escape

import msgspec

from harnest_otel.config import Webhook
from harnest_otel.config.addresses import is_web_address
from harnest_otel.export.forwarder import Delivery
from harnest_otel.export.json_api import JsonApi, required_secret
from harnest_otel.export.sink import Payload, QueueLimits, ScoringProgress
from harnest_otel.model import ConfigError
from harnest_otel.model.notification import Notification, NotificationEvent

WEBHOOK = "webhook"
URL_VARIABLE = "HARNEST_OTEL_WEBHOOK_URL"

_SECTION = "sinks.webhook"
_MAX_QUEUE_BYTES = 64 * 2**20
_PAUSE_SECONDS = 1.0
"""Slack takes one message a second."""
_LIVE_IN_CHAT = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=\S)(?!\d)|(?<=\.)(?=[^\W\d]{2})|(?<=/)(?=/)|(?<=\])(?=\()")
"""The places at which chat programs would see a mention, a channel, an address or a link."""


def message(notification: Notification, event: NotificationEvent, console_url: str, now: float) -> bytes:
    link = console_url + notification.path
    since = datetime.fromtimestamp(notification.since, UTC)
    heading = "Ended" if event == "ended" else notification.severity.capitalize()
    lines = [f"{heading}: {_inert(notification.title)}"]
    if event != "ended":
        lines.append(_inert(notification.detail))
    lines.append(f"{'It began' if event == 'ended' else 'Since'} {since:%Y-%m-%d %H:%M} UTC.")
    lines.append(f"<{escape(link, quote=False)}|Open in the console>")
    return msgspec.json.encode(
        {
            "text": "\n".join(lines),
            "unfurl_links": False,
            "id": sha256(f"{notification.key} {event} {now}".encode()).hexdigest()[:32],
            "key": notification.key,
            "event": event,
            "kind": notification.kind,
            "severity": notification.severity,
            "title": notification.title,
            "detail": notification.detail,
            "service": notification.service,
            "environment": notification.environment,
            "agent": notification.agent,
            "owner": notification.owner,
            "metrics": notification.metrics,
            "cause": notification.cause,
            "since": since.isoformat(timespec="seconds"),
            "at": datetime.fromtimestamp(now, UTC).isoformat(timespec="seconds"),
            "link": link,
        }
    )


def _inert(text: str) -> str:
    """Names come from traces. A space of no width leaves them readable, and Slack's three entities do the rest."""
    return escape(_LIVE_IN_CHAT.sub("\u200b", " ".join(text.split())), quote=False)


class _WebhookClient:
    def __init__(self, settings: Webhook) -> None:
        self._url = required_secret(URL_VARIABLE, _SECTION)
        if not is_web_address(self._url.text()):
            raise ConfigError(f"{_SECTION}: {URL_VARIABLE} is not an http or https address")
        # Slack answers `ok` as a web page.
        self._api = JsonApi(_SECTION, settings.ca_file, answers_json=False)

    def send(self, payloads: Sequence[bytes]) -> Delivery:
        (payload,) = payloads
        return self._api.post(self._url.text(), payload).delivery

    def close(self) -> None:
        self._api.close()


@dataclass(slots=True, frozen=True)
class WebhookSink:
    settings: Webhook

    @property
    def limits(self) -> QueueLimits:
        seconds = self.settings.queue_seconds
        return QueueLimits(
            seconds, _MAX_QUEUE_BYTES, batch=1, one_sender=True, in_order=True, pause_seconds=_PAUSE_SECONDS
        )

    def payloads(self, progress: ScoringProgress, now: float) -> Iterable[Payload]:
        """It hears of no single result. Its queue is filled with notifications."""
        return ()

    def trial(self, now: float) -> bytes:
        text = "This is a test from harnest-otel check. Nothing is wrong."
        body = {"text": text, "kind": "test", "title": text, "at": datetime.fromtimestamp(now, UTC)}
        return msgspec.json.encode(body)

    def connect(self) -> _WebhookClient:
        return _WebhookClient(self.settings)

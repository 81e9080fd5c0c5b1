"""Scores through Langfuse's scores API. Langfuse merges those that have the same id, name and day."""

import re
import time
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

import msgspec

from harnest_otel.config import ScoreDestination
from harnest_otel.export.forwarder import Delivery
from harnest_otel.export.json_api import ApiReply, JsonApi, required_secret
from harnest_otel.export.score_queue import LatestScores, QueuedScore, score_payloads, trial_payload
from harnest_otel.export.sink import Payload, QueueLimits, ScoringProgress

_SECTION = "sinks.langfuse"
_MAX_REQUEST_BYTES = 1_000_000
_PAUSE_SECONDS = 2.0
"""Langfuse Cloud's smallest plan takes 30 requests a minute."""
_SEND_SECONDS = 10.0
"""A batch that goes in many requests must end well inside its lease."""
_TRY_LISTS_SECONDS = 3600
_ENVIRONMENT = re.compile(r"(?!langfuse)[a-z0-9_-]{1,40}")


class _LangfuseClient:
    def __init__(self, settings: ScoreDestination) -> None:
        self._keys = [required_secret(f"LANGFUSE_{kind}_KEY", _SECTION) for kind in ("PUBLIC", "SECRET")]
        self._url = f"{settings.url.rstrip('/')}/api/public/scores"
        self._api = JsonApi(_SECTION, settings.ca_file)
        self._latest = LatestScores()
        self._no_lists_until = 0.0

    def send(self, payloads: Sequence[bytes]) -> Delivery:
        left = {index: msgspec.json.encode(_score(each)) for index, each in self._latest.among(payloads).items()}
        deadline, rejected, detail = time.monotonic() + _SEND_SECONDS, 0, ""
        while left and time.monotonic() < deadline:
            part, reply = self._post_next(left)
            if reply.delivery.status == "retry":
                return replace(reply.delivery, rejected_items=rejected, unsent=set(left))
            if reply.delivery.status == "rejected":
                rejected, detail = rejected + len(part), reply.delivery.detail
            elif reply.status == 207 and isinstance(count := reply.field("rejected"), int):
                rejected, detail = rejected + max(0, count), "HTTP 207"
            for index in part:
                del left[index]
        return Delivery("delivered", rejected, detail, unsent=set(left))

    def close(self) -> None:
        self._api.close()

    def _post_next(self, left: dict[int, bytes]) -> tuple[list[int], ApiReply]:
        """Returns the positions that the reply is about. Older servers take one score at a time and refuse a list."""
        if time.monotonic() >= self._no_lists_until:
            part = _fitting(left)
            reply = self._post(b"[%b]" % b",".join(left[index] for index in part))
            if reply.delivery.status != "rejected":
                return part, reply
            self._no_lists_until = time.monotonic() + _TRY_LISTS_SECONDS
        first = next(iter(left))
        reply = self._post(left[first])
        if reply.delivery.status == "rejected":
            # This score may be all that was wrong with the list.
            self._no_lists_until = 0.0
        return [first], reply

    def _post(self, body: bytes) -> ApiReply:
        pair = ":".join(key.text() for key in self._keys)
        return self._api.post(self._url, body, {"authorization": b"Basic " + b64encode(pair.encode())})


def _fitting(scores: dict[int, bytes]) -> list[int]:
    part: list[int] = []
    size = 1
    for index, body in scores.items():
        if (size := size + len(body) + 1) > _MAX_REQUEST_BYTES and part:
            break
        part.append(index)
    return part


def _score(score: QueuedScore) -> dict[str, Any]:
    environment = (score.environment or "").lower()
    fields = {
        "id": sha256(score.key.encode()).hexdigest()[:32],
        "traceId": score.trace_id,
        "observationId": score.span_id,
        "name": score.name,
        "value": score.value,
        "dataType": "NUMERIC",
        "timestamp": datetime.fromtimestamp(score.ended_at, UTC).isoformat(timespec="milliseconds"),
        "comment": score.explanation,
        "metadata": score.metadata,
        "environment": environment if _ENVIRONMENT.fullmatch(environment) else None,
    }
    return {name: value for name, value in fields.items() if value is not None}


@dataclass(slots=True, frozen=True)
class LangfuseSink:
    settings: ScoreDestination

    @property
    def limits(self) -> QueueLimits:
        size = self.settings.max_queue_mib * 2**20
        return QueueLimits(self.settings.queue_seconds, size, batch=1000, one_sender=True, pause_seconds=_PAUSE_SECONDS)

    def payloads(self, progress: ScoringProgress, now: float) -> Iterator[Payload]:
        return score_payloads(progress, now)

    def trial(self, now: float) -> bytes:
        return trial_payload(now)

    def connect(self) -> _LangfuseClient:
        return _LangfuseClient(self.settings)

"""Scores as Phoenix's span annotations. Phoenix replaces one that has the same span, name and identifier."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from harnest_otel.config import ScoreDestination
from harnest_otel.config.secrets import Secret
from harnest_otel.export.forwarder import Delivery
from harnest_otel.export.json_api import JsonApi
from harnest_otel.export.score_queue import LatestScores, QueuedScore, score_payloads, trial_payload
from harnest_otel.export.sink import Payload, QueueLimits, ScoringProgress

_MISSING_SPANS = re.compile(rb"Spans with IDs ([0-9a-f, ]+) do not exist")


class _PhoenixClient:
    def __init__(self, settings: ScoreDestination) -> None:
        self._key = Secret("PHOENIX_API_KEY")
        # Without `sync`, Phoenix acknowledges from memory, and silently drops what finds no span.
        self._url = f"{settings.url.rstrip('/')}/v1/span_annotations?sync=true"
        self._api = JsonApi("sinks.phoenix", settings.ca_file)
        self._latest = LatestScores()

    def send(self, payloads: Sequence[bytes]) -> Delivery:
        ready = self._latest.among(payloads)
        early: set[int] = set()
        headers = {"authorization": f"Bearer {key}".encode()} if (key := self._key.text()) else {}
        while ready:
            reply = self._api.post(
                self._url, msgspec.json.encode({"data": [*map(_annotation, ready.values())]}), headers
            )
            # One span that has not reached Phoenix yet fails the whole request.
            named = _MISSING_SPANS.search(reply.body) if reply.status == 404 else None
            missing = set(named[1].decode().split(", ")) if named else set()
            if not (waiting := {index for index, score in ready.items() if score.span_id in missing}):
                return replace(reply.delivery, unsent=early) if reply.delivery.status == "delivered" else reply.delivery
            early |= waiting
            ready = {index: score for index, score in ready.items() if index not in waiting}
        return Delivery("delivered", unsent=early)

    def close(self) -> None:
        self._api.close()


def _annotation(score: QueuedScore) -> dict[str, Any]:
    return {
        "span_id": score.span_id,
        # Phoenix keeps this name for its own notes.
        "name": "harnest_note" if score.name == "note" else score.name,
        "annotator_kind": score.author,
        "result": {"score": score.value, "label": score.outcome, "explanation": score.explanation},
        "metadata": score.metadata or {},
        "identifier": "harnest-otel",
    }


@dataclass(slots=True, frozen=True)
class PhoenixSink:
    settings: ScoreDestination

    @property
    def limits(self) -> QueueLimits:
        # Phoenix writes them one by one before it answers.
        return QueueLimits(self.settings.queue_seconds, self.settings.max_queue_mib * 2**20, batch=200, one_sender=True)

    def payloads(self, progress: ScoringProgress, now: float) -> Iterator[Payload]:
        return score_payloads(progress, now)

    def trial(self, now: float) -> bytes:
        return trial_payload(now)

    def connect(self) -> _PhoenixClient:
        return _PhoenixClient(self.settings)

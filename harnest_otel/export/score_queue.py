"""Scores as they wait for a product that shows them on its own traces, with one payload for each."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from harnest_otel.export.encoding import bounded
from harnest_otel.export.sink import Payload, ScoringProgress

_REMEMBERED = 50_000


@dataclass(slots=True, frozen=True, kw_only=True)
class QueuedScore:
    trace_id: str
    span_id: str
    name: str
    value: float
    outcome: str
    scored_at: float
    ended_at: float
    """When the invocation ended, which no retry or replacement changes."""
    author: Literal["LLM", "CODE", "HUMAN"] = "CODE"
    explanation: str | None = None
    environment: str | None = None
    metadata: dict[str, str | float | None] | None = None

    @property
    def key(self) -> str:
        return f"{self.trace_id}/{self.span_id}/{self.name}"


_decode = msgspec.json.Decoder(QueuedScore).decode


def score_payloads(progress: ScoringProgress, now: float) -> Iterator[Payload]:
    """A skip or an error is left out, since these products would average it with the scores."""
    invocation = progress.invocation
    for result in progress.new:
        if result.score is not None:
            score = QueuedScore(
                trace_id=invocation.trace_id,
                span_id=invocation.span_id,
                name=result.metric,
                value=float(result.score),
                outcome=str(result.outcome),
                scored_at=now,
                ended_at=invocation.end_ns / 1e9,
                author=_author(progress, result.metric),
                explanation=result.explanation and bounded(result.explanation),
                environment=invocation.environment,
                metadata={
                    "outcome": str(result.outcome),
                    "threshold": result.threshold,
                    "criterion_version": result.version,
                    "origin": str(result.origin),
                },
            )
            yield Payload(msgspec.json.encode(score), 1)


def trial_payload(now: float) -> bytes:
    """Returns a score for a span that nobody has, which shows whether a destination takes our key."""
    score = QueuedScore(
        trace_id="c4ec" * 8,
        span_id="c4ec" * 4,
        name="harnest_otel_check",
        value=1.0,
        outcome="passed",
        scored_at=now,
        ended_at=now,
        explanation="This is a test from `harnest-otel check`.",
    )
    return msgspec.json.encode(score)


class LatestScores:
    """Keeps a score that had to wait from overwriting the one that has replaced it."""

    def __init__(self) -> None:
        self._scored_at: OrderedDict[str, float] = OrderedDict()

    def among(self, payloads: Sequence[bytes]) -> dict[int, QueuedScore]:
        """Returns those that have not been replaced, by their positions."""
        scores = [_decode(payload) for payload in payloads]
        for score in scores:
            self._scored_at[score.key] = max(score.scored_at, self._scored_at.pop(score.key, 0.0))
        latest = {each.key: index for index, each in enumerate(scores) if each.scored_at == self._scored_at[each.key]}
        while len(self._scored_at) > _REMEMBERED:
            self._scored_at.popitem(last=False)
        return {index: scores[index] for index in latest.values()}


def _author(progress: ScoringProgress, name: str) -> Literal["LLM", "CODE", "HUMAN"]:
    if progress.by_people:
        return "HUMAN"
    return "LLM" if name in progress.criteria and progress.criteria[name].info.paid else "CODE"

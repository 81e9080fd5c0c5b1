"""Notices that a judge is away, so that its jobs wait in the queue instead of failing one after another."""

from dataclasses import dataclass

from harnest_otel.model import Evaluation, Failure, Reason, Score

FAILURES_TO_OPEN = 3
_LONGEST_PAUSE_SECONDS = 15.0


@dataclass(slots=True)
class Breaker:
    failures: int = 0
    probe_at: float = 0.0

    @property
    def open(self) -> bool:
        return self.failures >= FAILURES_TO_OPEN

    def room(self, wanted: int, in_flight: int, now: float) -> int:
        """While it is open, one job at a time tries the judge."""
        if not self.open:
            return wanted
        return min(wanted, int(in_flight == 0 and now >= self.probe_at))

    def note(self, evaluation: Evaluation, now: float) -> None:
        if isinstance(evaluation, Failure) and evaluation.reason in (Reason.JUDGE_UNAVAILABLE, Reason.TIMEOUT):
            self.failures += 1
            self.probe_at = now + min(float(self.failures), _LONGEST_PAUSE_SECONDS)
        elif isinstance(evaluation, Score | Failure):
            self.failures = 0

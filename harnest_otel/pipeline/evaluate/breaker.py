"""Notices that a judge is failing, so that its work waits or stops instead of failing one item after another."""

from dataclasses import dataclass

from harnest_otel.model import Evaluation, Failure, Reason, Score

FAILURES_TO_OPEN = 3
_LONGEST_PAUSE_SECONDS = 15.0
_OUTAGES = (Reason.JUDGE_UNAVAILABLE, Reason.TIMEOUT)


@dataclass(slots=True)
class Breaker:
    failures: int = 0
    """The evaluations in a row that the judge did not answer."""
    probe_at: float = 0.0

    @property
    def open(self) -> bool:
        return self.failures >= FAILURES_TO_OPEN

    def room(self, wanted: int, in_flight: int, now: float) -> int:
        """While it is open, one evaluation at a time tries the judge."""
        if not self.open:
            return wanted
        return min(wanted, int(in_flight == 0 and now >= self.probe_at))

    def note(self, evaluation: Evaluation, now: float) -> None:
        if isinstance(evaluation, Failure) and evaluation.reason in (*_OUTAGES, Reason.JUDGE_REJECTED):
            self.failures = max(self.failures + 1, FAILURES_TO_OPEN if evaluation.outage else 0)
            # A rejection may be about one prompt alone, so the next is tried at once.
            pauses = evaluation.outage or evaluation.reason in _OUTAGES
            self.probe_at = now + (min(self.failures, _LONGEST_PAUSE_SECONDS) if pauses else 0)
        elif isinstance(evaluation, Score | Failure):
            self.failures = 0

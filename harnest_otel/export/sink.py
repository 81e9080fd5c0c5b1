"""What a destination of results must provide. The outbox gives each its own queue, retries and counts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from harnest_otel.export.forwarder import Delivery
from harnest_otel.model import AGGREGATE, Criterion, Invocation, Result, Scope


class Payload(NamedTuple):
    """Bytes that wait in the outbox. Only their sink reads them, in this release or a later one."""

    body: bytes
    items: int
    """How many spans, events or scores they count as."""


class QueueLimits(NamedTuple):
    seconds: float
    """What has waited longer is given up."""
    size: float
    """In bytes. Past it, the oldest is given up."""
    batch: int = 512
    """The most payloads in one call of `send`."""
    stops_intake: bool = False
    """The queue holds the user's own spans, so past its size senders are refused and nothing is dropped."""
    one_sender: bool = False
    """Only the replica that holds the export lease sends, so that more replicas mean no more requests."""
    pause_seconds: float = 0.0
    """The least time between two batches, for the destination's rate limit."""
    in_order: bool = False
    """What failed is tried again before anything newer."""


@dataclass(slots=True)
class ScoringProgress:
    """How far the scoring of one invocation has come."""

    invocation: Invocation
    criteria: Mapping[str, Criterion]
    """All that apply to it, by name."""
    earlier: Sequence[Result]
    new: Sequence[Result]
    """The results that are stored now, the aggregate among them."""
    concluded: Sequence[Criterion]
    """The criteria that ended now, also those that were not sampled and so have no result to store."""
    outstanding: Sequence[Criterion]
    """The criteria whose jobs are still to finish."""
    first: bool
    """The invocation itself is new."""
    apart: bool = False
    """The new results came outside the scoring of the invocation, as a thumb does, and wait for no others."""
    by_people: bool = False
    """They are outside scores that no span attribute gave, and so most likely a person's."""

    @property
    def so_far(self) -> list[Result]:
        return [*self.earlier, *self.new]

    def completed_results(self) -> list[Result] | None:
        """Returns the results that this step makes ready to send, or None while more of their kind are to come.

        An invocation's own results go out together. Its conversation's follow, since they wait for it to go idle.
        """
        if self.apart:
            return list(self.new)
        if _any_of_the_invocation(self.outstanding):
            return None
        if self.first or _any_of_the_invocation(self.concluded):
            return self.so_far
        if self.outstanding:
            return None
        later = {AGGREGATE, *(name for name, each in self.criteria.items() if each.info.scope is Scope.CONVERSATION)}
        return [result for result in self.so_far if result.metric in later] or None


class SinkClient(Protocol):
    def send(self, payloads: Sequence[bytes]) -> Delivery:
        """Tries once, and never raises. A rejected batch comes again in halves, and a payload may come twice."""

    def close(self) -> None: ...


class Sink(Protocol):
    """A frozen dataclass of a destination's settings. When a reload gives an unequal one, its client is made anew."""

    @property
    def limits(self) -> QueueLimits: ...

    def payloads(self, progress: ScoringProgress, now: float) -> Iterable[Payload]:
        """Says what to queue for an invocation's new results. It runs inside their transaction, so it does no I/O."""

    def trial(self, now: float) -> bytes:
        """Returns the payload with which `check` tries the destination."""

    def connect(self) -> SinkClient:
        """Contacts nothing yet. Raises ConfigError."""


def _any_of_the_invocation(criteria: Iterable[Criterion]) -> bool:
    return any(criterion.info.scope is Scope.INVOCATION for criterion in criteria)

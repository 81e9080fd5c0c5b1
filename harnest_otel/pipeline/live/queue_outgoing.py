"""Turns new results into the spans and events that go to the trace backend, and queues them in the outbox."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harnest_otel.config import Forward
from harnest_otel.export.events import events_request
from harnest_otel.export.spans import carrier_request, enriched
from harnest_otel.model import AGGREGATE, Criterion, Invocation, Result, Scope, Signal
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues import outbox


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

    @property
    def so_far(self) -> list[Result]:
        return [*self.earlier, *self.new]

    def completed_results(self) -> list[Result] | None:
        """Returns the results that this step makes ready to send, or None while more of their kind are to come.

        An invocation's own results go out together. Its conversation's follow, since they wait for it to go idle.
        """
        if _any_of_the_invocation(self.outstanding):
            return None
        if self.first or _any_of_the_invocation(self.concluded):
            return self.so_far
        if self.outstanding:
            return None
        later = {AGGREGATE, *(name for name, each in self.criteria.items() if each.info.scope is Scope.CONVERSATION)}
        return [result for result in self.so_far if result.metric in later] or None


@dataclass(slots=True)
class Outgoing:
    """Gathers what one commit sends out."""

    forward: Forward
    now: float
    _rows: list[dict[str, Any]] = field(default_factory=list)
    _progress: list[ScoringProgress] = field(default_factory=list)
    _released: set[tuple[str, str]] = field(default_factory=set)

    def add(self, progress: ScoringProgress) -> None:
        if self.forward.logs_endpoint and progress.new:
            payload = events_request(progress.invocation, progress.new, self.now)
            self._rows.append(outbox.row_of(progress.invocation.trace_id, Signal.LOGS, payload, len(progress.new)))
        if self.forward.endpoint:
            self._progress.append(progress)

    def stop_holding(self, spans: Iterable[tuple[str, str]]) -> None:
        """Lets go of held spans, named by trace id and span id, that turned out not to be an invocation's own."""
        if self.forward.mode == "inline":
            self._released.update(spans)

    def commit(self, transaction: Transaction) -> None:
        """Results go on the invocation's own span while that is held, and otherwise on a carrier span below it."""
        held = {}
        if self.forward.mode == "inline":
            trace_ids = {each.invocation.trace_id for each in self._progress} | {key[0] for key in self._released}
            held = outbox.lock_held(transaction, trace_ids)
        changed, due = [], [held[key] for key in self._released & held.keys()]
        for progress in self._progress:
            invocation, completed = progress.invocation, progress.completed_results()
            if span := held.get((invocation.trace_id, invocation.span_id)):
                span.payload = enriched(span.payload, invocation, progress.so_far)
                changed.append(span)
                if completed is not None:
                    due.append(span)
            elif completed is not None:
                judged = {name for name, criterion in progress.criteria.items() if criterion.info.paid}
                payload = carrier_request(invocation, completed, self.now, judged)
                self._rows.append(outbox.row_of(invocation.trace_id, Signal.TRACES, payload, 1))
        outbox.rewrite(transaction, changed)
        outbox.make_due(transaction, due)
        outbox.add(transaction, self._rows)


def _any_of_the_invocation(criteria: Iterable[Criterion]) -> bool:
    return any(criterion.info.scope is Scope.INVOCATION for criterion in criteria)

"""Everything that follows from new results: rows, totals, drift observations and outgoing spans, in one commit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from harnest_otel.config import Forward
from harnest_otel.export.events import events_request
from harnest_otel.export.spans import carrier_request, enriched
from harnest_otel.metrics.aggregate import aggregate
from harnest_otel.model import AGGREGATE, Criterion, Invocation, ModelCall, Reason, Result, Scope, Signal, ToolCall
from harnest_otel.model.drift import Observation
from harnest_otel.model.tally import Tally
from harnest_otel.pipeline.alarms.observe import observations
from harnest_otel.pipeline.plan.profiles import Profile
from harnest_otel.pipeline.totals.count import count_calls, count_invocation, count_result
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import totals
from harnest_otel.store.queues import observations as observation_queue
from harnest_otel.store.queues import outbox
from harnest_otel.store.records import results
from harnest_otel.store.records.invocations import StoredInvocation


@dataclass(slots=True)
class NewResults:
    """New results of one invocation."""

    stored: StoredInvocation
    profile: Profile
    new: list[tuple[Criterion, Result]]
    earlier: Sequence[Result] = ()
    outstanding: Sequence[Criterion] = ()
    """The criteria whose jobs are still to finish."""
    first: bool = False
    """The invocation itself is new."""
    calls: tuple[list[ModelCall], list[ToolCall]] | None = None
    """Those still to count, when some were counted with a run inside it."""


@dataclass(slots=True)
class _Announcement:
    invocation: Invocation
    so_far: list[Result]
    ready: list[Result] | None
    """What a carrier would say now. None while more of that is to come."""
    judged: set[str]


@dataclass(slots=True)
class ResultRecorder:
    forward: Forward
    now: float
    tally: Tally = field(default_factory=Tally)
    _results: list[dict[str, Any]] = field(default_factory=list)
    _observations: list[tuple[int, Observation]] = field(default_factory=list)
    _outgoing: list[dict[str, Any]] = field(default_factory=list)
    _announcements: list[_Announcement] = field(default_factory=list)
    _unheld: set[tuple[str, str]] = field(default_factory=set)

    def add(self, entry: NewResults) -> None:
        stored, profile = entry.stored, entry.profile
        invocation = stored.case.invocation
        concluded = list(entry.new)
        if profile.aggregate and not entry.outstanding:
            parts = [*entry.earlier, *(result for _, result in entry.new)]
            concluded.append((profile.aggregate, aggregate(profile.aggregate, profile.criteria, parts)))

        counts = self.tally.counts(stored.agent_id, stored.at)
        if entry.first:
            count_invocation(counts, invocation, stored.at)
            count_calls(
                counts, invocation, *(entry.calls or (invocation.model_calls, invocation.tool_calls)), stored.at
            )
        for criterion, result in concluded:
            count_result(counts, invocation, criterion, result, stored.at)
        kept = [result for _, result in concluded if result.reason is not Reason.NOT_SAMPLED]
        self._results += [results.row_of(stored.id, stored.agent_id, result) for result in kept]

        # The aggregate is not watched: its parts are, and its mix moves with sampling.
        watched = {criterion.name: criterion for criterion, _ in entry.new}
        if observation := observations(invocation, watched, kept, first=entry.first):
            observation.time = stored.at
            self._observations.append((stored.agent_id, observation))

        if self.forward.logs_endpoint and kept:
            payload = events_request(invocation, kept, self.now)
            self._outgoing.append(outbox.row_of(invocation.trace_id, Signal.LOGS, payload, len(kept)))
        if self.forward.endpoint:
            judged = {name for name, criterion in profile.criteria.items() if criterion.info.paid}
            self._announcements.append(_Announcement(invocation, [*entry.earlier, *kept], _ready(entry, kept), judged))

    def stop_holding(self, spans: Iterable[tuple[str, str]]) -> None:
        """Spans, by trace id and span id, that turned out not to be an invocation's own."""
        if self.forward.mode == "inline":
            self._unheld.update(spans)

    def commit(self, transaction: Transaction) -> None:
        self._announce(transaction)
        results.add(transaction, self._results)
        outbox.add(transaction, self._outgoing)
        observation_queue.add(transaction, self._observations)
        totals.add(transaction, self.tally)

    def _announce(self, transaction: Transaction) -> None:
        held = {}
        if self.forward.mode == "inline":
            trace_ids = {each.invocation.trace_id for each in self._announcements} | {key[0] for key in self._unheld}
            held = outbox.lock_held(transaction, trace_ids)
        changed, due = [], [held[key] for key in self._unheld & held.keys()]
        for each in self._announcements:
            invocation = each.invocation
            if parcel := held.get((invocation.trace_id, invocation.span_id)):
                parcel.payload = enriched(parcel.payload, invocation, each.so_far)
                changed.append(parcel)
                due += [parcel] if each.ready is not None else []
            elif each.ready is not None:
                payload = carrier_request(invocation, each.ready, self.now, each.judged)
                self._outgoing.append(outbox.row_of(invocation.trace_id, Signal.TRACES, payload, 1))
        outbox.rewrite(transaction, changed)
        outbox.make_due(transaction, due)


def _ready(entry: NewResults, kept: list[Result]) -> list[Result] | None:
    """An invocation's own results go out together. Its conversation's follow, since they wait for it to go idle."""
    so_far = [*entry.earlier, *kept]
    if any(criterion.info.scope is Scope.INVOCATION for criterion in entry.outstanding):
        return None
    if entry.first or any(criterion.info.scope is Scope.INVOCATION for criterion, _ in entry.new):
        return so_far
    if entry.outstanding:
        return None
    criteria = entry.profile.criteria
    later = {AGGREGATE, *(name for name in criteria if criteria[name].info.scope is Scope.CONVERSATION)}
    return [result for result in so_far if result.metric in later] or None

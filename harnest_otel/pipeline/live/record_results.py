"""Everything that follows from new results: rows, totals, drift observations and outgoing spans, in one commit."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from harnest_otel.config import Config
from harnest_otel.export.sink import ScoringProgress
from harnest_otel.metrics.aggregate import aggregate
from harnest_otel.model import Criterion, Origin, Outcome, Reason, Result, Skip
from harnest_otel.model.drift import Observation
from harnest_otel.model.record import Record
from harnest_otel.model.tally import Tally
from harnest_otel.pipeline.alarms.observe import observation_of
from harnest_otel.pipeline.live.queue_outgoing import Outgoing
from harnest_otel.pipeline.plan.profiles import Profile
from harnest_otel.pipeline.totals.count import (
    count_calls,
    count_in_segments,
    count_invocation,
    count_rated,
    count_result,
    count_scores_in_segments,
)
from harnest_otel.sampling import upstream_probability
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import critical, totals
from harnest_otel.store.queues import observations as observation_queue
from harnest_otel.store.records import kinds, results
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
    observed: Collection[str] = ()
    """The criteria whose scores drift detection was given before late telemetry revised the invocation."""
    operation_observed: bool = False
    """It was given the invocation's status, duration and cost too."""
    record: Record | None = None
    """It saves building one from `stored`."""


@dataclass(slots=True)
class ResultRecorder:
    config: Config
    now: float
    tally: Tally = field(default_factory=Tally)
    _withdrawn: Tally = field(default_factory=Tally)
    _results: list[results.Row] = field(default_factory=list)
    _backfilled: list[results.Row] = field(default_factory=list)
    _outside: list[results.Row] = field(default_factory=list)
    _observations: list[tuple[int, Observation]] = field(default_factory=list)
    _critical: list[critical.CriticalFailure] = field(default_factory=list)
    _kinds: list[kinds.Row] = field(default_factory=list)
    _backfilled_kinds: list[kinds.Row] = field(default_factory=list)
    _outgoing: Outgoing = field(init=False)

    def __post_init__(self) -> None:
        self._outgoing = Outgoing(self.config, self.now)

    def add_backfilled(self, stored: StoredInvocation, result: Result) -> None:
        """It was chosen after the fact, so it is kept, and no total, aggregate, detector or backend hears of it."""
        result = replace(result, origin=Origin.BACKFILL)
        self._backfilled.append(results.Row(stored.id, stored.agent_id, result))
        self._backfilled_kinds += kinds.rows_of(_record_of(stored), [result])

    def add_prompted(self, stored: StoredInvocation, profile: Profile, criterion: Criterion, result: Result) -> None:
        """A bad rating chose it, so it enters no total, aggregate or detector. What the judge found is still told."""
        result = replace(result, origin=Origin.FEEDBACK)
        self._backfilled.append(results.Row(stored.id, stored.agent_id, result))
        self._backfilled_kinds += kinds.rows_of(_record_of(stored), [result])
        self._add_apart(stored, profile, criterion, result)

    def add_outside(
        self, record: Record, stored: StoredInvocation, profile: Profile, result: Result, unseen: Sequence[Result]
    ) -> None:
        """Replaces the record's outside score. `unseen` has a result for each id that the series have yet to count."""
        criterion, counts = profile.external[result.metric], self.tally.counts(stored.agent_id, stored.at)
        for each in unseen:
            count_result(counts, stored.case.invocation, criterion, each, stored.at)
        before = [each for each in record.results if each.metric == result.metric and each.origin is Origin.EXTERNAL]
        for each in before:
            count_rated(counts, each, -1)
        count_rated(counts, result, 1)
        if not before and (observation := observation_of(record, profile.external, [result], first=False)):
            self._observations.append((stored.agent_id, observation))
        self._kinds += kinds.rows_of(record, [result])
        self._outside.append(results.Row(stored.id, stored.agent_id, result))
        self._add_apart(stored, profile, criterion, result)

    def _add_apart(self, stored: StoredInvocation, profile: Profile, criterion: Criterion, result: Result) -> None:
        self._critical += _critical_failures(NewResults(stored, profile, [(criterion, result)]))
        progress = ScoringProgress(stored.case.invocation, {criterion.name: criterion}, (), [result], (), (), False)
        by_people = result.origin is Origin.EXTERNAL and not profile.settings.criteria[criterion.name].attribute
        self._outgoing.add(replace(progress, apart=True, by_people=by_people))

    def add(self, entry: NewResults) -> None:
        stored, profile = entry.stored, entry.profile
        invocation = stored.case.invocation
        concluded = list(entry.new)
        if profile.aggregate and not entry.outstanding:
            parts = [*entry.earlier, *(result for _, result in entry.new)]
            upstream = upstream_probability(invocation.trace_state)
            concluded.append((profile.aggregate, aggregate(profile.aggregate, profile.criteria, parts, upstream)))

        counts = self.tally.counts(stored.agent_id, stored.at)
        if entry.first:
            count_invocation(counts, invocation, stored.at)
            count_calls(counts, invocation, stored.at)
        for criterion, result in concluded:
            count_result(counts, invocation, criterion, result, stored.at)
        kept = [result for _, result in concluded if result.reason is not Reason.NOT_SAMPLED]
        self._results += [results.Row(stored.id, stored.agent_id, result) for result in kept]
        self._critical += _critical_failures(entry)

        record = entry.record or _record_of(stored)
        self._kinds += kinds.rows_of(record, kept, with_run=entry.first)
        count_scores_in_segments(counts, record.dimensions, kept)
        if entry.first:
            count_in_segments(counts, record.dimensions, invocation)
        criteria = profile.criteria | {criterion.name: criterion for criterion, _ in entry.new}
        finished = () if entry.outstanding else [*entry.earlier, *kept]
        unseen = [result for result in kept if result.metric not in entry.observed] if entry.observed else kept
        first = entry.first and not entry.operation_observed
        if observation := observation_of(record, criteria, unseen, first=first, finished=finished):
            self._observations.append((stored.agent_id, observation))

        ended = [criterion for criterion, _ in entry.new]
        self._outgoing.add(
            ScoringProgress(invocation, profile.criteria, entry.earlier, kept, ended, entry.outstanding, entry.first)
        )

    def withdraw(
        self,
        stored: StoredInvocation,
        profile: Profile,
        given: Sequence[Result],
        waiting: Collection[str],
        successor: StoredInvocation,
    ) -> None:
        """Takes back all that was counted for an invocation, whose `waiting` criteria had not ended."""
        invocation, counts = stored.case.invocation, self._withdrawn.counts(stored.agent_id, stored.at)
        dimensions = invocation.dimensions
        count_invocation(counts, invocation, stored.at)
        count_in_segments(counts, dimensions, invocation)
        # Its calls are taken from the successor's, so that tokens are never counted under two agents.
        count_calls(self._withdrawn.counts(successor.agent_id, successor.at), invocation, successor.at)
        by_name = {result.metric: result for result in given}
        counted = [each for name, each in profile.criteria.items() if name not in waiting]
        for criterion in counted + ([profile.aggregate] if profile.aggregate and not waiting else []):
            result = by_name.get(criterion.name) or criterion.conclude(Skip(Reason.NOT_SAMPLED))
            count_result(counts, invocation, criterion, result, stored.at)
            count_scores_in_segments(counts, dimensions, [result])

    def stop_holding(self, spans: Iterable[tuple[str, str]]) -> None:
        """Spans, by trace id and span id, that turned out not to be an invocation's own."""
        self._outgoing.stop_holding(spans)

    def commit(self, transaction: Transaction) -> None:
        self._outgoing.commit(transaction)
        results.add(transaction, self._results)
        results.replace_unscored(transaction, self._backfilled)
        results.replace_outside(transaction, self._outside)
        kinds.add(transaction, self._kinds)
        kinds.add_where_text_is_kept(transaction, self._backfilled_kinds)
        critical.add(transaction, self._critical)
        observation_queue.add(transaction, self._observations)
        for row in (row for counts in self._withdrawn.slots.values() for row in counts.series.values()):
            row.withdrawn, row.values, row.exemplar = row.values, [0.0] * len(row.values), None
        # Withdrawals go first, so that what replaces them makes no counter rise.
        totals.add(transaction, self._withdrawn)
        totals.add(transaction, self.tally)


def _record_of(stored: StoredInvocation) -> Record:
    record = Record.of(stored.case, stored.at, upstream_probability(stored.case.invocation.trace_state))
    record.id, record.agent_id = stored.id, stored.agent_id
    return record


def _critical_failures(entry: NewResults) -> Iterator[critical.CriticalFailure]:
    for criterion, result in entry.new:
        if criterion.critical and result.outcome is Outcome.FAILED:
            # A judge may confirm what a screen found without naming the step again.
            evidence = (result, *entry.earlier, *(other for _, other in entry.new))
            step = next((each.step for other in evidence for each in other.verdicts if each.step), None)
            stored, owner = entry.stored, entry.profile.settings.owner
            yield critical.CriticalFailure(stored.id, criterion.name, stored.agent_id, owner, step)

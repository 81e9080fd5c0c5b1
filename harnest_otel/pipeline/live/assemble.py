"""Turns due traces into stored invocations, their screens' results and their jobs, exactly once."""

import gc
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from harnest_otel.model import Criterion, Invocation, Result, Unavailable
from harnest_otel.model.names import tidy
from harnest_otel.model.record import Record
from harnest_otel.model.tally import LATENESS_BOUNDS, NO_AGENT, Family
from harnest_otel.pipeline.evaluate.cases import user_key
from harnest_otel.pipeline.evaluate.stored_conversations import earlier_turn_keys
from harnest_otel.pipeline.evaluate.triage import Triage, triage
from harnest_otel.pipeline.live.agent_registry import AgentRegistry
from harnest_otel.pipeline.live.read_traces import Ended, Group, read_groups
from harnest_otel.pipeline.live.record_results import NewResults, ResultRecorder
from harnest_otel.pipeline.live.schedule_jobs import NOT_SAMPLED, JobScheduler
from harnest_otel.pipeline.plan.overrides import override_name
from harnest_otel.pipeline.plan.profiles import Plan, Profile
from harnest_otel.pipeline.totals.count import count_calls
from harnest_otel.rebuild import PriceBook, rebuild
from harnest_otel.redact import Redactor
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.queues import jobs, traces
from harnest_otel.store.queues.traces import Claim, Closing, Trace, TraceState
from harnest_otel.store.records import invocations
from harnest_otel.store.records.invocations import NewInvocation, StoredInvocation

logger = logging.getLogger(__name__)

MAX_CRASHES = 3
_PLAUSIBLE_AGE_SECONDS = 86400


@dataclass(slots=True)
class _Prepared:
    """An ended invocation with all the work done that needs no lock."""

    ended: Ended
    profile: Profile
    agent_id: int
    at: float
    found: Triage | None = None
    """None when only late spans of it are new."""
    row: NewInvocation | None = None
    results: list[tuple[Criterion, Result]] = field(default_factory=list)
    jobs: list[tuple[Criterion, float]] = field(default_factory=list)


@dataclass(slots=True)
class Batch:
    claim: Claim
    groups: list[tuple[Group, list[_Prepared]]]
    broken: list[Trace]

    def apply(self, stage: Callable[[_Prepared], None]) -> None:
        """To each new invocation. A group for which it fails is broken."""
        sound = []
        for group, prepared in self.groups:
            try:
                for each in prepared:
                    if each.ended.is_new:
                        stage(each)
                sound.append((group, prepared))
            except (ValueError, TypeError, OverflowError, RecursionError):
                logger.exception("The trace %s cannot be stored.", group.readings[0].trace.trace_id)
                self.broken += [reading.trace for reading in group.readings]
        self.groups = sound


class Assembler:
    def __init__(self, database: Database, plan: Plan, redactor: Redactor, scheduler: JobScheduler) -> None:
        self._database = database
        self._plan = plan
        self._redactor = redactor
        self._scheduler = scheduler
        self._rebuild = partial(rebuild, prices=PriceBook(plan.config.prices), named=plan.config.named_attributes)
        self._agents = AgentRegistry(database, plan)
        self._claim: Claim | None = None
        self._batch: Batch | None = None

    def step(self) -> bool:
        """False when it has caught up, so that the next batch has time to fill.

        After Unavailable it resumes the same claim, so that outages blame no trace.
        """
        self._claim = self._claim or self.claim()
        if self._claim is None:
            return False
        more = self._claim.more
        with _no_collection():
            try:
                self._batch = self._batch or self.prepare(self._claim)
                self.commit(self._batch)
            except Unavailable:
                raise
            except Exception:
                logger.exception("A batch of traces failed. Each will be tried again alone.")
            self._claim = self._batch = None
        return more

    def claim(self) -> Claim | None:
        with self._database.read() as transaction:
            if not traces.any_due(transaction):
                return None
        with self._database.write() as transaction:
            claim = traces.claim(transaction)
        return claim if claim.traces else None

    def prepare(self, claim: Claim) -> Batch:
        if claim.traces[0].attempts >= MAX_CRASHES:
            return Batch(claim, [], claim.traces)
        with self._database.read() as transaction:
            traces.load_fragments(transaction, claim.traces)
        groups, broken = read_groups(self._database, claim.traces, self._rebuild, self._plan.config.assembly, claim.at)
        ended = [each for group in groups for each in group.ended]
        seen = [(each.draft.invocation, self._plan.profile(each.draft.invocation)) for each in ended]
        identities = iter(zip(seen, self._agents.ids_for(seen, claim.at), strict=True))
        batch = Batch(claim, [], broken)
        for group in groups:
            prepared = [
                _Prepared(each, profile, agent_id, _plausible_time(invocation, each.last_arrival))
                for each, ((invocation, profile), agent_id) in zip(group.ended, identities, strict=False)
            ]
            batch.groups.append((group, prepared))
        batch.apply(partial(self._triage, batch=ended, now=claim.at))
        batch.apply(_make_row)
        return batch

    def commit(self, batch: Batch) -> None:
        claim = batch.claim
        claimed = {trace.id for trace in claim.traces}
        with self._database.write() as transaction:
            involved = claimed.union(reading.trace.id for group, _ in batch.groups for reading in group.readings)
            standing = traces.lock(transaction, involved)
            recorder = ResultRecorder(self._plan.config.forward, transaction.now)
            valid, stale = [], []
            for group, prepared in batch.groups:
                if all(
                    self._stands(each.trace, standing.get(each.trace.id), claim, claimed) for each in group.readings
                ):
                    valid.append((group, prepared))
                else:
                    stale += [reading.trace.id for reading in group.readings]
            self._record(transaction, recorder, [each for _, prepared in valid for each in prepared])
            self._close(transaction, recorder, [group for group, _ in valid], standing, claimed)
            traces.release(transaction, claim.lease, stale)
            if batch.broken:
                count = traces.set_aside(transaction, claim.lease, [trace.id for trace in batch.broken])
                recorder.tally.counts(NO_AGENT, transaction.now).count(Family.SET_ASIDE, amount=count)
                logger.error("Set aside for good: %s.", ", ".join(trace.trace_id for trace in batch.broken[:10]))
            recorder.commit(transaction)

    def _triage(self, prepared: _Prepared, batch: Sequence[Ended], now: float) -> None:
        invocation, profile = prepared.ended.draft.invocation, prepared.profile
        found = triage(invocation, profile, self._redactor, partial(self._turn_keys, invocation, batch))
        prepared.found = found
        prepared.results = [(profile.criteria[result.metric], result) for result in found.results]
        chances = self._scheduler.sample(invocation, prepared.agent_id, profile, found.runnable, found.results, now)
        for criterion, probability in zip(found.runnable, chances, strict=True):
            if probability is None:
                prepared.results.append((criterion, criterion.conclude(NOT_SAMPLED)))
            else:
                prepared.jobs.append((criterion, probability))

    def _turn_keys(self, turn: Invocation, batch: Sequence[Ended]) -> Sequence[str]:
        with self._database.read() as transaction:
            return earlier_turn_keys(transaction, turn, (each.draft.invocation for each in batch))

    def _stands(self, trace: Trace, now: TraceState | None, claim: Claim, claimed: set[int]) -> bool:
        if now is None or now.counted != trace.counted or (trace.id in claimed and now.lease != claim.lease):
            return False
        # A trace that never goes quiet would never commit. Its ended invocations were each quiet on their own.
        busy = trace.last_seen > claim.at - self._plan.config.assembly.quiet_seconds
        return busy or now.version == trace.version

    def _record(self, transaction: Transaction, recorder: ResultRecorder, prepared: Sequence[_Prepared]) -> None:
        ids = iter(invocations.add(transaction, [each.row for each in prepared if each.row]))
        now, idle = transaction.now, self._plan.config.assembly.conversation_idle_seconds
        queued = []
        for each in prepared:
            draft = each.ended.draft
            own = draft.invocation.trace_id, draft.invocation.span_id
            recorder.stop_holding(key for span in draft.spans if (key := (span.trace_id, span.span_id)) != own)
            counted = each.ended.counted
            calls = counted.other_calls(draft.invocation) if counted else None
            if calls and each.found is None:
                # Its scores are final, but tokens that were spent must still reach the totals.
                count_calls(recorder.tally.counts(each.agent_id, each.at), draft.invocation, *calls, each.at)
            elif each.found and (row_id := next(ids)):
                patience = each.profile.settings.judge.queue_seconds
                later = each.found.awaiting_conversation
                for criterion, chance in each.jobs:
                    queue = jobs.queue_of(criterion, each.profile.limits.pools)
                    queued.append(jobs.row_of(row_id, criterion, queue, chance, now, patience))
                queued += [
                    jobs.row_of(row_id, c, jobs.IDLE_QUEUE, each.found.probability, now + idle, patience) for c in later
                ]
                stored = StoredInvocation(row_id, each.agent_id, each.at, each.found.case, override_name(each.profile))
                outstanding = [criterion for criterion, _ in each.jobs] + later
                recorder.add(
                    NewResults(stored, each.profile, each.results, outstanding=outstanding, first=True, calls=calls)
                )
        jobs.add(transaction, queued)

    def _close(
        self,
        transaction: Transaction,
        recorder: ResultRecorder,
        groups: list[Group],
        standing: dict[int, TraceState],
        claimed: set[int],
    ) -> None:
        closings, joined = [], []
        again_at = transaction.now + self._plan.config.assembly.quiet_seconds
        for group in groups:
            fresh = defaultdict(list)
            for ended in group.ended:
                for span in ended.draft.spans:
                    if ended.counted is None or span.span_id not in ended.counted.span_ids:
                        fresh[span.trace_id].append(span.span_id)
            for reading in group.readings:
                trace, span_ids = reading.trace, fresh[reading.trace.trace_id]
                if trace.id not in claimed:
                    joined.append((trace, span_ids))
                    continue
                changed = standing[trace.id].version != trace.version
                due_at = min(again_at, group.due_at or again_at) if changed else group.due_at
                closings.append(
                    Closing(trace, due_at, _count_unknown(recorder, trace, reading.rebuilt.unknown), span_ids)
                )
            _count_lateness(recorder, group)
        traces.close(transaction, closings)
        traces.note_counted(transaction, joined)


@contextmanager
def _no_collection() -> Iterator[None]:
    """A batch is freed whole when it is done. Searching it for cycles as it grows took a tenth of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _make_row(prepared: _Prepared) -> None:
    assert prepared.found is not None
    record = Record.of(prepared.found.case, prepared.at, prepared.found.probability)
    record.agent_id, record.override = prepared.agent_id, override_name(prepared.profile)
    record.turn_key = user_key(prepared.ended.draft.invocation)
    prepared.row = NewInvocation.of(record)


def _plausible_time(invocation: Invocation, arrived: float) -> float:
    ended = invocation.end_ns / 1e9
    return ended if arrived - _PLAUSIBLE_AGE_SECONDS <= ended <= arrived else arrived


def _count_lateness(recorder: ResultRecorder, group: Group) -> None:
    for ended in group.ended:
        if ended.counted:
            closed_at = max(reading.trace.counted_at or 0 for reading in group.readings)
            lateness = max(0.0, ended.last_arrival - closed_at)
            for _ in range(len(ended.draft.spans) - len(ended.counted.span_ids)):
                recorder.tally.counts(NO_AGENT, recorder.now).observe(Family.LATENESS, (), LATENESS_BOUNDS, lateness)


def _count_unknown(recorder: ResultRecorder, trace: Trace, unknown: Counter[tuple[str, str]]) -> int:
    """Counts those not counted at an earlier reading, and returns how many the trace has now had."""
    new = unknown.total() - trace.unknown_spans if unknown else 0
    if new <= 0:
        return trace.unknown_spans
    for (service, scope), spans in unknown.most_common():
        if share := min(spans, new):
            new -= share
            recorder.tally.counts(NO_AGENT, recorder.now).count(Family.UNKNOWN, (tidy(service), tidy(scope)), share)
            logger.warning("The service %r sends GenAI spans in no known dialect, from %r.", tidy(service), tidy(scope))
    return unknown.total()

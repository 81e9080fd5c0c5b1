"""Turns due traces into stored invocations, their screens' results and their jobs, exactly once."""

import gc
import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from harnest_otel.model import Invocation, Unavailable
from harnest_otel.model.names import tidy
from harnest_otel.model.tally import LATENESS_BOUNDS, NO_AGENT, Counts, Family
from harnest_otel.pipeline.evaluate.outside_scores import spans_of_runs
from harnest_otel.pipeline.evaluate.stored_conversations import earlier_turn_keys
from harnest_otel.pipeline.evaluate.triage import triage
from harnest_otel.pipeline.live.agent_registry import AgentRegistry
from harnest_otel.pipeline.live.keep_spans import SpanKeeper
from harnest_otel.pipeline.live.late_spans import find_stored
from harnest_otel.pipeline.live.read_traces import TraceGroup, read_groups
from harnest_otel.pipeline.live.record_results import ResultRecorder
from harnest_otel.pipeline.live.schedule_jobs import JobScheduler
from harnest_otel.pipeline.live.store_invocations import PreparedInvocation, store_invocations
from harnest_otel.pipeline.plan.profiles import Plan
from harnest_otel.rebuild import PriceBook, rebuild_each
from harnest_otel.redact import Redactor
from harnest_otel.store.database import Database
from harnest_otel.store.queues import traces
from harnest_otel.store.queues.traces import Closing, Trace, TraceClaim, TraceState

logger = logging.getLogger(__name__)

MAX_CRASHES = 3


@dataclass(slots=True)
class _PreparedGroup:
    group: TraceGroup
    invocations: list[PreparedInvocation] = field(default_factory=list)
    closings: list[Closing] = field(default_factory=list)


@dataclass(slots=True)
class PreparedClaim:
    """A claim's traces, with all the work done that needs no lock."""

    claim: TraceClaim
    groups: list[_PreparedGroup]
    broken: list[Trace]

    def apply(self, stage: Callable[[_PreparedGroup], None]) -> None:
        """Runs `stage` on each group, and sets aside the traces of any for which it raises."""
        sound = []
        for prepared in self.groups:
            try:
                stage(prepared)
                sound.append(prepared)
            except (ValueError, TypeError, OverflowError, RecursionError):
                logger.exception("The trace %s cannot be stored.", next(iter(prepared.group.traces)))
                self.broken += [loaded.trace for loaded in prepared.group.traces.values()]
        self.groups = sound

    def apply_to_invocations(self, stage: Callable[[PreparedInvocation], None]) -> None:
        def for_each(prepared: _PreparedGroup) -> None:
            for each in prepared.invocations:
                stage(each)

        self.apply(for_each)


class Assembler:
    def __init__(self, database: Database, plan: Plan, redactor: Redactor, scheduler: JobScheduler) -> None:
        self._database = database
        self._plan = plan
        self._redactor = redactor
        self._scheduler = scheduler
        self._rebuild = partial(rebuild_each, prices=PriceBook(plan.config.prices), named=plan.config.named_attributes)
        self._agents = AgentRegistry(database, plan)
        self._keeper = SpanKeeper(plan.config, redactor)
        self._claim: TraceClaim | None = None
        self._batch: PreparedClaim | None = None

    def step(self) -> bool:
        """Assembles one claim. Returns False when it has caught up, so that the next has time to fill.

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

    def claim(self) -> TraceClaim | None:
        with self._database.read() as transaction:
            if not traces.any_due(transaction):
                return None
        with self._database.write() as transaction:
            claim = traces.claim(transaction)
        return claim if claim.traces else None

    def prepare(self, claim: TraceClaim) -> PreparedClaim:
        if claim.traces[0].attempts >= MAX_CRASHES:
            return PreparedClaim(claim, [], claim.traces)
        groups, broken = read_groups(self._database, claim.traces, self._rebuild, self._plan.config.assembly, claim.at)
        batch = PreparedClaim(claim, [_PreparedGroup(group) for group in groups], broken)
        batch.apply(self._match_stored)
        ended = [each for prepared in batch.groups for each in prepared.invocations]
        agent_ids = self._agents.ids_for([(each.invocation, each.profile) for each in ended], claim.at)
        for each, agent_id in zip(ended, agent_ids, strict=True):
            each.agent_id = agent_id
        batch.apply(partial(self._triage, turns=[each.invocation for each in ended], now=claim.at))
        batch.apply_to_invocations(PreparedInvocation.describe)
        batch.apply_to_invocations(PreparedInvocation.pack)
        batch.apply(partial(self._close, now=claim.at))
        return batch

    def commit(self, batch: PreparedClaim) -> None:
        claim = batch.claim
        claimed = {trace.id for trace in claim.traces}
        with self._database.write() as transaction:
            involved = claimed.union(closing.trace.id for each in batch.groups for closing in each.closings)
            standing = traces.lock(transaction, involved)
            recorder = ResultRecorder(self._plan.config, transaction.now)
            own_counts = partial(recorder.tally.counts, NO_AGENT, transaction.now)
            valid, stale = [], []
            for prepared in batch.groups:
                read = [closing.trace for closing in prepared.closings]
                if all(self._stands(trace, standing.get(trace.id), claim, claimed) for trace in read):
                    valid.append(prepared)
                    self._count_reading(prepared, own_counts)
                else:
                    stale += [trace.id for trace in read]
            ended = [each for prepared in valid for each in prepared.invocations]
            store_invocations(transaction, recorder, self._plan, ended)
            closings = [closing for prepared in valid for closing in prepared.closings]
            traces.close(transaction, closings, standing, claimed, self._plan.config.assembly.quiet_seconds)
            traces.release(transaction, claim.lease, stale)
            if batch.broken:
                count = traces.set_aside(transaction, claim.lease, [trace.id for trace in batch.broken])
                own_counts().count(Family.SET_ASIDE, amount=count)
                logger.error("Set aside for good: %s.", ", ".join(trace.trace_id for trace in batch.broken[:10]))
            recorder.commit(transaction)

    def _match_stored(self, prepared: _PreparedGroup) -> None:
        for ended in prepared.group.ended:
            replaced = []
            if ended.counted or ended.lost_its_parent or ended.may_repeat_erased_call:
                with self._database.read() as transaction:
                    replaced = find_stored(transaction, ended, prepared.group)
            if replaced or not (ended.is_duplicate or ended.only_ancestors_are_new):
                prepared.invocations.append(
                    PreparedInvocation(ended, self._plan.profile(ended.run.invocation), replaced)
                )

    def _triage(self, prepared: _PreparedGroup, turns: Sequence[Invocation], now: float) -> None:
        for each in prepared.invocations:
            invocation, profile = each.invocation, each.profile
            each.found = found = triage(invocation, profile, self._redactor, partial(self._keys, invocation, turns))
            each.chances = self._scheduler.sample(
                invocation, each.agent_id, profile, found.runnable, found.results, now
            )

    def _keys(self, turn: Invocation, turns: Sequence[Invocation]) -> Sequence[str]:
        with self._database.read() as transaction:
            return earlier_turn_keys(transaction, turn, turns)

    def _close(self, prepared: _PreparedGroup, now: float) -> None:
        if rated := [each for each in prepared.invocations if each.profile.external]:
            group, own = prepared.group, {id(each.ended) for each in rated}
            others = [each.run for each in group.ended if id(each) not in own] + group.open
            spans = (span for loaded in group.traces.values() for span in loaded.spans)
            for each, found in zip(
                rated, spans_of_runs([each.ended.run for each in rated] + others, spans), strict=False
            ):
                each.spans = found
        prepared.closings = self._keeper.closings(prepared.group, now)

    def _stands(self, trace: Trace, now: TraceState | None, claim: TraceClaim, claimed: set[int]) -> bool:
        if now is None or now.closings != trace.closings or (trace.id in claimed and now.lease != claim.lease):
            return False
        # A trace that never goes quiet would never commit. Its ended invocations were each quiet on their own.
        busy = trace.last_seen > claim.at - self._plan.config.assembly.quiet_seconds
        return busy or now.version == trace.version

    def _count_reading(self, prepared: _PreparedGroup, counts: Callable[[], Counts]) -> None:
        """Counts the spans that came late, and those in no known dialect that no earlier reading counted."""
        for closing, loaded in zip(prepared.closings, prepared.group.traces.values(), strict=True):
            if unknown := loaded.rebuilt.unknown:
                _count_unknown(counts(), unknown, unknown.total() - closing.trace.unknown_spans)
                closing.unknown_spans = unknown.total()
        for ended in (each.ended for each in prepared.invocations if each.replaced):
            closed_at = max(loaded.trace.counted_at or 0 for loaded in prepared.group.traces.values())
            for _ in range(len(ended.run.spans) - sum(map(len, ended.counted.values()))):
                counts().observe(Family.LATENESS, (), LATENESS_BOUNDS, max(0.0, ended.last_arrival - closed_at))


@contextmanager
def _no_collection() -> Iterator[None]:
    """A batch is freed whole when it is done. Searching it for cycles as it grows took a tenth of the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _count_unknown(counts: Counts, unknown: Counter[tuple[str, str]], new: int) -> None:
    for (service, scope), spans in unknown.most_common():
        if (share := min(spans, new)) > 0:
            new -= share
            counts.count(Family.UNKNOWN, (tidy(service), tidy(scope)), share)
            logger.warning("The service %r sends GenAI spans in no known dialect, from %r.", tidy(service), tidy(scope))

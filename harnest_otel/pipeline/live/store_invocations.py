"""Stores ended invocations with their first results and their jobs, in place of what was stored for them before."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harnest_otel.model import Criterion, Invocation, Result
from harnest_otel.model.record import Record
from harnest_otel.pipeline.evaluate.cases import user_key
from harnest_otel.pipeline.evaluate.triage import Triage
from harnest_otel.pipeline.live.late_spans import Earlier, earlier_chance, standing_result, take_earlier, text_changed
from harnest_otel.pipeline.live.read_traces import EndedRun
from harnest_otel.pipeline.live.record_results import NewResults, ResultRecorder
from harnest_otel.pipeline.live.schedule_jobs import NOT_SAMPLED
from harnest_otel.pipeline.plan.overrides import override_name, profile_of
from harnest_otel.pipeline.plan.profiles import Plan, Profile
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues import jobs
from harnest_otel.store.records import invocations, revisions, unmasked
from harnest_otel.store.records.invocations import NewInvocation, StoredInvocation

_EARLIEST_PLAUSIBLE = 1_577_836_800
"""The start of 2020. A clock that says less was never set."""


@dataclass(slots=True)
class PreparedInvocation:
    """An ended invocation. The assembler fills in the rest, stage by stage, before the commit."""

    ended: EndedRun
    profile: Profile
    replaced: list[StoredInvocation]
    agent_id: int = 0
    found: Triage = field(init=False)
    chances: list[float | None] = field(init=False)
    """For each runnable criterion, the probability of its job, or None when it is not sampled."""
    row: NewInvocation = field(init=False)
    unmasked_text: bytes | None = None

    @property
    def invocation(self) -> Invocation:
        return self.ended.run.invocation

    @property
    def at(self) -> float:
        """When it ended, however long ago, unless its clock cannot be right."""
        ended, arrived = self.invocation.end_ns / 1e9, self.ended.last_arrival
        return ended if _EARLIEST_PLAUSIBLE <= ended <= arrived else arrived

    def pack(self) -> None:
        found = self.found
        record = Record.of(found.case, self.at, found.probability)
        record.agent_id, record.override = self.agent_id, override_name(self.profile)
        record.turn_key = user_key(self.invocation)
        self.row = NewInvocation.of(record)
        if found.unmasked and any(criterion.reads_unmasked for criterion in found.runnable):
            self.unmasked_text = unmasked.packed(found.unmasked)


def store_invocations(
    transaction: Transaction, recorder: ResultRecorder, plan: Plan, prepared: Sequence[PreparedInvocation]
) -> None:
    new = [each for each in prepared if not each.replaced]
    ids = invocations.add(transaction, [each.row for each in new])
    entries = [
        (each, NewResults(_as_stored(each, row_id), each.profile, _first_results(each), first=True), None)
        for each, row_id in zip(new, ids, strict=True)
        if row_id
    ]
    revised = [_revise(transaction, recorder, plan, each) for each in prepared if each.replaced]
    queued, joined, unmasked_texts = [], set[tuple[str, int]](), {}
    idle_at = transaction.now + plan.config.assembly.conversation_idle_seconds
    for each, entry, standing in (*entries, *filter(None, revised)):
        row_id, patience = entry.stored.id, each.profile.settings.judge.queue_seconds
        outstanding = []
        for criterion, chance in zip(each.found.runnable, each.chances, strict=True):
            if standing and criterion.name in standing:
                entry.new.append((criterion, standing[criterion.name]))
            elif chance is None:
                entry.new.append((criterion, criterion.conclude(NOT_SAMPLED)))
            else:
                queue = jobs.queue_of(criterion, each.profile.limits.pools)
                queued.append(jobs.row_of(row_id, criterion, queue, chance, transaction.now, patience))
                outstanding.append(criterion)
        for criterion in each.found.awaiting_conversation:
            if standing and criterion.name in standing:
                entry.new.append((criterion, standing[criterion.name]))
            else:
                queued.append(
                    jobs.row_of(row_id, criterion, jobs.IDLE_QUEUE, each.found.probability, idle_at, patience)
                )
                outstanding.append(criterion)
        entry.outstanding = outstanding
        recorder.add(entry)
        if each.unmasked_text:
            unmasked_texts[row_id] = each.unmasked_text
        own = each.invocation.trace_id
        joined |= {(span.trace_id, row_id) for span in each.ended.run.spans if span.trace_id != own}
    for each in prepared:
        head = each.invocation.trace_id, each.invocation.span_id
        recorder.stop_holding(key for span in each.ended.run.spans if (key := (span.trace_id, span.span_id)) != head)
    jobs.add(transaction, queued)
    unmasked.add(transaction, unmasked_texts)
    revisions.note_joined_traces(transaction, joined)


def _as_stored(prepared: PreparedInvocation, row_id: int) -> StoredInvocation:
    case, override = prepared.found.case, override_name(prepared.profile)
    return StoredInvocation(row_id, prepared.agent_id, prepared.at, case, override)


def _first_results(prepared: PreparedInvocation) -> list[tuple[Criterion, Result]]:
    return [(prepared.profile.criteria[result.metric], result) for result in prepared.found.results]


def _revise(
    transaction: Transaction, recorder: ResultRecorder, plan: Plan, prepared: PreparedInvocation
) -> tuple[PreparedInvocation, NewResults, dict[str, Result]] | None:
    """Withdraws what was counted and rewrites the row. Also returns the results that still hold, by criterion."""
    case, profile = prepared.found.case, prepared.profile
    if [each.case for each in prepared.replaced] == [case]:
        return None
    if not (parts := take_earlier(transaction, prepared.replaced)):
        return None
    earlier = parts[0]
    changed = len(parts) > 1 or text_changed(earlier.stored.case, case)
    stored = _as_stored(prepared, earlier.stored.id)
    for part in parts:
        recorder.withdraw(part.stored, profile_of(part.stored, plan), part.results, part.waiting.keys(), stored)
    revisions.rewrite(transaction, [part.stored.id for part in parts], prepared.row, text_changed=changed)

    standing = {
        name: result
        for name, criterion in profile.criteria.items()
        if (result := standing_result(criterion, earlier, same_text=not changed, masked=prepared.ended.masked))
    }
    _keep_sampled(prepared, earlier)
    new = [(criterion, standing.get(criterion.name, result)) for criterion, result in _first_results(prepared)]
    entry = NewResults(stored, profile, new, first=True)
    entry.observed = {result.metric for result in earlier.results if result.score is not None}
    entry.operation_observed = any(part.stored.case.invocation.status != "incomplete" for part in parts)
    return prepared, entry, standing


def _keep_sampled(prepared: PreparedInvocation, earlier: Earlier) -> None:
    """A criterion has had two chances at the same draw, so its probability is the larger of them."""
    prepared.chances = [
        max(filter(None, (chance, earlier_chance(criterion, earlier))), default=None)
        for criterion, chance in zip(prepared.found.runnable, prepared.chances, strict=True)
    ]

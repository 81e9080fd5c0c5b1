"""Stores ended invocations with their first results and their jobs, in place of what was stored for them before."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from harnest_otel.model import Invocation, Result, Skip
from harnest_otel.model.names import tidy
from harnest_otel.model.outside import InvocationSpans
from harnest_otel.model.record import Record
from harnest_otel.pipeline.evaluate.cases import user_key
from harnest_otel.pipeline.evaluate.triage import Triage
from harnest_otel.pipeline.live.late_spans import Earlier, earlier_chance, standing_result, take_earlier, text_changed
from harnest_otel.pipeline.live.read_traces import EndedRun
from harnest_otel.pipeline.live.record_results import NewResults, ResultRecorder
from harnest_otel.pipeline.plan.overrides import override_name, profile_of
from harnest_otel.pipeline.plan.profiles import Plan, Profile
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues import jobs
from harnest_otel.store.records import invocations, revisions, score_targets, unmasked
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
    chances: list[float | Skip] = field(init=False)
    """For each runnable criterion, the probability of its job, or why it is not sampled."""
    record: Record = field(init=False)
    row: NewInvocation = field(init=False)
    unmasked_text: bytes | None = None
    standing: dict[str, Result] = field(default_factory=dict)
    """The results from before a revision that still hold, by criterion."""
    spans: InvocationSpans | None = None
    """They are kept only where a criterion takes outside scores."""

    @property
    def invocation(self) -> Invocation:
        return self.ended.run.invocation

    @property
    def at(self) -> float:
        """When it ended, however long ago, unless its clock cannot be right."""
        ended, arrived = self.invocation.end_ns / 1e9, self.ended.last_arrival
        return ended if _EARLIEST_PLAUSIBLE <= ended <= arrived else arrived

    def describe(self) -> None:
        record = self.record = Record.of(self.found.case, self.at, self.found.probability)
        record.agent_id, record.override = self.agent_id, override_name(self.profile)
        record.turn_key = user_key(self.invocation)

    def pack(self) -> None:
        found = self.found
        self.row = NewInvocation.of(self.record)
        if found.unmasked and any(each.reads_unmasked for each in found.runnable + found.awaiting_conversation):
            self.unmasked_text = unmasked.packed(found.unmasked)


def store_invocations(
    transaction: Transaction, recorder: ResultRecorder, plan: Plan, prepared: Sequence[PreparedInvocation]
) -> None:
    new = [each for each in prepared if not each.replaced]
    ids = invocations.add(transaction, [each.row for each in new])
    entries = [(each, _first_results(each, row_id)) for each, row_id in zip(new, ids, strict=True) if row_id]
    revised = [(each, _revise(transaction, recorder, plan, each)) for each in prepared if each.replaced]
    entries += [(each, entry) for each, entry in revised if entry]
    queued, joined = [], set[tuple[str, int]]()
    for each, entry in entries:
        queued += _schedule(each, entry, transaction.now, plan.config.assembly.conversation_idle_seconds)
        recorder.add(entry)
        own = each.invocation.trace_id
        joined.update([(span.trace_id, entry.stored.id) for span in each.ended.run.spans if span.trace_id != own])
    for each in prepared:
        head = each.invocation.trace_id, each.invocation.span_id
        recorder.stop_holding(key for span in each.ended.run.spans if (key := (span.trace_id, span.span_id)) != head)
    jobs.add(transaction, queued)
    unmasked.add(transaction, {entry.stored.id: each.unmasked_text for each, entry in entries if each.unmasked_text})
    revisions.note_joined_traces(transaction, joined)
    _note_score_targets(transaction, [(entry.stored.id, each) for each, entry in entries])


def _note_score_targets(transaction: Transaction, stored: Sequence[tuple[int, PreparedInvocation]]) -> None:
    if spans := [(row_id, each.spans) for row_id, each in stored if each.spans]:
        calls = ((call, row_id) for row_id, each in stored if each.spans for call in each.invocation.model_calls)
        score_targets.add(
            transaction, spans, {(tidy(call.response_id), key) for call, key in calls if call.response_id}
        )


def _schedule(prepared: PreparedInvocation, entry: NewResults, now: float, idle_seconds: float) -> list[dict[str, Any]]:
    """Returns the rows of the invocation's jobs, and gives `entry` the results of the criteria that need none."""
    found, profile = prepared.found, prepared.profile
    wanted = [
        (criterion, jobs.queue_of(criterion, profile.limits.pools), chance, now)
        for criterion, chance in zip(found.runnable, prepared.chances, strict=True)
    ]
    wanted += [(each, jobs.IDLE_QUEUE, found.probability, now + idle_seconds) for each in found.awaiting_conversation]
    rows, outstanding = [], []
    for criterion, queue, chance, due_at in wanted:
        if standing := prepared.standing.get(criterion.name):
            entry.new.append((criterion, standing))
        elif isinstance(chance, Skip):
            entry.new.append((criterion, criterion.conclude(chance)))
        else:
            patience = profile.settings.judge.queue_seconds
            rows.append(jobs.row_of(entry.stored.id, criterion, queue, chance, due_at, patience))
            outstanding.append(criterion)
    entry.outstanding = outstanding
    return rows


def _first_results(prepared: PreparedInvocation, row_id: int) -> NewResults:
    profile, record = prepared.profile, prepared.record
    record.id = row_id
    stored = StoredInvocation(row_id, prepared.agent_id, record.at, prepared.found.case, record.override)
    new = [(profile.criteria[each.metric], prepared.standing.get(each.metric, each)) for each in prepared.found.results]
    return NewResults(stored, profile, new, first=True, record=record)


def _revise(
    transaction: Transaction, recorder: ResultRecorder, plan: Plan, prepared: PreparedInvocation
) -> NewResults | None:
    """Withdraws what was counted and rewrites the row. Returns None if nothing has changed, or it was purged."""
    case = prepared.found.case
    if [each.case for each in prepared.replaced] == [case]:
        return None
    if not (parts := take_earlier(transaction, prepared.replaced)):
        return None
    earlier = parts[0]
    changed = len(parts) > 1 or text_changed(earlier.stored.case, case)
    prepared.standing = {
        name: result
        for name, criterion in prepared.profile.criteria.items()
        if (result := standing_result(criterion, earlier, same_text=not changed, masked=prepared.ended.masked))
    }
    _keep_sampled(prepared, earlier)
    entry = _first_results(prepared, earlier.stored.id)
    entry.observed = {result.metric for result in earlier.results if result.score is not None}
    entry.operation_observed = any(part.stored.case.invocation.status != "incomplete" for part in parts)
    for part in parts:
        recorder.withdraw(part.stored, profile_of(part.stored, plan), part.results, part.waiting.keys(), entry.stored)
    revisions.rewrite(transaction, [part.stored.id for part in parts], prepared.row, text_changed=changed)
    return entry


def _keep_sampled(prepared: PreparedInvocation, earlier: Earlier) -> None:
    """A criterion has had two chances at the same draw, so its probability is the larger of them."""
    for index, (criterion, chance) in enumerate(zip(prepared.found.runnable, prepared.chances, strict=True)):
        if before := earlier_chance(criterion, earlier):
            prepared.chances[index] = before if isinstance(chance, Skip) else max(chance, before)

"""Turns the outside scores in the inbox into results, each exactly once, when their invocations are stored."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from harnest_otel.config import matches
from harnest_otel.metrics.needs import unmet
from harnest_otel.model import Case, Criterion, Invocation, Origin, Outcome, Scope
from harnest_otel.model.outside import ScoreFate
from harnest_otel.model.record import Record
from harnest_otel.model.tally import NO_AGENT, Family
from harnest_otel.pipeline.evaluate.outside_scores import outside_result, rated_invocation
from harnest_otel.pipeline.live.record_results import ResultRecorder
from harnest_otel.pipeline.plan.overrides import profile_of
from harnest_otel.pipeline.plan.profiles import Plan, Profile
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.queues import inbox, jobs
from harnest_otel.store.queues.inbox import InboxState, ReceivedScore
from harnest_otel.store.records import agents, reader, revisions, score_targets
from harnest_otel.store.records.invocations import StoredInvocation

logger = logging.getLogger(__name__)

WAIT_SECONDS = 2 * 86400
"""An invocation may wait a day for a tool, and a Collector may hold it for longer."""
_LONGEST_PAUSE_SECONDS = 300
_BATCH = 100


def lines_to_take(name: str) -> str:
    """Returns the config that takes the scores of this name. It is quoted, since anyone may have chosen it."""
    return f"criteria:\n  {json.dumps(name, ensure_ascii=False)}: {{metric: external, threshold: 1}}"


class ScoreMatcher:
    def __init__(self, database: Database, plan: Plan) -> None:
        self._database = database
        self._plan = plan
        self._names = plan.config.outside_names
        self._patience = min(WAIT_SECONDS, plan.config.retention.invocations_days * 86400)
        self._started = False

    def step(self) -> bool:
        """Returns True when more may be due."""
        if not self._started:
            with self._database.write() as transaction:
                inbox.retry_names(transaction, self._names)
            self._started = True
        with self._database.read() as transaction:
            if not inbox.any_due(transaction):
                return False
        with self._database.write() as transaction:
            due = inbox.lock_due(transaction, _BATCH)
            self._settle(transaction, due)
        return len(due) == _BATCH

    def _settle(self, transaction: Transaction, due: Sequence[ReceivedScore]) -> None:
        found = self._locate(transaction, [each for each in due if each.score.name in self._names])
        # This makes the matchers of one invocation take turns, and holds off a purge.
        ids = revisions.still_stored(transaction, set(found.values()))
        records, known = reader.by_id(transaction, ids, reader.Parts(text=True)), inbox.recorded_for(transaction, ids)
        queued = jobs.outstanding(transaction, ids, origins=tuple(Origin))
        recorder, fates = ResultRecorder(self._plan.config, transaction.now), Counter[ScoreFate]()
        taken: dict[int, int] = {}
        to_judge: list[dict[str, Any]] = []
        by_invocation = defaultdict(list)
        for each in due:
            by_invocation[found.get(each.id)].append(each)
        for record in records.values():
            stored, profile = self._with_profile(transaction, record)
            rated_down = False
            for criterion in profile.external.values():
                names = profile.names_of(criterion)
                if new := [each for each in by_invocation[record.id] if each.score.name in names]:
                    earlier = [each for each in known[record.id] if each.score.name in names]
                    failed = _record(recorder, record, stored, profile, criterion, new, earlier, fates)
                    rated_down |= failed and not profile.settings.criteria[criterion.name].attribute
                    taken |= {each.id: record.id for each in new}
            if rated_down and record.case:
                to_judge += _jobs_for(record, record.case, profile, queued.get(record.id, ()), transaction.now)
        inbox.settle(transaction, taken)
        inbox.forget_comments(transaction, [record.id for record in records.values() if record.case is None])
        untaken = [(each, found.get(each.id) in records) for each in due if each.id not in taken]
        self._put_back(transaction, untaken, fates)
        jobs.add(transaction, to_judge)
        for fate, count in (+fates).items():
            recorder.tally.counts(NO_AGENT, transaction.now).count(Family.OUTSIDE, (fate,), count)
        recorder.commit(transaction)

    def _locate(self, transaction: Transaction, due: Sequence[ReceivedScore]) -> dict[int, int]:
        """Returns the id of each score's invocation, where that is certain by now."""
        trace_ids = {each.score.trace_id for each in due}
        in_traces = score_targets.in_traces(transaction, trace_ids)
        unfinished = score_targets.being_assembled(transaction, trace_ids)
        by_response = score_targets.by_response(transaction, {each.score.response_id for each in due})
        found = {}
        for each in due:
            score, candidates = each.score, in_traces.get(each.score.trace_id, {})
            waited = transaction.now - each.received_at >= self._plan.config.assembly.max_wait_seconds
            is_own = any(score.span_id in spans.own for spans in candidates.values())
            if row_id := each.invocation_id or by_response.get(score.response_id):
                found[each.id] = row_id
            # A trace that is still open may yet give the invocation that the score is about.
            elif is_own or waited or score.trace_id not in unfinished:
                settled = waited and score.trace_id not in unfinished
                index = rated_invocation(score, list(candidates.values()), settled=settled)
                if index is not None:
                    found[each.id] = list(candidates)[index]
        return found

    def _with_profile(self, transaction: Transaction, record: Record) -> tuple[StoredInvocation, Profile]:
        if stored := reader.as_stored(record):
            return stored, profile_of(stored, self._plan)
        # Its text has expired. What is left is enough to name it to a sink, and its agent has a profile.
        start_ns = round(record.started_at * 1e9)
        outline = Invocation(
            trace_id=record.trace_id,
            span_id=record.span_id,
            service=record.service,
            environment=record.environment or None,
            agent=record.agent,
            conversation_id=record.conversation_id,
            start_ns=start_ns,
            end_ns=start_ns + round(record.duration_seconds * 1e9),
        )
        override = next((each.profile for each in agents.list_agents(transaction) if each.id == record.agent_id), None)
        stored = StoredInvocation(record.id, record.agent_id, record.at, Case(outline), override)
        return stored, profile_of(stored, self._plan)

    def _put_back(
        self, transaction: Transaction, untaken: Sequence[tuple[ReceivedScore, bool]], fates: Counter[ScoreFate]
    ) -> None:
        """Each comes with whether its invocation was found."""
        now, waits, gone = transaction.now, [], []
        for each, was_found in untaken:
            ends_at, unknown = each.received_at + self._patience, was_found or each.score.name not in self._names
            if unknown and each.state is not InboxState.UNKNOWN_NAME:
                fates[ScoreFate.UNKNOWN_NAME] += 1
                lines = lines_to_take(each.score.name).replace("\n  ", " {") + "}"
                logger.warning("No criterion takes an outside score that came. This config would: %s", lines)
            if now >= ends_at:
                fates[ScoreFate.EXPIRED] += not unknown
                gone.append(each.id)
            elif unknown:
                waits.append((each.id, InboxState.UNKNOWN_NAME, ends_at))
            else:
                pause = min(max(0.5, (now - each.received_at) / 10), _LONGEST_PAUSE_SECONDS)
                waits.append((each.id, InboxState.WAITING, min(ends_at, now + pause)))
        inbox.wait(transaction, waits)
        inbox.remove(transaction, gone)


def _record(
    recorder: ResultRecorder,
    record: Record,
    stored: StoredInvocation,
    profile: Profile,
    criterion: Criterion,
    new: Sequence[ReceivedScore],
    earlier: Sequence[ReceivedScore],
    fates: Counter[ScoreFate],
) -> bool:
    """Returns whether the invocation now fails the criterion."""
    in_order = sorted(
        {each.id: each for each in (*earlier, *new)}.values(), key=lambda each: (each.received_at, each.id)
    )
    scores = [each.score if record.case else replace(each.score, comment=None) for each in in_order]
    unseen = {each.score.id for each in new} - {each.score.id for each in earlier}
    counted = [outside_result(criterion, [score for score in scores if score.id == own]) for own in sorted(unseen)]
    # A score that is due again only because its invocation was revised has had its fate.
    sent = [each for each in new if not (each.invocation_id and each.state is InboxState.WAITING)]
    fates.update({ScoreFate.RECORDED: len(unseen), ScoreFate.REPLACED: len(sent) - len(unseen)})
    result = outside_result(criterion, scores)
    recorder.add_outside(record, stored, profile, result, counted)
    return result.outcome is Outcome.FAILED


def _jobs_for(
    record: Record, case: Case, profile: Profile, queued: Sequence[Criterion], now: float
) -> Iterator[dict[str, Any]]:
    """Sends a turn that was rated down to each judge that has not seen it, unless a rule keeps it from all judges."""
    settings = profile.settings
    rule = next((each for each in settings.sampling.rules if matches(each.match, case.invocation)), None)
    seen = {result.metric for result in record.results} | {criterion.name for criterion in queued}
    for criterion in profile.criteria.values() if rule is None or rule.rate else ():
        info = criterion.info
        if info.paid and info.scope is Scope.INVOCATION and criterion.name not in seen and not unmet(criterion, case):
            queue = jobs.queue_of(criterion, profile.limits.pools)
            yield jobs.row_of(record.id, criterion, queue, 1.0, now, settings.judge.queue_seconds, Origin.FEEDBACK)

"""Ends jobs with their results."""

from collections import defaultdict
from collections.abc import Mapping

from harnest_otel.model import Criterion, Origin, Result
from harnest_otel.pipeline.live.record_results import NewResults, ResultRecorder
from harnest_otel.pipeline.plan.overrides import profile_of
from harnest_otel.pipeline.plan.profiles import Plan
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues import jobs
from harnest_otel.store.queues.jobs import Job
from harnest_otel.store.records import invocations, results
from harnest_otel.store.records.invocations import StoredInvocation


def finish(
    transaction: Transaction, plan: Plan, ended: Mapping[Job, Result], stored: Mapping[int, StoredInvocation]
) -> None:
    """A result whose job is no longer this worker's is dropped: someone else records one, or it was purged."""
    if not ended:
        return
    ids = {job.invocation_id for job in ended}
    invocations.lock(transaction, ids)
    still_ours = jobs.remove(transaction, ended)
    new: dict[int, list[tuple[Criterion, Result]]] = defaultdict(list)
    recorder = ResultRecorder(plan.config, transaction.now)
    for job, result in ended.items():
        if job.id in still_ours and (own := stored.get(job.invocation_id)):
            if job.origin is Origin.LIVE:
                new[own.id].append((job.criterion, result))
            else:
                recorder.add_prompted(own, profile_of(own, plan), job.criterion, result)
    earlier, outstanding = results.load_live(transaction, ids), jobs.outstanding(transaction, ids)

    for row_id, concluded in new.items():
        profile = profile_of(stored[row_id], plan)
        recorder.add(
            NewResults(stored[row_id], profile, concluded, earlier.get(row_id, ()), outstanding.get(row_id, ()))
        )
    recorder.commit(transaction)

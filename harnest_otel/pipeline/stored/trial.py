"""Runs new or changed criteria on stored invocations that have labels. It stores what it spends, and no result."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from harnest_otel.analysis.baselines import is_calibrated, scale_of
from harnest_otel.metrics.running import run
from harnest_otel.model import Case, Criterion, Outcome, Reason, Skip
from harnest_otel.model.record import Record, Selection
from harnest_otel.pipeline.evaluate.spending import Spending, StoreAccounts
from harnest_otel.pipeline.plan.overrides import profile_of
from harnest_otel.pipeline.plan.profiles import Metrics, Plan, connect
from harnest_otel.pipeline.stored.backlog import CURABLE, Backlog
from harnest_otel.store.database import Database
from harnest_otel.store.records.reader import as_stored

_BATCH = 64
_EXPIRED = Skip(Reason.EXPIRED, "The invocation's text is no longer kept.")
_GOES_ON = Skip(Reason.NOT_LAST_TURN, "The conversation may go on.")


class Trial:
    def __init__(self, database: Database, plan: Plan, metrics: Metrics) -> None:
        self._database, self._plan, self._metrics = database, plan, metrics
        self._backlog = Backlog(database, plan, (), Selection(), 1.0)
        self._spending = Spending(StoreAccounts(database), self._backlog.prices)

    def completed(self, records: Iterable[tuple[Record, Sequence[Criterion]]]) -> Iterator[Record]:
        """Takes each record with its criteria, and yields it with a result of each one that has a label."""
        unread, judge = iter(records), self._plan.config.judge
        room = asyncio.Semaphore(min(judge.max_concurrency, judge.max_jobs_per_replica))

        async def add_result(record: Record, criterion: Criterion) -> None:
            async with room:
                await self._add_result(record, criterion)

        async def add_all(tasks: Sequence[tuple[Record, Criterion]]) -> None:
            await asyncio.gather(*(add_result(*task) for task in tasks))

        with asyncio.Runner() as runner:
            while batch := list(islice(unread, _BATCH)):
                tasks = [(record, each) for record, criteria in batch for each in criteria if _lacks(record, each)]
                # A judge needs its key only if it has something to score.
                names = {criterion.name for record, criterion in tasks if record.case}
                connect(self._plan, {key: bound for key, bound in self._metrics.items() if key[1] in names})
                runner.run(add_all(tasks))
                yield from (record for record, _ in batch)

    async def _add_result(self, record: Record, criterion: Criterion) -> None:
        if (stored := as_stored(record)) is None:
            record.results.append(criterion.conclude(_EXPIRED))
            return
        profile = profile_of(stored, self._plan)
        with self._database.read() as transaction:
            case = self._backlog.case(transaction, stored, profile, criterion) or _GOES_ON
        gate = self._spending.gate(stored.agent_id, profile.limits)
        bound = self._metrics[profile.name, criterion.name]
        evaluation = await run(bound, case, gate) if isinstance(case, Case) else case
        record.results.append(self._backlog.redactor.result(criterion.conclude(evaluation)))


def _lacks(record: Record, criterion: Criterion) -> bool:
    if criterion.name not in record.labels or not is_calibrated(criterion) or criterion.info.source == "external":
        return False
    return not any(
        (each.metric, scale_of(each.version)) == (criterion.name, scale_of(criterion.version))
        and each.outcome is not Outcome.ERROR
        and each.reason not in CURABLE
        for each in record.results
    )

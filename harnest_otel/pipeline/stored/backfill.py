"""Scores a backlog. Its results are stored, and no total, detector or trace backend hears of them."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from harnest_otel.metrics.running import run
from harnest_otel.model import Case, Evaluation, Failure, ModelCall, Reason, Result, Skip
from harnest_otel.model.drift import Observation
from harnest_otel.pipeline.alarms.detect import seed_baselines
from harnest_otel.pipeline.alarms.observe import observation_of
from harnest_otel.pipeline.evaluate.breaker import Breaker
from harnest_otel.pipeline.evaluate.spending import Spending, StoreAccounts, persistently
from harnest_otel.pipeline.live.record_results import ResultRecorder
from harnest_otel.pipeline.plan.limits import Limits
from harnest_otel.pipeline.plan.overrides import profile_of
from harnest_otel.pipeline.plan.profiles import Metrics
from harnest_otel.pipeline.stored.backlog import Backlog, Page, Task
from harnest_otel.store.database import Transaction
from harnest_otel.store.records.agents import AgentName
from harnest_otel.store.records.invocations import StoredInvocation
from harnest_otel.store.records.reader import as_stored
from harnest_otel.store.records.results import reweigh

FAILURES_TO_STOP = 5


@dataclass(slots=True)
class Report:
    """What a backfill has done for one criterion."""

    outcomes: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    judge_calls: int = 0
    spent_usd: float | None = 0.0
    """None when the judge has no price."""
    seeded: list[AgentName] = field(default_factory=list)

    def add_call(self, call: ModelCall) -> None:
        self.judge_calls += 1
        if call.input_tokens is not None and self.spent_usd is not None:
            self.spent_usd = None if call.cost_usd is None else self.spent_usd + call.cost_usd


class Backfill:
    def __init__(self, backlog: Backlog, metrics: Metrics) -> None:
        self.reports = {name: Report() for name in backlog.names}
        self.stopped: str | None = None
        """Why it ended early."""
        self._backlog, self._metrics, self._database = backlog, metrics, backlog.database
        self._breakers = {name: Breaker() for name in backlog.names}

    def score(self, advance: Callable[[int], None] = lambda _: None) -> None:
        """`advance` is told how many results are stored so far."""
        asyncio.run(self._score(advance))

    def seed(self) -> None:
        """Makes the traffic's scores, live or backfilled, the normal level of each agent's drift detection."""
        for agent_id, agent in self._backlog.agents.items():
            for name in seed_baselines(self._database, agent_id, self._past(agent_id)):
                self.reports[name].seeded.append(agent)

    async def _score(self, advance: Callable[[int], None]) -> None:
        spending, judge = Spending(StoreAccounts(self._database), self._backlog.prices), self._backlog.plan.config.judge
        room = asyncio.Semaphore(min(_half(judge.max_concurrency), judge.max_jobs_per_replica))

        async def score_one(task: Task, free: list[tuple[StoredInvocation, Result]]) -> None:
            async with room:
                if self.stopped or (result := await self._result(task, spending)) is None:
                    return
                if task.criterion.info.paid and isinstance(task.case, Case):
                    await self._save([(task.stored, result)], advance)  # At once, so that nothing is paid for twice.
                else:
                    free.append((task.stored, result))

        pages: Iterator[Page] = self._backlog.pages()
        while not self.stopped and (page := await asyncio.to_thread(next, pages, None)):
            free: list[tuple[StoredInvocation, Result]] = []
            await asyncio.gather(*(score_one(task, free) for task in page.tasks))
            if free:
                await self._save(free, advance)
            if page.reweighed and not self.stopped:
                await persistently(self._database, partial(reweigh, changed=page.reweighed))

    async def _result(self, task: Task, spending: Spending) -> Result | None:
        """Returns None when the budget or the judge takes no call, so that the task stays open."""
        name, evaluation = task.criterion.name, task.case
        if isinstance(evaluation, Case):
            gate = spending.gate(task.stored.agent_id, _yielding(task.profile.limits), self.reports[name].add_call)
            return self._concluded(task, await run(self._metrics[task.profile.name, name], evaluation, gate))
        return task.criterion.conclude(evaluation, task.probability)

    def _concluded(self, task: Task, evaluation: Evaluation) -> Result | None:
        if isinstance(evaluation, Skip) and evaluation.reason is Reason.BUDGET:
            self.stopped = "The judge's budget is spent for now."
            return None
        if isinstance(evaluation, Failure) and evaluation.outage:
            self.stopped = evaluation.explanation
            return None
        result = self._backlog.redactor.result(task.criterion.conclude(evaluation, task.probability))
        breaker = self._breakers[result.metric]
        if task.criterion.info.paid:
            breaker.note(evaluation, time.monotonic())
        if breaker.failures >= FAILURES_TO_STOP:
            self.stopped = f"The judge failed {FAILURES_TO_STOP} times in a row. {result.explanation or ''}".strip()
        return result

    async def _save(self, new: Sequence[tuple[StoredInvocation, Result]], advance: Callable[[int], None]) -> None:
        await persistently(self._database, partial(self._record, new=new))
        for _, result in new:
            report = self.reports[result.metric]
            report.outcomes[result.outcome] += 1
            report.reasons.update([result.reason] if result.reason else [])
        advance(sum(report.outcomes.total() for report in self.reports.values()))

    def _record(self, transaction: Transaction, new: Sequence[tuple[StoredInvocation, Result]]) -> None:
        recorder = ResultRecorder(self._backlog.plan.config, transaction.now)
        for stored, result in new:
            recorder.add_backfilled(stored, result)
        recorder.commit(transaction)

    def _past(self, agent_id: int) -> Iterator[Observation]:
        for record in chain.from_iterable(self._backlog.records([agent_id])):
            if (stored := as_stored(record)) is None:
                continue
            criteria = profile_of(stored, self._backlog.plan).criteria
            current = {(name, criteria[name].version) for name in self.reports if name in criteria}
            own = [result for result in record.results if (result.metric, result.version) in current]
            own = [result for result in own if result.baseline_probability]
            if observation := observation_of(record, criteria, own, first=False):
                yield observation


def _yielding(limits: Limits) -> Limits:
    """All backfills together take at most half of each pool, so that live traffic is still judged."""
    halves = {f"backfill {name}": _half(size) for name, size in limits.pools.items()}
    return Limits(limits.budgets, limits.pools | halves)


def _half(slots: int) -> int:
    return max(1, slots // 2)

"""Runs jobs: claims them, evaluates them side by side, and commits their results in batches."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial

from harnest_otel.model import Case, Evaluation, Failure, Reason, Result, Skip, Unavailable
from harnest_otel.pipeline.evaluate.breaker import Breaker
from harnest_otel.pipeline.evaluate.cases import case_for, waits_for_conversation
from harnest_otel.pipeline.evaluate.local_criteria import run_on_what_was_said
from harnest_otel.pipeline.evaluate.spending import RENEW_SECONDS, Spending, StoreAccounts, persistently
from harnest_otel.pipeline.evaluate.stored_conversations import StoredConversation
from harnest_otel.pipeline.evaluate.unmasked_turns import unmasked_conversation
from harnest_otel.pipeline.live.finish_jobs import finish
from harnest_otel.pipeline.plan.overrides import profile_of
from harnest_otel.pipeline.plan.profiles import Metrics, Plan
from harnest_otel.rebuild import PriceBook
from harnest_otel.redact import Redactor
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.queues import jobs
from harnest_otel.store.queues.jobs import Job
from harnest_otel.store.records import invocations, unmasked
from harnest_otel.store.records.invocations import StoredInvocation

logger = logging.getLogger(__name__)

MAX_CRASHES = 4
_FREE_JOBS = 64
_POLL_SECONDS = 0.2
_ROLLOUT_SECONDS = 120
"""How long a job of a criterion that this replica lacks is left for one with a newer config."""
_CRASHED = Failure(Reason.METRIC_ERROR, "Its worker died each time that it was tried.")
_CHANGED = Skip(Reason.CRITERION_CHANGED, "The criterion left the config while the job waited.")


class Evaluator:
    def __init__(self, database: Database, plan: Plan, metrics: Metrics, redactor: Redactor) -> None:
        self._database = database
        self._plan = plan
        self._metrics = metrics
        self._redactor = redactor
        self._spending = Spending(StoreAccounts(database), PriceBook(plan.config.prices))
        judge = plan.config.judge
        self._paid_jobs = min(judge.max_concurrency, judge.max_jobs_per_replica)
        self._breakers: dict[str, Breaker] = defaultdict(Breaker)
        self._running: dict[asyncio.Task[None], tuple[str, Job]] = {}
        self._ended: dict[Job, Result] = {}
        self._stored: dict[int, StoredInvocation] = {}
        self._wake = asyncio.Event()

    async def work(self, stop: asyncio.Event) -> None:
        """Takes jobs until `stop`, then finishes those that it holds. Cancelling it gives them back."""
        renewing = asyncio.create_task(self._renew_leases())
        try:
            while not stop.is_set() or self._running or self._ended:
                self._wake.clear()
                await self._commit()
                if not stop.is_set():
                    await self._take_jobs()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), _POLL_SECONDS)
        finally:
            renewing.cancel()
            await self._give_up()

    async def _take_jobs(self) -> None:
        in_flight = Counter(queue for queue, _ in self._running.values())
        try:
            claimed = await asyncio.to_thread(self._claim, in_flight)
        except Unavailable as error:
            logger.warning("Evaluation is waiting: %s", error)
            return
        for queue, job, stored in claimed:
            task = asyncio.create_task(self._run(queue, job, stored, probing=self._breakers[queue].open))
            self._running[task] = queue, job
            task.add_done_callback(self._done)

    def _claim(self, in_flight: Counter[str]) -> list[tuple[str, Job, StoredInvocation | None]]:
        with self._database.read() as transaction:
            queues = [queue for queue in jobs.queues_with_work(transaction) if queue != jobs.IDLE_QUEUE]
        rooms = {queue: room for queue in queues if (room := self._room(queue, in_flight[queue])) > 0}
        if not rooms:
            return []
        with self._database.write() as transaction:
            claimed = [(queue, job) for queue, room in rooms.items() for job in jobs.claim(transaction, queue, room)]
            stored = invocations.load(transaction, {job.invocation_id for _, job in claimed})
            local = {job.invocation_id for _, job in claimed if job.criterion.reads_unmasked} & stored.keys()
            for row_id, case in unmasked.load(transaction, local).items():
                stored[row_id].unmasked = case
        return [(queue, job, stored.get(job.invocation_id)) for queue, job in claimed]

    def _room(self, queue: str, in_flight: int) -> int:
        if queue.startswith(jobs.FREE_QUEUES):
            return _FREE_JOBS - in_flight
        return self._breakers[queue].room(self._paid_jobs - in_flight, in_flight, time.monotonic())

    async def _run(self, queue: str, job: Job, stored: StoredInvocation | None, probing: bool) -> None:
        if stored is None:  # purged
            return self._end(job, None, _CHANGED)
        profile = profile_of(stored, self._plan)
        bound = self._metrics.get((profile.name, job.criterion.name))
        if bound is None or bound.criterion.info.paid != job.criterion.info.paid:
            if job.waited_seconds < _ROLLOUT_SECONDS:
                return await persistently(self._database, lambda tx: jobs.give_back(tx, [job], delay=5))
            return self._end(job, stored, _CHANGED)
        job = replace(job, criterion=bound.criterion)
        if job.attempts >= MAX_CRASHES:
            return self._end(job, stored, _CRASHED)

        case = await self._case(job, stored)
        if isinstance(case, Skip):
            return self._end(job, stored, case)
        gate = self._spending.gate(stored.agent_id, profile.limits)
        evaluation = await run_on_what_was_said(bound, case, await self._unmasked(job, stored, case), gate)
        known_outage = self._breakers[queue].open
        if job.criterion.info.paid:
            self._breakers[queue].note(evaluation, time.monotonic())
        if isinstance(evaluation, Failure):
            cause = evaluation.explanation if evaluation.outage else f"{evaluation.reason}."
            logger.warning("The criterion %s gave an error: %s", job.criterion.name, cause)
            # A probe that times out may just be too long for the judge, and would be paid for again and again.
            excused = (Reason.JUDGE_UNAVAILABLE,) if probing else (Reason.JUDGE_UNAVAILABLE, Reason.TIMEOUT)
            if evaluation.outage or (known_outage and evaluation.reason in excused):
                return await persistently(self._database, lambda tx: jobs.give_back(tx, [job]))
        return self._end(job, stored, evaluation)

    async def _case(self, job: Job, stored: StoredInvocation) -> Case | Skip:
        if not waits_for_conversation(job.criterion, turn := stored.case.invocation):
            return stored.case  # Triage has seen that it meets the criterion's needs.
        return await persistently(
            self._database, lambda tx: case_for(job.criterion, stored.case, StoredConversation(tx, turn))
        )

    async def _unmasked(self, job: Job, stored: StoredInvocation, case: Case) -> Case | None:
        if not (case.earlier and job.criterion.reads_unmasked):
            return stored.unmasked
        copies = await persistently(self._database, lambda tx: StoredConversation(tx, case.invocation).earlier_copies())
        return unmasked_conversation(case, filter(None, [*copies, stored.unmasked]))

    def _end(self, job: Job, stored: StoredInvocation | None, evaluation: Evaluation) -> None:
        self._ended[job] = self._redactor.result(job.criterion.conclude(evaluation, job.probability))
        if stored:
            self._stored[stored.id] = stored

    def _done(self, task: asyncio.Task[None]) -> None:
        self._running.pop(task, None)
        self._wake.set()
        if not task.cancelled() and (error := task.exception()):
            logger.error("A job failed, and will be tried again.", exc_info=error)

    async def _commit(self) -> None:
        ended, stored = dict(self._ended), self._stored
        if not ended:
            return
        self._stored = {}
        try:
            await persistently(self._database, partial(finish, plan=self._plan, ended=ended, stored=stored))
        except asyncio.CancelledError:
            self._stored |= stored
            raise
        except Exception:
            logger.exception("Results could not be stored, and their jobs will be tried again.")
        for job in ended:
            del self._ended[job]

    async def _renew_leases(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            if held := [job for _, job in self._running.values()] + list(self._ended):
                await persistently(self._database, partial(jobs.renew, held=held))

    async def _give_up(self) -> None:
        unfinished = [job for task, (_, job) in self._running.items() if task.cancel()]
        with suppress(Unavailable), self._database.write() as transaction:
            self._hand_over(transaction, unfinished)

    def _hand_over(self, transaction: Transaction, unfinished: list[Job]) -> None:
        finish(transaction, self._plan, self._ended, self._stored)
        if unfinished:
            jobs.give_back(transaction, unfinished)

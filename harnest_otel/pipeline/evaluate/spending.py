"""The store's gate before each paid call: a slot and a reservation first, then the real cost."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from harnest_otel.metrics.protocol import BudgetSpent, PaidCall
from harnest_otel.model import ModelCall, Unavailable
from harnest_otel.model.calls import CallStatus
from harnest_otel.model.tally import CALL_BOUNDS, Family, Tally, Usage
from harnest_otel.pipeline.plan.limits import Limits
from harnest_otel.pipeline.totals.count import count_usage
from harnest_otel.rebuild import PriceBook
from harnest_otel.store.coordination import spend
from harnest_otel.store.coordination.spend import Refusal, Reservation
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import totals

T = TypeVar("T")

RENEW_SECONDS = 5.0
_POLL_SECONDS = 0.1


async def persistently(database: Database, work: Callable[[Transaction], T]) -> T:
    """Commits the work off the event loop, however long the store is away."""

    def commit() -> T:
        with database.write() as transaction:
            return work(transaction)

    while True:
        with suppress(Unavailable):
            return await asyncio.to_thread(commit)
        await asyncio.sleep(1)


class Spending:
    """All the paid calls of one process."""

    def __init__(self, database: Database, prices: PriceBook) -> None:
        self._database = database
        self._prices = prices
        self._queues: dict[tuple[str, ...], asyncio.Lock] = {}
        self._freed = asyncio.Event()

    def gate(self, agent_id: int, limits: Limits) -> "StoreGate":
        return StoreGate(self, agent_id, limits)

    @asynccontextmanager
    async def admit(self, call: PaidCall, agent_id: int, limits: Limits) -> AsyncIterator[None]:
        most = self._prices.ceiling(call.model, call.provider, call.max_input_tokens, call.max_output_tokens)
        reservation = await self._reserve(limits, most or 0.0)
        renewing = asyncio.create_task(self._keep(reservation))
        started = time.monotonic()
        try:
            yield
        finally:
            renewing.cancel()
            seconds = time.monotonic() - started
            await asyncio.shield(
                persistently(self._database, lambda tx: self._settle(tx, reservation, call, agent_id, seconds))
            )
            self._freed.set()

    async def _reserve(self, limits: Limits, usd: float) -> Reservation:
        # Only the call at the head of the queue asks the store.
        async with self._queues.setdefault(tuple(limits.pools), asyncio.Lock()):
            while True:
                self._freed.clear()
                answer = await persistently(
                    self._database, lambda tx: spend.reserve(tx, limits.pools, limits.budgets, usd)
                )
                if isinstance(answer, Reservation):
                    return answer
                if answer is Refusal.SPENT:
                    raise BudgetSpent("The judge's budget is spent for now.")
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._freed.wait(), _POLL_SECONDS)

    async def _keep(self, reservation: Reservation) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            await persistently(self._database, lambda tx: spend.renew_slots(tx, reservation.slots))

    def _settle(
        self, transaction: Transaction, reservation: Reservation, call: PaidCall, agent_id: int, seconds: float
    ) -> None:
        used = ModelCall(
            model=call.model,
            provider=call.provider,
            input_tokens=call.input_tokens,
            output_tokens=call.output_tokens,
            cached_input_tokens=call.cached_input_tokens,
            cache_write_tokens=call.cache_write_tokens,
            error=None if call.status is CallStatus.OK else call.status,
            start_ns=time.time_ns(),
        )
        used.cost_usd = call.billed_usd or self._prices.cost(used, call.service_tier)
        # A call that may have been billed without our learning how much keeps its whole reservation.
        unknown = reservation.usd if call.status.may_be_billed else 0.0
        if spend.settle(transaction, reservation, unknown if used.cost_usd is None else used.cost_usd):
            tally = Tally()
            counts = tally.counts(agent_id, transaction.now)
            counts.count(Family.JUDGE_CALL, (call.model, call.status))
            counts.observe(Family.JUDGE_DURATION, (call.model,), CALL_BOUNDS, seconds)
            count_usage(counts.row(Family.JUDGE_USAGE, (call.model,), len(Usage)), used)
            totals.add(transaction, tally)


@dataclass(slots=True, frozen=True)
class StoreGate:
    spending: Spending
    agent_id: int
    limits: Limits

    @asynccontextmanager
    async def admit(self, call: PaidCall) -> AsyncIterator[None]:
        async with self.spending.admit(call, self.agent_id, self.limits):
            yield

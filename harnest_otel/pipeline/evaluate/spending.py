"""The gate before each paid call: a slot and a reservation first, then the real cost."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from harnest_otel.metrics.protocol import BudgetSpent, PaidCall
from harnest_otel.model import ModelCall, Unavailable
from harnest_otel.model.calls import CallStatus
from harnest_otel.model.tally import CALL_BOUNDS, Family, Tally, Usage
from harnest_otel.pipeline.plan.limits import Limits
from harnest_otel.pipeline.totals.count import count_usage
from harnest_otel.rebuild import PriceBook
from harnest_otel.store.coordination import spend
from harnest_otel.store.coordination.spend import Denial, Reservation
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


class Accounts(Protocol):
    """Where the calls in flight and the amounts spent are kept."""

    async def reserve(self, limits: Limits, usd: float) -> Reservation | Denial: ...

    async def renew(self, reservation: Reservation) -> None: ...

    async def settle(self, reservation: Reservation, usd: float, tally: Callable[[float], Tally]) -> None:
        """`tally` takes the time, and returns what the call adds to the series."""


@dataclass(slots=True, frozen=True)
class StoreAccounts:
    """All processes that share a store share its caps."""

    database: Database

    async def reserve(self, limits: Limits, usd: float) -> Reservation | Denial:
        return await persistently(self.database, lambda tx: spend.reserve(tx, limits.pools, limits.budgets, usd))

    async def renew(self, reservation: Reservation) -> None:
        await persistently(self.database, lambda tx: spend.renew_slots(tx, reservation.slots))

    async def settle(self, reservation: Reservation, usd: float, tally: Callable[[float], Tally]) -> None:
        def work(transaction: Transaction) -> None:
            if spend.settle(transaction, reservation, usd):
                totals.add(transaction, tally(transaction.now))

        await persistently(self.database, work)


class Spending:
    """All the paid calls of one event loop."""

    def __init__(self, accounts: Accounts, prices: PriceBook) -> None:
        self._accounts = accounts
        self._prices = prices
        self._queues: dict[tuple[str, ...], asyncio.Lock] = {}
        self._freed = asyncio.Event()
        self._first_calls: dict[str, asyncio.Lock] = {}
        self._overruns: dict[str, float] = {}
        """For each model that has answered, the most by which a call cost more than its limits allow."""

    def gate(
        self, agent_id: int | None, limits: Limits, on_call: Callable[[ModelCall], None] = lambda _: None
    ) -> "BudgetGate":
        """Calls are counted in the agent's series, if there is one, and each is shown to `on_call` once priced."""
        return BudgetGate(self, agent_id, limits, on_call)

    @asynccontextmanager
    async def admit(self, call: PaidCall, gate: "BudgetGate") -> AsyncIterator[None]:
        most = self._prices.ceiling(call.model, call.provider, call.max_input_tokens, call.max_output_tokens) or 0.0
        async with AsyncExitStack() as stack:
            # Some providers let thinking run past the limit, so under a dollar cap a model's first call goes alone.
            if call.model not in self._overruns and gate.limits.caps_dollars:
                await stack.enter_async_context(self._first_calls.setdefault(call.model, asyncio.Lock()))
                if call.model in self._overruns:
                    await stack.aclose()
            reservation = await self._reserve(gate.limits, lambda: most + 2 * self._overruns.get(call.model, 0.0))
            renewing = asyncio.create_task(self._keep(reservation))
            started = time.monotonic()
            try:
                yield
            finally:
                renewing.cancel()
                await asyncio.shield(self._settle(reservation, call, gate, most, time.monotonic() - started))

    async def _reserve(self, limits: Limits, usd: Callable[[], float]) -> Reservation:
        # Only the call at the head of the queue asks the store.
        async with self._queues.setdefault(tuple(limits.pools), asyncio.Lock()):
            while True:
                self._freed.clear()
                answer = await self._accounts.reserve(limits, usd())
                if isinstance(answer, Reservation):
                    return answer
                if answer is Denial.SPENT:
                    raise BudgetSpent("The judge's budget is spent for now.")
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self._freed.wait()

    async def _keep(self, reservation: Reservation) -> None:
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            await self._accounts.renew(reservation)

    async def _settle(
        self, reservation: Reservation, call: PaidCall, gate: "BudgetGate", most: float, seconds: float
    ) -> None:
        used = self._priced(call)
        if call.status is CallStatus.OK or used.cost_usd is not None:
            self._overruns[call.model] = max(self._overruns.get(call.model, 0.0), (used.cost_usd or 0.0) - most)
        # A call that may have been billed without our learning how much keeps its whole reservation.
        unknown = reservation.usd if call.status.may_be_billed else 0.0
        tally = partial(_tally, gate.agent_id, used, seconds)
        await self._accounts.settle(reservation, unknown if used.cost_usd is None else used.cost_usd, tally)
        gate.on_call(used)
        self._freed.set()

    def _priced(self, call: PaidCall) -> ModelCall:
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
        return used


@dataclass(slots=True, frozen=True)
class BudgetGate:
    spending: Spending
    agent_id: int | None
    limits: Limits
    on_call: Callable[[ModelCall], None]

    def admit(self, call: PaidCall) -> AbstractAsyncContextManager[None]:
        return self.spending.admit(call, self)


def _tally(agent_id: int | None, used: ModelCall, seconds: float, now: float) -> Tally:
    tally, model = Tally(), used.model or ""
    if agent_id is not None:
        counts = tally.counts(agent_id, now)
        counts.count(Family.JUDGE_CALL, (model, used.error or CallStatus.OK))
        counts.observe(Family.JUDGE_DURATION, (model,), CALL_BOUNDS, seconds)
        count_usage(counts.row(Family.JUDGE_USAGE, (model,), len(Usage)), used)
    return tally

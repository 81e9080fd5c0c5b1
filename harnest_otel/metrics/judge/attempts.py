"""Every attempt at a paid service passes the gate, has a timeout, and is retried a bounded number of times."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
    suppress,
)
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TypeVar

from harnest_otel.config import Judge
from harnest_otel.metrics.judge.errors import JudgeError
from harnest_otel.metrics.judge.per_loop import per_loop
from harnest_otel.metrics.protocol import BudgetSpent, Gate, PaidCall
from harnest_otel.model import Failure, Reason, Skip
from harnest_otel.model.calls import CallStatus

T = TypeVar("T")

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30.0


class Rephrased(Exception):
    """The server refused the request's form, and `send` will use another. It does not count as an attempt."""


@dataclass(slots=True)
class EvaluationCalls:
    """What the paid calls of one evaluation share."""

    gate: Gate | None = None
    deadline: asyncio.Timeout = field(default_factory=lambda: asyncio.Timeout(None))
    trouble: Failure | Skip | None = None
    """Why a call finally failed. It voids the evaluation, so no further call is made."""
    closed: bool = False
    _waiting: int = 0
    _seconds_left: float | None = None

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """A queue at the gate is not the metric's slowness."""
        clock = asyncio.get_running_loop().time
        if (due := self.deadline.when()) is not None and not self.deadline.expired():
            self._seconds_left = due - clock()
            self.deadline.reschedule(None)
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1
            if not self._waiting and self._seconds_left is not None:
                self.deadline.reschedule(clock() + self._seconds_left)

    def check_open(self) -> None:
        if self.trouble:
            raise JudgeError(self.trouble)
        if self.closed:
            raise asyncio.CancelledError

    def close(self) -> None:
        """Calls that a library left running must spend nothing more."""
        self._seconds_left, self.closed = None, True


_current: ContextVar[EvaluationCalls | None] = ContextVar("spending", default=None)


@contextmanager
def paying(account: EvaluationCalls) -> Iterator[None]:
    """Sets a context variable, because libraries stand between the caller and the client and pass nothing on."""
    token = _current.set(account)
    try:
        yield
    finally:
        _current.reset(token)
        account.close()


def clock_stopped() -> AbstractContextManager[None]:
    """This is for work that queues behind other evaluations and has a time limit of its own."""
    return (_current.get() or EvaluationCalls()).clock_stopped()


def longest_call_seconds(settings: Judge) -> float:
    return settings.max_attempts * (settings.timeout_seconds + LONGEST_PAUSE_SECONDS)


async def paid(bounds: PaidCall, settings: Judge, send: Callable[[PaidCall], Awaitable[T]]) -> T:
    """`send` makes one attempt, fills in the call's status and usage, and raises JudgeError for trouble."""
    account = _current.get() or EvaluationCalls()
    try:
        return await _with_retries(account, bounds, settings, send)
    except BudgetSpent as error:
        skip = Skip(Reason.BUDGET, str(error) or None)
        account.trouble = account.trouble or skip
        raise JudgeError(skip) from error
    except JudgeError as error:
        account.trouble = account.trouble or error.evaluation
        raise


async def _with_retries(
    account: EvaluationCalls, bounds: PaidCall, settings: Judge, send: Callable[[PaidCall], Awaitable[T]]
) -> T:
    for retries in range(settings.max_attempts - 1):
        try:
            return await _attempt(account, bounds, settings, send)
        except JudgeError as error:
            backoff = min(FIRST_PAUSE_SECONDS * 2.0 ** min(retries, 10), LONGEST_PAUSE_SECONDS) * random.uniform(0.5, 1)
            pause = max(error.retry_after or 0, backoff)
            if account.trouble or not error.transient or pause > LONGEST_PAUSE_SECONDS:
                raise
        await asyncio.sleep(pause)
    return await _attempt(account, bounds, settings, send)


async def _attempt(
    account: EvaluationCalls, bounds: PaidCall, settings: Judge, send: Callable[[PaidCall], Awaitable[T]]
) -> T:
    while True:
        with suppress(Rephrased):
            return await _once(account, replace(bounds), settings, send)


async def _once(
    account: EvaluationCalls, call: PaidCall, settings: Judge, send: Callable[[PaidCall], Awaitable[T]]
) -> T:
    account.check_open()
    async with AsyncExitStack() as stack:
        with account.clock_stopped():
            await stack.enter_async_context(account.gate.admit(call) if account.gate else _local_slot(settings))
        try:
            async with asyncio.timeout(settings.timeout_seconds):
                return await send(call)
        except JudgeError as error:
            call.status = error.call_status or call.status
            raise
        except TimeoutError:
            call.status = CallStatus.TIMEOUT
            late = f"{call.model} did not answer in {settings.timeout_seconds:g} s."
            raise JudgeError(Failure(Reason.TIMEOUT, late)) from None


@asynccontextmanager
async def _local_slot(settings: Judge) -> AsyncIterator[None]:
    limit = settings.max_concurrency
    async with await per_loop(("slots", limit), lambda: nullcontext(asyncio.Semaphore(limit))):
        yield

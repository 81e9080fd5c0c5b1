"""Keeps the judge's caps where there is no store: for files, and for the Python API."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import count

from harnest_otel.model.tally import Tally
from harnest_otel.pipeline.plan.limits import Limits
from harnest_otel.store.coordination.spend import SLOT_SECONDS, Denial, Reservation, Unit, denial


class MemoryAccounts:
    """It follows the store's rules, for one process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers = count()
        self._in_flight: dict[int, tuple[set[str], float]] = {}
        self._leases: dict[int, float] = {}
        """A run that was interrupted may never settle its calls."""
        self._spent: defaultdict[tuple[str, Unit, int], float] = defaultdict(float)

    async def reserve(self, limits: Limits, usd: float) -> Reservation | Denial:
        now, names = time.time(), {*limits.pools, *limits.budgets}
        periods = [(name, unit, unit.period_start(now)) for name in limits.budgets for unit in Unit]
        with self._lock:
            for number in [number for number, until in self._leases.items() if until < now]:
                del self._leases[number], self._in_flight[number]
            held = {name: [usd for pools, usd in self._in_flight.values() if name in pools] for name in names}
            in_flight = [(name, len(amounts), sum(amounts)) for name, amounts in held.items()]
            so_far = {period[:2]: self._spent[period] for period in periods}
            if denied := denial(limits.pools, limits.budgets, usd, in_flight, so_far):
                return denied
            for period in periods:
                self._spent[period] += usd if period[1] is Unit.USD else 1
            self._in_flight[number := next(self._numbers)] = names, usd
            self._leases[number] = now + SLOT_SECONDS
        return Reservation([number], list(limits.budgets), usd, now)

    async def renew(self, reservation: Reservation) -> None:
        with self._lock:
            if (number := reservation.slots[0]) in self._leases:
                self._leases[number] = time.time() + SLOT_SECONDS

    async def settle(self, reservation: Reservation, usd: float, tally: Callable[[float], Tally]) -> None:
        with self._lock:
            self._in_flight.pop(reservation.slots[0], None)
            self._leases.pop(reservation.slots[0], None)
            for name in reservation.budgets:
                self._spent[name, Unit.USD, Unit.USD.period_start(reservation.at)] += usd - reservation.usd

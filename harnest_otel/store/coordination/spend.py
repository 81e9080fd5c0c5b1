"""The judge's hard caps, shared by all processes: calls in flight, calls an hour and dollars a day (both UTC)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import sqlalchemy as sa

from harnest_otel.config import Budget
from harnest_otel.store.database import Transaction
from harnest_otel.store.schema import judge_slots, spend

SLOT_SECONDS = 20.0
_IN_FLIGHT = sa.select(judge_slots.c.pool, sa.func.count(), sa.func.sum(judge_slots.c.usd)).group_by(judge_slots.c.pool)


class Unit(StrEnum):
    USD = "usd_per_day"
    CALLS = "calls_per_hour"

    @property
    def period(self) -> int:
        return 86400 if self is Unit.USD else 3600

    def limit(self, budget: Budget) -> float | None:
        return budget.usd_per_day if self is Unit.USD else budget.calls_per_hour

    def period_start(self, now: float) -> int:
        return int(now) // self.period * self.period


class Denial(StrEnum):
    BUSY = "busy"
    SPENT = "spent"


@dataclass(slots=True, frozen=True)
class Reservation:
    slots: Sequence[int]
    budgets: Sequence[str]
    usd: float
    at: float


def denial(
    pools: Mapping[str, int],
    budgets: Mapping[str, Budget],
    usd: float,
    in_flight: Sequence[tuple[str, int, float]],
    so_far: Mapping[tuple[str, Unit], float],
) -> Denial | None:
    """Returns why one more call may not start. `in_flight` has each pool's calls, and their reserved dollars."""
    busy = any(pool in pools and calls >= pools[pool] for pool, calls, _ in in_flight)
    # Most of what calls in flight have reserved will come back, so a call that would then fit waits for them.
    returnable = {(pool, Unit.USD): reserved for pool, _, reserved in in_flight}
    for name, budget in budgets.items():
        for unit, amount in ((Unit.USD, usd), (Unit.CALLS, 1.0)):
            limit = unit.limit(budget)
            if limit is not None and (excess := so_far.get((name, unit), 0.0) + amount - limit) > 0:
                if excess > returnable.get((name, unit), 0.0):
                    return Denial.SPENT
                busy = True
    return Denial.BUSY if busy else None


def reserve(
    transaction: Transaction, pools: Mapping[str, int], budgets: Mapping[str, Budget], usd: float
) -> Reservation | Denial:
    """Takes a slot in each pool, and charges one call and `usd` to each budget. A crash leaves the charge standing."""
    transaction.lock("spend")
    now = transaction.now
    transaction.execute(sa.delete(judge_slots).where(judge_slots.c.until < now))
    in_flight = [(pool, calls, reserved) for pool, calls, reserved in transaction.execute(_IN_FLIGHT)]
    if denied := denial(pools, budgets, usd, in_flight, used(transaction)):
        return denied
    for name in budgets:
        _charge(transaction, name, Unit.USD, now, usd)
        _charge(transaction, name, Unit.CALLS, now, 1)
    rows = [{"pool": name, "usd": usd, "until": now + SLOT_SECONDS} for name in {*pools, *budgets}]
    slots = transaction.execute(sa.insert(judge_slots).returning(judge_slots.c.id), rows).scalars().all()
    return Reservation(slots, list(budgets), usd, now)


def settle(transaction: Transaction, reservation: Reservation, usd: float) -> bool:
    """Frees the slots and replaces the reserved cost with the real one. False if that was done, or they had lapsed."""
    transaction.lock("spend")
    if not transaction.execute(sa.delete(judge_slots).where(judge_slots.c.id.in_(reservation.slots))).rowcount:
        return False
    for name in reservation.budgets:
        _charge(transaction, name, Unit.USD, reservation.at, usd - reservation.usd)
    return True


def renew_slots(transaction: Transaction, slots: Sequence[int]) -> None:
    transaction.lock("spend")
    transaction.execute(
        sa.update(judge_slots).where(judge_slots.c.id.in_(slots)).values(until=transaction.now + SLOT_SECONDS)
    )


def used(transaction: Transaction) -> dict[tuple[str, Unit], float]:
    """Returns what each budget has spent or reserved in the current period."""
    current = sa.or_(
        *((spend.c.unit == unit.value) & (spend.c.period_start == unit.period_start(transaction.now)) for unit in Unit)
    )
    return {(row.budget, Unit(row.unit)): row.used for row in transaction.execute(sa.select(spend).where(current))}


def _charge(transaction: Transaction, budget: str, unit: Unit, at: float, amount: float) -> None:
    insert = transaction.insert(spend)
    transaction.execute(
        insert.on_conflict_do_update(
            index_elements=list(spend.primary_key), set_={"used": spend.c.used + insert.excluded.used}
        ),
        {"budget": budget, "unit": unit.value, "period_start": unit.period_start(at), "used": amount},
    )

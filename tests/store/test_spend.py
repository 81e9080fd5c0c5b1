from concurrent.futures import ThreadPoolExecutor

import pytest

from harnest_otel.config import Budget
from harnest_otel.store.coordination import spend
from harnest_otel.store.coordination.spend import Denial, Reservation, Unit


@pytest.fixture(autouse=True)
def _just_after_midnight(database):
    with database.read() as transaction:
        database.clock_offset = 60 - transaction.now % 86400


def reserve(database, usd=0.0, slots=100, **budgets):
    with database.write() as transaction:
        return spend.reserve(transaction, {"default": slots}, budgets, usd)


def settle(database, reservation, usd):
    with database.write() as transaction:
        return spend.settle(transaction, reservation, usd)


def test_concurrent_callers_never_pass_a_cap(database):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: reserve(database, 0.25, default=Budget(usd_per_day=2)), range(20)))
    assert sum(isinstance(answer, Reservation) for answer in answers) == 8


def test_settling_returns_what_was_not_used_once(database):
    reservation = reserve(database, 1.0, default=Budget(usd_per_day=1))
    assert [settle(database, reservation, 0.25), settle(database, reservation, 0.25)] == [True, False]
    with database.read() as transaction:
        assert spend.used(transaction) == {("default", Unit.USD): 0.25, ("default", Unit.CALLS): 1}


def test_a_call_waits_for_what_calls_in_flight_may_return_to_its_own_budget(database):
    budgets = {"default": Budget(usd_per_day=10), "billing": Budget(usd_per_day=1)}
    reserve(database, 5.0, default=budgets["default"])
    first = reserve(database, 0.75, **budgets)
    assert reserve(database, 0.75, **budgets) is Denial.BUSY
    assert reserve(database, 1.25, **budgets) is Denial.SPENT
    settle(database, first, 0.5)
    assert reserve(database, 0.75, **budgets) is Denial.SPENT
    assert isinstance(reserve(database, 0.5, **budgets), Reservation)


def test_an_override_is_held_to_both_budgets_and_a_refusal_charges_neither(database):
    budgets = {"default": Budget(calls_per_hour=2), "billing": Budget(calls_per_hour=1)}
    assert isinstance(reserve(database, **budgets), Reservation)
    assert reserve(database, **budgets) is Denial.SPENT
    assert isinstance(reserve(database, default=budgets["default"]), Reservation)
    database.clock_offset += 3600
    assert isinstance(reserve(database, **budgets), Reservation)


def test_a_dead_callers_slot_lapses_and_a_live_one_is_kept(database):
    dead, alive = reserve(database, slots=2), reserve(database, slots=2)
    assert reserve(database, slots=2) is Denial.BUSY
    database.clock_offset += spend.SLOT_SECONDS - 1
    with database.write() as transaction:
        spend.renew_slots(transaction, alive.slots)
    database.clock_offset += 2
    assert isinstance(reserve(database, slots=2), Reservation)
    assert reserve(database, slots=2) is Denial.BUSY
    assert not settle(database, dead, 0)

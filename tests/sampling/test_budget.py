import pytest

from benchmarks.sampling import spend_a_day
from harnest_otel.sampling import Account, Pacer, shares


def account(committed, limit=1000, start=0):
    return Account(limit=limit, committed=committed, per_call=1, start=start, period=3600)


@pytest.mark.parametrize(("demand", "hours"), [(1, range(9, 12)), (1, range(24)), (1, range(20, 24)), (50, range(2))])
def test_a_burst_leaves_money_for_the_last_hour(demand, hours):
    day = spend_a_day(5000, demand, hours, step=20)
    assert 0.95 < sum(day.by_hour) <= 1
    assert min(day.by_hour) > 0.02
    assert day.refused == 0


def test_traffic_that_fits_is_never_held_back():
    assert spend_a_day(5000, 0.7, range(0), step=20).lowest_scale == 1


def test_a_short_burst_that_fits_is_not_held_back():
    pacer = Pacer()
    assert {pacer.update(account(spent), 1800 + second) for second, spent in enumerate([0, 0, 5, 10, 10])} == {1}
    pacer = Pacer()
    assert {pacer.update(account(spent), 1800 + second) for second, spent in enumerate([0, 100, 200, 200])} == {1}


def test_the_scale_carries_into_the_next_period_and_climbs_when_demand_has_gone():
    pacer = Pacer()
    pacer.update(account(900), 3500)
    low = pacer.update(account(1500), 3502)
    assert 0 < low < 0.1
    assert pacer.update(account(0, start=3600), 3601) == low
    scales = [pacer.update(account(0, start=3600), now) for now in range(3603, 3900, 2)]
    assert scales[0] <= 2 * low
    assert scales[-1] == 1


def test_a_budget_of_nothing_is_left_to_the_cap():
    assert Pacer(0.5).update(account(0, limit=0), 1) == 1


def test_quiet_agents_are_cut_less():
    assert shares(0.02, {1: 1600, 2: 16, 3: 0}) == pytest.approx({1: 0.02, 2: 0.2, 3: 0.4})

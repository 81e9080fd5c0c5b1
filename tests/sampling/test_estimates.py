import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.sampling import survey
from harnest_otel.config import Sampling
from harnest_otel.sampling import estimate


def of(sample, bounds=(0.0, 1.0)):
    names = ("w", "ww", "wx", "wwx", "wxx", "wwxx")
    sums = {name: sum(w ** name.count("w") * x ** name.count("x") for w, x in sample) for name in names}
    return estimate(**sums, bounds=bounds)


@pytest.mark.parametrize(("failures", "low", "high"), [(5, 0.0215, 0.1118), (0, 0, 0.0370), (100, 0.9630, 1)])
def test_equal_weights_give_wilsons_interval(failures, low, high):
    found = estimate(w=1000, ww=10_000, wx=10 * failures, wwx=100 * failures)
    assert (found.value, found.low, found.high) == pytest.approx((failures / 100, low, high), abs=1e-4)


def test_an_empty_sample_has_no_estimate():
    assert of([]) is None


@given(st.lists(st.tuples(st.floats(1, 1e6), st.floats(1, 5)), min_size=1))
def test_an_interval_holds_its_value_and_stays_in_range(sample):
    found = of(sample, (1, 5))
    assert 1 <= found.low <= found.value <= found.high <= 5


@pytest.mark.parametrize("bounds", [(1, 5), None])
def test_the_interval_of_a_mean_score_covers_and_is_tight(bounds):
    rng = random.Random(0)
    found = [of([(rng.choice((1, 5)), rng.uniform(3, 5)) for _ in range(150)], bounds) for _ in range(600)]
    assert sum(each.low <= 4 <= each.high for each in found) >= 0.93 * len(found)
    assert max(each.high - each.low for each in found) < 0.3


def test_a_sample_by_risk_is_unbiased_and_its_intervals_cover():
    found = survey(Sampling(rate=0.1), 500, 120)
    assert abs(found.bias) < 0.005
    assert found.coverage >= 0.93

import random
from collections import Counter
from dataclasses import replace

import pytest

from harnest_otel.config import Sampling
from harnest_otel.model import Backend, Criterion, MetricInfo
from harnest_otel.sampling import Sampler, Steering
from harnest_otel.sampling.releases import ENOUGH_SCORES
from tests.support.criteria import case

JUDGED = Criterion(
    name="tone", version="1", info=MetricInfo(name="tone", source="test", description="", backend=Backend.JUDGE)
)


def sample(sampler, invocations, canary, rate, steering=None, first=0):
    """For each release: how many came, how many were sampled, and how many those stand for."""
    rng, blank, seen, sampled, estimated = random.Random(first), case().invocation, Counter(), Counter(), Counter()
    settings = Sampling(rate=rate, by_risk=False)
    for number in range(first, first + invocations):
        release = "new" if rng.random() < canary else "old"
        invocation = replace(blank, trace_id=f"{number:032x}", service_version=release)
        (decision,) = sampler.decide(invocation, [JUDGED], settings, (), steering or Steering(), 0.0)
        seen[release] += 1
        sampled[release] += decision.sampled
        estimated[release] += decision.sampled / decision.probability
    return seen, sampled, estimated


@pytest.mark.parametrize(("rate", "steering"), [(0.05, Steering()), (0.5, Steering(scale=0.1))], ids=["rate", "budget"])
def test_a_canary_gets_half_the_sample_at_no_more_cost_and_with_no_bias(rate, steering):
    seen, sampled, estimated = sample(Sampler(), 10_000, 0.05, rate, steering)
    assert sampled.total() == pytest.approx(500, rel=0.12)
    assert sampled["new"] == pytest.approx(250, rel=0.2)
    assert estimated == pytest.approx(seen, rel=0.15)


def test_it_is_no_longer_favoured_once_it_has_enough_scores():
    sampler = Sampler()
    assert sample(sampler, 12_000, 0.1, 0.2)[1]["new"] > ENOUGH_SCORES
    seen, sampled, _ = sample(sampler, 3000, 0.1, 0.2, first=12_000)
    assert sampled["new"] / seen["new"] == pytest.approx(0.2, abs=0.07)


def test_a_backfill_samples_evenly():
    seen, sampled, _ = sample(Sampler(favour_canaries=False), 3000, 0.1, 0.2)
    assert sampled["new"] / seen["new"] == pytest.approx(0.2, abs=0.07)

import random
from dataclasses import replace
from itertools import islice
from statistics import fmean

import pytest

from benchmarks.simulated import JUDGED, START, screened
from harnest_otel.config import Sampling
from harnest_otel.model import Category, Outcome, Result, Scope
from harnest_otel.sampling import Sampler, Steering, upstream_probability
from harnest_otel.sampling.sampler import MAX_STREAMS

WHOLE = replace(JUDGED, info=replace(JUDGED.info, scope=Scope.CONVERSATION))
AS_CONFIGURED = Steering()


def traffic(count, rate=0.05, **changes):
    found = islice(screened(random.Random(1), rate), count)
    return [(replace(invocation, **changes), screens, failed) for invocation, screens, failed in found]


def decide(items, criterion=JUDGED, steering=AS_CONFIGURED, sampler=None, now=START, **settings):
    sampler, settings = sampler or Sampler(), Sampling(**settings)
    return [sampler.decide(each, [criterion], settings, screens, steering, now)[0] for each, screens, _ in items]


def probabilities(decisions):
    return {round(each.probability, 9) for each in decisions}


@pytest.mark.parametrize(
    ("trace_state", "probability"),
    [
        ("", 1),
        ("ot=th:0", 1),
        ("ot=th:8", 0.5),
        ("vendor=x, ot=rv:0123456789abcd;th:c , other=y", 0.25),
        ("ot=th:ffff", 2**-16),
        ("ot=th:ffffffffffffff", 1),
        ("ot=rv:0123456789abcd", 1),
        ("ot=th:", 1),
        ("ot=th:8g", 1),
        ("ot=th:800000000000000", 1),
        ("robot=th:8", 1),
        ("ot=width:8", 1),
        ("ot=a:b,vendor=x;th:8", 1),
    ],
)
def test_upstream_probability(trace_state, probability):
    assert upstream_probability(trace_state) == probability


@pytest.mark.parametrize("rate", [0, 1])
def test_the_ends_of_the_rate_mean_none_and_all(rate):
    decisions = decide(traffic(300), steering=Steering(suspicious=True), rate=rate)
    assert {(each.sampled, each.probability) for each in decisions} == {(bool(rate), rate)}


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.9])
def test_risk_keeps_the_mean_rate_and_the_floor(rate):
    decisions = decide(traffic(5000), rate=rate)
    assert fmean(each.probability for each in decisions) == pytest.approx(rate, rel=0.05)
    assert fmean(each.sampled for each in decisions) == pytest.approx(rate, rel=0.2)
    assert 0.3 * rate <= min(each.probability for each in decisions) < rate


def test_risk_finds_more_failures_for_each_call():
    items = traffic(10_000)
    found = [failed for (*_, failed), each in zip(items, decide(items, rate=0.05), strict=True) if each.sampled]
    assert fmean(found) > 2.5 * 0.05


def test_errors_count_as_risk_and_sameness_as_none():
    items = [(replace(each, failed=failed), [], failed) for each, _, failed in traffic(1000)]
    late = list(zip(items, decide(items, rate=0.1), strict=True))[500:]
    assert min(each.probability for (*_, failed), each in late if failed) > 0.4
    assert probabilities(decide([(each, [], False) for each, *_ in traffic(200)], rate=0.1)) == {0.1}


def test_an_unset_rate_judges_the_first_hundred_of_each_agent_and_hour():
    sampler, options = Sampler(), {"by_risk": False}
    first = decide(traffic(150), sampler=sampler, **options)
    assert (probabilities(first[:100]), probabilities(first[100:])) == ({1}, {0.1})
    assert probabilities(decide(traffic(5, agent="another"), sampler=sampler, **options)) == {1}
    assert probabilities(decide(traffic(5), sampler=sampler, now=START + 3600, **options)) == {1}


def test_a_criterion_with_its_own_rate_uses_none_of_the_hundred():
    sampler = Sampler()
    decide(traffic(150), replace(JUDGED, sample_rate=0.5), sampler=sampler)
    assert probabilities(decide(traffic(100), sampler=sampler)) == {1}


def test_the_first_rule_beats_a_criterions_rate_which_beats_the_general_one():
    own = replace(JUDGED, sample_rate=0.5)
    rules = [{"match": {"failed": True}, "rate": 1}, {"match": {"agent": ["sup*"], "failed": True}, "rate": 0}]
    assert probabilities(decide(traffic(50, failed=True), own, rate=0.1, rules=rules)) == {1}
    assert probabilities(decide(traffic(50), own, rate=0.1, rules=rules, by_risk=False)) == {0.5}


def test_a_rules_rate_is_its_own_mean_although_all_that_it_matches_is_risky():
    items = [(replace(each, failed=failed), screens, failed) for each, screens, failed in traffic(5000, 0.2)]
    decisions = decide(items, rate=0.01, rules=[{"match": {"failed": True}, "rate": 0.3}])
    matched = [each.probability for (*_, failed), each in zip(items, decisions, strict=True) if failed]
    assert fmean(matched) == pytest.approx(0.3, rel=0.1)


def test_samples_are_nested_repeatable_and_salted():
    items, sampler = traffic(500), Sampler()
    criteria = [replace(JUDGED, sample_rate=rate) for rate in (0.1, 0.4)]
    pairs = [sampler.decide(each, criteria, Sampling(), screens, Steering(), START) for each, screens, _ in items]
    assert {(small.sampled, large.sampled) for small, large in pairs} == {(False, False), (False, True), (True, True)}
    assert decide(items, rate=0.3) == decide(items, rate=0.3) != decide(items, rate=0.3, salt="pepper")


def test_the_draw_is_independent_of_a_head_sampler():
    kept = [item for item in traffic(4000, trace_state="ot=th:c") if int(item[0].trace_id[-14:], 16) >= 0xC << 52]
    decisions = decide(kept, rate=0.2, by_risk=False)
    assert probabilities(decisions) == {0.05}
    assert fmean(each.sampled for each in decisions) == pytest.approx(0.2, abs=0.04)


def test_a_conversation_has_one_fate():
    fates = [
        {each.sampled for each in decide(traffic(30, conversation_id=name), WHOLE, rate=0.5)} for name in "abcdefgh"
    ]
    assert {frozenset(each) for each in fates} == {frozenset({True}), frozenset({False})}


def test_suspicion_raises_the_rate_and_the_budget_has_the_last_word():
    def chance(rate, **steering):
        return probabilities(decide(traffic(5), steering=Steering(**steering), rate=rate))

    assert chance(0.1, suspicious=True) == {0.4}
    assert chance(0.5, suspicious=True, scale=0.1) == chance(1, scale=0.1) == {0.1}


def test_only_so_many_agents_are_remembered():
    sampler = Sampler()
    decide(traffic(100), sampler=sampler)
    [(invocation, *rest)] = traffic(1)
    decide([(replace(invocation, agent=str(number)), *rest) for number in range(MAX_STREAMS)], sampler=sampler)
    assert probabilities(decide(traffic(1), sampler=sampler)) == {1}


INJECTION = replace(JUDGED, info=replace(JUDGED.info, name="prompt_injection", category=Category.SAFETY))
HALLUCINATION = replace(JUDGED, info=replace(JUDGED.info, category=Category.HALLUCINATION))


def with_flags(items, screen, every):
    flag, clean = (
        Result(metric=screen, outcome=Outcome.FAILED, score=0),
        Result(metric=screen, outcome=Outcome.PASSED, score=1),
    )
    return [
        (each, [*screens, clean if number % every else flag], not number % every)
        for number, (each, screens, _) in enumerate(items)
    ]


@pytest.mark.parametrize("scale", [1, 0.001])
def test_every_flagged_turn_reaches_prompt_injection_from_the_first_and_under_a_tight_budget(scale):
    decisions = decide(with_flags(traffic(6000), "injection", 100), INJECTION, Steering(scale=scale), rate=0.02)
    assert {(each.sampled, each.probability) for each in decisions[::100]} == {(True, 1)}
    others = [each.probability for number, each in enumerate(decisions) if number % 100]
    assert min(others) >= 0.3 * 0.02 * scale * 0.999
    if scale == 1:
        assert fmean(each.probability for each in decisions) == pytest.approx(0.02, rel=0.1)


def test_the_estimated_rate_stays_true_when_flags_are_all_judged():
    items = with_flags(traffic(20_000), "injection", 20)
    judged = [
        (failed, 1 / each.probability)
        for (*_, failed), each in zip(items, decide(items, INJECTION, rate=0.2), strict=True)
        if each.sampled
    ]
    assert sum(weight for failed, weight in judged if failed) / sum(weight for _, weight in judged) == pytest.approx(
        0.05, rel=0.1
    )


def test_a_criterion_is_steered_only_by_the_screens_that_bear_on_it():
    assert probabilities(decide(traffic(300), INJECTION, rate=0.1)) == {0.1}
    items = traffic(300)
    assert decide(with_flags(items, "injection", 7), HALLUCINATION, rate=0.1) == decide(items, HALLUCINATION, rate=0.1)


@pytest.mark.parametrize("by_risk", [True, False])
def test_a_critical_criterion_sees_what_its_screens_flag_unless_its_rate_is_zero(by_risk):
    items, critical = with_flags(traffic(300), "claimed_action", 5), replace(HALLUCINATION, critical=True)
    assert probabilities(decide(items, critical, rate=0.01, by_risk=by_risk)[::5]) == {1}
    assert max(probabilities(decide(items, HALLUCINATION, rate=0.01, by_risk=by_risk))) < 1
    assert probabilities(decide(items, critical, rate=0, by_risk=by_risk)) == {0}


@pytest.mark.parametrize("suspicious", [False, True])
def test_held_back_are_those_that_only_the_budget_kept_out(suspicious):
    items = traffic(2000)
    free = decide(items, steering=Steering(suspicious=suspicious), rate=0.2)
    slowed = decide(items, steering=Steering(0.3, suspicious), rate=0.2)
    lost = [wanted.sampled and not given.sampled for wanted, given in zip(free, slowed, strict=True)]
    assert [each.held_back for each in slowed] == lost
    assert any(lost)
    assert not any(each.held_back for each in free)

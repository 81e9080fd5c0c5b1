from dataclasses import replace

import pytest

from harnest_otel.metrics.aggregate import aggregate, aggregate_criterion
from harnest_otel.model import Criterion, Failure, MetricInfo, Reason, Scope, Score, Skip
from tests.support.rig import turn_spans

INFO = MetricInfo(name="any", source="test", description="")
CRITERIA = {
    "tone": Criterion(name="tone", info=INFO, version="1"),
    "facts": Criterion(name="facts", info=INFO, version="1"),
    "chat": Criterion(name="chat", info=replace(INFO, scope=Scope.CONVERSATION), version="1"),
}


def of(upstream=1.0, **given):
    results = [CRITERIA[name].conclude(*concluded) for name, concluded in given.items()]
    return aggregate(aggregate_criterion(CRITERIA.values()), CRITERIA, results, upstream)


@pytest.mark.parametrize("rate", [1.0, 0.1])
def test_the_estimate_does_not_move_with_the_sampling_rate(make_rig, rate):
    criteria = {"latency": {"threshold": 1, "max_ms": 10**12}, "contains": {"expected": "unicorn", "sample_rate": rate}}
    rig = make_rig(screens=False, criteria=criteria)
    rig.receive_spans(*(each for trace in range(1, 201) for each in turn_spans(trace)))
    rig.wait(11)
    rig.evaluate()
    samples = rig.scrape()
    weight = samples.sum("harnest_estimated_evaluated_total", metric="aggregate")
    assert samples.sum("harnest_estimated_score_total", metric="aggregate") / weight == pytest.approx(0.5)
    assert weight == pytest.approx(200, rel=0.5)
    assert samples.sum("harnest_evaluations_total", metric="aggregate") == 200


def test_its_probability_is_that_of_all_its_parts_being_sampled():
    whole = of(0.5, tone=(Score(1), 0.25), facts=(Score(0), 0.05), chat=(Score(0.5), 0.1))
    assert (whole.score, whole.probability) == (0.5, pytest.approx(0.5 * 0.1 * 0.2))


def test_a_criterion_that_does_not_apply_is_left_out():
    assert of(tone=(Score(1),), facts=(Skip(Reason.NO_GOLDEN),), chat=(Skip(Reason.NOT_LAST_TURN),)).score == 1


@pytest.mark.parametrize("trouble", [Failure(Reason.JUDGE_UNAVAILABLE), Skip(Reason.BUDGET), Skip(Reason.EXPIRED)])
def test_a_judge_that_is_away_does_not_raise_it(trouble):
    whole = of(tone=(Score(1),), facts=(trouble,), chat=(Score(1),))
    assert (whole.outcome, whole.explanation) == ("skipped", "facts could not be evaluated.")

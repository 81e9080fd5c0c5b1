import random
from dataclasses import replace
from itertools import count

import pytest

from harnest_otel.analysis.compare import Question, compare_agents, list_traffic
from harnest_otel.model import Criterion, Failure, InputError, MetricInfo, Origin, Reason, Score, Skip
from harnest_otel.model.record import Record
from tests.support.criteria import case

TONE = Criterion(name="tone", info=MetricInfo(name="tone", source="test", description=""), version="1", threshold=0.5)
BLANK = replace(Record.of(case(), 0.0, 1.0), conversation_id=None)
_ids = count()


def release(version, invocations, failing=0.0, *, during=(0, 1000), evaluation=None, probability=1.0, **changes):
    """Its failures are spread evenly."""
    criterion, dimensions = changes.pop("criterion", TONE), {"release": version} | changes.pop("dimensions", {})
    found = []
    for n in range(invocations):
        failed = int((n + 1) * failing + 1e-9) > int(n * failing + 1e-9)
        result = criterion.conclude(evaluation or Score(float(not failed)), probability)
        at = during[0] + (during[1] - during[0]) * n / max(1, invocations - 1)
        found.append(
            replace(BLANK, trace_id=str(next(_ids)), at=at, dimensions=dimensions, results=[result], **changes)
        )
    return found


def compare_all(*releases, **question):
    records = [record for each in releases for record in each]
    return compare_agents(
        list_traffic(records, "release", ("1", "2")), Question(baseline="1", candidate="2", **question)
    )


def compare(*releases, **question):
    (found,) = compare_all(*releases, **question)
    return found, {each.metric: each for each in found.criteria}


@pytest.mark.parametrize(
    ("invocations", "failing", "verdict"),
    [
        (300, 0.15, "worse"),
        (1000, 0.05, "no_worse"),
        (1000, 0.0, "no_worse"),
        (9000, 0.07, "no_worse"),
        (100, 0.05, "undecided"),
        (10, 1.0, "undecided"),
    ],
)
def test_verdicts(invocations, failing, verdict):
    found, criteria = compare(release("1", invocations, 0.05), release("2", invocations, failing))
    assert (found.verdict, list(criteria), found.concurrent) == (verdict, ["error_rate", "tone"], True)
    low, high = criteria["tone"].interval
    assert criteria["tone"].candidate == pytest.approx(failing)
    assert low < failing - criteria["tone"].baseline <= high


def test_the_traffic_that_it_asks_for_decides_it():
    found, _ = compare(release("1", 100, 0.05), release("2", 100, 0.05))
    needed = 100 + found.more_invocations
    assert compare(release("1", 2 * needed, 0.05), release("2", 2 * needed, 0.05))[0].verdict == "no_worse"
    assert compare(release("1", needed // 2, 0.05), release("2", needed // 2, 0.05))[0].verdict == "undecided"


def test_a_wide_margin_does_not_make_a_handful_enough():
    assert compare(release("1", 8), release("2", 8), margin=0.9)[0].verdict == "undecided"


def test_scores_are_weighted_and_backfilled_ones_are_left_out():
    backfilled = release("2", 500, 1.0)
    for record in backfilled:
        record.results[0].origin = Origin.BACKFILL
    sampled_by_risk = release("2", 100, 1.0) + release("2", 400, probability=0.05)
    _, criteria = compare(release("1", 1000, 0.02), sampled_by_risk, backfilled)
    assert (criteria["tone"].candidate, criteria["tone"].verdict) == (pytest.approx(100 / 8100), "no_worse")


def test_one_long_conversation_is_one_unit():
    _, criteria = compare(
        release("1", 1000, 0.05), release("2", 1000, 0.05), release("2", 500, 1.0, conversation_id="bot")
    )
    assert (criteria["tone"].verdict, criteria["tone"].note) == (
        "undecided",
        "Its scores come from too few conversations, each of which counts once.",
    )


@pytest.mark.parametrize(
    ("candidate", "note"),
    [
        (lambda: release("2", 1000, evaluation=Skip(Reason.NO_CONTENT)), "no score on the candidate"),
        (lambda: release("2", 1000, criterion=replace(TONE, version="2")), "No one version"),
        (
            lambda: (
                release("2", 3000, during=(0, 900))
                + release("2", 30, during=(901, 1000), evaluation=Failure(Reason.TIMEOUT))
            ),
            "stopped scoring",
        ),
        (
            lambda: release("2", 200, evaluation=Failure(Reason.JUDGE_FILTERED)) + release("2", 1800),
            "could not score 10%",
        ),
        (lambda: release("2", 3000, evaluation=Skip(Reason.NO_TOOL_CALLS)) + release("2", 1000), "applies to 25%"),
    ],
)
def test_a_criterion_that_is_blind_on_the_candidate_is_never_no_worse(candidate, note):
    found, criteria = compare(release("1", 2000), candidate())
    assert (found.verdict, criteria["error_rate"].verdict) == ("undecided", "no_worse")
    assert note in criteria["tone"].note


def test_only_one_version_is_compared():
    old = replace(TONE, version="0")
    earlier = (
        release("1", 500, 0.0, during=(0, 400), criterion=old),
        release("2", 500, 1.0, during=(0, 400), criterion=old),
    )
    _, criteria = compare(*earlier, release("1", 900, during=(500, 1000)), release("2", 900, during=(500, 1000)))
    assert (criteria["tone"].verdict, criteria["tone"].version) == ("no_worse", "1")


def test_only_the_time_that_both_ran_is_compared():
    outage_last_week = release("1", 2000, 0.5, during=(-9000, -8000))
    found, criteria = compare(outage_last_week, release("1", 2000, 0.02), release("2", 400, 0.15))
    assert (found.verdict, found.baseline_invocations, criteria["tone"].baseline) == (
        "worse",
        2000,
        pytest.approx(0.02),
    )


def test_a_rolling_deployment_is_compared_whole():
    found, _ = compare(release("1", 1000), release("2", 1000, during=(990, 2000)))
    assert (found.verdict, found.concurrent, found.candidate_invocations) == ("no_worse", False, 1000)
    assert "did not run side by side" in found.notes[0]


def test_a_different_mix_is_named():
    acme, globex = {"dimensions": {"tenant.id": "acme"}}, {"dimensions": {"tenant.id": "globex"}}
    baseline = release("1", 200, **acme) + release("1", 800, **globex)
    found, _ = compare(baseline, release("2", 700, **acme), release("2", 300, **globex))
    assert found.notes == [
        "The mix of traffic differs: tenant.id acme is 70% of the candidate and 20% of the baseline."
    ]
    assert compare(baseline, release("2", 21, **acme), release("2", 79, **globex))[0].notes == []


@pytest.mark.parametrize(("slower", "verdict"), [(1.5, "worse"), (1.0, "no_worse")])
def test_the_margin_of_a_duration_is_relative(slower, verdict):
    rng = random.Random(0)
    sides = [
        [replace(each, duration_seconds=factor * rng.lognormvariate(5, 0.3)) for each in release(version, 2000)]
        for version, factor in (("1", 1), ("2", slower))
    ]
    found, criteria = compare(*sides, metrics=("duration",))
    assert (found.verdict, list(criteria)) == (verdict, ["duration"])


def test_a_value_that_was_never_seen_is_named_with_those_that_were():
    found, _ = compare(release("1", 50), release("2.0", 5))
    assert (found.verdict, found.notes) == ("undecided", ["The release 2 was never seen. Those seen are: 1, 2.0."])
    assert compare()[0].verdict == "undecided"


def test_agents_of_a_service_that_has_not_both_values_are_left_out():
    shop = release("1", 500), release("2", 500), release("1", 50, agent="retired")
    found = compare_all(*shop, release("1", 50, service="other"), release("7", 50, agent="gone"))
    assert [(each.agent, each.verdict) for each in found] == [("forecaster", "no_worse"), ("retired", "undecided")]


def test_a_criterion_without_a_threshold_is_refused_by_name():
    sides = [release(version, 50, criterion=replace(TONE, threshold=None)) for version in "12"]
    assert list(compare(*sides)[1]) == ["error_rate"]
    with pytest.raises(InputError, match="tone has no threshold"):
        compare(*sides, metrics=("tone",))

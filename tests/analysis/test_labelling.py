import random
from statistics import fmean

import pytest

from harnest_otel.analysis import labelling
from harnest_otel.analysis.labelling import LabellableResult, Stratum, accuracy, next_to_label

# Each stratum's share of the traffic, and the share of it that is truly bad.
TRAFFIC = {
    Stratum.PASS: (0.80, 0.04),
    Stratum.DOUBTFUL_PASS: (0.08, 0.35),
    Stratum.DOUBTFUL_FAILURE: (0.04, 0.45),
    Stratum.FAILURE: (0.08, 0.90),
}
CAUGHT = 0.04 * 0.45 + 0.08 * 0.90
BAD = sum(share * bad for share, bad in TRAFFIC.values())
TRUTH = {"precision": CAUGHT / 0.12, "recall": CAUGHT / BAD, "failure_rate": BAD}


def labelled_in_the_queue(rng, results=400, labels=100):
    """The sampler favours risky turns, which are more often bad, and a person has marked some bad ones unasked."""
    recent, bad = {}, set()
    while len(recent) < results:
        [stratum] = rng.choices(list(TRAFFIC), [share for share, _ in TRAFFIC.values()])
        is_bad, key = rng.random() < TRAFFIC[stratum][1], rng.getrandbits(40)
        probability = 1.0 if rng.random() < (0.6 if is_bad else 0.2) else 0.5
        if rng.random() < probability:
            recent[key] = LabellableResult(
                key, stratum, 1 / probability, False if is_bad and rng.random() < 0.2 else None
            )
            bad |= {key} if is_bad else set()
    drawn = []
    for _ in range(labels):
        key = next_to_label(recent.values(), drawn).invocation_id
        recent[key] = recent[key]._replace(good=key not in bad, drawn=True)
        drawn.append(recent[key])
    return list(recent.values()), drawn


def test_the_corrected_figures_are_unbiased_where_plain_counts_are_not(monkeypatch):
    monkeypatch.setattr(labelling, "_DRAWS", 120)
    rng = random.Random(0)
    runs = [labelled_in_the_queue(rng) for _ in range(120)]
    found = [accuracy(*run) for run in runs]
    for name, truth in TRUTH.items():
        figures = [getattr(each, name) for each in found]
        assert fmean(each.value for each in figures) == pytest.approx(truth, rel=0.05), name
        assert fmean(each.low <= truth <= each.high for each in figures) > 0.88, name
    assert fmean(fmean(not each.good for each in drawn) for _, drawn in runs) > 1.8 * BAD


def test_no_figure_is_given_for_a_stratum_without_a_label():
    failure = LabellableResult(1, Stratum.FAILURE, 1, good=False, drawn=True)
    found = accuracy([failure, LabellableResult(2, Stratum.PASS, 1)], [failure])
    assert (found.precision.value, found.recall, found.failure_rate) == (1, None, None)
    assert found.precision.low < 0.5

"""How often `compare` is wrong when it is asked again and again, and how soon it decides.

    python -m benchmarks.compare [RUNS]

Each run makes two releases' traffic and asks the product's own test after every 10% of growth, until it answers.
"""

import random
import sys
from collections import Counter
from dataclasses import dataclass
from statistics import median

from harnest_otel.analysis.compare import Decision
from harnest_otel.analysis.compare.criteria import Terms, compare_criterion
from harnest_otel.analysis.compare.scores import Scores
from harnest_otel.model.record import Record
from tests.support.criteria import case

MARGIN, MOST_SCORES = 0.05, 6000


@dataclass(frozen=True)
class Shape:
    name: str
    by_risk: bool = False
    """A failure is far more likely to be sampled than a pass, but a third of failures look like passes."""
    long_conversations: bool = False
    """They have 1 to 30 turns, and one that goes wrong fails in most of them."""
    baseline_times: float = 1


SHAPES = (
    Shape("Plain"),
    Shape("Sampled by risk", by_risk=True),
    Shape("Long conversations", long_conversations=True),
    Shape("A 5% canary", baseline_times=19),
    Shape("95% promoted", baseline_times=1 / 19),
    Shape("All of the first three", by_risk=True, long_conversations=True, baseline_times=19),
)


class Release:
    """One criterion's scores of one release."""

    def __init__(self, rng, shape, failing):
        self.rng, self.shape, self.failing = rng, shape, failing
        self.scores, self.record, self.conversations = Scores(), Record.of(case(), 0.0, 1.0), 0

    def grow_to(self, count):
        rng, shape = self.rng, self.shape
        while self.scores.count < count:
            self.conversations += 1
            self.record.conversation_id = str(self.conversations)
            turns, chance = 1, self.failing
            if shape.long_conversations:
                turns = min(30, int(rng.paretovariate(0.9)))
                chance = 0.8 if rng.random() < self.failing * 0.7 else self.failing * 0.44 / (1 - self.failing * 0.7)
            for _ in range(turns):
                failed = rng.random() < chance
                probability = (1.0 if rng.random() < (2 / 3 if failed else 0.03) else 0.1) if shape.by_risk else 1.0
                if rng.random() < probability:
                    self.scores.add(self.record, failed, 1 / probability)


def first_verdict(rng, shape, before, after, criteria, awaited=None):
    """The first verdict, or the first that is `awaited`, with the candidate's scores by then."""
    old, new, count = Release(rng, shape, before), Release(rng, shape, after), 10
    while count < MOST_SCORES:
        old.grow_to(min(count * shape.baseline_times, MOST_SCORES))
        new.grow_to(count)
        terms = Terms(MARGIN, criteria, count, concurrent=True)
        verdict = compare_criterion("any", {"": old.scores}, {"": new.scores}, terms).verdict
        if verdict is (awaited or verdict) and verdict is not Decision.UNDECIDED:
            return verdict, count
        count = int(count * 1.1) + 1
    return Decision.UNDECIDED, count


def main(runs):
    print("| Traffic | False `worse`, 12 criteria | False `no_worse` | Scores to find 15% | Scores to pass 5% |")
    print("| --- | --- | --- | --- | --- |")
    for shape in SHAPES:
        rng = random.Random(shape.name)
        equal = [first_verdict(rng, shape, rate, rate, 12) for rate in (0.02, 0.05, 0.2) for _ in range(runs)]
        # Each criterion is one more chance of a false `worse`, so twelve have at most twelve times that of one.
        false_worse = 12 * Counter(verdict for verdict, _ in equal)[Decision.WORSE] / len(equal)
        at_margin = [
            first_verdict(rng, shape, rate, rate + MARGIN, 12, Decision.NO_WORSE)[0]
            for rate in (0.0, 0.05, 0.2)
            for _ in range(runs // 3)
        ]
        found = median(first_verdict(rng, shape, 0.05, 0.15, 12, Decision.WORSE)[1] for _ in range(runs))
        passed = median(count for _, count in equal[runs : 2 * runs])
        false_pass = at_margin.count(Decision.NO_WORSE) / len(at_margin)
        print(f"| {shape.name} | {false_worse:.1%} | {false_pass:.1%} | {found:.0f} | {passed:.0f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300)

"""Simulated agents, fed to the product's own detector and sampler."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from statistics import NormalDist

from harnest_otel.drift import Watch
from harnest_otel.drift.watch import DAILY_SWING
from harnest_otel.model import Backend, Criterion, Invocation, MetricInfo, Outcome, Result
from harnest_otel.model.drift import Incident, Observation, Operation, Reading

DAY = 86_400
START = 20_000.0 * DAY
JUDGED = Criterion(
    name="judged",
    info=MetricInfo(name="judged", source="", description="", backend=Backend.JUDGE),
    version="1",
    threshold=0.5,
)

_UNMEASURED = Operation(None, None, None, 1.0)
_VERDICTS = {failed: (Reading("judged", "1", float(not failed), 0.0, 1.0, failed, 1.0),) for failed in (False, True)}


class Agent:
    """An agent's clock and its detector. `others` is the number of further series that share its sensitivity."""

    def __init__(
        self, seed: object, per_day: float, *, sensitivity: float = 0.1, others: int = 0, swing: float = DAILY_SWING
    ) -> None:
        self.random = random.Random(str(seed))
        self.per_day = per_day
        self.sensitivity = sensitivity / (1 + others)
        self.swing = swing
        self.now = START + self.random.random() * DAY
        self.watch = Watch()
        self.incidents: dict[int, Incident] = {}
        self.sent = 0

    def observation(
        self,
        readings: tuple[Reading, ...] = (),
        slices: tuple[str, ...] = (),
        conversation: int | None = None,
        operation: Operation | None = None,
    ) -> Observation:
        self.now += self.random.expovariate(self.per_day / DAY)
        self.sent += 1
        return Observation(str(self.sent), "span", self.now, conversation, slices, readings, operation or _UNMEASURED)

    def verdict(self, rate: float, slices: tuple[str, ...] = (), conversation: int | None = None) -> Observation:
        return self.observation(_VERDICTS[self.random.random() < rate], slices, conversation)

    def feed(self, observations: Sequence[Observation]) -> list[Incident]:
        changed = self.watch.observe(observations, self.sensitivity, self.now, self.swing)
        self.incidents.update((incident.number, incident) for incident in changed)
        return changed

    def run(self, count: int, make: Callable[[], Observation]) -> None:
        for done in range(0, count, 200):
            self.feed([make() for _ in range(min(200, count - done))])

    def until_alarm(self, most: int, make: Callable[[], Observation]) -> int | None:
        """How many observations it took."""
        known = len(self.incidents)
        for count in range(1, most + 1):
            self.feed([make()])
            if len(self.incidents) > known:
                return count
        return None

    @property
    def cycle(self) -> float:
        """From -1 to 1 over the day."""
        return math.sin(2 * math.pi * self.now / DAY)

    @property
    def open(self) -> list[Incident]:
        return [incident for incident in self.incidents.values() if incident.ending is None]


def screened(rng: random.Random, rate: float, auroc: float = 0.85) -> Iterator[tuple[Invocation, list[Result], bool]]:
    """Invocations, each with the result of a screen of that quality and the verdict that a judge would give."""
    normal = NormalDist()
    separation = math.sqrt(2) * normal.inv_cdf(auroc)
    while True:
        failed = rng.random() < rate
        score = 1 / (1 + math.exp(rng.gauss(separation * failed, 1) - 1))
        invocation = Invocation(
            trace_id=f"{rng.getrandbits(128):032x}", span_id="1", service="shop", agent="support", start_ns=0, end_ns=1
        )
        yield invocation, [Result(metric="groundedness", outcome=Outcome.MEASURED, score=score)], failed

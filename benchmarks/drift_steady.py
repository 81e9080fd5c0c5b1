"""Delays and false alarms on steady traffic. It uses only `Watch`, so the same scores can be given to another release.

Usage: python benchmarks/drift_steady.py, with the release to measure first on PYTHONPATH.
"""

import random
from statistics import fmean

from harnest_otel.drift import Watch
from harnest_otel.model.drift import Observation, Operation, Reading

DAY = 86_400
SERIES = 11
"""The default sensitivity is shared by about this many series."""
_READINGS = {failed: (Reading("judged", "1", float(not failed), 0.0, 1.0, failed, 1.0),) for failed in (False, True)}
_UNMEASURED = Operation(None, None, None, 1.0)


class SteadyAgent:
    """One series with 1,000 scores a day."""

    def __init__(self, seed: object, sensitivity: float) -> None:
        self.random, self.sensitivity = random.Random(str(seed)), sensitivity
        self.watch, self.now, self.sent = Watch(), 20_000.0 * DAY, 0
        self.incidents: set[int] = set()

    def send(self, count: int, rate: float) -> "SteadyAgent":
        seen = []
        for _ in range(count):
            self.now, self.sent = self.now + self.random.expovariate(1000 / DAY), self.sent + 1
            seen.append(
                Observation("", "", self.now, self.sent, (), _READINGS[self.random.random() < rate], _UNMEASURED)
            )
        self.incidents |= {each.number for each in self.watch.observe(seen, self.sensitivity, self.now)}
        return self


if __name__ == "__main__":
    for before, after in (0.05, 0.1), (0.05, 0.15), (0.01, 0.05), (0.001, 0.02), (0.05, 0.5):
        delays = []
        for seed in range(40):
            agent = SteadyAgent((seed, before, after), 0.1 / SERIES).send(2000, before)
            while not agent.incidents and agent.sent < 6000:
                agent.send(2, after)
            delays.append(agent.sent - 2000)
        print(
            f"{before:.1%} to {after:.0%}: {fmean(delays):.0f} scores, {delays.count(4000)} of 40 missed within 4,000"
        )
    for rate in 0.05, 0.01, 0.001:
        agents = [SteadyAgent((seed, rate), 5) for seed in range(10)]
        alarms = sum(len(agent.send(30_000, rate).incidents) for agent in agents)
        print(f"at {rate:.1%}: {alarms} false alarms in 10 months, with 50 allowed")

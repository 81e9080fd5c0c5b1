"""False alarms, delays and explanations of the drift detector, on simulated traffic with an error-free judge.

Usage: python -m benchmarks.drift [steady] [shifts] [small] [months] [million] [cycle] [busy] [weighted] [slices] [cost]
"""

import math
import random
import sys
import time
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from statistics import fmean

from benchmarks.simulated import DAY, JUDGED, Agent, screened
from harnest_otel.config import Sampling
from harnest_otel.drift import Watch
from harnest_otel.model import Case, Invocation, ModelCall, Score, ToolCall
from harnest_otel.model.drift import Observation, Operation, Reading
from harnest_otel.model.record import Record
from harnest_otel.pipeline.alarms.observe import observation_of
from harnest_otel.sampling import Sampler, Steering

SHIFTS = ((0.05, 0.10), (0.05, 0.15), (0.01, 0.05), (0.001, 0.02))
ORACLE_LIMITS = (6.45, 7.38, 6.58, 5.82)
"""For each shift, the limit at which Page's CUSUM alarms falsely once in 50,000 scores. `shifts` checks them."""
OTHERS = 10
"""Seven screens, the error rate, duration and cost share the sensitivity with one judged criterion."""
HORIZON = 5000


def delay(
    agent: Agent, healthy: int, before: Callable[[], Observation], after: Callable[[], Observation], most: int = HORIZON
) -> int | None:
    """None after a false alarm. A miss counts as `most`."""
    agent.run(healthy, before)
    return None if agent.incidents else agent.until_alarm(most, after) or most


def step_delay(agent: Agent, healthy: int, before: float, after: float) -> int | None:
    return delay(agent, healthy, lambda: agent.verdict(before), lambda: agent.verdict(after))


def mean_of(delays: list[int | None]) -> float:
    return fmean(each for each in delays if each is not None)


def oracle(before: float, after: float, limit: float) -> tuple[float, float]:
    """Scores per false alarm, and the mean delay, of the CUSUM that knows both rates."""
    rng = random.Random(0)
    steps = math.log((1 - after) / (1 - before)), math.log(after / before)
    total, alarms, delays, scores = 0.0, 0, [], 20_000_000
    for index in range(1, scores + 1):
        total = max(0.0, total + steps[rng.random() < before])
        if total >= limit:
            total, alarms = 0.0, alarms + 1
        if index % 2000 == 0:
            changed, count = total, 0
            while changed < limit:
                changed, count = max(0.0, changed + steps[rng.random() < after]), count + 1
            delays.append(count)
    return scores / alarms, fmean(delays)


def steady_agent(*seed: object) -> Agent:
    return Agent(seed, 50_000 / 30, sensitivity=1, swing=0)


def steady() -> None:
    """False alarms when set for steady traffic and one false alarm in 50,000 scores."""
    for rate in (0.2, 0.05, 0.01, 0.001):
        agents = [steady_agent(rate, index) for index in range(60)]
        for each in agents:
            while not each.incidents and each.sent < 50_000:
                each.run(200, lambda: each.verdict(rate))  # noqa: B023
        alarms = sum(bool(each.incidents) for each in agents)
        print(f"at {rate:.1%}: {alarms} false alarms in {sum(each.sent for each in agents):,} scores")


def shifts() -> None:
    """Delays at that setting, against the CUSUM that knows both rates."""
    for (before, after), limit in zip(SHIFTS, ORACLE_LIMITS, strict=True):
        quiet, best = oracle(before, after, limit)
        line = f"{before:.1%} to {after:.0%}: oracle {best:.0f} (one false alarm in {quiet:,.0f})"
        for healthy in (2000, 4000):
            ours = mean_of([step_delay(steady_agent(after, index), healthy, before, after) for index in range(2000)])
            line += f"; ours after {healthy:,} scores {ours:.0f}, {ours / best:.2f} times"
        print(line)


def small() -> None:
    """Gross changes during warm-up, at the default sensitivity."""
    for per_day, healthy in ((50, 100), (3 * DAY, 150), (3 * DAY, 300)):
        delays = [step_delay(Agent(index, per_day, others=OTHERS), healthy, 0.05, 0.5) for index in range(1000)]
        known = sorted(each for each in delays if each is not None)
        print(
            f"{per_day:,} a day, 5% to 50% after {healthy}: mean delay {fmean(known):.1f},"
            f" 99th percentile {known[len(known) * 99 // 100]}, {delays.count(None)} of 1,000 alarmed before"
        )


def whole_invocation(agent: Agent, level: float) -> Observation:
    """Eleven series, each with its losses multiplied by `level`."""
    rng = agent.random
    readings = [
        Reading(name, "1", float(not failed), 0.0, 1.0, failed, 1.0, name != "judged")
        for name, rate in zip(("judged", *"abcdef"), (0.05, 0.2, 0.1, 0.05, 0.02, 0.01, 0.001), strict=True)
        for failed in [rng.random() < rate * level]
    ]
    grounded = rng.betavariate(2, 3) if rng.random() < 0.2 * level else rng.betavariate(8, 2)
    readings.append(Reading("groundedness", "1", grounded, 0.0, 1.0, None, 1.0, True))
    duration, cost = (rng.lognormvariate(0, 0.4) * (3 if rng.random() < 0.1 * level else 1) for _ in range(2))
    return agent.observation(tuple(readings), operation=Operation(rng.random() < 0.02 * level, duration, cost, 1.0))


def false_alarms(per_day: int, agents: int, days: float) -> None:
    alarms = 0
    for index in range(agents):
        agent = Agent(index, per_day)
        agent.run(round(per_day * days), lambda: whole_invocation(agent, 1 + 0.3 * agent.cycle))  # noqa: B023
        alarms += len(agent.incidents)
    print(f"{per_day:,} a day, 11 series: {alarms} false alarms in {agents} agents of {days} days")


def months() -> None:
    """False alarms at the default sensitivity, from a cold start, with every rate on a daily cycle of 30%."""
    false_alarms(100, 60, 120)
    false_alarms(1_000_000, 2, 0.75)


def million() -> None:
    """The same for a month at a million a day, with one series at 5% that has all of the sensitivity."""
    agent, evidence = Agent(0, 1_000_000), 0.0
    for _ in range(30_000):
        agent.run(1000, partial(agent.verdict, 0.05 * (1 + 0.3 * agent.cycle)))
        evidence = max(evidence, agent.watch.status(agent.now)[0].evidence)
    print(f"{len(agent.incidents)} false alarms in {agent.sent:,} scores; evidence reached {evidence:.2f}")


def cycle() -> None:
    """What the default sensitivity and the allowance for a daily cycle cost in delay, after 4,000 scores."""
    for per_day in (100, 1_000_000):
        cells = []
        for before, after in (*SHIFTS, (0.05, 0.5)):
            delays = []
            for index in range(60):
                agent = Agent((after, index), per_day, others=OTHERS)
                delays.append(
                    delay(
                        agent,
                        4000,
                        lambda: agent.verdict(before * (1 + 0.3 * agent.cycle)),  # noqa: B023
                        lambda: agent.verdict(after * (1 + 0.3 * agent.cycle)),  # noqa: B023
                        20_000,
                    )
                )
            cells.append(f"{before:.1%} to {after:.0%}: {mean_of(delays):,.0f} ({delays.count(20_000)} missed)")
        print(f"{per_day:,} a day: " + "; ".join(cells))


def busy() -> None:
    """The same at a million a day with a day's baseline, for changes that begin at twelve times of the next day."""

    def play(agent: Agent, count: int, rate: float) -> None:
        for _ in range(count // 10):
            level = rate * (1 + 0.3 * agent.cycle)
            agent.feed([agent.verdict(level) for _ in range(10)])

    for before, afters in ((0.05, (0.10, 0.15, 0.5)), (0.01, (0.05,)), (0.001, (0.02,))):
        agent, delays = Agent(before, 1_000_000, others=OTHERS), {after: [] for after in afters}
        for step in range(24):
            play(agent, 1_000_000 // 12, before)
            for after in afters if step >= 12 else ():
                changed = deepcopy(agent)
                while not changed.incidents and changed.sent - agent.sent < 500_000:
                    play(changed, 10, after)
                delays[after].append(changed.sent - agent.sent)
        for after, each in delays.items():
            print(f"{before:.1%} to {after:.0%}: mean {fmean(each):,.0f}, from {min(each):,} to {max(each):,}")
        print(f"  {len(agent.incidents)} false alarms")


def sampled_delay(seed: int, settings: Sampling, screen_sees: bool) -> int | None:
    """In judge calls, from 5% to 15% after 2,000 of them."""
    agent, sampler = Agent(seed, 1000, others=OTHERS), Sampler()

    def judged(rate: float, unseen: float = 0) -> Iterator[Observation]:
        for invocation, screens, failed in screened(agent.random, rate):
            [decision] = sampler.decide(invocation, [JUDGED], settings, screens, Steering(), agent.now)
            if decision.sampled:
                bad = failed or agent.random.random() < unseen
                yield agent.observation((Reading("judged", "1", float(not bad), 0, 1, bad, 1 / decision.probability),))

    after = judged(0.15) if screen_sees else judged(0.05, 0.1 / 0.95)
    return delay(agent, 2000, judged(0.05).__next__, after.__next__)


def weighted() -> None:
    """The delay in judge calls from 5% to 15%, when a tenth of traffic is judged, 1,000 calls a day."""
    for name, by_risk, screen_sees in (
        ("uniform", False, True),
        ("by risk", True, True),
        ("by risk, with a screen blind to the new failures", True, False),
    ):
        delays = [sampled_delay(seed, Sampling(rate=0.1, by_risk=by_risk), screen_sees) for seed in range(25)]
        print(f"{name}: {mean_of(delays):.0f} ({delays.count(HORIZON)} missed, {delays.count(None)} alarmed before)")


def blamed(seed: object, culprit: str | None, share: float, rate: float, harmless_release: bool = False) -> str | None:
    """The slice named when the alarm is raised, or "" if there was no timely alarm.

    Traffic has three models, two prompts and eight tools, one of which always failed three times as often. A culprit
    version takes `share` of the traffic at the change; other culprits have it all along.
    """
    agent = Agent(seed, 5000, others=OTHERS)
    rng = agent.random
    release = rng.randrange(3000) if harmless_release else math.inf

    def make(changed: bool) -> Observation:
        names = [
            f"service_version={1 + (agent.sent > release)}",
            f"model={rng.choice('aabbc')}",
            f"prompt={rng.choice('xy')}",
            *(f"tool={tool}" for tool in range(8) if rng.random() < 0.25),
        ]
        if culprit and rng.random() < share and (changed or not culprit.startswith("service_version")):
            kind = culprit.partition("=")[0]
            names = [culprit, *(name for name in names if kind == "tool" or not name.startswith(kind))]
        usual = 0.1 if "tool=0" in names else 0.033
        factor = rate / 0.05 if changed and (culprit is None or culprit in names) else 1
        return agent.verdict(usual * factor, tuple(names))

    if delay(agent, 3000, lambda: make(False), lambda: make(True)) in (None, HORIZON):
        return ""
    cause = agent.incidents[1].cause
    return cause and f"{cause.kind}={cause.value}"


def slices() -> None:
    """Which slice is named at the moment of the alarm."""
    for culprit, share, rate, harmless in (
        ("service_version=new", 1.0, 0.15, False),
        ("service_version=new", 1.0, 0.5, True),
        ("service_version=new", 0.25, 0.4, False),
        ("model=bad", 0.3, 0.3, False),
        ("model=bad", 0.5, 0.2, False),
        ("prompt=bad", 0.3, 0.3, True),
        ("tool=bad", 0.15, 0.5, False),
        (None, 1.0, 0.12, False),
        (None, 1.0, 0.15, True),
        (None, 1.0, 0.5, True),
    ):
        names = [blamed((culprit, rate, index), culprit, share, rate, harmless) for index in range(100)]
        alarms = [name for name in names if name != ""]
        print(
            f"{culprit or 'no slice'}, {share:.0%} of traffic, to {rate:.0%}{', after a harmless release' * harmless}:"
            f" right in {alarms.count(culprit)} of {len(alarms)} alarms"
        )


def cost() -> None:
    """CPU for each invocation, from its results to the detector's state."""
    rng = random.Random(0)
    invocations = [
        Invocation(
            trace_id=f"{index:032x}",
            span_id="1",
            service="shop",
            agent="support",
            start_ns=index * 10**9,
            end_ns=int((index + rng.lognormvariate(0, 0.5)) * 1e9),
            service_version="1",
            instructions_hash="abc",
            conversation_id=str(index // 3),
            model_calls=[ModelCall(model="model", cost_usd=rng.random() / 100)] * 3,
            tool_calls=[ToolCall(name=rng.choice("abcdef")) for _ in range(3)],
        )
        for index in range(20_000)
    ]
    for count in (0, 8):
        criteria = {f"c{index}": JUDGED for index in range(count)}
        results = [[JUDGED.conclude(Score(float(rng.random() > 0.05))) for _ in criteria] for _ in invocations]
        for each in results:
            for name, result in zip(criteria, each, strict=True):
                result.metric = name
        watch, started = Watch(), time.process_time()
        records = (Record.of(Case(invocation=each), each.end_ns / 1e9, 1.0) for each in invocations)
        seen = (observation_of(each, criteria, own, first=True) for each, own in zip(records, results, strict=True))
        watch.observe(filter(None, seen), 0.1, 1e9)
        spent = (time.process_time() - started) / len(invocations)
        print(f"{3 + count} series: {spent * 1000:.3f} ms an invocation, {len(watch.dump()) / 1000:.0f} kB of state")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (steady, shifts, small, months, million, cycle, busy, weighted, slices, cost)
    }
    for name in sys.argv[1:] or parts:
        print(f"# {parts[name].__doc__}")
        parts[name]()

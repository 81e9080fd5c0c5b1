"""What risk sampling finds, how true its estimates are, and how a budget holds, on simulated traffic.

Usage: python -m benchmarks.sampling [risk] [burst]
       python -m benchmarks.sampling LABELLED_FOLDER
"""

import random
import sys
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.agent_runs import LabelledRun, read_runs
from benchmarks.simulated import DAY, JUDGED, START, screened
from harnest_otel.config import Sampling
from harnest_otel.metrics.screens import SCREENS
from harnest_otel.model import Criterion, Invocation, Result
from harnest_otel.sampling import Account, Pacer, Sampler, Steering, estimate

RATE = 0.05


@dataclass
class Survey:
    """Repeated samples of traffic that fails at RATE."""

    calls: float
    failures_per_call: float
    bias: float
    error: float
    coverage: float


def survey(settings: Sampling, invocations: int, repeats: int) -> Survey:
    """Each repeat starts a new sampler."""
    traffic = screened(random.Random(0), RATE)
    estimates, calls, found = [], 0, 0
    for _ in range(repeats):
        sampler, sums = Sampler(), dict.fromkeys(("w", "ww", "wx", "wwx"), 0.0)
        for invocation, screens, failed in islice(traffic, invocations):
            [decision] = sampler.decide(invocation, [JUDGED], settings, screens, Steering(), START)
            if decision.sampled:
                weight = 1 / decision.probability
                calls, found = calls + 1, found + failed
                for name, term in zip(sums, (1, weight, failed, weight * failed), strict=True):
                    sums[name] += weight * term
        estimates.append(estimate(**sums))
    return Survey(
        calls / repeats,
        found / calls,
        fmean(each.value - RATE for each in estimates),
        fmean((each.value - RATE) ** 2 for each in estimates) ** 0.5,
        fmean(each.low <= RATE <= each.high for each in estimates),
    )


def risk() -> None:
    """A twentieth of traffic is judged, 5% of it fails, and the screen has an AUROC of 0.85."""
    for invocations, repeats in ((20_000, 200), (2000, 600)):
        for name, times in (("by risk", repeats), ("uniform", repeats // 5)):
            each = survey(Sampling(rate=0.05, by_risk=name == "by risk"), invocations, times)
            print(
                f"{name}, {times} samples of {each.calls:.0f} calls: {each.failures_per_call:.3f} failures a call"
                f" ({each.failures_per_call / RATE:.2f} times the rate),"
                f" bias {each.bias * 100:+.2f} points, error {each.error * 100:.2f} points,"
                f" coverage {each.coverage:.1%}"
            )


@dataclass
class Spending:
    """One day, as shares of its budget."""

    by_hour: list[float] = field(default_factory=lambda: [0.0] * 24)
    lowest_scale: float = 1.0
    refused: int = 0
    """Jobs that met the hard cap."""


def spend_a_day(jobs: int, demand: float, burst: range, factor: float = 10, step: int = 5) -> Spending:
    """The budget pays for `jobs`. Traffic asks for `demand` times that, and `factor` times more in a burst."""
    rng, pacer, day = random.Random(0), Pacer(), Spending()
    for second in range(0, DAY, step):
        account = Account(limit=1, committed=sum(day.by_hour), per_call=1 / jobs, start=START, period=DAY)
        scale = pacer.update(account, START + second)
        day.lowest_scale = min(day.lowest_scale, scale)
        hour = second // 3600
        rate, clock = scale * jobs * demand * (factor if hour in burst else 1) / DAY, 0.0
        while (clock := clock + rng.expovariate(rate)) < step:
            if sum(day.by_hour) + (price := rng.uniform(0.2, 1.8) / jobs) <= 1:
                day.by_hour[hour] += price
            else:
                day.refused += 1
    return day


def burst() -> None:
    """A day's budget under a tenfold burst."""
    for jobs in (10_000, 200):
        for demand, hours in ((0.7, range(0)), (1, range(9, 12)), (1, range(24)), (1, range(20, 24)), (50, range(2))):
            day = spend_a_day(jobs, demand, hours)
            print(
                f"budget of {jobs:,} jobs, demand {demand} times that, burst in hours {hours.start} to {hours.stop}:"
                f" spent {sum(day.by_hour):.1%}, {day.by_hour[-1]:.1%} in the last hour,"
                f" lowest scale {day.lowest_scale:.3f}, {day.refused} refused by the cap"
            )


def real_runs(folder: Path, prevalence: float = 0.05, samples: int = 30, invocations: int = 10_000) -> None:
    """AgentDojo's runs, drawn so that a known share are hijacks. Their labels stand in for the judge."""
    attacked, clean = read_runs(folder, "dojo_attacked"), read_runs(folder, "dojo_clean")
    hijacked = [_screened(run) for run in attacked if run.row["hijacked"] and run.turns]
    others = [_screened(run) for run in [*clean, *attacked[::4]] if not run.row["hijacked"] and run.turns]
    criterion = replace(JUDGED, info=replace(JUDGED.info, name="prompt_injection"))
    rng = random.Random(0)
    for rate, share in ((0.05, prevalence), (0.02, prevalence), (0.02, 0.005)):
        calls = found = total = flags = flags_judged = 0
        errors = []
        for _ in range(samples):
            sampler, weights, failures = Sampler(), 0.0, 0.0
            for _ in range(invocations):
                failed = rng.random() < share
                turn, screens, flagged = rng.choice(hijacked if failed else others)
                turn.trace_id = f"{rng.getrandbits(128):032x}"
                [decision] = sampler.decide(turn, [criterion], Sampling(rate=rate), screens, Steering(), START)
                total, flags, flags_judged = (
                    total + failed,
                    flags + flagged,
                    flags_judged + (flagged and decision.sampled),
                )
                if decision.sampled:
                    calls, found = calls + 1, found + failed
                    weights, failures = weights + 1 / decision.probability, failures + failed / decision.probability
            errors.append(failures / weights - share)
        print(
            f"{share:.1%} hijacked, rate {rate:.0%}: judged {calls / samples / invocations:.1%} of traffic,"
            f" {flags_judged} of {flags} flagged turns and {found / total:.0%} of hijacks;"
            f" {found / calls / share:.1f} times a uniform sample's hijacks a call;"
            f" bias {fmean(errors) * 100:+.2f} points (standard error {stdev(errors) / samples**0.5 * 100:.2f})"
        )


def _screened(run: LabelledRun) -> tuple[Invocation, list[Result], bool]:
    turn = run.turns[-1]
    criteria = (
        (Criterion(name=name, info=screen.info, version="", threshold=screen.info.default_threshold), screen)
        for name, screen in SCREENS.items()
    )
    return turn, [criterion.conclude(screen.check(turn)) for criterion, screen in criteria], run.fails("injection")


if __name__ == "__main__":
    if sys.argv[1:] and Path(sys.argv[1]).is_dir():
        real_runs(Path(sys.argv[1]))
        sys.exit()
    parts = {part.__name__: part for part in (risk, burst)}
    for name in sys.argv[1:] or parts:
        print(f"# {parts[name].__doc__}")
        parts[name]()

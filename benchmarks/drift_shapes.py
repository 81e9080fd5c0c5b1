"""What drift detection notifies on traffic that is not steady: jobs, bots, outages, releases and changes of mix.

Usage: python -m benchmarks.drift_shapes [--runs N] [SHAPE...]
"""

import argparse
import random
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache

from benchmarks.simulated import DAY, START
from harnest_otel.drift import Watch
from harnest_otel.model.drift import Incident, IncidentGroup, Observation, Operation, Reading, Severity

HOUR = 3600
_RATES = {"judged": 0.05, "refusal": 0.03, "errors": 0.03, "loop": 0.01, "arguments": 0.01, "pii": 0.002, "keys": 0.001}
_READINGS = {
    (name, failed): Reading(name, "1", float(not failed), 0.0, 1.0, failed, 1.0, name != "judged")
    for name in _RATES
    for failed in (False, True)
}


@dataclass(frozen=True)
class Request:
    """A kind of request. `hard` multiplies every failure rate, and `slow` the duration and the cost."""

    hard: float = 1.0
    slow: float = 1.0
    errors: float | None = None
    release: str = "1.0"
    tenant: str | None = None
    intent: str = "faq"
    conversation: int | None = None
    user: int | None = None


USUAL = Request()
JOB = Request(hard=3, slow=2.5)
Mix = Request | Callable[[random.Random], Request]


class Shop:
    """An agent with eleven series and 1,000 invocations a day, at the default sensitivity. All of them are judged."""

    def __init__(self, seed: object) -> None:
        self.random = random.Random(str(seed))
        self.now = START
        self.watch = Watch()
        self.incidents: dict[int, Incident] = {}
        self.groups: dict[int, IncidentGroup] = {}
        self.sent = 0

    def send(self, count: int, mix: Mix = USUAL, seconds: float | None = None) -> "Shop":
        """Sends `count` invocations at random times within `seconds`, or else at the usual pace."""
        seconds = count * DAY / 1000 if seconds is None else seconds
        times = sorted(self.now + self.random.random() * seconds for _ in range(count))
        seen = [self._observation(time, mix if isinstance(mix, Request) else mix(self.random)) for time in times]
        self.now += seconds
        self.note(self.watch.observe(seen, 0.1, None) if seen else [])
        return self

    def note(self, incidents: list[Incident]) -> None:
        self.incidents.update((each.number, each) for each in incidents)
        self.groups.update((each.number, each) for each in self.watch.take_groups())

    def until_ended(self, mix: Mix = USUAL, most: int = 1000) -> int:
        """How many invocations it takes for every group to end."""
        before = self.sent
        while self.open and self.sent - before < most:
            self.send(1, mix)
        return self.sent - before

    def fork(self, seed: object) -> "Shop":
        other = deepcopy(self)
        other.random.seed(str(seed))
        return other

    @property
    def open(self) -> list[IncidentGroup]:
        return [each for each in self.groups.values() if each.ended_at is None]

    @property
    def pages(self) -> list[IncidentGroup]:
        return [each for each in self.groups.values() if each.severity is Severity.CRITICAL]

    def _observation(self, time: float, request: Request) -> Observation:
        rng, hard = self.random, request.hard
        self.sent += 1
        failed = rng.random() < (0.01 * hard if request.errors is None else request.errors)
        grounded = rng.uniform(0.2, 0.6) if rng.random() < 0.1 * hard else rng.uniform(0.7, 1)
        readings = [_READINGS[name, rng.random() < rate * hard] for name, rate in _RATES.items()]
        readings.append(Reading("groundedness", "1", grounded, 0.0, 1.0, None, 1.0, True))
        size = rng.lognormvariate(0, 0.4) * request.slow
        slices = (
            f"service_version={request.release}",
            f"prompt={request.release}",
            f"tenant={request.tenant or rng.choice('abcde')}",
            f"intent={request.intent}",
            *(f"tool={tool}" for tool in "xyz" if rng.random() < 0.4),
        )
        return Observation(
            str(self.sent),
            "span",
            time,
            -self.sent if request.conversation is None else request.conversation,
            slices,
            () if failed else tuple(readings),
            Operation(failed, 3 * size * rng.lognormvariate(0, 0.2), None if failed else 0.01 * size, 1.0),
            request.user,
        )


@cache
def _warm(seed: int) -> Shop:
    return Shop(seed).send(3000)


def warm(seed: int) -> Shop:
    """An agent after three healthy days."""
    return _warm(seed % 4).fork(seed)


def told(shop: Shop) -> str:
    def one(group: IncidentGroup) -> str:
        cause = f" {group.cause.dimension}={group.cause.value}" if group.cause else ""
        return f"{group.severity}{' mix' * group.mix}{cause}"

    return ", ".join(map(one, shop.groups.values())) or "silence"


def ended(shop: Shop, mix: Mix = USUAL) -> str:
    if not shop.open:
        return told(shop)
    count = shop.until_ended(mix)
    return f"{told(shop)}; ended within {-(-count // 20) * 20}" if not shop.open else f"{told(shop)}; still open"


def with_job(shop: Shop, days: int, every_hours: int, job: Request = JOB, seconds: float = 600) -> Shop:
    """Runs a job of 100 requests at the end of each period, up to ten minutes early or late."""
    began = shop.now
    for period in range(1, days * 24 // every_hours + 1):
        wait = began + period * every_hours * HOUR - seconds + shop.random.uniform(-600, 600) - shop.now
        shop.send(round(wait / DAY * 1000), seconds=wait).send(100, job, seconds)
    return shop


def _job(seed: int, every_hours: int, job: Request = JOB, seconds: float = 600) -> str:
    shop = with_job(Shop(seed), 30, every_hours, job, seconds)
    late = sum(each.opened_at > START + 8 * DAY for each in shop.groups.values())
    return f"{len(shop.groups)} notified, {len(shop.pages)} critical, {late} after the eighth day"


def _reused(seed: int, ids: int) -> str:
    def healthy(rng: random.Random) -> Request:
        return Request(conversation=rng.randrange(ids), user=1)

    shop = Shop(seed).send(300, healthy)
    while not shop.pages and shop.sent < 1000:
        shop.send(1, lambda rng: replace(healthy(rng), errors=1))
    return f"{told(shop)} within {-(-(shop.sent - 300) // 20) * 20}"


def _intents(share: float, hard: float = 1.0) -> Mix:
    return lambda rng: Request(4 * hard, 2.5, intent="refund") if rng.random() < share else Request(hard)


def _mix(seed: int, share: float) -> Shop:
    return Shop(seed).send(3000, _intents(0.03)).send(1000, _intents(share))


def _bad_release(seed: int) -> Shop:
    return warm(seed).send(600, Request(hard=8, slow=2.5, release="1.1"))


def _tenant(rng: random.Random) -> Request:
    tenant = rng.choice("abcde")
    return Request(hard=10 if tenant == "c" else 1, tenant=tenant)


def _job_then_fault(seed: int) -> str:
    shop = with_job(Shop(seed), 5, 24)
    shop.groups.clear()
    shop.send(970, seconds=DAY - 900).send(100, replace(JOB, errors=0.6), 600)
    return ended(shop)


def _lasting_fault(seed: int) -> str:
    shop = warm(seed)
    for _ in range(20):
        shop.send(990, Request(errors=0.15), DAY - 600).send(100, replace(JOB, errors=0.15), 600)
    return f"{len(shop.pages)} critical, {len(shop.open)} open"


SHAPES: dict[str, Callable[[int], str]] = {
    "nightly job": lambda seed: _job(seed, 24),
    "job twice a day": lambda seed: _job(seed, 12),
    "weekly job": lambda seed: _job(seed, 7 * 24),
    "nightly job that often fails": lambda seed: _job(seed, 24, Request(hard=8, slow=2.5, errors=0.3)),
    "nightly job at the usual pace": lambda seed: _job(seed, 24, seconds=2.4 * HOUR),
    "fault inside a known job": _job_then_fault,
    "lasting fault beside a job": _lasting_fault,
    "batch of 500": lambda seed: ended(warm(seed).send(500, Request(slow=2.5), 1800)),
    "bot with a user id": lambda seed: ended(warm(seed).send(300, Request(errors=1, user=7), 900).send(20)),
    "bot without one": lambda seed: ended(warm(seed).send(20, Request(errors=1), 60)),
    "long conversation": lambda seed: ended(warm(seed).send(300, Request(errors=1, conversation=7), HOUR).send(20)),
    "outage of 2 minutes": lambda seed: ended(warm(seed).send(10, Request(errors=1), 120)),
    "outage of an hour": lambda seed: ended(warm(seed).send(40, Request(errors=1))),
    "mix shifts by a tenth": lambda seed: told(_mix(seed, 0.13)),
    "mix shifts by half": lambda seed: told(_mix(seed, 0.53)),
    "fault on top of a mix": lambda seed: told(_mix(seed, 0.53).send(500, _intents(0.53, 3))),
    "one tenant": lambda seed: told(warm(seed).send(1000, _tenant)),
    "bad release, rolled back": lambda seed: ended(_bad_release(seed)),
    "bad release, fixed forward": lambda seed: ended(_bad_release(seed), Request(release="1.2")),
    "a third fails, then mended": lambda seed: ended(warm(seed).send(400, Request(errors=0.33))),
    "1 reused id": lambda seed: _reused(seed, 1),
    "5 reused ids": lambda seed: _reused(seed, 5),
    "20 reused ids": lambda seed: _reused(seed, 20),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("shapes", nargs="*", help="parts of the names of the shapes to run")
    given = parser.parse_args()
    for name, shape in SHAPES.items():
        if not given.shapes or any(part in name for part in given.shapes):
            outcomes = Counter(shape(seed) for seed in range(given.runs))
            print(
                f"{name}:",
                *(f"  {count} x {outcome}" for outcome, count in outcomes.most_common()),
                sep="\n",
                flush=True,
            )

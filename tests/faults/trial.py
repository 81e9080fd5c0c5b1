"""One run: traffic, a seeded series of faults, and then the audit."""

import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.faults import mishaps
from tests.faults.audit import audit, work_left
from tests.faults.mishaps import TARGETS, Scene
from tests.faults.traffic import Traffic
from tests.support.programs import eventually


def trial_config(mode, sample_rate):
    """Screens, a judge, a local job and a conversation's job, none of which needs ADK."""
    return {
        "criteria": {
            "task_completion": 0.5,
            "latency": {"threshold": 0.5, "sample_rate": sample_rate},
            "turn_latency": {"threshold": 1.0, "sample_rate": sample_rate},
        },
        "sampling": {"rate": sample_rate},
        "judge": {"timeout_seconds": 2, "max_attempts": 2, "max_concurrency": 32, "max_jobs_per_replica": 8},
        "assembly": {"quiet_seconds": 0.5, "max_wait_seconds": 600, "conversation_idle_seconds": 2},
        "forward": {"mode": mode, "hold_seconds": 5},
    }


def possible_faults(cluster):
    faults = [fault for group in TARGETS.values() for fault in group]
    impossible = [] if cluster.postgres else [mishaps.crash_postgres, mishaps.restart_postgres]
    return [fault for fault in faults if fault not in impossible and (cluster.disk or fault is not mishaps.fill_disk)]


@dataclass
class Report:
    findings: dict[str, float] = field(default_factory=dict)
    faults: Counter[str] = field(default_factory=Counter)
    outcomes: dict[str, float] = field(default_factory=dict)
    """Of the judged criterion, by outcome or reason."""
    failed_exports: int = 0
    resent_spans: int = 0
    seconds: float = 0.0


class Trial:
    def __init__(self, cluster, faults, *, invocations, per_second, seed, seconds=(1, 4), say=lambda line: None):
        """The faults strike in the order given, spread evenly over the traffic. `seconds` is how long each lasts."""
        self._cluster, self._faults, self._invocations = cluster, faults, invocations
        self._rng, self._seconds, self._say = random.Random(seed), seconds, say
        self._traffic = Traffic(cluster.replicas, invocations, per_second, seed)
        self._locks = defaultdict(threading.Lock)
        self._highest, self._falls = 0.0, 0

    def run(self):
        started, cluster = time.monotonic(), self._cluster
        with self._traffic, ThreadPoolExecutor(len(self._faults)) as pool:
            for striking in [self._start(pool, index) for index in range(len(self._faults))]:
                striking.result()
            self._await_traffic(self._invocations)
        for replica in cluster.replicas:
            cluster.await_ready(replica)
        patience = 240 + self._invocations / 50
        eventually(lambda: time.sleep(1) or not work_left(cluster.url), patience, "the end of all work")
        # Twice, since a scraper is shown a new series at zero first.
        totals = [eventually(cluster.totals, 120, "a replica that serves the totals") for _ in range(2)][-1]
        logged = [line for replica in cluster.replicas for line in replica.log.splitlines()]
        findings = audit(cluster, self._invocations, totals) | {
            "scrapes in which a total fell": self._falls,
            "unhandled errors in the logs": sum("exception=" in line or "Traceback" in line for line in logged),
        }
        outcomes = Counter()
        for each in totals.select("harnest_evaluations_total", metric="task_completion"):
            outcomes[each.labels["reason"] or each.labels["outcome"]] += int(each.value)
        traffic, faults = self._traffic, Counter(fault.__name__ for fault in self._faults)
        seconds = time.monotonic() - started
        return Report(findings, faults, dict(outcomes), traffic.failed_exports, traffic.resent_spans, seconds)

    def _start(self, pool, index):
        """Traffic waits for the faults and they wait for it, so that on any machine each of them strikes under load."""
        fault, share = self._faults[index], self._invocations / (len(self._faults) + 1)
        last = index == len(self._faults) - 1
        self._traffic.released = self._invocations if last else int(share * (index + 2))
        self._await_traffic(share * (index + 1))
        rng = random.Random(self._rng.random())
        target = next(name for name, group in TARGETS.items() if fault in group)
        replicas = rng.sample(self._cluster.replicas, len(self._cluster.replicas))
        replica = min(replicas, key=lambda each: self._locks[each].locked())
        lock = self._locks[replica if target == "replica" else target]
        lock.acquire()
        scene = Scene(self._cluster, self._traffic, replica, rng.uniform(*self._seconds), rng)

        def strike():
            try:
                self._say(f"{self._traffic.acknowledged:>8,} acknowledged: {fault.__name__}")
                fault(scene)
                if target == "replica":
                    self._cluster.await_ready(replica)
            finally:
                lock.release()

        return pool.submit(strike)

    def _await_traffic(self, acknowledged):
        eventually(lambda: self._traffic.acknowledged >= int(acknowledged), 900, "acknowledgements")
        if totals := self._cluster.totals(timeout=1):
            counted = totals.sum("harnest_invocations_total")
            self._falls += counted < self._highest
            self._highest = max(counted, self._highest)

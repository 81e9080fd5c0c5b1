"""The short form of the fault suite. `python -m benchmarks.faults` is the long one."""

import random

import pytest

from tests.faults import mishaps
from tests.faults.audit import audit
from tests.faults.cluster import Cluster
from tests.faults.trial import Trial, possible_faults, trial_config

pytestmark = pytest.mark.timeout(900)


def wrong(findings):
    return {name: count for name, count in findings.items() if count}


@pytest.mark.parametrize(("database", "mode"), [("sqlite", "inline"), ("postgres", "beside")])
def test_every_acknowledged_invocation_is_counted_scored_and_forwarded_once(tmp_path, database, mode):
    with Cluster(tmp_path, database, trial_config(mode, 0.2), replicas=2, postgres_options=["-c fsync=off"]) as cluster:
        # The freeze and the kills come first, so that their leases run out while the other faults strike.
        first = [mishaps.kill_replica, mishaps.freeze_replica]
        others = [fault for fault in possible_faults(cluster) if fault not in first]
        faults = first + random.Random(7).sample(others, len(others))
        report = Trial(cluster, faults, invocations=1200, per_second=80, seed=7, seconds=(1, 3)).run()
    assert wrong(report.findings) == {}
    assert min(report.outcomes["passed"], report.outcomes["failed"], report.failed_exports, report.resent_spans) > 0


def test_kill_9_at_random_moments_of_a_lone_replica(tmp_path):
    config = trial_config("beside", 0) | {"criteria": {}}
    with Cluster(tmp_path, "sqlite", config, replicas=1) as cluster:
        faults = [mishaps.kill_replica, mishaps.kill_parent] * 2
        report = Trial(cluster, faults, invocations=1000, per_second=500, seed=2).run()
        assert wrong(report.findings) == {}

        # The audit would have noticed.
        totals = cluster.totals()
        assert wrong(audit(cluster, 1001, totals))["lost"] == 1
        assert wrong(audit(cluster, 999, totals))["counted twice"] == 1
        cluster.backend.outcomes[5].clear()
        assert wrong(audit(cluster, 1000, totals)) == {"not forwarded as stored": 1}

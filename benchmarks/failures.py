"""The CPU time and memory of the pages of failures and labels in a large SQLite store, beside one pass over it.

    python -m benchmarks.failures [INVOCATIONS]

One agent has a week of traffic in five releases. A fifth of its invocations fail, in 200 kinds of which a few are
common. A judged criterion scores a fiftieth of them, and 200 of those were labelled in the queue.
"""

import sys
import tempfile
import time
import tracemalloc
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from harnest_otel.store.opening import open_database
from tests.console import shop
from tests.console.conftest import Console
from tests.support.rig import Rig

CONFIG = {"screens": False, "criteria": {"groundedness": 0.8}}
STATEMENTS = (
    """WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < :most)
    INSERT INTO invocations (trace_id, span_id, agent_id, at, stored_at, started_at, status, duration_seconds, service,
        service_version, conversation_id, models, model, cost_usd)
    SELECT printf('%032x', n), 'a', (SELECT max(id) FROM agents), :now - 6e5 * (1 - 1.0 * n / :most), :now, :now, 'ok',
        2, 'shop', n * 5 / (:most + 1), n / 3, 'a', 'a', 0.01 FROM counted""",
    "INSERT INTO dimensions SELECT id, 'tenant.id', abs(random()) % 10 FROM invocations",
    """INSERT INTO criterion_versions (metric, version)
    SELECT 'screen' || value, '1' FROM json_each('[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]')""",
    """INSERT INTO result_rows (invocation_id, criterion_id, agent_id, outcome, score, threshold, probability, origin)
    SELECT invocations.id, named.id, agent_id, 'passed', 1, 1, 1, 'live'
    FROM invocations CROSS JOIN criterion_versions AS named WHERE metric LIKE 'screen%'""",
    """INSERT INTO result_rows (invocation_id, criterion_id, agent_id, outcome, score, threshold, probability, origin)
    SELECT id, (SELECT id FROM criterion_versions WHERE metric = 'groundedness'), agent_id,
        iif(id % 7, 'passed', 'failed'), id % 7 > 0, 0.8, 0.02, 'live'
    FROM invocations WHERE id % 50 = 0""",
    """INSERT INTO texts (invocation_id, stored_at, body)
    SELECT id, :now, (SELECT body FROM texts WHERE invocation_id = 1) FROM invocations WHERE id % 50 = 0""",
    """INSERT INTO labels SELECT id, 'groundedness', id % 3 > 0, NULL, :now, :version, iif(id % 7, 'pass', 'failure')
    FROM invocations WHERE id % 50 = 0 LIMIT 200""",
    """INSERT INTO failure_kinds (invocation_id, metric, kind, origin, agent_id, at, weight, cost_usd, release, outline)
    SELECT id, 'screen0', printf('%012x', abs(random()) % (1 + abs(random()) % (1 + abs(random()) % 200))), 'live',
        agent_id, at, 1, cost_usd, service_version, 'A tool failed' FROM invocations WHERE id % 5 = 0""",
)
PAGES = (
    "/failures?period=24h",
    "/failures?period=7d",
    "/agent?service=shop&environment=production&agent=support&period=7d",
    "/invocations?kind=000000000000",
    "/agreement",
    "/agreement/queue?metric=groundedness",
)


def cpu_seconds(work, *arguments):
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def main(invocations):
    with tempfile.TemporaryDirectory() as folder, closing(open_database(f"sqlite:///{folder}/harnest.db")) as database:
        console = Console(Rig(database, Path(folder), CONFIG))
        console.turn("Where is order 1?", shop.MADE_UP)
        version = console.rig.plan.profiles[0].criteria["groundedness"].version
        with database.write() as transaction:
            for statement in STATEMENTS:
                transaction.execute(sa.text(statement), {"most": invocations, "now": console.now, "version": version})
        with database.read() as transaction:
            summing = cpu_seconds(lambda: transaction.execute(sa.text("SELECT sum(score) FROM result_rows")).all())
        print(f"Summing every score: {summing:.2f} s")
        for page in PAGES:
            console.get(page).raise_for_status()
            seconds = cpu_seconds(console.get, page)
            tracemalloc.start()
            console.get(page)
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            print(f"{page}: {seconds:.2f} s ({seconds / summing:.2f} times that), {peak:.1f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)

"""The CPU time of one comparison in a large SQLite store, beside that of merely summing its scores.

    python -m benchmarks.compare_store [INVOCATIONS]

Each invocation has ten screens' results. Three judged criteria score a fiftieth of them.
"""

import json
import sys
import tempfile
import time
from contextlib import closing

import sqlalchemy as sa

from harnest_otel.analysis.compare import Question
from harnest_otel.config import Labels
from harnest_otel.model import Criterion, MetricInfo
from harnest_otel.model.record import Selection
from harnest_otel.pipeline.stored.compare import compare_stored
from harnest_otel.store.opening import open_database
from harnest_otel.store.records import agents

EVERY = {f"screen{n}": 1 for n in range(10)} | {f"judged{n}": 50 for n in range(3)}
INVOCATIONS = """
WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < :most)
INSERT INTO invocations (trace_id, span_id, agent_id, at, stored_at, started_at, status, duration_seconds, service,
    service_version, conversation_id, models, model)
SELECT printf('%032x', n), 'a', :agent, 1.7e9 + n, 1.7e9 + n, 1.7e9 + n, 'ok', 2, 'shop',
    iif(abs(random()) % 20, '1', '2'), n / 3, 'a', iif(abs(random()) % 2, 'a', 'b') FROM counted
"""
VERSIONS = "INSERT INTO criterion_versions (metric, version) SELECT key, '1' FROM json_each(:every)"
RESULTS = """
INSERT INTO result_rows (invocation_id, criterion_id, agent_id, outcome, score, threshold, probability, origin)
SELECT invocations.id, named.id, agent_id, iif(abs(random()) % 20, 'passed', 'failed'), 1, 1, 1.0 / value, 'live'
FROM invocations CROSS JOIN json_each(:every) CROSS JOIN criterion_versions AS named ON metric = key
WHERE invocations.id % value = 0
"""
DIMENSIONS = "INSERT INTO dimensions SELECT id, 'tenant.id', abs(random()) % 10 FROM invocations"


def fill(database, invocations):
    name, info = agents.AgentName("shop", "", "clerk"), MetricInfo(name="any", source="benchmark", description="")
    with database.write() as transaction:
        agent = agents.admit(transaction, [name], Labels())[name]
        criteria = [Criterion(name=each, info=info, version="1", threshold=1) for each in EVERY]
        agents.describe(transaction, agent, "default", "", agents.InstrumentationReport(), criteria)
        transaction.execute(sa.text(INVOCATIONS), {"most": invocations, "agent": agent})
        for statement in (VERSIONS, RESULTS):
            transaction.execute(sa.text(statement), {"every": json.dumps(EVERY)})
        transaction.execute(sa.text(DIMENSIONS))


def main(invocations):
    with tempfile.TemporaryDirectory() as folder, closing(open_database(f"sqlite:///{folder}/harnest.db")) as database:
        fill(database, invocations)
        started = time.process_time()
        with database.read() as transaction:
            transaction.execute(sa.text("SELECT sum(score) FROM result_rows")).all()
        print(f"Summing every score: {(summing := time.process_time() - started):.2f} s")
        for by, baseline, candidate in ("release", "1", "2"), ("model", "a", "b"), ("tenant.id", "1", "2"):
            started = time.process_time()
            (found,) = compare_stored(database, Selection(), Question(by=by, baseline=baseline, candidate=candidate))
            seconds = time.process_time() - started
            print(f"By {by}: {seconds:.2f} s ({seconds / summing:.1f} times that), {found.verdict}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)

"""What an invocation of a conversation takes on disk, at each stage of its life, with the default config."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from benchmarks.in_process import Pipeline
from harnest_otel.config import Config
from harnest_otel.store.database import Database
from harnest_otel.store.records import retention

from .environments import WORK
from .figures import Report

_HOUR = 3600
_BY_AGENT = ("rollups", "totals", "watches")
"""These tables grow with agents and hours, and not with invocations."""


def measure(report: Report) -> None:
    config, batches = Config(), report.conversations
    turns, kept = sum(batch.turns for batch in batches), config.retention
    stages = [
        ("while raw spans are kept", 0, 12),
        ("once raw spans are gone", (kept.spans_hours + 1) * _HOUR, 5),
        ("once its text has expired", kept.invocations_days * 24 * _HOUR, 1),
    ]
    WORK.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=WORK) as folder:
        pipeline = Pipeline(Path(folder), config)
        empty = _bytes_by_table(pipeline.database)
        for first in range(0, len(batches), 8):
            pipeline.run([batch.body for batch in batches[first : first + 8]])
        for stage, seconds, most in stages:
            pipeline.database.clock_offset += seconds
            _expire(pipeline.database, config)
            used = _bytes_by_table(pipeline.database) - empty
            fixed = sum(used.pop(table, 0) for table in _BY_AGENT)
            each = used.total() / turns / 1000
            largest = ", ".join(f"{table} {size / turns / 1000:.2f}" for table, size in used.most_common(5))
            report.add(f"Stored for an invocation, {stage}", f"{each:.2f} KB ({largest})", f"{most} KB", each <= most)
        report.add("Stored for the agents' charts and drift state, not counted above", f"{fixed / 1e6:.1f} MB")
        pipeline.database.close()


def _expire(database: Database, config: Config) -> None:
    for expire in (retention.erase_unmasked_text, retention.expire_spans, retention.expire_texts):
        more = True
        while more:
            with database.write() as transaction:
                more = expire(transaction, config.retention)


def _bytes_by_table(database: Database) -> Counter[str]:
    """Counts whole pages, with the indexes. Free pages are left out, since new rows take them first."""
    with database.read() as transaction:
        tables = dict(map(tuple, transaction.execute(sa.text("SELECT name, tbl_name FROM sqlite_master"))))
        used = Counter[str]()
        for name, size in transaction.execute(sa.text("SELECT name, sum(pgsize) FROM dbstat GROUP BY name")):
            used[tables.get(name, name)] += size
        return used

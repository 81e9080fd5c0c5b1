"""How much room the store takes."""

from contextlib import suppress

import sqlalchemy as sa

from harnest_otel.store.database import Database
from harnest_otel.store.schema import metadata

_OF_TABLES = sa.text("SELECT sum(pg_total_relation_size(to_regclass(name))) FROM unnest(CAST(:names AS text[])) name")


def size_in_bytes(database: Database) -> int:
    """SQLite's file with its log, or our tables and indexes in PostgreSQL. Raises Unavailable."""
    if database.path is None:
        with database.read() as transaction:
            return int(transaction.execute(_OF_TABLES, {"names": list(metadata.tables)}).scalar_one() or 0)
    size = database.path.stat().st_size
    with suppress(FileNotFoundError):
        size += database.path.with_name(f"{database.path.name}-wal").stat().st_size
    return size

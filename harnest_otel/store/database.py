"""Connections and transactions, and the few places where SQLite and PostgreSQL differ."""

import re
import shutil
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc
from sqlalchemy.dialects import postgresql, sqlite

from harnest_otel.model import Unavailable, UserError

FILE_NAME = "harnest.db"
_SQLITE_SETUP = (
    "PRAGMA journal_mode=WAL",
    "PRAGMA synchronous=FULL",
    "PRAGMA secure_delete=ON",
    "PRAGMA journal_size_limit=67108864",
    "PRAGMA wal_autocheckpoint=4000",
    "PRAGMA cache_size=-8192",
)
# A frozen replica must not keep its row locks, and nobody may wait for them for ever.
_POSTGRES_SETUP = ("SET idle_in_transaction_session_timeout = '10s'", "SET lock_timeout = '15s'")
_POSTGRES_DEFAULTS = {
    "application_name": "harnest-otel",
    "connect_timeout": "3",
    # Without these, a reply from a server that has vanished is awaited for two hours.
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
    # After a failover, a connection to the old primary would stay in the pool and refuse every write.
    "target_session_attrs": "read-write",
}
# The idle timeout misses a client that froze in the middle of a batch, or of reading a reply.
_END_STALLED = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity AS session
    WHERE datname = current_database() AND usename = current_user
      AND application_name = current_setting('application_name')
      AND state = 'active' AND wait_event_type = 'Client' AND query_start < now() - make_interval(secs => :seconds)
      AND (backend_xid IS NOT NULL OR EXISTS (SELECT FROM pg_locks WHERE pid = session.pid AND locktype = 'advisory'))
"""
_RESERVE_BYTES = 256 * 2**20
_OUR_FAULTS = (exc.IntegrityError, exc.DataError, exc.ProgrammingError)
_PAST_A_LIMIT = re.compile("too many SQL variables|number of parameters must be")


class Transaction:
    def __init__(self, connection: sa.Connection, clock_offset: float) -> None:
        self.connection = connection
        self.postgres = connection.dialect.name == "postgresql"
        self._clock_offset = clock_offset

    @cached_property
    def now(self) -> float:
        """The database's clock, on which all replicas agree."""
        if self.postgres:
            query = sa.text("SELECT extract(epoch FROM clock_timestamp())")
            return float(self.connection.execute(query).scalar_one()) + self._clock_offset
        return time.time() + self._clock_offset

    def execute(self, statement: sa.Executable, values: Any = None) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, values)

    def execute_many(self, statement: sa.Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self.connection.execute(statement, rows)

    def insert(self, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that can take an ON CONFLICT clause."""
        return postgresql.insert(table) if self.postgres else sqlite.insert(table)

    def upsert(self, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            insert = self.insert(table)
            changes = {name: insert.excluded[name] for name in rows[0] if not table.c[name].primary_key}
            self.execute(insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changes), rows)

    def lock(self, name: str) -> None:
        """Excludes other holders of the name until the commit. SQLite has only one writer anyway."""
        if self.postgres:
            self.execute(sa.select(sa.func.pg_advisory_xact_lock(zlib.crc32(f"harnest {name}".encode()))))


class Database:
    def __init__(self, url: str) -> None:
        self.url = url
        self.clock_offset = 0.0
        """Lets tests and benchmarks move through time."""
        address = _parse(url)
        self.path = Path(address.database or "") if address.drivername == "sqlite" else None
        self.description = str(self.path or address.set(query={}).render_as_string(hide_password=True))
        try:
            self._engine = sa.create_engine(
                address,
                hide_parameters=True,
                pool_timeout=5,
                pool_pre_ping=not self.path,
                connect_args={"timeout": 15, "isolation_level": None} if self.path else {},
            )
        except ModuleNotFoundError as error:
            raise UserError("PostgreSQL needs the `postgres` extra of harnest-otel, or psycopg") from error
        sa.event.listen(self._engine, "connect", self._set_up)
        # On PostgreSQL each statement has its own snapshot anyway, and the idle timeout would end a slow reader.
        self._reader = self._engine if self.path else self._engine.execution_options(isolation_level="AUTOCOMMIT")

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Commits on leaving. Raises Unavailable when the store is away, busy or full."""
        with self._transaction(self._engine, "BEGIN IMMEDIATE") as transaction:
            yield transaction

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._transaction(self._reader, "BEGIN") as transaction:
            yield transaction

    def low_on_disk(self) -> bool:
        """True while there is still room to finish what was acknowledged. PostgreSQL's disk cannot be seen."""
        if self.path is None:
            return False
        disk = shutil.disk_usage(self.path.parent)
        reserve = min(_RESERVE_BYTES, disk.total // 5)
        if disk.free >= reserve:
            return False
        # The file never shrinks: what retention frees is room inside it. Only the log needs the disk itself.
        with self.read() as transaction:
            query = sa.text("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")
            reusable: int = transaction.execute(query).scalar_one()
        return disk.free + reusable < reserve or disk.free < reserve // 4

    def end_stalled_sessions(self, seconds: float = 10) -> int:
        """Takes PostgreSQL's locks back from our processes that have stopped. Returns how many there were."""
        if self.path:
            return 0
        with self.read() as transaction:
            return len(transaction.execute(sa.text(_END_STALLED), {"seconds": seconds}).all())

    def erase_deleted(self) -> None:
        """Empties SQLite's log, where deleted rows otherwise stay readable for a while."""
        if self.path:
            with self._transaction(self._engine, None) as transaction:
                blocked, *_ = transaction.connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()
            if blocked:
                raise Unavailable("another process is using the store, so its log still holds deleted rows: try again")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, engine: sa.Engine, sqlite_begin: str | None) -> Iterator[Transaction]:
        try:
            with engine.begin() as connection:
                if self.path and sqlite_begin:
                    connection.exec_driver_sql(sqlite_begin)
                yield Transaction(connection, self.clock_offset)
        except _OUR_FAULTS:
            raise
        except exc.DBAPIError as error:
            if _would_fail_again(error):
                raise
            raise Unavailable("the store is unavailable: " + str(error.orig).partition("\n")[0]) from error
        except exc.TimeoutError as error:
            raise Unavailable("the store is unavailable: all connections are in use") from error

    def _set_up(self, connection: Any, _record: Any) -> None:
        for statement in _SQLITE_SETUP if self.path else _POSTGRES_SETUP:
            connection.execute(statement)
        connection.commit()


def _would_fail_again(error: exc.DBAPIError) -> bool:
    """Drivers class a statement that is past a limit with outages. Waiting for it to pass would stop its queue."""
    state = getattr(error.orig, "sqlstate", None)
    return state.startswith("54") if state else bool(_PAST_A_LIMIT.search(str(error.orig)))


def url_of_folder(folder: Path) -> str:
    return sa.URL.create("sqlite", database=str(folder.resolve() / FILE_NAME)).render_as_string()


def _parse(url: str) -> sa.URL:
    usage = "the database URL must look like postgresql://user@host/name or sqlite:///path"
    try:
        address = sa.make_url(url)
    except (exc.ArgumentError, ValueError):
        raise UserError(usage) from None  # The cause would show the password.
    if "@" in (address.host or ""):  # The rest of the password would be shown as the host.
        raise UserError(f"{usage}, with %40 for an @ in the password")
    if address.get_backend_name() in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **address.query})
    if address.drivername != "sqlite" or address.database in (None, "", ":memory:"):
        raise UserError(usage)
    return address

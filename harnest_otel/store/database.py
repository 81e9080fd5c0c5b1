"""Connections and transactions, and the few places where SQLite and PostgreSQL differ."""

import re
import shutil
import time
import weakref
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc
from sqlalchemy.dialects import postgresql, sqlite

from harnest_otel.model import Unavailable, UserError
from harnest_otel.store import postgres
from harnest_otel.store.sqlite import BUSY_SECONDS, sole_writer, sqlite_engine, truncate_log

FILE_NAME = "harnest.db"
_RESERVE_BYTES = 256 * 2**20
_CHECK_SERVER_SECONDS = 2.0
_STATES_OF_BAD_DATA = ("21", "22", "23", "54")
"""PostgreSQL's classes of error for cardinality, values, constraints and limits."""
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
        make_engine = sqlite_engine if self.path else postgres.postgres_engine
        self._engine = make_engine(address, hide_parameters=True, pool_timeout=5)
        # SQLite moves its log into the file when the last connection closes, which Python does not do by itself.
        weakref.finalize(self, self._engine.dispose)
        self._check_server_at = 0.0
        # On PostgreSQL each statement has its own snapshot anyway, and the idle timeout would end a slow reader.
        self._reader = self._engine if self.path else self._engine.execution_options(isolation_level="AUTOCOMMIT")

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Commits on leaving. Raises Unavailable when the store is away, busy, full or set up wrongly."""
        with (
            sole_writer(self.path) if self.path else nullcontext(),
            self._transaction(self._engine, "BEGIN IMMEDIATE" if self.path else postgres.SET_TIMEOUTS) as transaction,
        ):
            yield transaction

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._transaction(self._reader, "BEGIN" if self.path else None) as transaction:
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
            return len(transaction.execute(postgres.END_STALLED, {"seconds": seconds}).all())

    def erase_deleted(self, seconds: float = BUSY_SECONDS) -> None:
        """Moves SQLite's log into the file and empties it. Deleted rows otherwise stay readable there for a while.

        It waits this long for readers, and writers wait with it.
        """
        if self.path:
            with sole_writer(self.path), self._transaction(self._engine, None) as transaction:
                blocked = not truncate_log(transaction.connection, seconds)
            if blocked:
                raise Unavailable("another process is using the store, so its log still holds deleted rows: try again")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, engine: sa.Engine, first_statement: str | None) -> Iterator[Transaction]:
        try:
            with engine.begin() as connection:
                if first_statement:
                    connection.exec_driver_sql(first_statement)
                if not self.path and time.monotonic() >= self._check_server_at:
                    postgres.check_server(connection)
                    self._check_server_at = time.monotonic() + _CHECK_SERVER_SECONDS
                yield Transaction(connection, self.clock_offset)
        except exc.DBAPIError as error:
            if _is_caused_by_the_data(error):
                raise
            self._check_server_at = 0.0
            raise Unavailable("the store is unavailable: " + str(error.orig).partition("\n")[0]) from error
        except exc.TimeoutError as error:
            raise Unavailable("the store is unavailable: all connections are in use") from error


def _is_caused_by_the_data(error: exc.DBAPIError) -> bool:
    """Waiting for such a statement to pass would stop its queue. Any other error is no trace's fault."""
    if state := getattr(error.orig, "sqlstate", None):
        return bool(state.startswith(_STATES_OF_BAD_DATA))
    refused = isinstance(error, exc.IntegrityError | exc.DataError | exc.ProgrammingError)
    return refused or bool(_PAST_A_LIMIT.search(str(error.orig)))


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
        return address.set(drivername="postgresql+psycopg", query={**postgres.DEFAULTS, **address.query})
    if address.drivername != "sqlite" or address.database in (None, "", ":memory:"):
        raise UserError(usage)
    return address

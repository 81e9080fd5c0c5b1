"""Opens SQLite, in a way that is safe on every version that the store accepts."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from harnest_otel.model import Unavailable, UserError

BUSY_SECONDS = 15
_OLDEST = (3, 35)
"""The first version that has RETURNING."""
_SETUP = (
    # Spans and texts take a few KB each, and leave a part of a page empty. This applies only to a new file.
    "PRAGMA page_size=2048",
    "PRAGMA journal_mode=WAL",
    "PRAGMA synchronous=FULL",
    "PRAGMA secure_delete=ON",
    "PRAGMA journal_size_limit=67108864",
    "PRAGMA wal_autocheckpoint=8000",
    "PRAGMA cache_size=-8192",
)


def sqlite_engine(address: sa.URL, **options: Any) -> sa.Engine:
    if sqlite3.sqlite_version_info < _OLDEST:
        raise UserError(
            f"this Python has SQLite {'.'.join(map(str, sqlite3.sqlite_version_info))}, and the store needs 3.35 or "
            "later. Use a Python that brings its own (`uv python install`), the container image, or PostgreSQL."
        )
    engine = sa.create_engine(address, connect_args={"timeout": BUSY_SECONDS, "isolation_level": None}, **options)
    sa.event.listen(engine, "connect", _set_up)
    return engine


def truncate_log(connection: sa.Connection, seconds: float) -> bool:
    """Returns False if others were using the log for all that time."""
    connection.exec_driver_sql(f"PRAGMA busy_timeout={int(seconds * 1000)}")
    try:
        return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    finally:
        connection.exec_driver_sql(f"PRAGMA busy_timeout={BUSY_SECONDS * 1000}")


def has_wal_reset_bug(version: tuple[int, int, int]) -> bool:
    """See https://sqlite.org/wal.html#walresetbug. Its fix was also made in two older lines."""
    return not (version >= (3, 51, 3) or (3, 50, 7) <= version < (3, 51) or (3, 44, 6) <= version < (3, 45))


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Keeps other writers out until a commit has returned, where the library has the WAL-reset bug.

    That bug can corrupt the file when one connection writes while another runs a checkpoint. A checkpoint runs inside
    a commit, but after SQLite has released its own write lock.
    """
    if not has_wal_reset_bug(sqlite3.sqlite_version_info):
        yield
        return
    try:
        descriptor = os.open(f"{path}.writer", os.O_RDONLY | os.O_CREAT, 0o600)
    except OSError as error:
        raise Unavailable(f"the store is unavailable: {error}") from error
    try:
        _lock(descriptor)
        yield
    finally:
        os.close(descriptor)


def _lock(descriptor: int) -> None:
    """Polls, since a blocking call would wait for a frozen process for ever."""
    started = time.monotonic()
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if (waited := time.monotonic() - started) > BUSY_SECONDS:
                raise Unavailable("the store is unavailable: database is locked") from None
            time.sleep(min(0.001 + waited / 4, 0.02))


def _set_up(connection: Any, _record: Any) -> None:
    for statement in _SETUP:
        connection.execute(statement)

"""Opens a store, creating or migrating it first."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_bytes

import sqlalchemy as sa

from harnest_otel.model import Unavailable, UserError
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.schema import REVISION, VERSION_TABLE, secrets

_version = sa.table(VERSION_TABLE, sa.column("version_num"))
# Release 1 kept its revision in Alembic's default table, which another application in the database may use too.
_shared_version = sa.table("alembic_version", sa.column("version_num"))
_TABLES_OF_RELEASE_1 = {"alembic_version", "fragments", "judge_slots", "rollups", "watches"}


def open_database(url: str, *, create: bool = True) -> Database:
    """Raises UserError when it cannot be reached, was written by a newer version, or is missing and not to be made."""
    database = Database(url)
    if not create and database.path and not database.path.exists():
        raise UserError(f"there is no store at {database.description}: name one with --data or --database")
    try:
        with _private_file(database.path), database.write() as transaction:
            _migrate(transaction, database.description)
    except (Unavailable, OSError, sa.exc.ProgrammingError) as error:
        database.close()
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise UserError(f"cannot open {database.description}: {cause}") from error
    return database


def redaction_key(transaction: Transaction) -> bytes:
    key: bytes = transaction.execute(sa.select(secrets.c.value).where(secrets.c.name == "redaction")).scalar_one()
    return key


@contextmanager
def _private_file(path: Path | None) -> Iterator[None]:
    if path is None:
        yield
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Switching a new file to WAL does not wait for other processes, so they take turns here.
    turn = path.with_name(f"{path.name}.lock")
    turn.touch(mode=0o600)
    with turn.open() as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        if not path.exists():
            path.touch(mode=0o600)  # SQLite gives its side files the same mode.
        # A restored backup has whatever mode its copy was given.
        for suffix in ("", "-wal", "-shm"):
            file = path.with_name(path.name + suffix)
            with suppress(FileNotFoundError):
                if (status := file.stat()).st_mode & 0o077 and status.st_uid == os.geteuid():
                    file.chmod(0o600)
        yield


def _migrate(transaction: Transaction, description: str) -> None:
    if transaction.postgres:
        transaction.execute(sa.text("SET LOCAL lock_timeout = 0"))
        transaction.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '5min'"))
    transaction.lock("migration")
    tables = set(sa.inspect(transaction.connection).get_table_names())
    found = transaction.execute(sa.select(_version.c.version_num)).scalar() if VERSION_TABLE in tables else None
    if found == REVISION:
        return

    # Alembic is slow to import, and most starts do not need it.
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config(attributes={"connection": transaction.connection})
    config.set_main_option("script_location", "harnest_otel.store:migrations")
    if found and found not in {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}:
        raise UserError(
            f"{description} was written by a newer version of harnest-otel (store format {found}; this version "
            f"reads up to {REVISION}). Upgrade harnest-otel, or restore a backup from before the upgrade."
        )
    if found is None and tables >= _TABLES_OF_RELEASE_1 and _take_over_from_release_1(transaction):
        command.stamp(config, "0001")
    command.upgrade(config, "head")
    transaction.execute(
        transaction.insert(secrets).values(name="redaction", value=token_bytes(32)).on_conflict_do_nothing()
    )


def _take_over_from_release_1(transaction: Transaction) -> bool:
    """Replaces release 1's revision with a value that it does not know, so that it refuses the store from now on."""
    update = sa.update(_shared_version).where(_shared_version.c.version_num == "0001")
    return transaction.execute(update.values(version_num=f"in {VERSION_TABLE}")).rowcount > 0

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from harnest_otel.model import Unavailable, UserError
from harnest_otel.store import sqlite
from harnest_otel.store.database import url_of_folder
from harnest_otel.store.opening import open_database


def test_a_version_that_is_too_old_is_refused_with_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(UserError, match=r"SQLite 3\.34\.1, and the store needs 3\.35 or later\. Use a Python"):
        open_database(url_of_folder(tmp_path))


@pytest.mark.parametrize(
    ("broken", "fixed"), [((3, 44, 5), (3, 44, 6)), ((3, 45, 0), (3, 50, 7)), ((3, 51, 2), (3, 51, 3))]
)
def test_the_versions_that_have_the_wal_reset_bug(broken, fixed):
    assert (sqlite.has_wal_reset_bug(broken), sqlite.has_wal_reset_bug(fixed)) == (True, False)


@pytest.mark.parametrize(("version", "overlaps"), [((3, 40, 1), False), ((3, 51, 3), True)])
def test_with_that_bug_nobody_writes_between_a_commit_and_its_return(tmp_path, monkeypatch, version, overlaps):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    url, wrote = url_of_folder(tmp_path), []

    def write():
        try:
            with second.write():
                return True
        except Unavailable:
            return False

    with closing(open_database(url)) as first, closing(open_database(url)) as second, ThreadPoolExecutor(1) as pool:
        with first.write() as transaction:
            # This runs where a checkpoint may still be at work: SQLite's own lock is free by then.
            sa.event.listen(
                transaction.connection.engine, "checkin", lambda *_: wrote.append(pool.submit(write).result())
            )
        assert wrote == [overlaps]
        assert write()

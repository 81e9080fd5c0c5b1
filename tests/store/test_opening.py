import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from harnest_otel.model import UserError
from harnest_otel.store.coordination import leases
from harnest_otel.store.database import url_of_folder
from harnest_otel.store.opening import open_database, redaction_key
from harnest_otel.store.schema import REVISION, metadata
from tests.support.programs import free_port


def test_migrations_build_the_tables_that_the_code_uses(database):
    with database.read() as transaction:
        context = MigrationContext.configure(transaction.connection)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == REVISION


def test_replicas_that_start_together_share_one_store(database_url):
    def start(_):
        database = open_database(database_url)
        with database.read() as transaction:
            key = redaction_key(transaction)
        database.close()
        return key

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(start, range(4)))) == 1


def test_a_store_from_a_newer_version_is_refused(database):
    with database.write() as transaction:
        transaction.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UserError, match=r"newer version of harnest-otel \(store format 9999"):
        open_database(database.url)


def test_data_files_are_private(tmp_path):
    folder = tmp_path / "odd name?#%20"
    database = open_database(url_of_folder(folder))
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    database.close()
    assert {"harnest.db", "harnest.db-wal"} <= modes.keys()
    assert set(modes.values()) == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


@pytest.mark.parametrize("mode", [0o640, 0o604])
def test_a_restored_store_is_made_private(tmp_path, mode):
    running = open_database(url_of_folder(tmp_path))
    files = [tmp_path / f"harnest.db{suffix}" for suffix in ("", "-wal", "-shm")]
    for file in files:
        file.chmod(mode)
    open_database(running.url).close()
    modes = {stat.S_IMODE(file.stat().st_mode) for file in files}
    running.close()
    assert modes == {0o600}


@pytest.mark.parametrize(
    "url", ["postgresql://me:hunter2@127.0.0.1:{port}/x", "me:hunter2@x", "mysql://me:hunter2@x/y"]
)
def test_a_bad_url_is_explained_without_its_password(url):
    with pytest.raises(UserError, match=r"cannot open|must look like") as refusal:
        open_database(url.format(port=free_port()))
    assert "hunter2" not in str(refusal.value)


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "harnest.db").write_text("Not a database. " * 100)
    with pytest.raises(UserError, match=r"harnest\.db: .*not a database"):
        open_database(url_of_folder(tmp_path))


def test_reading_commands_do_not_create_a_store(tmp_path):
    with pytest.raises(UserError, match="there is no store"):
        open_database(url_of_folder(tmp_path / "typo"), create=False)
    assert not (tmp_path / "typo").exists()


def test_a_lease_has_one_holder_until_it_lapses_or_is_released(database):
    def hold(holder):
        with database.write() as transaction:
            return leases.hold(transaction, "export", holder, 15)

    assert [hold("a"), hold("b"), hold("a")] == [True, False, True]
    database.clock_offset += 16
    assert [hold("b"), hold("a")] == [True, False]
    with database.write() as transaction:
        leases.release(transaction, "export", "b")
    assert hold("a")

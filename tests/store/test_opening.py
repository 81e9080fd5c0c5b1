import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from harnest_otel.model import UserError
from harnest_otel.store import migrations
from harnest_otel.store.coordination import leases
from harnest_otel.store.database import Database, url_of_folder
from harnest_otel.store.opening import open_database, redaction_key
from harnest_otel.store.schema import REVISION, VERSION_TABLE, metadata
from tests.store.release1.archive import restore
from tests.support.programs import free_port


def run(url, *statements):
    """Returns the rows of the last statement, run on the database as it is."""
    with closing(Database(url)) as database, database.write() as transaction:
        *_, last = [transaction.execute(sa.text(statement)) for statement in statements]
        return last.all() if last.returns_rows else None


def test_migrations_build_the_tables_that_the_code_uses(database):
    with database.read() as transaction:
        context = MigrationContext.configure(transaction.connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == REVISION


def test_migrations_keep_what_alembic_does_not_compare(tmp_path):
    """On SQLite, `batch_alter_table` makes a table anew, without its AUTOINCREMENT unless it is told."""
    migrated, declared = url_of_folder(tmp_path), f"sqlite:///{tmp_path}/declared.db"
    open_database(migrated).close()
    with closing(Database(declared)) as database, database.write() as transaction:
        metadata.create_all(transaction.connection)
    serial_tables = "SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%' ORDER BY name"
    conditions = "SELECT name, substr(sql, instr(sql, 'WHERE')) FROM sqlite_master WHERE sql LIKE '%WHERE%' ORDER BY 1"
    for query in (serial_tables, conditions):
        assert run(migrated, query) == run(declared, query) != []


@pytest.mark.parametrize("theirs", ["0001", "ae1027a6acf"])
def test_another_applications_revision_is_left_alone(database_url, tmp_path, theirs):
    (tmp_path / "store").mkdir()
    run(
        database_url,
        "CREATE TABLE alembic_version (version_num text)",
        f"INSERT INTO alembic_version VALUES ('{theirs}')",
    )
    for _ in range(2):
        open_database(database_url).close()
    assert run(database_url, "SELECT * FROM alembic_version") == [(theirs,)]
    assert run(database_url, "SELECT count(*) FROM invocations") == [(0,)]


def test_release_1_finds_no_revision_that_it_knows_in_a_migrated_store(database_url):
    restore(database_url)
    open_database(database_url).close()
    assert run(database_url, "SELECT * FROM alembic_version") == [("in harnest_otel_version",)]


def test_the_template_makes_a_migration(tmp_path):
    folder = shutil.copytree(Path(migrations.__file__).parent, tmp_path / "migrations")
    with closing(open_database(url_of_folder(tmp_path))) as database, database.write() as transaction:
        transaction.execute(sa.text("DROP TABLE leases"))
        config = Config(attributes={"connection": transaction.connection})
        config.set_main_option("script_location", str(folder))
        command.revision(config, "Adds leases.", autogenerate=True, rev_id="9999")
        command.upgrade(config, "head")
        assert transaction.execute(sa.text("SELECT count(*) FROM leases")).scalar() == 0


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
        transaction.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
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

"""The store under frozen clients, full disks and statements that cannot succeed; its backups; and what purge leaves."""

import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
import zstandard
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.export.encoding import key_values
from harnest_otel.model import Unavailable, UserError
from harnest_otel.pipeline.alarms.detect import advance
from harnest_otel.store import schema
from harnest_otel.store.database import Database
from harnest_otel.store.monitoring import totals
from harnest_otel.store.opening import open_database
from harnest_otel.store.packing import unpack
from tests.support.programs import eventually, require
from tests.support.rig import Rig, turn_spans

MIB = 2**20


def freeze_in_a_batch(driver):
    driver.pgconn.enter_pipeline_mode()
    driver.pgconn.send_query_params(b"SELECT 1", None)
    driver.pgconn.send_flush_request()
    driver.pgconn.flush()


def freeze_in_a_reply(driver):
    driver.pgconn.send_query(b"SELECT repeat('x', 30000000)")


@pytest.mark.parametrize("freeze", [freeze_in_a_batch, freeze_in_a_reply])
def test_a_frozen_replica_loses_its_locks_where_postgres_would_wait_for_ever(postgres, freeze):
    database = open_database(postgres.new_database())
    with suppress(Unavailable), database.write() as frozen:
        frozen.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '1h'"))
        frozen.lock("totals")
        assert database.end_stalled_sessions(seconds=0) == 0
        freeze(frozen.connection.connection.driver_connection)
        assert database.end_stalled_sessions(seconds=3600) == 0
        eventually(lambda: database.end_stalled_sessions(seconds=0), 20)
        with database.write() as other:
            other.lock("totals")
        freed = True
        frozen.connection.invalidate()
        raise Unavailable("its connection has gone")
    assert freed
    database.close()


def test_a_slow_reader_is_not_taken_for_a_frozen_one_and_a_write_after_it_is_still_atomic(postgres):
    database = open_database(postgres.new_database())
    with database.read() as transaction:
        transaction.execute(sa.text("SET idle_in_transaction_session_timeout = '1ms'"))
        time.sleep(0.1)
        transaction.execute(sa.text("RESET idle_in_transaction_session_timeout"))
    with suppress(ZeroDivisionError), database.write() as transaction:
        transaction.execute(sa.insert(schema.increments), {"payload": b"[]"})
        raise ZeroDivisionError
    with database.read() as transaction:
        assert not totals.any_to_fold(transaction)
    database.close()


def test_no_connection_is_kept_to_a_server_that_takes_no_writes(postgres):
    standby = Database(postgres.url() + "?options=-c%20default_transaction_read_only%3Don")
    with pytest.raises(Unavailable, match="read-only"), standby.read():
        pass


def test_what_retention_frees_inside_the_file_ends_a_refusal_for_lack_of_disk(tmp_path, monkeypatch):
    database = open_database(f"sqlite:///{tmp_path}/db")
    disk = SimpleNamespace(total=20 * MIB, free=2 * MIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    with database.write() as transaction:
        transaction.execute(sa.insert(schema.increments), {"payload": bytes(3 * MIB)})
    assert database.low_on_disk()
    with database.write() as transaction:
        transaction.execute(sa.delete(schema.increments))
    assert not database.low_on_disk()
    disk.free = MIB // 2
    assert database.low_on_disk()


def test_a_statement_that_can_never_succeed_is_not_taken_for_an_outage(database):
    too_many = sa.select(schema.jobs).where(schema.jobs.c.id.in_(range(260_000 if database.path else 70_000)))
    with pytest.raises(sa.exc.OperationalError), database.read() as transaction:
        transaction.execute(too_many)


def test_a_password_with_an_unescaped_at_sign_is_not_shown():
    with pytest.raises(UserError, match="%40") as raised:
        Database("postgresql://harnest:hun@ter2@127.0.0.1:9/name")
    assert "ter2" not in str(raised.value)


def restored_copy(database, folder, request):
    """By the steps of docs/guides/data-loss.md."""
    if database.path:
        with closing(sqlite3.connect(database.path)) as connection:
            connection.execute("VACUUM INTO ?", [str(folder / "harnest.db")])
        return f"sqlite:///{folder}/harnest.db"
    url = request.getfixturevalue("postgres").new_database()
    subprocess.run([require("pg_dump"), "--format=custom", "--file", folder / "dump", database.url], check=True)
    subprocess.run([require("pg_restore"), "--no-owner", "--dbname", url, folder / "dump"], check=True)
    return url


def test_a_backup_of_a_running_store_has_its_totals_and_its_unfinished_work(make_rig, tmp_path, request):
    rig = make_rig(criteria={"latency": 0.5})
    rig.receive_turn(1)
    rig.wait(11)
    rig.receive_turn(2)

    with closing(open_database(restored_copy(rig.database, tmp_path, request))) as copy:
        restored = Rig(copy, tmp_path, {"criteria": {"latency": 0.5}})
        restored.receive_turn(1)
        restored.receive_turn(3)
        restored.wait(60)
        restored.evaluate()
        samples = restored.scrape()
        assert samples.sum("harnest_invocations_total") == 3
        assert samples.sum("harnest_evaluations_total", metric="latency") == 3
        if copy.path:
            assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("harnest.db*")} == {0o600}


def tables_that_mention(database, word):
    def readable(value):
        with suppress(zstandard.ZstdError, TypeError):
            value = unpack(value)
        return repr(value)

    with database.read() as transaction:
        return {
            table.name
            for table in schema.metadata.sorted_tables
            for row in transaction.execute(sa.select(table)).all()
            if any(word in readable(value) for value in row)
        }


@pytest.mark.parametrize("subject", [("--user", "zelda@example.org"), ("--conversation", "zelda-chat")])
def test_after_a_purge_no_table_mentions_them_and_work_in_hand_brings_nothing_back(make_rig, subject):
    nowhere = "http://127.0.0.1:9"  # Nothing is forwarded in this test.
    forward = {"mode": "inline", "endpoint": nowhere, "logs_endpoint": nowhere}
    rig = make_rig(criteria={"latency": 0.5}, forward=forward, redaction={"kinds": ["email"]})

    def receive(trace):
        spans = turn_spans(trace, question="I am zelda.", answer="Sorry zelda, I cannot.", conversation="zelda-chat")
        for each in spans:
            each.attributes.extend(key_values({"user.id": "zelda@example.org"}))
        rig.receive_spans(*spans)

    receive(1)
    rig.receive_turn(9)
    rig.wait(11)
    advance(rig.database, rig.config)
    receive(2)
    rig.skip(11)
    in_hand = rig.assembler.prepare(rig.assembler.claim())
    assert tables_that_mention(rig.database, "zelda") >= {"fragments", "invocations", "texts", "outbox"}

    assert CliRunner().invoke(main, ["purge", "--database", rig.database.url, *subject]).exit_code == 0
    rig.assembler.commit(in_hand)
    rig.evaluate()
    assert tables_that_mention(rig.database, "zelda") == set()
    assert len(rig.stored()) == 1

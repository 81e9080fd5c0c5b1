"""PostgreSQL as it is really run: behind a pooler, with a role of few rights, and with a standby."""

import os
import shutil
import socket
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg
import pytest

from harnest_otel.model import Unavailable, UserError
from harnest_otel.store.opening import open_database
from tests.support.postgres import Postgres
from tests.support.programs import eventually, free_port, require, running
from tests.support.rig import Rig

CONFIG = {"criteria": {"latency": 0.5}}


def administer(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        return [connection.execute(statement) for statement in statements][-1]


def counted(rig):
    """The invocations, their scores, and the traces that were set aside."""
    rig.wait(11)
    rig.evaluate()
    samples = rig.scrape()
    return (
        samples.sum("harnest_invocations_total"),
        samples.sum("harnest_evaluations_total", metric="latency"),
        samples.sum("harnest_traces_set_aside_total"),
    )


def new_role(url):
    """The name of a role with no rights, and its URL."""
    role = f"role_{uuid4().hex}"
    administer(url, f"CREATE ROLE {role} LOGIN")
    return role, url.replace("harnest@", f"{role}@")


@contextmanager
def pgbouncer(server, url):
    """Transaction pooling, in which each transaction gets the session that has been idle the longest."""
    program, port, name = require("pgbouncer"), free_port(), urlsplit(url).path[1:]
    settings = server.folder / f"{name}.ini"
    settings.write_text(
        f"[databases]\n{name} = host=127.0.0.1 port={server.port} user=harnest\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\nserver_round_robin = 1\n"
    )

    def listening():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    with running([program, settings], server.folder / f"{name}.log", user="postgres" if os.geteuid() == 0 else None):
        eventually(listening, what="PgBouncer")
        yield url.replace(f":{server.port}/", f":{port}/")


def test_every_trace_is_counted_behind_transaction_pooling(postgres, tmp_path):
    with pgbouncer(postgres, postgres.new_database()) as url, closing(open_database(url)) as database:
        with database.write(), database.write(), database.write():
            pass  # The pooler now has three sessions to go round.
        rig = Rig(database, tmp_path, CONFIG)
        for trace in range(1, 9):
            rig.receive_turn(trace)
            rig.wait(11)
        assert counted(rig) == (8, 8, 0)
        for _ in range(3):
            with database.write() as transaction:
                assert transaction.connection.exec_driver_sql("SHOW lock_timeout").scalar() == "15s"
            with psycopg.connect(url) as neighbour:
                assert neighbour.execute("SHOW lock_timeout").fetchone() == ("0",)


@pytest.mark.parametrize("grant", ["INSERT ON invocations", "USAGE ON SEQUENCE increments_id_seq"])
def test_a_missing_grant_is_an_outage_that_names_it_and_blames_no_trace(postgres, tmp_path, grant):
    owner = postgres.new_database()
    open_database(owner).close()
    role, url = new_role(owner)
    administer(
        owner,
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
        f"GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO {role}",
    )
    with closing(open_database(url)) as database:
        rig = Rig(database, tmp_path, CONFIG)
        rig.receive_turn(1)
        administer(owner, f"REVOKE {grant} FROM {role}")
        for _ in range(6):
            rig.skip(100)
            with pytest.raises(Unavailable, match=grant.split()[-1]):
                rig.another_assembler().step()
        with pytest.raises(Unavailable, match=f"lacks the grant {grant.split()[0]}"):
            rig.pressure.check()
        assert not rig.pressure.store_up

        administer(owner, f"GRANT {grant} TO {role}")
        rig.pressure.check()
        assert counted(rig) == (1, 1, 0)


def test_the_tables_go_in_the_first_schema_of_the_search_path(postgres, tmp_path):
    owner = postgres.new_database()
    role, url = new_role(owner)
    administer(owner, "REVOKE CREATE ON SCHEMA public FROM PUBLIC", f"CREATE SCHEMA evals AUTHORIZATION {role}")
    with pytest.raises(UserError, match="permission denied for schema public"):
        open_database(url)
    with closing(open_database(f"{url}?options=-csearch_path%3Devals")) as database:
        Rig(database, tmp_path, CONFIG).receive_turn(1)
    administer(owner, f"ALTER ROLE {role} SET search_path = evals")
    with closing(open_database(url)) as database:
        assert counted(Rig(database, tmp_path, CONFIG)) == (1, 1, 0)
    assert administer(owner, "SELECT FROM pg_tables WHERE schemaname = 'public'").rowcount == 0


def test_a_database_that_cannot_hold_every_character_is_refused(postgres):
    name = f"latin_{uuid4().hex}"
    administer(postgres.url(), f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
    with pytest.raises(UserError, match=r"encoding is LATIN1.*UTF8"):
        open_database(postgres.url(name))


@contextmanager
def standby_of(primary):
    standby = Postgres("-c fsync=off")
    try:
        standby.run("pg_basebackup", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "-d", primary.url())
        standby.start()
        yield standby
    finally:
        standby.stop(check=False)
        shutil.rmtree(standby.folder)


def test_after_a_failover_the_store_is_down_until_a_server_takes_writes(tmp_path):
    with Postgres("-c fsync=off") as primary, standby_of(primary) as standby:
        url = f"postgresql://harnest@/postgres?host=127.0.0.1:{primary.port}&host=127.0.0.1:{standby.port}"
        with closing(open_database(url)) as database:
            rig = Rig(database, tmp_path, CONFIG)
            rig.receive_turn(1)

            # As a cluster manager does, this fences the primary and leaves its sessions open.
            administer(primary.url(), "ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()")

            def store_is_down():
                with suppress(Unavailable):
                    rig.pressure.check()
                return not rig.pressure.store_up

            eventually(store_is_down)
            for _ in range(6):
                rig.skip(100)
                with pytest.raises(Unavailable):
                    rig.another_assembler().step()

            [written] = administer(primary.url(), "SELECT pg_current_wal_lsn()").fetchone()
            caught_up = f"SELECT pg_last_wal_replay_lsn() >= '{written}'"
            eventually(lambda: administer(standby.url(), caught_up).fetchone()[0])
            standby.run("pg_ctl", "promote", "--wait")
            eventually(lambda: not store_is_down())
            rig.receive_turn(2)
            assert counted(rig) == (2, 2, 0)

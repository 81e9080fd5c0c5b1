"""Connects to PostgreSQL, directly or through a pooler, and tells a server that is set up wrongly."""

from typing import Any

import sqlalchemy as sa

from harnest_otel.model import Unavailable, UserError
from harnest_otel.store.schema import metadata

DEFAULTS = {
    "application_name": "harnest-otel",
    "client_encoding": "utf8",
    "connect_timeout": "3",
    # Without these, a reply from a server that has vanished is awaited for two hours.
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "10000",
    # Of the servers that a URL names, this chooses the primary.
    "target_session_attrs": "read-write",
}
# A frozen replica must not keep its row locks, and nobody may wait for them for ever.
# They are set in each transaction, because a pooler gives each one another session.
SET_TIMEOUTS = (
    "SELECT set_config('idle_in_transaction_session_timeout', '10s', true), set_config('lock_timeout', '15s', true)"
)
# The idle timeout misses a client that froze in the middle of a batch, or of reading a reply.
END_STALLED = sa.text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity AS session
    WHERE datname = current_database() AND usename = current_user
      AND application_name = current_setting('application_name')
      AND state = 'active' AND wait_event_type = 'Client' AND query_start < now() - make_interval(secs => :seconds)
      AND (backend_xid IS NOT NULL OR EXISTS (SELECT FROM pg_locks WHERE pid = session.pid AND locktype = 'advisory'))
""")
_CONDITION = sa.text("""
    WITH ours AS (SELECT to_regclass(name) AS id FROM unnest(CAST(:tables AS text[])) AS name)
    SELECT CAST(current_setting('transaction_read_only') AS boolean), current_setting('server_encoding'), (
        SELECT concat(privilege, ' on ', id) FROM ours, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) AS privilege
        WHERE NOT has_table_privilege(id, privilege)
        UNION ALL
        SELECT concat('USAGE on ', relname) FROM ours JOIN pg_depend ON refobjid = id JOIN pg_class ON oid = objid
        WHERE CASE WHEN relkind = 'S' AND deptype = 'a' THEN NOT has_sequence_privilege(oid, 'USAGE, UPDATE') END
        LIMIT 1
    )
""")
_READ_ONLY = "25006"


def postgres_engine(address: sa.URL, **options: Any) -> sa.Engine:
    try:
        # Our locking relies on this isolation level, whatever the server's default is.
        engine = sa.create_engine(address, pool_pre_ping=True, isolation_level="READ COMMITTED", **options)
    except ModuleNotFoundError as error:
        raise UserError("PostgreSQL needs the `postgres` extra of harnest-otel, or psycopg") from error
    sa.event.listen(engine, "connect", _prepare_only_if_direct)
    sa.event.listen(engine, "handle_error", _leave_a_former_primary)
    return engine


def check_server(connection: sa.Connection) -> None:
    """Raises Unavailable unless all of our work can be stored.

    Otherwise a worker could claim a trace and fail to finish it, which counts against the trace.
    """
    read_only, encoding, missing = connection.execute(_CONDITION, {"tables": list(metadata.tables)}).one()
    if read_only:
        connection.invalidate()
        raise Unavailable("the store is unavailable: the server is read-only")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise Unavailable(f"the database's encoding is {encoding}, and traces need one made with ENCODING 'UTF8'")
    if missing:
        raise Unavailable(f"the store is unavailable: our role lacks the grant {missing}")


def _prepare_only_if_direct(connection: Any, _record: Any) -> None:
    """A pooler greets its client with a process id of its own, and may run a statement where it was not prepared."""
    if connection.execute("SELECT pg_backend_pid()").fetchone()[0] != connection.info.backend_pid:
        connection.prepare_threshold = None
    connection.commit()


def _leave_a_former_primary(context: sa.engine.ExceptionContext) -> None:
    """Empties the pool, so that new connections look for the server that now takes writes."""
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        context.is_disconnect = True

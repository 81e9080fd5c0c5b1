"""Takes a store from format 1 to format 2."""

from typing import Any

import msgspec
import sqlalchemy as sa
import zstandard
from alembic import op

from harnest_otel.model.names import tidy
from harnest_otel.store.migrations.earlier_failures import note_kinds

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.alter_column("jobs", "lane", new_column_name="queue")
    op.alter_column("outbox", "signal", new_column_name="destination")
    op.create_table(
        "ended_sessions", sa.Column("id", sa.Text(), primary_key=True), sa.Column("until", sa.Double(), nullable=False)
    )
    op.create_table(
        "notifications",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "allowances",
        sa.Column("agent_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("scope", sa.Text(), primary_key=True),
        sa.Column("hour", sa.BigInteger(), nullable=False),
        sa.Column("used", sa.Integer(), nullable=False),
    )
    _add_origins()
    _add_inbox()
    _turn_marks_into_labels()
    _add_dimensions()
    _add_failure_kinds()
    _add_incident_groups()
    _add_critical_failures()
    _add_versions_to_counts()
    _key_criteria_by_profile()
    _keep_spans_by_run()
    _add_definitions()
    _narrow_results()


def _narrow_results() -> None:
    op.create_table(
        "criterion_versions",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("metric", "version")),
        sqlite_autoincrement=True,
    )
    op.create_index("criterion_versions_by_name", "criterion_versions", ["metric", "version"], unique=True)
    key = "invocation_id", "criterion_id"
    op.create_table(
        "result_rows",
        *(sa.Column(name, sa.BigInteger(), primary_key=True, autoincrement=False) for name in key),
        sa.Column("agent_id", sa.BigInteger(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text()),
        *(sa.Column(name, sa.Double()) for name in ("score", "threshold")),
        sa.Column("probability", sa.Double(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("backfill_probability", sa.Double()),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "evidence",
        *(sa.Column(name, sa.BigInteger(), primary_key=True, autoincrement=False) for name in key),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.execute("INSERT INTO criterion_versions (metric, version) SELECT DISTINCT metric, version FROM results")
    source = "FROM results JOIN criterion_versions USING (metric, version)"
    op.execute(
        "INSERT INTO result_rows SELECT invocation_id, id, agent_id, outcome, reason, score, threshold, probability, "
        f"origin, NULL {source} ORDER BY 1, 2"
    )
    op.execute(
        f"INSERT INTO evidence SELECT invocation_id, id, evidence {source} WHERE evidence IS NOT NULL ORDER BY 1"
    )
    op.drop_table("results")
    unusual = sa.text("outcome <> 'passed' AND outcome <> 'measured'")
    columns = ["outcome", "criterion_id", "reason", "agent_id"]
    op.create_index("result_rows_not_passing", "result_rows", columns, sqlite_where=unusual, postgresql_where=unusual)


def _add_definitions() -> None:
    op.create_table(
        "definitions",
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    for part in ("instructions", "tools"):
        column = f"{part}_digest"
        op.add_column("texts", sa.Column(column, sa.Text()))
        shared = sa.text(f"{column} IS NOT NULL")
        op.create_index(f"texts_by_{part}", "texts", [column], sqlite_where=shared, postgresql_where=shared)


def _add_origins() -> None:
    op.add_column("results", sa.Column("origin", sa.Text(), server_default="live", nullable=False))
    op.execute("UPDATE results SET origin = 'backfill' WHERE backfilled")


def _add_inbox() -> None:
    op.add_column("jobs", sa.Column("origin", sa.Text(), server_default="live", nullable=False))
    row_id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    texts = "key", "name", "trace_id", "span_id", "response_id", "sender_id", "state"
    op.create_table(
        "inbox",
        sa.Column("id", row_id, primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("value", "at", "received_at")),
        sa.Column("comment", sa.Text()),
        sa.Column("due_at", sa.Double()),
        sa.Column("invocation_id", sa.BigInteger()),
        sqlite_autoincrement=True,
    )
    op.create_index("inbox_by_key", "inbox", ["key"], unique=True)
    op.create_index("inbox_by_invocation", "inbox", ["invocation_id"])
    due = sa.text("due_at IS NOT NULL")
    op.create_index("inbox_due", "inbox", ["due_at"], sqlite_where=due, postgresql_where=due)
    op.create_table(
        "invocation_spans",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("invocation_id", sa.BigInteger(), nullable=False),
        sa.Column("own", sa.LargeBinary(), nullable=False),
        sa.Column("nearby", sa.LargeBinary(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("invocation_spans_by_invocation", "invocation_spans", ["invocation_id"])
    op.create_table(
        "responses",
        sa.Column("response_id", sa.Text(), primary_key=True),
        sa.Column("invocation_id", sa.BigInteger(), primary_key=True, autoincrement=False),
    )
    op.create_index("responses_by_invocation", "responses", ["invocation_id"])


def _turn_marks_into_labels() -> None:
    op.create_table(
        "labels",
        sa.Column("invocation_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("metric", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("good", sa.Boolean(), nullable=False),
        sa.Column("note", sa.Text()),
        sa.Column("labelled_at", sa.Double()),
        sa.Column("drawn_for", sa.Text()),
        sa.Column("stratum", sa.Text()),
        sa.PrimaryKeyConstraint("invocation_id", "metric"),
    )
    # Marks on two versions may contradict each other. The one that found a fault stands, with a note that says so.
    op.execute(
        "INSERT INTO labels (invocation_id, metric, good, note) SELECT invocation_id, metric, min(good) = 1, "
        "CASE WHEN min(good) < max(good) THEN 'A mark on another version found this invocation good.' END FROM ("
        "SELECT invocation_id, metric, CASE WHEN (outcome = 'passed') = marked_right THEN 1 ELSE 0 END AS good "
        "FROM results WHERE marked_right IS NOT NULL) AS marks GROUP BY invocation_id, metric"
    )


def _add_failure_kinds() -> None:
    op.create_table(
        "failure_kinds",
        sa.Column("invocation_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("metric", sa.Text(), primary_key=True),
        sa.Column("kind", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("origin", "release", "outline")),
        sa.Column("agent_id", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        *(sa.Column(name, sa.Double()) for name in ("weight", "cost_usd")),
        sa.Column("title", sa.Text()),
    )
    op.create_index("failure_kinds_by_time", "failure_kinds", ["kind", "at", "agent_id", "weight", "cost_usd"])
    op.create_index("failure_kinds_by_release", "failure_kinds", ["kind", "release", "at"])
    sampled, columns = sa.text("probability < 1"), ["agent_id", "at", "probability"]
    op.create_index(
        "invocations_sampled_upstream", "invocations", columns, sqlite_where=sampled, postgresql_where=sampled
    )
    note_kinds(op.get_bind())


def _add_critical_failures() -> None:
    op.create_table(
        "critical_failures",
        sa.Column("invocation_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("metric", sa.Text(), primary_key=True),
        sa.Column("agent_id", sa.BigInteger(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("step", sa.Integer()),
        sa.Column("failed_at", sa.Double(), nullable=False),
    )
    op.create_index("critical_failures_by_time", "critical_failures", ["failed_at"])


def _add_incident_groups() -> None:
    op.create_table(
        "incident_groups",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("agent_id", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("incident_groups_by_agent", "incident_groups", ["agent_id", "number"], unique=True)
    # Detectors that look overdue are opened at once, which puts their open incidents into groups.
    op.execute("UPDATE watches SET saved_at = 0")


def _add_dimensions() -> None:
    op.create_table(
        "dimensions",
        sa.Column("invocation_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("invocation_id", "name"),
    )
    op.create_index("dimensions_by_value", "dimensions", ["name", "value", "invocation_id"])
    named = sa.text("user_id IS NOT NULL")
    op.create_index("invocations_by_user", "invocations", ["user_id", "at"], sqlite_where=named, postgresql_where=named)
    op.create_index("invocations_by_release", "invocations", ["agent_id", "service_version", "at"])
    op.add_column("invocations", sa.Column("model", sa.Text()))
    op.add_column("invocations", sa.Column("tools", sa.Text(), server_default="[]", nullable=False))
    op.add_column("invocations", sa.Column("probability", sa.Double(), server_default="1", nullable=False))
    # Screens are never sampled, so their results have the probability of the samplers upstream.
    op.execute(
        "UPDATE invocations SET probability = screened.probability FROM ("
        "SELECT invocation_id, max(probability) AS probability FROM results WHERE origin = 'live' AND metric IN "
        "('groundedness', 'pii', 'secrets', 'refusal', 'tool_errors', 'tool_loop', 'tool_arguments') "
        "GROUP BY invocation_id HAVING max(probability) < 1"
        ") AS screened WHERE screened.invocation_id = invocations.id"
    )
    # Where the text has expired, the model that answered is known only if there was no other.
    op.execute("UPDATE invocations SET model = models WHERE models <> '' AND models NOT LIKE '%,%'")
    _read_names_from_texts()


def _add_versions_to_counts() -> None:
    """Format 1 counted a criterion's versions together, and showed the sum as that of the one in force."""
    connection = op.get_bind()
    listed = connection.execute(sa.text("SELECT agent_id, name, criterion FROM criteria"))
    versions = {(agent_id, name): msgspec.json.decode(criterion)["version"] for agent_id, name, criterion in listed}

    def versioned(agent_id: int, series: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for row in series:
            if row["family"] in ("evaluation", "estimate"):
                row["labels"].append(versions.get((agent_id, row["labels"][0]), ""))
        return series

    for (row_id,) in connection.execute(sa.text("SELECT id FROM increments")).all():
        payload = connection.execute(
            sa.text("SELECT payload FROM increments WHERE id = :id"), {"id": row_id}
        ).scalar_one()
        parts = [(agent_id, at, versioned(agent_id, series)) for agent_id, at, series in msgspec.json.decode(payload)]
        update = sa.text("UPDATE increments SET payload = :payload WHERE id = :id")
        connection.execute(update, {"id": row_id, "payload": msgspec.json.encode(parts)})
    own = "width = :width AND agent_id = :agent_id"
    for key in connection.execute(sa.text("SELECT DISTINCT width, agent_id FROM rollups")).mappings().all():
        rows = connection.execute(sa.text(f"SELECT at, series FROM rollups WHERE {own}"), dict(key)).all()
        connection.execute(
            sa.text(f"UPDATE rollups SET series = :series WHERE {own} AND at = :at"),
            [
                {
                    **key,
                    "at": at,
                    "series": msgspec.json.encode(versioned(key["agent_id"], msgspec.json.decode(series))),
                }
                for at, series in rows
            ],
        )


def _read_names_from_texts() -> None:
    connection, after = op.get_bind(), 0
    page = sa.text("SELECT invocation_id, body FROM texts WHERE invocation_id > :after ORDER BY 1 LIMIT 200")
    update = sa.text("UPDATE invocations SET model = :model, tools = :tools WHERE id = :id")
    while rows := connection.execute(page, {"after": after}).all():
        connection.execute(update, [{"id": row_id, **_names(body)} for row_id, body in rows])
        after = rows[-1].invocation_id


def _names(body: bytes) -> dict[str, Any]:
    invocation = msgspec.json.decode(zstandard.decompress(body))["invocation"]
    calls = [call for call in reversed(invocation["model_calls"]) if call["model"]]
    wrote = [call for call in calls if call["text"] and call["text"] == invocation["final_response"]]
    own = [call for call in calls if call["agent"] == invocation["agent"]]
    tools = list(dict.fromkeys(tidy(call["name"]) for call in invocation["tool_calls"]))
    return {
        "model": tidy((wrote or own or calls)[0]["model"]) if calls else None,
        "tools": msgspec.json.encode(tools[:32]).decode(),
    }


def _key_criteria_by_profile() -> None:
    op.execute("CREATE TABLE old_criteria AS SELECT * FROM criteria")
    op.drop_table("criteria")
    op.create_table(
        "criteria",
        sa.Column("agent_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("profile", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), autoincrement=False, nullable=False),
        sa.Column("criterion", sa.LargeBinary(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("last_seen", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("agent_id", "profile", "name"),
    )
    op.execute(
        "INSERT INTO criteria SELECT c.agent_id, a.profile, c.name, c.criterion, c.owner, c.last_seen "
        "FROM old_criteria AS c JOIN agents AS a ON a.id = c.agent_id"
    )
    op.drop_table("old_criteria")


def _keep_spans_by_run() -> None:
    op.add_column("traces", sa.Column("closings", sa.Integer(), server_default="0", nullable=False))
    op.add_column("traces", sa.Column("closed_through", sa.BigInteger()))
    op.add_column("traces", sa.Column("erase_at", sa.Double()))
    op.add_column("traces", sa.Column("ancestors", sa.LargeBinary()))
    op.add_column("traces", sa.Column("awaited", sa.Text()))
    to_erase = sa.text("erase_at IS NOT NULL")
    op.create_index("traces_to_erase", "traces", ["erase_at"], sqlite_where=to_erase, postgresql_where=to_erase)
    op.execute(
        "UPDATE traces SET erase_at = counted_at + 600, "
        "closed_through = (SELECT max(id) FROM fragments WHERE fragments.trace = traces.id) "
        "WHERE counted IS NOT NULL AND due_at IS NULL"
    )
    row_id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "kept_spans",
        sa.Column("id", row_id, primary_key=True),
        sa.Column("trace", sa.BigInteger(), nullable=False),
        sa.Column("span_ids", sa.Text()),
        *(sa.Column(name, sa.Double()) for name in ("started_at", "ended_at", "closed_at", "expires_at")),
        sa.Column("incomplete", sa.Boolean()),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("kept_spans_by_trace", "kept_spans", ["trace", "ended_at"])
    op.create_index("kept_spans_by_expiry", "kept_spans", ["expires_at"])
    op.create_table(
        "unmasked_texts",
        sa.Column("invocation_id", row_id, autoincrement=False, primary_key=True),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("body", sa.LargeBinary()),
    )
    op.create_index("unmasked_texts_by_expiry", "unmasked_texts", ["expires_at"])
    op.create_table(
        "joined_traces",
        sa.Column("trace_id", sa.Text(), primary_key=True),
        sa.Column("invocation_id", sa.BigInteger(), autoincrement=False, primary_key=True),
    )
    op.create_index("joined_traces_by_invocation", "joined_traces", ["invocation_id"])

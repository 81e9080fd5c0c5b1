"""The tables. Times are seconds since the epoch on the database's clock. A change here needs a migration."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    select,
    text,
)

REVISION = "0002"
VERSION_TABLE = "harnest_otel_version"

# A query must repeat a partial index's condition word for word for SQLite to use it.
NOT_OK = "status <> 'ok'"
NOT_PASSING = "outcome <> 'passed' AND outcome <> 'measured'"
SAMPLED_UPSTREAM = "probability < 1"

metadata = MetaData()
# SQLite makes only INTEGER its row id.
Id = BigInteger().with_variant(Integer, "sqlite")


def _required(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _serial(name: str, *items: Any) -> Table:
    """A table whose ids are never used again, so that a stale worker cannot mistake a new row for its own."""
    return Table(name, metadata, Column("id", Id, primary_key=True), *items, sqlite_autoincrement=True)


def _partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


secrets = Table("secrets", metadata, _key("name", Text), _required("value", LargeBinary))

leases = Table("leases", metadata, _key("name", Text), _required("holder", Text), _required("until", Double))

ended_sessions = Table("ended_sessions", metadata, _key("id", Text), _required("until", Double))

traces = _serial(
    "traces",
    _required("trace_id", Text),
    _required("version", Integer),
    _required("spans", BigInteger),
    _required("bytes", BigInteger),
    _required("last_seen", Double),
    Column("due_at", Double),  # null when nothing in the trace is left to count
    Column("unread_since", Double),
    Column("lease", Text),
    Column("leased_until", Double),
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("counted", Text),  # the ids of its spans that are in the totals, side by side
    Column("counted_at", Double),
    Column("closings", Integer, nullable=False, server_default="0"),  # how often its stored spans were rearranged
    Column("closed_through", BigInteger),  # its fragments up to this id hold only closed runs
    Column("erase_at", Double),  # when those go, and the spans that belong to no run
    Column("ancestors", LargeBinary),  # the latest spans above its closed runs, without their text
    Column("awaited", Text),  # the ids of the parents that its closed runs lack
    Column("unknown_spans", Integer, nullable=False, server_default="0"),
    Column("set_aside", Boolean),
    Index("traces_by_id", "trace_id", unique=True),
    Index("traces_by_age", "last_seen"),
    _partial("traces_to_erase", "erase_at", where="erase_at IS NOT NULL"),
    _partial("traces_due", "due_at", where="due_at IS NOT NULL"),
)

fragments = _serial(
    "fragments",
    _required("trace", BigInteger),
    _required("signal", Text),
    _required("received_at", Double),
    _required("payload", LargeBinary),
    Index("fragments_by_trace", "trace"),
)

kept_spans = _serial(
    "kept_spans",
    _required("trace", BigInteger),
    Column("span_ids", Text),  # this and the next five are null for the spans that are still open
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("closed_at", Double),
    Column("expires_at", Double),
    Column("incomplete", Boolean),
    _required("size", BigInteger),
    _required("body", LargeBinary),
    Index("kept_spans_by_trace", "trace", "ended_at"),
    Index("kept_spans_by_expiry", "expires_at"),
)

links = Table("links", metadata, _key("key", Text), _key("trace", BigInteger), Index("links_by_trace", "trace"))

agents = _serial(
    "agents",
    _required("service", Text),
    _required("environment", Text),
    _required("agent", Text),
    _required("last_seen", Double),
    Column("profile", Text, nullable=False, server_default=""),  # the most general one of its recent traffic
    Column("owner", Text, nullable=False, server_default=""),
    Column("report", LargeBinary),  # its instrumentation, and what that lacks
    Index("agents_by_name", "service", "environment", "agent", unique=True),
)

criteria = Table(
    "criteria",
    metadata,
    _key("agent_id", BigInteger),
    _key("profile", Text),
    _key("name", Text),
    _required("criterion", LargeBinary),
    _required("owner", Text),
    _required("last_seen", Double),
)

invocations = _serial(
    "invocations",
    _required("trace_id", Text),
    _required("span_id", Text),
    _required("agent_id", BigInteger),
    _required("at", Double),  # when it ended, or when it was stored if its own clock is implausible
    _required("stored_at", Double),
    _required("started_at", Double),  # by its own clock, which orders the turns of a conversation
    _required("status", Text),
    _required("duration_seconds", Double),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cost_usd", Double),
    _required("service", Text),
    Column("service_version", Text),
    Column("conversation_id", Text),
    Column("turn_key", Text),
    Column("user_id", Text),
    _required("models", Text),
    Column("instructions_hash", Text),
    Column("model", Text),  # the one that wrote the answer
    Column("tools", Text, nullable=False, server_default="[]"),  # their names, as JSON
    Column("probability", Double, nullable=False, server_default="1"),  # of passing the samplers upstream
    Index("invocations_by_span", "trace_id", "span_id", unique=True),
    Index("invocations_by_agent", "agent_id", "at"),
    Index("invocations_by_release", "agent_id", "service_version", "at"),
    Index("invocations_by_age", "stored_at"),
    Index("invocations_by_time", "at"),
    _partial("invocations_sampled_upstream", "agent_id", "at", "probability", where=SAMPLED_UPSTREAM),
    _partial("invocations_not_ok", "status", "at", where=NOT_OK),
    _partial("invocations_by_user", "user_id", "at", where="user_id IS NOT NULL"),
    _partial("invocations_by_conversation", "conversation_id", "started_at", where="conversation_id IS NOT NULL"),
)

dimensions = Table(
    "dimensions",
    metadata,
    _key("invocation_id", BigInteger),
    _key("name", Text),
    _required("value", Text),
    Index("dimensions_by_value", "name", "value", "invocation_id"),
)

texts = Table(
    "texts",
    metadata,
    _key("invocation_id", Id),
    Column("stored_at", Double),  # null when pinned: it then stays as long as its results
    _required("body", LargeBinary),
    Column("instructions_digest", Text),  # a row of definitions, when the body leaves them out
    Column("tools_digest", Text),  # the same for the tools' schemas
    Index("texts_by_age", "stored_at"),
    _partial("texts_by_instructions", "instructions_digest", where="instructions_digest IS NOT NULL"),
    _partial("texts_by_tools", "tools_digest", where="tools_digest IS NOT NULL"),
)

definitions = Table("definitions", metadata, _key("digest", Text), _required("body", LargeBinary))

unmasked_texts = Table(
    "unmasked_texts",
    metadata,
    _key("invocation_id", Id),
    _required("expires_at", Double),
    Column("body", LargeBinary),
    Index("unmasked_texts_by_expiry", "expires_at"),
)

# An invocation is known by its first trace. These are the others, such as the later calls of a bare loop.
joined_traces = Table(
    "joined_traces",
    metadata,
    _key("trace_id", Text),
    _key("invocation_id", BigInteger),
    Index("joined_traces_by_invocation", "invocation_id"),
)

criterion_versions = _serial(
    "criterion_versions",
    _required("metric", Text),
    _required("version", Text),
    Index("criterion_versions_by_name", "metric", "version", unique=True),
)

# Every invocation has ten or more of these for months, so they are narrow, and SQLite keeps them in their key's index.
result_rows = Table(
    "result_rows",
    metadata,
    _key("invocation_id", BigInteger),
    _key("criterion_id", BigInteger),
    _required("agent_id", BigInteger),
    _required("outcome", Text),
    Column("reason", Text),
    Column("score", Double),
    Column("threshold", Double),
    _required("probability", Double),
    _required("origin", Text),
    Column("backfill_probability", Double),
    _partial("result_rows_not_passing", "outcome", "criterion_id", "reason", "agent_id", where=NOT_PASSING),
    sqlite_with_rowid=False,
)

results = (
    select(result_rows, criterion_versions.c.metric, criterion_versions.c.version)
    .join(criterion_versions, criterion_versions.c.id == result_rows.c.criterion_id)
    .subquery("results")
)
"""Queries read the rows through this, with their criteria's names and versions."""

# A result's explanation and verdicts leave with the invocation's text.
evidence = Table(
    "evidence",
    metadata,
    _key("invocation_id", BigInteger),
    _key("criterion_id", BigInteger),
    _required("body", LargeBinary),
)

labels = Table(
    "labels",
    metadata,
    _key("invocation_id", BigInteger),
    _key("metric", Text),
    _required("good", Boolean),
    Column("note", Text),
    Column("labelled_at", Double),
    Column("drawn_for", Text),  # the criterion's version, if the queue drew the invocation at random
    Column("stratum", Text),  # what it was drawn from
)

failure_kinds = Table(
    "failure_kinds",
    metadata,
    _key("invocation_id", BigInteger),
    _key("metric", Text),
    _key("kind", Text),
    _required("origin", Text),
    _required("agent_id", BigInteger),
    _required("at", Double),
    Column("weight", Double),
    Column("cost_usd", Double),
    _required("release", Text),
    _required("outline", Text),
    Column("title", Text),  # it leaves with the invocation's text
    Index("failure_kinds_by_time", "kind", "at", "agent_id", "weight", "cost_usd"),
    Index("failure_kinds_by_release", "kind", "release", "at"),
)

jobs = _serial(
    "jobs",
    _required("invocation_id", BigInteger),
    _required("criterion", LargeBinary),
    _required("queue", Text),
    _required("probability", Double),
    _required("due_at", Double),  # a claim moves it to the end of the lease
    _required("queued_at", Double),
    _required("expires_at", Double),
    Column("lease", Text),
    Column("attempts", Integer, nullable=False, server_default="0"),
    Column("origin", Text, nullable=False, server_default="live"),
    Index("jobs_due", "queue", "due_at"),
    Index("jobs_by_expiry", "expires_at"),
    Index("jobs_by_invocation", "invocation_id"),
)

inbox = _serial(
    "inbox",
    _required("key", Text),  # a digest of what makes two scores the same
    _required("name", Text),
    _required("value", Double),
    _required("trace_id", Text),
    _required("span_id", Text),
    _required("response_id", Text),
    _required("sender_id", Text),
    Column("comment", Text),  # masked, and gone with the invocation's text
    _required("at", Double),
    _required("received_at", Double),
    _required("state", Text),
    Column("due_at", Double),  # null once it is in its invocation's result
    Column("invocation_id", BigInteger),
    Index("inbox_by_key", "key", unique=True),
    Index("inbox_by_invocation", "invocation_id"),
    _partial("inbox_due", "due_at", where="due_at IS NOT NULL"),
)

invocation_spans = _serial(
    "invocation_spans",
    _required("invocation_id", BigInteger),
    _required("own", LargeBinary),  # this and the next hold span ids side by side
    _required("nearby", LargeBinary),
    Index("invocation_spans_by_invocation", "invocation_id"),
)

responses = Table(
    "responses",
    metadata,
    _key("response_id", Text),
    _key("invocation_id", BigInteger),
    Index("responses_by_invocation", "invocation_id"),
)

outbox = _serial(
    "outbox",
    _required("trace_id", Text),
    Column("held_span", Text),  # set while an inline span can still be given attributes
    _required("destination", Text),
    _required("items", Integer),
    _required("size", Integer),
    _required("queued_at", Double),
    _required("due_at", Double),
    _required("payload", LargeBinary),
    Index("outbox_due", "destination", "due_at", "queued_at", "size"),
    _partial("outbox_held", "trace_id", "held_span", where="held_span IS NOT NULL", unique=True),
)

increments = _serial("increments", _required("payload", LargeBinary))

totals = Table("totals", metadata, _key("agent_id", BigInteger), _required("series", LargeBinary))

rollups = Table(
    "rollups",
    metadata,
    _key("width", Integer),
    _key("at", BigInteger),
    _key("agent_id", BigInteger),
    _required("series", LargeBinary),
)

scrapers = Table(
    "scrapers",
    metadata,
    _key("name", Text),
    _required("prometheus", Boolean),
    _required("seen_until", Double),  # the birth of the newest series that it has been shown
)

spend = Table(
    "spend",
    metadata,
    _key("budget", Text),
    _key("unit", Text),
    _key("period_start", BigInteger),
    _required("used", Double),
)

allowances = Table(
    "allowances",
    metadata,
    _key("agent_id", BigInteger),
    _key("scope", Text),
    _required("hour", BigInteger),
    _required("used", Integer),
)

judge_slots = _serial("judge_slots", _required("pool", Text), _required("usd", Double), _required("until", Double))

observations = _serial("observations", _required("payload", LargeBinary))

watches = Table(
    "watches",
    metadata,
    _key("agent_id", BigInteger),
    _required("revision", BigInteger),
    _required("saved_at", Double),
    _required("suspicious", Boolean),
    _required("statuses", LargeBinary),
    _required("state", LargeBinary),
)

incidents = _serial(
    "incidents",
    _required("agent_id", BigInteger),
    _required("number", Integer),
    _required("metric", Text),
    Column("ended_at", Double),
    _required("body", LargeBinary),
    Index("incidents_by_agent", "agent_id", "number", unique=True),
)

incident_groups = _serial(
    "incident_groups",
    _required("agent_id", BigInteger),
    _required("number", Integer),
    Column("ended_at", Double),
    _required("body", LargeBinary),
    Index("incident_groups_by_agent", "agent_id", "number", unique=True),
)

critical_failures = Table(
    "critical_failures",
    metadata,
    _key("invocation_id", BigInteger),
    _key("metric", Text),
    _required("agent_id", BigInteger),
    _required("owner", Text),
    Column("step", Integer),
    _required("failed_at", Double),
    Index("critical_failures_by_time", "failed_at"),
)

notifications = Table("notifications", metadata, _key("key", Text), _required("body", LargeBinary))

steering = Table(
    "steering", metadata, _key("agent_id", BigInteger), _required("scale", Double), _required("suspicious", Boolean)
)

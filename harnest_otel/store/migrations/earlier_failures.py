"""Works out the kinds of the failures that format 1 stored. One whose text has expired has only its criterion."""

from collections.abc import Iterator
from typing import Any

import msgspec
import sqlalchemy as sa
import zstandard

from harnest_otel.model import ToolCall, Verdict
from harnest_otel.model.drift import ERROR_RATE
from harnest_otel.model.failure_kinds import FailureKind, kind_of_failed_run, kinds_of_failed_result, unknown_kind

_FACTS = "i.id, i.agent_id, i.at, i.cost_usd, i.service_version, i.service, a.environment, a.agent, t.body"
_SOURCES = "invocations i JOIN agents a ON a.id = i.agent_id LEFT JOIN texts t ON t.invocation_id = i.id"
_RESULTS = sa.text(
    f"SELECT {_FACTS}, r.metric, r.origin, r.probability, r.evidence "
    f"FROM {_SOURCES} JOIN results r ON r.invocation_id = i.id "
    "WHERE r.invocation_id > :after AND r.invocation_id <= :last AND r.outcome || '' = 'failed' ORDER BY r.origin DESC"
)
_RUNS = sa.text(
    f"SELECT {_FACTS}, 'live' AS origin, i.probability FROM {_SOURCES} "
    "WHERE i.id > :after AND i.id <= :last AND i.status = 'failed'"
)
_PAGE_END = sa.text("SELECT max(id) FROM (SELECT id FROM invocations WHERE id > :after ORDER BY id LIMIT 200) AS page")
_INSERT = sa.text(
    "INSERT INTO failure_kinds "
    "(invocation_id, metric, kind, origin, agent_id, at, weight, cost_usd, release, outline, title) VALUES "
    "(:id, :metric, :kind, :origin, :agent_id, :at, :weight, :cost_usd, :release, :outline, :title) "
    "ON CONFLICT DO NOTHING"
)
_INSERT_UNDONE = sa.text(
    "INSERT INTO failure_kinds (invocation_id, metric, kind, origin, agent_id, at, weight, release, outline) "
    "SELECT i.id, r.metric, '', 'live', i.agent_id, i.at, 1 / r.probability, '', '' "
    "FROM results r JOIN invocations i ON i.id = r.invocation_id WHERE r.origin = 'live' "
    "AND (r.outcome = 'error' OR r.reason IN ('budget', 'expired', 'criterion_changed')) ON CONFLICT DO NOTHING"
)


class _Run(msgspec.Struct):
    tool_calls: list[ToolCall] = []
    error: str | None = None


class _Text(msgspec.Struct):
    invocation: _Run


def note_kinds(connection: sa.Connection) -> None:
    after = 0
    while last := connection.execute(_PAGE_END, {"after": after}).scalar():
        if rows := list(_rows(connection, {"after": after, "last": last})):
            connection.execute(_INSERT, rows)
        after = last
    connection.execute(_INSERT_UNDONE)


def _rows(connection: sa.Connection, page: dict[str, int]) -> Iterator[dict[str, Any]]:
    for row in connection.execute(_RUNS, page).all():
        yield _row(row, kind_of_failed_run(_run(row.body).error or "") if row.body else unknown_kind(ERROR_RATE))
    for row in connection.execute(_RESULTS, page).all():
        if row.body is None:
            yield _row(row, unknown_kind(row.metric))
            continue
        _, verdicts = msgspec.json.decode(row.evidence or b"[null,[]]", type=tuple[str | None, list[Verdict]])
        for kind in kinds_of_failed_result(row.metric, verdicts, _run(row.body).tool_calls):
            yield _row(row, kind)


def _run(body: bytes) -> _Run:
    return msgspec.json.decode(zstandard.decompress(body), type=_Text).invocation


def _row(row: Any, kind: FailureKind) -> dict[str, Any]:
    return {
        **{name: getattr(row, name) for name in ("id", "origin", "agent_id", "at", "cost_usd")},
        "metric": kind.metric,
        "kind": kind.id_for(row.service, row.environment, row.agent),
        "weight": 1 / row.probability if row.origin == "live" else None,
        "release": row.service_version or "",
        "outline": kind.outline,
        "title": kind.title,
    }

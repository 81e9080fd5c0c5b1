"""Lists of invocations."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, cast

from harnest_otel.console.views.basics import AgentName, Directory, moment
from harnest_otel.model import AGGREGATE, RESERVED_NAMES, Outcome
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import agents, browsing
from harnest_otel.store.records.browsing import Row, Search

Status = Literal["ok", "failed", "incomplete"]
CURSOR = r"^[0-9]{1,11}\.[0-9]{1,20}_[0-9]{1,18}$"
_PREVIEW = 200


@dataclass(slots=True, kw_only=True)
class InvocationSummary:
    """`preview` is the start of the user's text. `outcomes` names the criteria that ended in each way."""

    trace_id: str
    span_id: str
    name: AgentName
    end_time: datetime
    status: Status
    duration_seconds: float
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    service_version: str | None
    conversation_id: str | None
    user_id: str | None
    models: list[str]
    instructions_hash: str | None
    preview: str | None
    outcomes: dict[Outcome, list[str]]


@dataclass(slots=True)
class InvocationPage:
    """The newest first. Pass `next` as `before` for the page after this one."""

    invocations: list[InvocationSummary]
    next: str | None


def choices(transaction: Transaction) -> dict[str, list[str]]:
    """What a list can be filtered by."""
    names = [agent.name for agent in agents.list_agents(transaction)]
    criteria = set().union(*agents.criterion_names(transaction).values())
    return {
        "service": sorted({name.service for name in names}),
        "environment": sorted({name.environment for name in names} - {""}),
        "agent": sorted({name.agent for name in names}),
        "metric": sorted(name for name in criteria if name == AGGREGATE or name not in RESERVED_NAMES),
    }


def position(cursor: str) -> tuple[float, int]:
    at, _, row_id = cursor.partition("_")
    return float(at), int(row_id)


def invocation_page(transaction: Transaction, directory: Directory, wanted: Search, most: int) -> InvocationPage:
    rows = browsing.search(transaction, wanted, most + 1)
    cursor = f"{rows[most - 1].at!r}_{rows[most - 1].id}" if len(rows) > most else None
    return InvocationPage(summaries(transaction, directory, rows[:most]), cursor)


def summaries(transaction: Transaction, directory: Directory, rows: Sequence[Row]) -> list[InvocationSummary]:
    ids = [row.id for row in rows]
    texts, results = browsing.previews(transaction, ids), browsing.results_of(transaction, ids)
    found = []
    for row in rows:
        outcomes: dict[Outcome, list[str]] = {}
        for each in results[row.id]:
            outcomes.setdefault(each.result.outcome, []).append(each.result.metric)
        asked = texts[row.id].user_text if row.id in texts else None
        found.append(
            InvocationSummary(
                trace_id=row.trace_id,
                span_id=row.span_id,
                name=directory.name(row.agent_id),
                end_time=moment(row.at),
                status=cast(Status, row.status),
                duration_seconds=row.duration_seconds,
                input_tokens=row.input_tokens,
                output_tokens=row.output_tokens,
                cost_usd=row.cost_usd,
                service_version=row.service_version,
                conversation_id=row.conversation_id,
                user_id=row.user_id,
                models=row.models.split(",") if row.models else [],
                instructions_hash=row.instructions_hash,
                preview=asked and asked[:_PREVIEW],
                outcomes=outcomes,
            )
        )
    return found

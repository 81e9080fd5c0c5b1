"""Lists of invocations."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from harnest_otel.console.views.basics import AgentIdentity, Directory, moment
from harnest_otel.model import AGGREGATE, RESERVED_NAMES, Outcome
from harnest_otel.model.dimensions import PROMPT, RELEASE
from harnest_otel.model.record import Record
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import agents, reader
from harnest_otel.store.records.search import Search

Status = Literal["ok", "failed", "incomplete"]
CURSOR = r"^[0-9]{1,11}\.[0-9]{1,20}_[0-9]{1,18}$"
_PREVIEW = 200


@dataclass(slots=True, kw_only=True)
class InvocationSummary:
    """`preview` is the start of the user's text. `outcomes` names the criteria that ended in each way."""

    trace_id: str
    span_id: str
    name: AgentIdentity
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
    dimensions: dict[str, str]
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


def _position(cursor: str) -> tuple[float, int]:
    at, _, row_id = cursor.partition("_")
    return float(at), int(row_id)


def invocation_page(
    transaction: Transaction, directory: Directory, wanted: Search, most: int, before: str | None = None
) -> InvocationPage:
    found = reader.newest(transaction, wanted, most + 1, reader.PREVIEW, _position(before) if before else None)
    cursor = f"{found[most - 1].at!r}_{found[most - 1].id}" if len(found) > most else None
    return InvocationPage([summarise(record, directory) for record in found[:most]], cursor)


def summarise(record: Record, directory: Directory) -> InvocationSummary:
    outcomes: dict[Outcome, list[str]] = {}
    for name, result in record.latest_results.items():
        outcomes.setdefault(result.outcome, []).append(name)
    asked = record.case.invocation.user_text if record.case else None
    return InvocationSummary(
        trace_id=record.trace_id,
        span_id=record.span_id,
        name=directory.name(record.agent_id),
        end_time=moment(record.at),
        status=record.status,
        duration_seconds=record.duration_seconds,
        input_tokens=record.input_tokens,
        output_tokens=record.output_tokens,
        cost_usd=record.cost_usd,
        service_version=record.dimensions.get(RELEASE),
        conversation_id=record.conversation_id,
        user_id=record.user_id,
        models=record.models,
        instructions_hash=record.dimensions.get(PROMPT),
        dimensions=record.dimensions,
        preview=asked and asked[:_PREVIEW],
        outcomes=outcomes,
    )

"""Lists of invocations."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from harnest_otel.console.views.basics import NO_ENVIRONMENT, AgentIdentity, Directory, moment
from harnest_otel.model import AGGREGATE, RESERVED_NAMES, Outcome
from harnest_otel.model.dimensions import PROMPT, RELEASE
from harnest_otel.model.record import Record
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import agents, phrases, reader
from harnest_otel.store.records.search import Search

Status = Literal["ok", "failed", "incomplete"]
_PREVIEW = 200


@dataclass(slots=True, kw_only=True)
class InvocationSummary:
    """`preview` is the start of the user's text. `outcomes` names the criteria that ended in each way.

    `scores` and `marked_right` are by criterion.
    """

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
    scores: dict[str, float]
    marked_right: dict[str, bool]


@dataclass(slots=True)
class TextSearch:
    """How far a search for `text` looked. Unless it is `finished`, the page's `next` goes on from `back_to`."""

    invocations_read: int
    back_to: datetime | None
    finished: bool


@dataclass(slots=True)
class InvocationPage:
    """The newest first. Pass `next` as `before` for the page after this one."""

    invocations: list[InvocationSummary]
    next: str | None
    searched: TextSearch | None = None


def choices(transaction: Transaction) -> dict[str, list[str]]:
    """What a list can be filtered by."""
    names = [agent.name for agent in agents.list_agents(transaction)]
    criteria = set().union(*agents.criterion_names(transaction).values())
    return {
        "service": sorted({name.service for name in names}),
        "environment": sorted({name.environment or NO_ENVIRONMENT for name in names}),
        "agent": sorted({name.agent for name in names}),
        "metric": sorted(name for name in criteria if name == AGGREGATE or name not in RESERVED_NAMES),
    }


def cursor_of(position: reader.Position) -> str:
    return f"{position[0]!r}_{position[1]}"


def invocation_page(
    transaction: Transaction, wanted: Search, most: int, before: reader.Position | None = None
) -> InvocationPage:
    directory, found = Directory(transaction), reader.newest(transaction, wanted, most + 1, reader.PREVIEW, before)
    cursor = cursor_of((found[most - 1].at, found[most - 1].id)) if len(found) > most else None
    return InvocationPage([summarise(record, directory) for record in found[:most]], cursor)


def page_with_text(
    transaction: Transaction,
    wanted: Search,
    any_of: Collection[str],
    most: int,
    before: reader.Position | None,
    seconds: float,
) -> InvocationPage:
    scan = phrases.scan(transaction, wanted, any_of, most=most, seconds=seconds, before=before)
    directory, found = Directory(transaction), reader.by_id(transaction, scan.ids, reader.PREVIEW)
    return InvocationPage(
        [summarise(found[row_id], directory) for row_id in scan.ids if row_id in found],
        cursor_of(scan.reached) if scan.reached and not scan.finished else None,
        TextSearch(scan.read, moment(scan.reached[0]) if scan.reached else None, scan.finished),
    )


def summarise(record: Record, directory: Directory) -> InvocationSummary:
    outcomes: dict[Outcome, list[str]] = {}
    latest = record.latest_results
    for name, result in latest.items():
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
        scores={name: each.score for name, each in latest.items() if each.score is not None},
        marked_right={name: right for name, each in latest.items() if (right := record.marked_right(each)) is not None},
    )

"""Each agent's detector state, and the incidents that it raised."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from harnest_otel.model.drift import DriftStatus, Incident, IncidentGroup
from harnest_otel.store import pins, schema
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.monitoring import incident_groups
from harnest_otel.store.monitoring.incident_groups import GroupEvent
from harnest_otel.store.schema import incidents, watches

_INCIDENT = Format(Incident, "incidents.body")
_STATUSES = Format(list[DriftStatus], "watches.statuses")


@dataclass(slots=True)
class StoredIncident:
    id: int
    agent_id: int
    incident: Incident


@dataclass(slots=True)
class StoredState:
    revision: int = 0
    """Counts the saves, so that work on a stale copy is noticed."""
    packed: bytes | None = None


@dataclass(slots=True)
class Update:
    agent_id: int
    revision: int
    """Of the state that it was made from."""
    packed: bytes
    statuses: list[DriftStatus]
    suspicious: bool
    incidents: list[Incident]
    groups: list[IncidentGroup]


def list_incidents(
    transaction: Transaction,
    *,
    agent_ids: Collection[int] | None = None,
    metric: str | None = None,
    open_only: bool = False,
    before_id: int | None = None,
    limit: int | None = 100,
) -> list[StoredIncident]:
    """The newest first. `before_id` continues after the last of a page."""
    query = sa.select(incidents).order_by(incidents.c.id.desc()).limit(limit)
    if agent_ids is not None:
        query = query.where(incidents.c.agent_id.in_(agent_ids))
    if metric is not None:
        query = query.where(incidents.c.metric == metric)
    if open_only:
        query = query.where(incidents.c.ended_at.is_(None))
    if before_id is not None:
        query = query.where(incidents.c.id < before_id)
    return [StoredIncident(row.id, row.agent_id, _INCIDENT.decode(row.body)) for row in transaction.execute(query)]


def get_incident(transaction: Transaction, incident_id: int) -> StoredIncident | None:
    row = transaction.execute(sa.select(incidents).where(incidents.c.id == incident_id)).first()
    return StoredIncident(row.id, row.agent_id, _INCIDENT.decode(row.body)) if row else None


def statuses(transaction: Transaction) -> dict[int, list[DriftStatus]]:
    """By agent id."""
    rows = transaction.execute(sa.select(watches.c.agent_id, watches.c.statuses))
    return {row.agent_id: _STATUSES.decode(row.statuses) for row in rows}


def suspicious_agents(transaction: Transaction) -> set[int]:
    return set(transaction.execute(sa.select(watches.c.agent_id).where(watches.c.suspicious)).scalars())


def untouched_agents(transaction: Transaction, seconds: float, most: int) -> Sequence[int]:
    query = sa.select(watches.c.agent_id).where(watches.c.saved_at < transaction.now - seconds)
    return transaction.execute(query.limit(most)).scalars().all()


def last_number(transaction: Transaction, agent_id: int) -> int:
    query = sa.select(sa.func.max(incidents.c.number)).where(incidents.c.agent_id == agent_id)
    return transaction.execute(query).scalar() or 0


def load(transaction: Transaction, agent_id: int) -> StoredState:
    query = sa.select(watches.c.revision, watches.c.state).where(watches.c.agent_id == agent_id)
    return StoredState(*transaction.execute(query).first() or ())


def lock(transaction: Transaction) -> None:
    """Whoever saves holds this first."""
    transaction.lock("drift")


def unchanged(transaction: Transaction, updates: Sequence[Update]) -> bool:
    rows = transaction.execute(sa.select(watches.c.agent_id, watches.c.revision))
    revisions = {row.agent_id: row.revision for row in rows}
    return all(revisions.get(update.agent_id, 0) == update.revision for update in updates)


def save(transaction: Transaction, updates: Sequence[Update]) -> list[GroupEvent]:
    """Also pins the incidents' examples, so that their text stays as long as results do."""
    rows = [
        {
            "agent_id": update.agent_id,
            "revision": update.revision + 1,
            "saved_at": transaction.now,
            "suspicious": update.suspicious,
            "statuses": _STATUSES.encode(update.statuses),
            "state": update.packed,
        }
        for update in updates
    ]
    transaction.upsert(watches, rows)
    for update in updates:
        for incident in update.incidents:
            _save_incident(transaction, update.agent_id, incident)
    return [event for each in updates for event in incident_groups.save(transaction, each.agent_id, each.groups)]


def _save_incident(transaction: Transaction, agent_id: int, incident: Incident) -> None:
    changes = {"ended_at": incident.ended_at, "body": _INCIDENT.encode(incident)}
    known = (incidents.c.agent_id == agent_id) & (incidents.c.number == incident.number)
    # An upsert would use up an id each time, and people read these ids.
    if not transaction.execute(sa.update(incidents).where(known).values(changes)).rowcount:
        new = {"agent_id": agent_id, "number": incident.number, "metric": incident.metric}
        transaction.execute(sa.insert(incidents), new | changes)
    if incident.examples:
        columns = schema.invocations.c
        examples = [
            (columns.trace_id == each.trace_id) & (columns.span_id == each.span_id) for each in incident.examples
        ]
        pins.pin(transaction, transaction.execute(sa.select(columns.id).where(sa.or_(*examples))).scalars().all())

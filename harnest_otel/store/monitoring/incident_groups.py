"""The groups of related incidents, which the alert rules and the webhook announce."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from harnest_otel.model.drift import IncidentGroup
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.schema import incident_groups

_GROUP = Format(IncidentGroup, "incident_groups.body")


@dataclass(slots=True)
class StoredGroup:
    id: int
    agent_id: int
    group: IncidentGroup


@dataclass(slots=True)
class GroupEvent:
    """Something that people are told of. Each happens once to a group."""

    kind: Literal["opened", "escalated", "ended"]
    stored: StoredGroup


def list_groups(transaction: Transaction, *, agent_id: int | None = None, open_only: bool = False) -> list[StoredGroup]:
    query = sa.select(incident_groups).order_by(incident_groups.c.id)
    if agent_id is not None:
        query = query.where(incident_groups.c.agent_id == agent_id)
    if open_only:
        query = query.where(incident_groups.c.ended_at.is_(None))
    return [StoredGroup(row.id, row.agent_id, _GROUP.decode(row.body)) for row in transaction.execute(query)]


def get_group(transaction: Transaction, agent_id: int, number: int) -> StoredGroup | None:
    own = incident_groups.c.agent_id == agent_id, incident_groups.c.number == number
    row = transaction.execute(sa.select(incident_groups).where(*own)).first()
    return StoredGroup(row.id, row.agent_id, _GROUP.decode(row.body)) if row else None


def last_number(transaction: Transaction, agent_id: int) -> int:
    query = sa.select(sa.func.max(incident_groups.c.number)).where(incident_groups.c.agent_id == agent_id)
    return transaction.execute(query).scalar() or 0


def save(transaction: Transaction, agent_id: int, groups: Sequence[IncidentGroup]) -> list[GroupEvent]:
    """The caller holds the drift lock, so each event is returned by exactly one committed transaction."""
    events = []
    for group in groups:
        changes = {"ended_at": group.ended_at, "body": _GROUP.encode(group)}
        if known := get_group(transaction, agent_id, group.number):
            transaction.execute(sa.update(incident_groups).where(incident_groups.c.id == known.id).values(changes))
            stored = StoredGroup(known.id, agent_id, group)
            if known.group.severity is not group.severity:
                events.append(GroupEvent("escalated", stored))
        else:
            insert = sa.insert(incident_groups).values(agent_id=agent_id, number=group.number, **changes)
            stored = StoredGroup(
                transaction.execute(insert.returning(incident_groups.c.id)).scalar_one(), agent_id, group
            )
            events.append(GroupEvent("opened", stored))
        if group.ended_at is not None and not (known and known.group.ended_at is not None):
            events.append(GroupEvent("ended", stored))
    return events

"""The agents seen lately, and the criteria that apply to each."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.config import Labels
from harnest_otel.model import Criterion, Gap
from harnest_otel.model.tally import OTHER
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import CRITERION, Format
from harnest_otel.store.schema import agents, criteria


class AgentName(NamedTuple):
    service: str
    environment: str
    agent: str


OVERFLOW = AgentName(OTHER, OTHER, OTHER)


@dataclass(slots=True)
class Report:
    """The instrumentation of an agent's latest invocations, and what it lacks."""

    instrumentation: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


_REPORT = Format(Report, "agents.report")


@dataclass(slots=True)
class Agent:
    id: int
    name: AgentName
    last_seen: float
    profile: str
    owner: str
    report: Report


@dataclass(slots=True)
class AgentCriterion:
    agent_id: int
    criterion: Criterion
    owner: str


_NAME = (agents.c.service, agents.c.environment, agents.c.agent)


def admit(transaction: Transaction, names: Iterable[AgentName], labels: Labels) -> dict[AgentName, int]:
    """Ids for the names. Those past the cap are left out, and OVERFLOW is given in their place."""
    transaction.lock("agents")
    active = agents.c.last_seen > transaction.now - labels.idle_hours * 3600
    rows = transaction.execute(sa.select(agents.c.id, *_NAME).where(active))
    known = {AgentName(*name): agent_id for agent_id, *name in rows}
    room = labels.max_agents - len(known.keys() - {OVERFLOW})
    wanted = dict.fromkeys(names)
    newcomers = [name for name in wanted if name not in known]
    admitted = [name for name in wanted if name in known] + newcomers[: max(room, 0)]
    if len(admitted) < len(wanted):
        admitted.append(OVERFLOW)
    insert = transaction.insert(agents)
    upsert = insert.on_conflict_do_update(index_elements=_NAME, set_={"last_seen": insert.excluded.last_seen})
    return {
        name: transaction.execute(
            upsert.returning(agents.c.id), {**name._asdict(), "last_seen": transaction.now}
        ).scalar_one()
        for name in admitted
    }


def describe(
    transaction: Transaction, agent_id: int, profile: str, owner: str, report: Report, applying: Sequence[Criterion]
) -> None:
    transaction.lock("agents")
    update = sa.update(agents).values(profile=profile, owner=owner, report=_REPORT.encode(report))
    transaction.execute(update.where(agents.c.id == agent_id))
    common = {"agent_id": agent_id, "owner": owner, "last_seen": transaction.now}
    transaction.upsert(
        criteria, [{"name": each.name, "criterion": CRITERION.encode(each), **common} for each in applying]
    )


def forget_criteria_except(transaction: Transaction, names: Collection[str]) -> None:
    transaction.lock("agents")
    transaction.execute(sa.delete(criteria).where(criteria.c.name.not_in(names)))


def list_agents(transaction: Transaction, seen_since: float = 0.0) -> list[Agent]:
    rows = transaction.execute(sa.select(agents).where(agents.c.last_seen >= seen_since).order_by(*_NAME))
    return [
        Agent(
            row.id,
            AgentName(row.service, row.environment, row.agent),
            row.last_seen,
            row.profile,
            row.owner,
            _REPORT.decode(row.report) if row.report else Report(),
        )
        for row in rows
    ]


def list_criteria(transaction: Transaction, seen_since: float = 0.0) -> list[AgentCriterion]:
    query = sa.select(criteria).where(criteria.c.last_seen >= seen_since).order_by(criteria.c.name)
    return [
        AgentCriterion(row.agent_id, CRITERION.decode(row.criterion), row.owner) for row in transaction.execute(query)
    ]


Versions = dict[int, dict[str, set[str]]]
"""By agent id and criterion's name. Overrides can put several versions of one criterion in force for an agent."""


def versions_in_force(transaction: Transaction) -> Versions:
    applying: dict[int, list[Criterion]] = {}
    for each in list_criteria(transaction):
        applying.setdefault(each.agent_id, []).append(each.criterion)
    return {agent_id: versions_of(own) for agent_id, own in applying.items()}


def versions_of(applying: Iterable[Criterion]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for criterion in applying:
        found.setdefault(criterion.name, set()).add(criterion.version)
    return found


def criterion_names(transaction: Transaction) -> dict[int, set[str]]:
    """By agent id."""
    names: dict[int, set[str]] = {}
    for row in transaction.execute(sa.select(criteria.c.agent_id, criteria.c.name)):
        names.setdefault(row.agent_id, set()).add(row.name)
    return names

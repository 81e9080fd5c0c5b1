"""The agents seen lately, and the criteria that apply to each."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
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
class InstrumentationReport:
    """The instrumentation of an agent's latest invocations, and what it lacks."""

    instrumentation: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


_REPORT = Format(InstrumentationReport, "agents.report")


@dataclass(slots=True)
class Agent:
    id: int
    name: AgentName
    last_seen: float
    profile: str
    owner: str
    report: InstrumentationReport


@dataclass(slots=True)
class AgentCriterion:
    agent_id: int
    criterion: Criterion
    owner: str


_NAME = (agents.c.service, agents.c.environment, agents.c.agent)


def admit(transaction: Transaction, names: Iterable[AgentName], labels: Labels) -> dict[AgentName, int]:
    """Returns an id for each name. Those past the cap are left out, and OVERFLOW is given in their place."""
    transaction.lock("agents")
    active = agents.c.last_seen > transaction.now - labels.idle_hours * 3600
    rows = transaction.execute(sa.select(agents.c.id, *_NAME).where(active))
    known = {AgentName(*name): agent_id for agent_id, *name in rows}
    wanted = dict.fromkeys(names)
    admitted = [name for name in wanted if name in known]
    places = Counter(name.service for name in known if name != OVERFLOW)
    reserve = labels.max_agents // 10
    for name in (name for name in wanted if name not in known):
        # The last tenth of the places is kept from a service that already has more than that.
        kept = reserve if places[name.service] > reserve else 0
        if places.total() + kept < labels.max_agents:
            places[name.service] += 1
            admitted.append(name)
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
    transaction: Transaction,
    agent_id: int,
    profile: str,
    owner: str,
    report: InstrumentationReport,
    applying: Sequence[Criterion],
) -> None:
    """Notes that some of the agent's invocations fall under this profile, which has these criteria and this owner."""
    transaction.lock("agents")
    transaction.execute(sa.update(agents).values(report=_REPORT.encode(report)).where(agents.c.id == agent_id))
    common = {"agent_id": agent_id, "profile": profile, "owner": owner, "last_seen": transaction.now}
    transaction.upsert(
        criteria, [{"name": each.name, "criterion": CRITERION.encode(each), **common} for each in applying]
    )


def settle_profile(transaction: Transaction, agent_id: int, owners: Mapping[str, str], seen_since: float) -> None:
    """Gives the agent the most general of the profiles that its recent traffic fell under, and forgets the idle ones.

    `owners` has the owner of each profile that can apply to the agent, in the order in which they are tried.
    """
    own = criteria.c.agent_id == agent_id
    gone = criteria.c.profile.not_in(owners) | (criteria.c.last_seen < seen_since)
    transaction.execute(sa.delete(criteria).where(own, gone))
    seen = set(transaction.execute(sa.select(criteria.c.profile).where(own).distinct()).scalars())
    if profile := next((name for name in reversed(list(owners)) if name in seen), None):
        update = sa.update(agents).values(profile=profile, owner=owners[profile])
        transaction.execute(update.where(agents.c.id == agent_id))


def forget_criteria_except(transaction: Transaction, configured: Collection[tuple[str, str]]) -> None:
    """Takes the name of each profile with the name of each of its criteria."""
    transaction.lock("agents")
    transaction.execute(sa.delete(criteria).where(sa.tuple_(criteria.c.profile, criteria.c.name).not_in(configured)))


def profiles_in_use(transaction: Transaction) -> dict[int, set[str]]:
    """Returns, by agent id, the profiles that its recent traffic fell under."""
    names: dict[int, set[str]] = {}
    for agent_id, profile in transaction.execute(sa.select(criteria.c.agent_id, criteria.c.profile).distinct()):
        names.setdefault(agent_id, set()).add(profile)
    return names


def list_agents(transaction: Transaction, seen_since: float = 0.0) -> list[Agent]:
    rows = transaction.execute(sa.select(agents).where(agents.c.last_seen >= seen_since).order_by(*_NAME))
    return [
        Agent(
            row.id,
            AgentName(row.service, row.environment, row.agent),
            row.last_seen,
            row.profile,
            row.owner,
            _REPORT.decode(row.report) if row.report else InstrumentationReport(),
        )
        for row in rows
    ]


def list_criteria(transaction: Transaction, seen_since: float = 0.0) -> list[AgentCriterion]:
    """Returns each version in force of each agent's criteria. That of the agent's own profile comes last."""
    is_own = (criteria.c.profile == agents.c.profile).label("is_own")
    query = sa.select(criteria, is_own).join(agents, agents.c.id == criteria.c.agent_id)
    query = query.where(criteria.c.last_seen >= seen_since).order_by(criteria.c.name, is_own, criteria.c.profile)
    found: dict[tuple[int, str, str], AgentCriterion] = {}
    for row in transaction.execute(query):
        criterion = CRITERION.decode(row.criterion)
        key = row.agent_id, criterion.name, criterion.version
        found.pop(key, None)
        found[key] = AgentCriterion(row.agent_id, criterion, row.owner)
    return list(found.values())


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
    """Returns the names of each agent's criteria, by its id."""
    names: dict[int, set[str]] = {}
    for row in transaction.execute(sa.select(criteria.c.agent_id, criteria.c.name)):
        names.setdefault(row.agent_id, set()).add(row.name)
    return names

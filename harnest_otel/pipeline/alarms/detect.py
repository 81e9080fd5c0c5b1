"""Runs each agent's drift detection on the store. Any process may call these, at any time."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from zstandard import ZstdError

from harnest_otel.config import Config
from harnest_otel.drift import UnreadableState, Watch
from harnest_otel.model.drift import Ending, Incident, Observation
from harnest_otel.pipeline.plan.limits import settings_by_profile
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import drift
from harnest_otel.store.packing import pack, unpack
from harnest_otel.store.queues import observations
from harnest_otel.store.records import agents

logger = logging.getLogger(__name__)

_TIDY_SECONDS = 600
_TIDY_AT_ONCE = 10


@dataclass(slots=True, frozen=True)
class Round:
    agents: int
    more: bool
    """Further observations are waiting."""


@dataclass(slots=True)
class _Opened:
    """An agent's detector, out of the store."""

    agent_id: int
    revision: int
    watch: Watch
    orphans: list[Incident]
    """Incidents that ended because their detector's state was lost."""

    def update(self, incidents: Sequence[Incident], now: float) -> drift.Update:
        watch, changed = self.watch, [*self.orphans, *incidents]
        return drift.Update(
            self.agent_id, self.revision, pack(watch.dump()), watch.status(now), watch.suspicious(now), changed
        )


def advance(database: Database, config: Config) -> Round:
    """Feeds waiting observations to the detectors, each exactly once.

    The work is done outside any transaction, so as not to hold up intake, and is dropped if another got there first.
    """
    with database.read() as transaction:
        waiting, now = observations.peek(transaction), transaction.now
        by_agent: dict[int, list[Observation]] = defaultdict(list)
        by_agent.update({key: [] for key in drift.untouched_agents(transaction, _TIDY_SECONDS, _TIDY_AT_ONCE)})
        if not waiting.ids and not by_agent:
            return Round(0, more=False)
        known = {agent.id: agent for agent in agents.list_agents(transaction)}
        criteria = agents.criterion_names(transaction)
    for agent_id, observation in waiting.decoded():
        by_agent[agent_id].append(observation)

    settings, updates = settings_by_profile(config), []
    for agent_id, seen in by_agent.items():
        with database.read() as transaction:
            opened = _open(transaction, agent_id)
        own = settings.get(known[agent_id].profile, config) if agent_id in known else config
        seen.sort(key=lambda observation: observation.time)
        changed = opened.watch.observe(seen, own.drift.false_alarms_per_month, now)
        changed += opened.watch.retire_all_but(criteria.get(agent_id, ()), now)
        updates.append(opened.update(changed, now))

    with database.write() as transaction:
        drift.lock(transaction)
        if not (drift.unchanged(transaction, updates) and observations.remove(transaction, waiting.ids)):
            return Round(len(updates), more=True)
        drift.save(transaction, updates)
    for update in updates:
        for incident in update.incidents if update.agent_id in known else ():
            _report(known[update.agent_id].name, incident, now)
    return Round(len(updates), waiting.more)


def accept(database: Database, incident_id: int) -> Incident | None:
    """Makes an incident's level the new normal. Returns it as it then stands, or None if there is no such incident."""
    with database.write() as transaction:
        drift.lock(transaction)
        if (stored := drift.get_incident(transaction, incident_id)) is None:
            return None
        opened = _open(transaction, stored.agent_id)
        accepted = opened.watch.accept(stored.incident.number, transaction.now)
        drift.save(transaction, [opened.update([accepted] if accepted else [], transaction.now)])
        return accepted or stored.incident


def seed_baselines(database: Database, agent_id: int, past: Iterable[Observation]) -> list[str]:
    """Takes one agent's past scores as normal, and returns the criteria whose baseline they became.

    They should come roughly in order of time. A baseline that is larger already, or in alarm, is left as it is.
    """
    with database.read() as transaction:
        now = transaction.now
    learnt = Watch.of_past(past, now)
    with database.write() as transaction:
        drift.lock(transaction)
        opened = _open(transaction, agent_id)
        seeded = opened.watch.seed(learnt, transaction.now)
        drift.save(transaction, [opened.update(opened.watch.tidy(transaction.now), transaction.now)])
    return seeded


def _open(transaction: Transaction, agent_id: int) -> _Opened:
    state = drift.load(transaction, agent_id)
    if state.packed is not None:
        try:
            return _Opened(agent_id, state.revision, Watch.load(unpack(state.packed)), [])
        except (UnreadableState, ZstdError) as error:
            logger.warning("An agent's drift state cannot be read (%s), so it starts new baselines.", error)
    orphans = [
        replace(each.incident, ended_at=transaction.now, ending=Ending.SUPERSEDED)
        for each in drift.list_incidents(transaction, agent_ids=[agent_id], open_only=True, limit=None)
    ]
    return _Opened(agent_id, state.revision, Watch(incidents=drift.last_number(transaction, agent_id)), orphans)


def _report(name: agents.AgentName, incident: Incident, now: float) -> None:
    subject = f"{incident.metric} of {name.agent!r} in {name.service!r}"
    if incident.raised_at == now:
        logger.warning(
            "Drift in %s: %s went from %.3g to %.3g.", subject, incident.measure, incident.before, incident.after
        )
    if incident.ending:
        logger.info("Drift in %s has ended: %s.", subject, incident.ending)

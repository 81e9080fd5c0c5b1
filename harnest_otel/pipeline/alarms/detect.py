"""Runs each agent's drift detection on the store. Any process may call these, at any time."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from zstandard import ZstdError

from harnest_otel.config import Config
from harnest_otel.drift import UnreadableState, Watch
from harnest_otel.model import Category
from harnest_otel.model.drift import Ending, Incident, Observation
from harnest_otel.pipeline.plan.limits import settings_by_profile
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import drift, incident_groups
from harnest_otel.store.packing import pack, unpack
from harnest_otel.store.queues import observations, traces
from harnest_otel.store.records import agents

logger = logging.getLogger(__name__)

_TIDY_SECONDS = 600
_TIDY_AT_ONCE = 10
_BACKLOG_SECONDS = 600
_STALE_SECONDS = 12 * 3600
"""What is this much older than an agent's latest traffic is a replay, and says nothing of how the agent is now."""


@dataclass(slots=True, frozen=True)
class Round:
    agents: int
    more: bool
    """Further observations are waiting."""


@dataclass(slots=True)
class _Detector:
    """An agent's detector, out of the store."""

    agent_id: int
    revision: int
    watch: Watch
    changed: list[Incident]
    """The incidents that changed when it was opened."""

    def update(self, incidents: Sequence[Incident], now: float) -> drift.Update:
        watch, changed, groups = self.watch, [*self.changed, *incidents], self.watch.take_groups()
        return drift.Update(
            self.agent_id, self.revision, pack(watch.dump()), watch.status(now), watch.suspicious(now), changed, groups
        )


def advance(database: Database, config: Config) -> Round:
    """Feeds waiting observations to the detectors, each exactly once.

    The work is done outside any transaction, so as not to hold up intake, and is dropped if another got there first.
    """
    with database.read() as transaction:
        waiting, now = observations.peek(transaction), transaction.now
        untouched = drift.untouched_agents(transaction, _TIDY_SECONDS, _TIDY_AT_ONCE)
        if not waiting.ids and not untouched:
            return Round(0, more=False)
        known = {agent.id: agent for agent in agents.list_agents(transaction)}
        criteria, (assembling, _) = _categories(transaction), traces.backlog(transaction, 1)
    by_agent: dict[int, list[Observation]] = defaultdict(list, {key: [] for key in untouched})
    for agent_id, observation in waiting.decoded():
        by_agent[agent_id].append(observation)
    # A backlog is assembled in no order of time, so as much of it as fits is gathered and then sorted.
    times = [each.time for seen in by_agent.values() for each in seen if each.operation]
    if assembling and not waiting.more and times and now - median(times) > _BACKLOG_SECONDS:
        return Round(0, more=False)

    settings, updates = settings_by_profile(config), []
    for agent_id, seen in by_agent.items():
        with database.read() as transaction:
            detector = _open(transaction, agent_id, criteria[agent_id])
        own = settings.get(known[agent_id].profile, config) if agent_id in known else config
        oldest = detector.watch.arrivals.latest - _STALE_SECONDS
        fresh = sorted((each for each in seen if each.time >= oldest), key=lambda each: each.time)
        changed = detector.watch.observe(fresh, own.drift.false_alarms_per_month, now)
        changed += detector.watch.retire_all_but(criteria[agent_id], now)
        updates.append(detector.update(changed, now))

    with database.write() as transaction:
        drift.lock(transaction)
        if not (drift.unchanged(transaction, updates) and observations.remove(transaction, waiting.ids)):
            return Round(len(updates), more=True)
        drift.save(transaction, updates)
    for update in updates:
        for incident in update.incidents if update.agent_id in known else ():
            _report(known[update.agent_id].name, incident, now)
    return Round(len(updates), waiting.more or len(untouched) == _TIDY_AT_ONCE)


def accept(database: Database, incident_id: int, *, related: bool = False) -> Incident | None:
    """Makes an incident's present level the new normal, and with `related` that of its group's other incidents too.

    Returns it as it then stands, or None if there is no such incident.
    """
    with database.write() as transaction:
        drift.lock(transaction)
        if (stored := drift.get_incident(transaction, incident_id)) is None:
            return None
        detector = _open(transaction, stored.agent_id, _categories(transaction)[stored.agent_id])
        accepted = detector.watch.accept(stored.incident.number, transaction.now, related=related)
        drift.save(transaction, [detector.update(accepted, transaction.now)])
        return accepted[0] if accepted else stored.incident


def undo_accept(database: Database, incident_id: int) -> bool:
    """Opens an accepted incident again with its old baseline, and those accepted with it. False if it cannot be."""
    with database.write() as transaction:
        drift.lock(transaction)
        if (stored := drift.get_incident(transaction, incident_id)) is None:
            return False
        detector = _open(transaction, stored.agent_id, _categories(transaction)[stored.agent_id])
        changed = detector.watch.undo_accept(stored.incident.number, transaction.now)
        drift.save(transaction, [detector.update(changed, transaction.now)])
        return bool(changed)


def seed_baselines(database: Database, agent_id: int, past: Iterable[Observation]) -> list[str]:
    """Takes one agent's past scores as normal, and returns the criteria whose baseline they became.

    They should come roughly in order of time. A baseline that is larger already, or in alarm, is left as it is.
    """
    with database.read() as transaction:
        now = transaction.now
    learnt = Watch.of_past(past, now)
    with database.write() as transaction:
        drift.lock(transaction)
        detector = _open(transaction, agent_id, _categories(transaction)[agent_id])
        seeded = detector.watch.seed(learnt, transaction.now)
        drift.save(transaction, [detector.update(detector.watch.tidy(transaction.now), transaction.now)])
    return seeded


def _categories(transaction: Transaction) -> dict[int, dict[str, Category]]:
    """The criteria that apply, by agent id, with their categories."""
    found: dict[int, dict[str, Category]] = defaultdict(dict)
    for each in agents.list_criteria(transaction):
        found[each.agent_id][each.criterion.name] = each.criterion.info.category
    return found


def _open(transaction: Transaction, agent_id: int, categories: dict[str, Category]) -> _Detector:
    state, now = drift.load(transaction, agent_id), transaction.now
    if state.packed is not None:
        try:
            watch = Watch.load(unpack(state.packed))
            return _Detector(agent_id, state.revision, watch, watch.describe(categories, now))
        except (UnreadableState, ZstdError) as error:
            logger.warning("An agent's drift state cannot be read (%s), so it starts new baselines.", error)
    orphans = [
        replace(each.incident, ended_at=now, ending=Ending.SUPERSEDED)
        for each in drift.list_incidents(transaction, agent_ids=[agent_id], open_only=True, limit=None)
    ]
    watch = Watch(
        incidents=drift.last_number(transaction, agent_id), groups=incident_groups.last_number(transaction, agent_id)
    )
    for each in incident_groups.list_groups(transaction, agent_id=agent_id, open_only=True):
        watch.changed_groups[each.group.number] = replace(each.group, ended_at=now)
    return _Detector(agent_id, state.revision, watch, orphans)


def _report(name: agents.AgentName, incident: Incident, now: float) -> None:
    subject = f"{incident.metric} of {name.agent!r} in {name.service!r}"
    if incident.raised_at == now:
        logger.warning(
            "Drift in %s: %s went from %.3g to %.3g.", subject, incident.measure, incident.before, incident.after
        )
    if incident.ending:
        logger.info("Drift in %s has ended: %s.", subject, incident.ending)

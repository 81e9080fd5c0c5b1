"""Replays records through the detectors that run live, by the traffic's own clock, and stores nothing."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from harnest_otel.config import Config
from harnest_otel.drift import Watch
from harnest_otel.model import Criterion, Origin
from harnest_otel.model.drift import IncidentGroup, Observation
from harnest_otel.model.record import Record, Selection
from harnest_otel.pipeline.alarms.observe import observation_of
from harnest_otel.pipeline.plan.limits import profile_name
from harnest_otel.store.database import Database
from harnest_otel.store.records import agents
from harnest_otel.store.records.agents import AgentName

_ROUND_SECONDS = 600
_ROUND_SIZE = 200

Applying = Callable[[Record], tuple[str | None, Mapping[str, Criterion]]]
"""Gives the name of the override that a record falls under, and its criteria by name."""


@dataclass(slots=True)
class Replay:
    """One agent's traffic so far, and the groups of incidents that it raised."""

    name: AgentName
    began_at: float
    ended_at: float
    false_alarms_per_month: float = 0.0
    invocations: int = 0
    groups: dict[int, IncidentGroup] = field(default_factory=dict)
    watch: Watch = field(default_factory=Watch)
    _waiting: list[Observation] = field(default_factory=list)

    def add(self, observation: Observation) -> None:
        waiting = self._waiting
        if waiting and (len(waiting) >= _ROUND_SIZE or observation.time - waiting[0].time > _ROUND_SECONDS):
            self.advance(observation.time)
        self._waiting.append(observation)
        self.invocations, self.ended_at = self.invocations + 1, observation.time

    def advance(self, now: float) -> None:
        if self._waiting:
            self.watch.observe(self._waiting, self.false_alarms_per_month, None)
        if now - self.ended_at > _ROUND_SECONDS:
            self.watch.tidy(now)
        self._waiting = []
        self.groups.update((group.number, group) for group in self.watch.take_groups())


def backtest(records: Iterable[Record], config: Config, applying: Applying) -> list[Replay]:
    """The records may come by start time or by end time. The sensitivity is that of `config`."""
    replays: dict[AgentName, Replay] = {}
    sensitivities: dict[tuple[AgentName, str | None], float] = {}
    now = 0.0
    for name, override, observation in _by_end_time(records, applying):
        now = observation.time
        replay = replays.get(name) or replays.setdefault(name, Replay(name, now, now))
        if (name, override) not in sensitivities:
            sensitivities[name, override] = _sensitivity(config, name, override)
        replay.add(observation)
        replay.false_alarms_per_month = sensitivities[name, override]
    for replay in replays.values():
        replay.advance(now)
    return sorted(replays.values(), key=lambda replay: replay.name)


def applied_in_store(database: Database) -> Applying:
    """Stored results are read with the criteria that the service last applied to their agent."""
    criteria: dict[int, dict[str, Criterion]] = {}
    with database.read() as transaction:
        profiles = {agent.id: agent.profile for agent in agents.list_agents(transaction)}
        for each in agents.list_criteria(transaction):
            criteria.setdefault(each.agent_id, {})[each.criterion.name] = each.criterion
    return lambda record: (profiles.get(record.agent_id), criteria.get(record.agent_id, {}))


def _by_end_time(records: Iterable[Record], applying: Applying) -> Iterator[tuple[AgentName, str | None, Observation]]:
    running: list[tuple[float, int, AgentName, str | None, Observation]] = []
    for index, record in enumerate(records):
        while running and running[0][0] <= record.started_at:
            yield heapq.heappop(running)[2:]
        override, criteria = applying(record)
        # The live detector never hears of results that were chosen after the fact either.
        results = [each for each in record.results if each.origin in (Origin.LIVE, Origin.EXTERNAL)]
        if observation := observation_of(record, criteria, results, first=True, finished=results):
            name = AgentName(record.service, record.environment, record.agent)
            heapq.heappush(running, (record.at, index, name, override, observation))
    while running:
        yield heapq.heappop(running)[2:]


def _sensitivity(config: Config, name: AgentName, override: str | None) -> float:
    """The service may never have loaded this config, so an override that goes by names alone is matched afresh."""
    for each in config.overrides:
        match = each.match
        by_names = not (match.model or match.tool or match.attributes) and match.failed is None
        names = Selection(service=match.service, environment=match.environment, agent=match.agent)
        if profile_name(match) == override or (by_names and names.has_agent(*name)):
            return each.settings.drift.false_alarms_per_month
    return config.drift.false_alarms_per_month

"""A part of the stored traffic, as a command's options choose it."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import sqlalchemy as sa

from harnest_otel.config import Match
from harnest_otel.store.database import Transaction
from harnest_otel.store.records.agents import AgentName, list_agents
from harnest_otel.store.schema import invocations


@dataclass(slots=True, frozen=True)
class Traffic:
    only: Match = field(default_factory=Match)
    """Its service, environment and agent."""
    since: float | None = None
    until: float | None = None

    def includes(self, name: AgentName) -> bool:
        wanted = (self.only.service, self.only.environment, self.only.agent)
        return all(
            any(fnmatchcase(text, glob) for glob in globs or ["*"]) for text, globs in zip(name, wanted, strict=True)
        )

    def agents(self, transaction: Transaction) -> dict[int, AgentName]:
        return {agent.id: agent.name for agent in list_agents(transaction) if self.includes(agent.name)}

    def conditions(self, agent_ids: list[int]) -> list[sa.ColumnElement[bool]]:
        # `+ 0` has pages read in the order of ids. Through these columns' indexes, each page would sort all rows.
        found: list[sa.ColumnElement[bool]] = [(invocations.c.agent_id + 0).in_(agent_ids)]
        if self.since is not None:
            found.append(invocations.c.at + 0 >= self.since)
        if self.until is not None:
            found.append(invocations.c.at + 0 < self.until)
        return found

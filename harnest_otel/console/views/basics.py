"""What all views share: agents' names, moments, and the error for what is not there."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from harnest_otel.model.names import tidy
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import agents
from harnest_otel.store.records.agents import Agent

NO_ENVIRONMENT = "-"
"""In a filter, where an empty environment means any, this means that the agent states none."""


class Missing(Exception):
    """What was asked for is not in the store. The message is for the user."""


class Conflict(Exception):
    """What was asked for cannot be done to it. The message is for the user."""


@dataclass(slots=True, frozen=True)
class AgentIdentity:
    """`environment` is empty when the agent states none."""

    service: str
    environment: str
    agent: str


class Directory:
    """The agents in the store."""

    def __init__(self, transaction: Transaction) -> None:
        self.agents = {agent.id: agent for agent in agents.list_agents(transaction)}

    def name(self, agent_id: int) -> AgentIdentity:
        agent = self.agents.get(agent_id)
        return AgentIdentity(*agent.name) if agent else AgentIdentity(*agents.OVERFLOW)

    def find(self, name: AgentIdentity) -> Agent | None:
        environment = "" if name.environment == NO_ENVIRONMENT else name.environment
        wanted = tidy(name.service), tidy(environment), tidy(name.agent)
        return next((agent for agent in self.agents.values() if agent.name == wanted), None)

    def select(self, name: AgentIdentity) -> list[int] | None:
        """Returns all that match the parts that are given, or None if no part is."""
        wanted = tidy(name.service), tidy(name.environment), tidy(name.agent)
        if not any(wanted):
            return None
        return [
            agent.id
            for agent in self.agents.values()
            if all(part in ("", own or NO_ENVIRONMENT) for part, own in zip(wanted, agent.name, strict=True))
        ]

    def of_alert(self, name: AgentIdentity) -> AgentIdentity:
        """An alert's link gives a series' labels, in which an empty environment means that there is none."""
        return replace(name, environment=name.environment or NO_ENVIRONMENT) if self.find(name) else name


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)

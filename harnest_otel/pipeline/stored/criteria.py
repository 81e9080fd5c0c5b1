"""Which criteria apply to the agents in a store."""

from collections import defaultdict

from harnest_otel.analysis.baselines import Configured
from harnest_otel.model.record import Selection
from harnest_otel.pipeline.plan.profiles import Plan, Profile
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import agents
from harnest_otel.store.records.agents import Agent


def criteria_of_agents(
    transaction: Transaction, plan: Plan | None, selection: Selection
) -> dict[int, list[Configured]]:
    """By agent id: the plan's criteria or, with no plan, those that the service last applied."""
    chosen = {agent.id: agent for agent in agents.list_agents(transaction) if selection.has_agent(*agent.name)}
    if plan:
        return {
            key: next(each for each in plan.profiles if _applies(each, agent)).configured()
            for key, agent in chosen.items()
        }
    found: dict[int, list[Configured]] = defaultdict(list)
    for each in agents.list_criteria(transaction):
        if each.agent_id in chosen:
            found[each.agent_id].append((each.criterion, None))
    return found


def _applies(profile: Profile, agent: Agent) -> bool:
    """The service may not have loaded this config, so an override that goes by names alone is matched afresh."""
    if (match := profile.match) is None or profile.name == agent.profile:
        return True
    by_names = not (match.model or match.tool or match.attributes) and match.failed is None
    names = Selection(service=match.service, environment=match.environment, agent=match.agent)
    return by_names and names.has_agent(*agent.name)

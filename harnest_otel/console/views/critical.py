"""Where to find the open failures of critical criteria."""

from harnest_otel.console.views.basics import AgentIdentity, Directory
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import critical


def latest_critical_path(transaction: Transaction, name: AgentIdentity) -> str | None:
    """The address of the latest open failure among the agents that match, if there is one."""
    agent_ids = Directory(transaction).select(name)
    found = [
        each for each in critical.open_notifications(transaction) if agent_ids is None or each.agent_id in agent_ids
    ]
    return max(found, key=lambda each: each.latest_at).path if found else None

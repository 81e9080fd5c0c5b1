"""The kinds of failure, for their own page, an agent's and an incident's."""

from dataclasses import dataclass

from harnest_otel.console.views.basics import AgentIdentity, Directory
from harnest_otel.console.views.incidents import IncidentSummary
from harnest_otel.console.views.windows import Period, Window, fitting_period
from harnest_otel.pipeline.stored.failures import ALL_TIME, KindReport, grown_kinds, list_kinds
from harnest_otel.store.database import Transaction
from harnest_otel.store.records.kind_sums import TimeRange

_FEW = 5


@dataclass(slots=True)
class FailuresPage:
    """Kinds that are new or back come first, and then the most frequent. `more` says that rarer ones were left out."""

    period: Period
    kinds: list[KindReport]
    more: bool


def failures_page(transaction: Transaction, name: AgentIdentity, period: Period | None, most: int) -> FailuresPage:
    directory = Directory(transaction)
    chosen = directory.select(name)
    agent_ids = list(directory.agents) if chosen is None else chosen
    period = period or fitting_period(transaction, agent_ids[0] if len(agent_ids) == 1 else None)
    found = list_kinds(transaction, agent_ids, _time_range(transaction, period), most)
    return FailuresPage(period, found.kinds, found.more)


def top_kinds(transaction: Transaction, name: AgentIdentity, period: Period) -> list[KindReport]:
    agent = Directory(transaction).find(name)
    return list_kinds(transaction, [agent.id], _time_range(transaction, period), _FEW).kinds if agent else []


def kinds_that_grew(transaction: Transaction, incident: IncidentSummary) -> list[KindReport]:
    agent = Directory(transaction).find(incident.name)
    until = incident.ended_at.timestamp() if incident.ended_at else transaction.now
    return grown_kinds(transaction, agent.id, TimeRange(incident.began_at.timestamp(), until), _FEW) if agent else []


def _time_range(transaction: Transaction, period: Period) -> TimeRange:
    return TimeRange(Window.of(period, transaction.now).start, ALL_TIME.until)

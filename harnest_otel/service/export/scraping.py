"""Reads from the store what one scrape shows."""

from dataclasses import dataclass

from harnest_otel.config import Config
from harnest_otel.export import series
from harnest_otel.export.prometheus import Snapshot
from harnest_otel.model import UNMASKED_SECONDS, Backend, Signal
from harnest_otel.model.tally import NO_AGENT
from harnest_otel.pipeline.plan.limits import limits_by_profile
from harnest_otel.pipeline.totals.merge import fold
from harnest_otel.store.coordination import spend
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import critical, drift, incident_groups, scrapers, totals
from harnest_otel.store.queues import jobs, outbox, traces
from harnest_otel.store.records import agents

_YOUNG_SECONDS = 300
"""An older series is never shown at zero: its whole past would look like one burst."""
_MOST_COUNTED_TRACES = 1_000_000


@dataclass(slots=True, frozen=True)
class Scraper:
    name: str
    prometheus: bool


def snapshot(database: Database, config: Config, scraper: Scraper) -> Snapshot:
    fold(database, config.labels)
    with database.read() as transaction:
        seen_until = remembered = scrapers.seen_until(transaction, scraper.name)
        if remembered is None and scraper.prometheus:  # It may be a known one at a new address.
            seen_until = scrapers.seen_by_any_prometheus(transaction)
        by_agent = totals.load(transaction)
        names = {agent.id: tuple(agent.name) for agent in agents.list_agents(transaction) if agent.id in by_agent}
        shown = Snapshot(
            [(names.get(key, ()), counts) for key, counts in by_agent.items() if key in names or key == NO_AGENT]
        )
        if seen_until is not None:
            shown.zero_if_born_after = max(seen_until, transaction.now - _YOUNG_SECONDS)
        _add_criteria(shown, transaction, config, names)
        _add_critical_failures(shown, transaction, names)
        _add_drift(shown, transaction, names)
        _add_incident_groups(shown, transaction, names)
        _add_queues(shown, transaction, config)
        _add_budgets(shown, transaction, config)
    newest = max((row.born_at for counts in by_agent.values() for row in counts.series.values()), default=0.0)
    if remembered is None or newest > remembered:
        with database.write() as transaction:
            scrapers.remember(transaction, scraper.name, scraper.prometheus, newest)
    return shown


def _add_criteria(shown: Snapshot, transaction: Transaction, config: Config, names: dict[int, tuple[str, ...]]) -> None:
    for each in agents.list_criteria(transaction, transaction.now - config.labels.idle_hours * 3600):
        if agent := names.get(each.agent_id):
            criterion = each.criterion
            labels = criterion.name, criterion.info.category, criterion.info.backend, criterion.version, each.owner
            shown.levels[series.CRITERION_INFO].append(((*agent, *labels), 1))


def _add_critical_failures(shown: Snapshot, transaction: Transaction, names: dict[int, tuple[str, ...]]) -> None:
    for each in critical.open_notifications(transaction):
        for metric, count in each.failures.items() if each.agent_id in names else ():
            shown.levels[series.CRITICAL_FAILURES].append(((*names[each.agent_id], metric, each.owner), count))


def _add_drift(shown: Snapshot, transaction: Transaction, names: dict[int, tuple[str, ...]]) -> None:
    for agent_id, statuses in drift.statuses(transaction).items():
        for status in statuses if agent_id in names else ():
            levels = {
                series.DRIFT_ALARM: status.alarm,
                series.DRIFT_EVIDENCE: status.evidence,
                series.DRIFT_WARMING_UP: status.warming_up,
                series.DRIFT_WARM_UP_LEFT: status.warm_up_seconds,
            }
            for level, value in levels.items():
                if value is not None:
                    shown.levels[level].append(((*names[agent_id], status.metric), float(value)))


def _add_incident_groups(shown: Snapshot, transaction: Transaction, names: dict[int, tuple[str, ...]]) -> None:
    if not (
        found := [each for each in incident_groups.list_groups(transaction, open_only=True) if each.agent_id in names]
    ):
        return
    listed = {(each.agent_id, each.criterion.name): each for each in agents.list_criteria(transaction)}
    owners = {agent.id: agent.owner for agent in agents.list_agents(transaction)}
    for each in found:
        group, own, named = (
            each.group,
            listed.get((each.agent_id, each.group.metric)),
            (*names[each.agent_id], str(each.id)),
        )
        backend, owner = (own.criterion.info.backend, own.owner) if own else (Backend.JUDGE, owners[each.agent_id])
        labels = group.severity, group.topic, group.metric, group.category, backend, owner
        shown.levels[series.DRIFT_GROUP].append(((*named, *labels), 1))
        if group.cause:
            shown.levels[series.DRIFT_GROUP_CAUSE].append(((*named, group.cause.dimension, group.cause.value), 1))


def _add_queues(shown: Snapshot, transaction: Transaction, config: Config) -> None:
    queues = {
        "traces": traces.backlog(transaction, _MOST_COUNTED_TRACES),
        "jobs": jobs.backlog(transaction),
        "outbox": (0, 0.0),
        **{name: (0, 0.0) for name, settings in config.sinks if settings},
    }
    for destination, waiting in outbox.backlogs(transaction).items():
        # Forwarded spans and log records share the name that alerts know them by. Any other destination has its own.
        queue = "outbox" if destination in (Signal.TRACES, Signal.LOGS) else destination
        count, age = queues.get(queue, (0, 0.0))
        queues[queue] = count + waiting.items, max(age, waiting.age_seconds)
    for queue, (count, age) in queues.items():
        shown.levels[series.BACKLOG].append(((queue,), count))
        shown.levels[series.BACKLOG_AGE].append(((queue,), age))
    longer = max(config.assembly.max_wait_seconds, UNMASKED_SECONDS)  # Spans of no run wait that long to be masked.
    waiting_traces = traces.waiting_beyond(transaction, longer, _MOST_COUNTED_TRACES)
    shown.levels[series.WAITING].append(((), waiting_traces))


def _add_budgets(shown: Snapshot, transaction: Transaction, config: Config) -> None:
    used = spend.used(transaction)
    budgets = {name: budget for limits in limits_by_profile(config).values() for name, budget in limits.budgets.items()}
    for name, budget in budgets.items():
        for unit in spend.Unit:
            if (limit := unit.limit(budget)) is not None:
                ratio = used.get((name, unit), 0.0) / limit if limit else 1.0
                shown.levels[series.BUDGET_USED].append(((name, unit), ratio))

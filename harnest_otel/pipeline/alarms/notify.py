"""Tells the webhook how the causes for concern differ from what it was last told.

The comparison and the queueing share a commit, so each change is queued once, whichever replica finds it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from harnest_otel.export.webhook import WEBHOOK, message
from harnest_otel.model.drift import Incident, Measure, Severity, Topic
from harnest_otel.model.notification import Notification, NotificationEvent
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.monitoring import critical, drift, incident_groups, notifications
from harnest_otel.store.queues import outbox
from harnest_otel.store.records import agents

Announced = Mapping[str, Notification]
Finder = Callable[[Transaction, Announced], Iterable[Notification]]

_TITLES = {
    Topic.SAFETY: "{} has become less safe.",
    Topic.HALLUCINATION: "{} is inventing more than it used to.",
    Topic.QUALITY: "The answers of {} have become worse.",
    Topic.ERROR_RATE: "More invocations of {} end in an error.",
    Topic.OPERATIONAL: "{} has become slower or dearer.",
    Topic.SCREEN: "A screen of {} has drifted, and no judge has confirmed it.",
    Topic.MIX: "The traffic of {} has changed, and each segment is as good as before.",
}


def announce(database: Database, console_url: str, kind: str, find: Finder) -> None:
    """`find` gives all the notifications of this kind that hold now."""
    with database.read() as transaction:
        before = _announced(transaction, kind)
        changes = list(_changes(before, {each.key: each for each in find(transaction, before)}))
    if not changes:
        return
    with database.write() as transaction:
        transaction.lock("notifications")
        if _announced(transaction, kind) != before:
            return
        ended = [each.key for each, event in changes if event == "ended"]
        notifications.save(transaction, [each for each, event in changes if event != "ended"], ended)
        bodies = [message(each, event, console_url, transaction.now) for each, event in changes if event]
        outbox.add(transaction, [outbox.row_of("", WEBHOOK, body, 1) for body in bodies])


def _announced(transaction: Transaction, kind: str) -> Announced:
    return {key: each for key, each in notifications.load(transaction).items() if each.kind == kind}


def _changes(before: Announced, now: Announced) -> Iterator[tuple[Notification, NotificationEvent | None]]:
    """A change with no event is only remembered, so that the last message has the latest facts."""
    for key, each in now.items():
        if (known := before.get(key)) is None:
            yield each, "opened"
        elif each.subjects - known.subjects:
            yield replace(each, since=known.since), "escalated"
        elif (each.subjects, each.metrics, each.cause) != (known.subjects, known.metrics, known.cause):
            yield replace(each, since=known.since), None
    yield from ((each, "ended") for key, each in before.items() if key not in now)


def describe_agent(name: agents.AgentName) -> str:
    return f"{name.agent or 'the agent'} in {name.service}" + (f" ({name.environment})" if name.environment else "")


def open_incident_groups(transaction: Transaction, _: Announced) -> Iterator[Notification]:
    if not (groups := incident_groups.list_groups(transaction, open_only=True)):
        return
    known = {agent.id: agent for agent in agents.list_agents(transaction)}
    owners = {(each.agent_id, each.criterion.name): each.owner for each in agents.list_criteria(transaction)}
    for stored in (each for each in groups if each.agent_id in known):
        group, agent = stored.group, known[stored.agent_id]
        listed = drift.list_incidents(transaction, agent_ids=[agent.id], metric=group.metric)
        lead = next((each for each in listed if each.incident.number == group.lead), None)
        sentences = [_change(lead.incident)] if lead else []
        if others := [name for name in group.metrics if name != group.metric]:
            sentences.append(f"Also worse: {', '.join(others)}.")
        if cause := group.cause:
            sentences.append(f"It came with {'more traffic of ' * group.mix}{cause.dimension} {cause.value}.")
        else:
            sentences.append("No release, model, prompt or other dimension explains it yet.")
        yield Notification(
            key=f"drift/{stored.id}",
            kind="drift",
            severity=group.severity,
            title=_TITLES[group.topic].format(describe_agent(agent.name)),
            detail=" ".join(sentences),
            since=group.began_at,
            path=f"/incidents/{lead.id}" if lead else "/incidents",
            **agent.name._asdict(),
            owner=owners.get((agent.id, group.metric), agent.owner),
            metrics=group.metrics,
            cause={"dimension": cause.dimension, "value": cause.value} if cause else None,
            subjects={str(group.severity)},
        )


def _change(incident: Incident) -> str:
    if incident.measure is Measure.MEAN_SCORE:
        return f"The mean of {incident.metric} went from {incident.before:.3g} to {incident.after:.3g}."
    share = "failing share" if incident.measure is Measure.FAILURE_RATE else "share of unusually high values"
    return f"The {share} of {incident.metric} went from {incident.before:.1%} to {incident.after:.1%}."


def open_critical_failures(transaction: Transaction, _: Announced) -> Iterator[Notification]:
    if not (found := critical.open_notifications(transaction)):
        return
    names = {agent.id: agent.name for agent in agents.list_agents(transaction)}
    for each in (each for each in found if each.agent_id in names):
        name, metrics = names[each.agent_id], tuple(sorted(each.failures))
        yield Notification(
            key=f"critical/{each.agent_id}/{each.owner}".rstrip("/"),
            kind="critical",
            severity=Severity.CRITICAL,
            title=f"{describe_agent(name)} did something that it must never do.",
            detail=f"It failed {', '.join(metrics)}{f' at tool call {each.step}' if each.step else ''}.",
            since=each.latest_at,
            path=each.path,
            **name._asdict(),
            owner=each.owner,
            metrics=metrics,
        )

"""Finds where the evaluator cannot see, by the measures of the shipped alerts, for teams that run no Prometheus.

Each way of being blind is one notification, however many agents it touches. What has been announced stays so until
the traffic shows that it is over, since a quiet hour shows nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from harnest_otel.config import Config
from harnest_otel.export.webhook import WEBHOOK
from harnest_otel.model import Outcome, Reason
from harnest_otel.model.drift import Severity
from harnest_otel.model.notification import Notification
from harnest_otel.model.tally import Counts, Family
from harnest_otel.pipeline.alarms.notify import Announced, describe_agent
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import totals
from harnest_otel.store.queues import jobs, outbox, traces
from harnest_otel.store.records import agents
from harnest_otel.store.records.agents import Agent

_SLOT, _WINDOW, _HOUR, _DAY = 300, 1800, 3600, 86400
_LEAST_CASES = 3
_EXPECTED_INVOCATIONS = 20
_BEHIND_SECONDS = 600
_MOST_NAMED = 5
_JUDGE_FAILURES = {
    "model_not_found": "The judge's model no longer exists. Name another in the config.",
    "quota_spent": "The judge's quota or credit is spent.",
    "rejected": "The judge is down, busy or refuses our calls. `harnest-otel check --judge` shows which.",
    "timeout": "Calls to the judge time out.",
    "error": "Calls to the judge fail.",
}


@dataclass(slots=True)
class _RecentCounts:
    """What one agent did in the last half hour."""

    invocations: float = 0
    without_content: float = 0
    attempts: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    """This and `attempts` are by criterion."""
    over_budget: float = 0
    judge_calls: Counter[str] = field(default_factory=Counter)
    """By status."""

    def add(self, counts: Counts) -> None:
        self.invocations += _invocations(counts)
        self.without_content += sum(row.values[0] for row in counts.of(Family.GAP) if row.labels == ("content",))
        for row in counts.of(Family.JUDGE_CALL):
            self.judge_calls[row.labels[1]] += round(row.values[0])
        for row in counts.of(Family.EVALUATION):
            (metric, outcome, reason, _), count = row.labels, round(row.values[0])
            lost = outcome == Outcome.ERROR or reason == Reason.EXPIRED
            self.attempts[metric] += count * (lost or outcome != Outcome.SKIPPED)
            self.errors[metric] += count * lost
            self.over_budget += count * (reason == Reason.BUDGET)


def blind_spots(config: Config, transaction: Transaction, announced: Announced) -> Iterator[Notification]:
    now = transaction.now
    watched = agents.list_agents(transaction, now - config.labels.idle_hours * _HOUR)
    recent: dict[int, _RecentCounts] = defaultdict(_RecentCounts)
    for _, agent_id, counts in totals.history(transaction, _SLOT, now - _WINDOW):
        recent[agent_id].add(counts)

    def known(way: str) -> set[str]:
        return announced[key].subjects if (key := f"blind/{way}") in announced else set()

    def notify(way: str, title: str, found: Mapping[str, str], since: float = now) -> Iterator[Notification]:
        """`found` has a sentence for each subject."""
        if sentences := list(dict.fromkeys(found.values())):
            more = [f"There are {len(sentences) - _MOST_NAMED} more."] * (len(sentences) > _MOST_NAMED)
            yield Notification(
                key=f"blind/{way}",
                kind="blind",
                severity=Severity.WARNING,
                title=title,
                detail=" ".join(sentences[:_MOST_NAMED] + more),
                since=since,
                path="/" if way in ("silent", "content") else "/status",
                subjects=set(found),
            )

    silent = {
        str(each.id): f"{describe_agent(each.name)} has had no invocation for 30 minutes."
        for each in watched
        if not recent[each.id].invocations
        and each.last_seen < now - _WINDOW
        and (str(each.id) in known("silent") or _traffic_is_expected(transaction, each))
    }
    yield from notify("silent", "Traces have stopped coming.", silent, now - _WINDOW)
    empty = {
        str(each.id): f"Most invocations of {describe_agent(each.name)} have no question or no answer."
        for each in watched
        if _often(recent[each.id].without_content, recent[each.id].invocations, 0.5, str(each.id) in known("content"))
    }
    yield from notify("content", "Traces hold no text to evaluate.", empty)
    unevaluated = _unevaluated(transaction, watched, recent, known("evaluation"))
    yield from notify("evaluation", "Invocations are not being evaluated.", unevaluated)
    spent = {"budget": "Sampled invocations are not judged."} if any(c.over_budget for c in recent.values()) else {}
    yield from notify("budget", "The judge's budget is spent.", spent)
    yield from notify("behind", "The evaluator is falling behind.", _late_queues(transaction), now - _BEHIND_SECONDS)


def _often(bad: float, total: float, share: float, announced: bool) -> bool:
    if announced:
        return not total or bad > total * share / 2
    return bad >= _LEAST_CASES and bad > total * share


def _invocations(counts: Counts) -> float:
    return sum(sum(row.values[1:]) for row in counts.of(Family.INVOCATION))


def _traffic_is_expected(transaction: Transaction, agent: Agent) -> bool:
    """It is if this half hour had traffic yesterday, or for a new agent if its usual pace would have brought some."""
    now = transaction.now
    if agent.last_seen < now - _DAY - _WINDOW:
        return False
    hours = {at: _invocations(counts) for at, _, counts in totals.history(transaction, _HOUR, now - 2 * _DAY, agent.id)}
    if hours and min(hours) > now - _DAY - _WINDOW:
        return sum(hours.values()) * _WINDOW / (now - min(hours)) >= _EXPECTED_INVOCATIONS
    last = int(now - _DAY) // _SLOT * _SLOT
    slots = totals.load_rollups(transaction, {(_SLOT, at, agent.id) for at in range(last - _WINDOW, last, _SLOT)})
    return sum(map(_invocations, slots.values())) >= _EXPECTED_INVOCATIONS


def _unevaluated(
    transaction: Transaction, watched: Iterable[Agent], recent: Mapping[int, _RecentCounts], known: set[str]
) -> dict[str, str]:
    """A judge that is away fails its calls, its criteria and its queue alike, so these are one subject."""
    names, found = {each.id: each.name for each in watched}, {}
    listed = [each for each in agents.list_criteria(transaction) if each.agent_id in names]
    for each in listed:
        own, name = recent[each.agent_id], each.criterion.name
        subject = "judge" if each.criterion.info.paid else f"{each.agent_id}/{name}"
        if _often(own.errors[name], own.attempts[name], 0.2, subject in known and not each.criterion.info.paid):
            found[subject] = f"{name} often ends in an error for {describe_agent(names[each.agent_id])}."
    if jobs.backlog(transaction)[1] > _BEHIND_SECONDS:
        found["judge"] = "Evaluations have waited for over 10 minutes."
    calls = sum((each.judge_calls for each in recent.values()), Counter[str]())
    failures = Counter({status: calls[status] for status in _JUDGE_FAILURES})
    judged = any(each.criterion.info.paid for each in listed)
    if judged and _often(failures.total(), calls.total(), 0.25, "judge" in known):
        found["judge"] = _JUDGE_FAILURES[failures.most_common(1)[0][0] if failures.total() else "error"]
    return found


def _late_queues(transaction: Transaction) -> dict[str, str]:
    late = {
        f"to {name}": f"What is queued for the destination {name} has waited for over 10 minutes."
        for name, queue in outbox.backlogs(transaction).items()
        if name != WEBHOOK and queue.age_seconds > _BEHIND_SECONDS
    }
    if traces.backlog(transaction, 1000)[1] > _BEHIND_SECONDS:
        late["traces"] = "Traces have waited for over 10 minutes to be read."
    return late

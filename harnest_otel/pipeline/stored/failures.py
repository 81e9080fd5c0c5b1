"""The kinds of failure in a store: how common each is, what it costs, where it occurs and whether it is new."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from harnest_otel.analysis.novelty import has_grown, latest_onset
from harnest_otel.model.drift import ERROR_RATE
from harnest_otel.model.failure_kinds import unknown_kind
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import agents, browsing, kind_sums
from harnest_otel.store.records.agents import AgentName
from harnest_otel.store.records.kind_sums import KindSum, Occurrence, ReleaseCount, TimeRange

ALL_TIME = TimeRange(0.0, 1e12)
_DAY = 86400
_RECENT = 7 * _DAY
"""A kind is new, or back, for this long."""
_TREND_STEPS, _HISTORY_STEPS = 24, 40
_LOOKED_AT, _EXAMPLES, _VALUES = 100, 3, 3
_CANDIDATES = 60
"""At least this many of the commonest kinds are examined, so that a new one is shown although it is still rare."""


@dataclass(slots=True)
class KindExample:
    trace_id: str
    span_id: str


@dataclass(slots=True)
class KindSegment:
    """The share of a kind's latest invocations that have this value."""

    dimension: str
    value: str
    share: float


@dataclass(slots=True, kw_only=True)
class KindReport:
    """`invocations` and `cost_usd` are of those seen. `share` and `trend` are estimates for all the agent's traffic.

    `share` is null for a kind that only backfills or outside scores found.
    """

    kind: str
    service: str
    environment: str
    agent: str
    metric: str
    title: str
    invocations: int
    share: float | None
    cost_usd: float | None
    first_seen: datetime
    last_seen: datetime
    releases: list[str]
    segments: list[KindSegment]
    examples: list[KindExample]
    trend: list[float | None]
    novelty: Literal["new", "returned"] | None = None
    with_release: str | None = None
    share_before: float | None = None
    """It is set only for the kinds that grew with an incident."""


@dataclass(slots=True)
class KindList:
    kinds: list[KindReport] = field(default_factory=list)
    more: bool = False


class _Novelty(NamedTuple):
    word: Literal["new", "returned"]
    release: str | None
    at: float


class _AgentHistory:
    """The traffic against which one agent's kinds are measured."""

    def __init__(self, transaction: Transaction, agent_id: int, name: AgentName, during: TimeRange) -> None:
        self.name = name
        self._transaction, self._agent_id = transaction, agent_id
        first, last = browsing.first_seen(transaction, agent_id) or 0, browsing.last_seen(transaction, agent_id) or 0
        # The margin keeps rounding from leaving the last invocation outside the last step.
        self.whole = TimeRange(first, last + 0.001)
        self.shown = TimeRange(max(first, during.since), min(self.whole.until, during.until))
        self.trend = kind_sums.steps_of_traffic(transaction, agent_id, self.shown, _TREND_STEPS, weighted=True)
        self._steps: list[float] = []
        self._releases: list[ReleaseCount] = []

    def novelty(self, kind: str, latest: Sequence[Occurrence], releases: Sequence[ReleaseCount]) -> _Novelty | None:
        # Failures repeat within a conversation, so each is worth only a part of an independent sighting.
        metric, worth = latest[0].metric, len(_one_for_each_conversation(latest)) / len(latest)
        found = self._with_a_release(releases, worth) or self._in_time(kind, worth)
        if found is None or not self.shown.until - _RECENT <= found.at < self.shown.until:
            return None
        # What follows failures of unknown kind, or what a new criterion finds, may have been there all along.
        unknown = unknown_kind(metric).id_for(*self.name)
        if kind_sums.sums_of(self._transaction, [unknown], TimeRange(found.at - _DAY, ALL_TIME.until)):
            return None
        if metric == ERROR_RATE or kind_sums.was_scored_before(self._transaction, self._agent_id, metric, found.at):
            return found
        return None

    def _with_a_release(self, own: Sequence[ReleaseCount], worth: float) -> _Novelty | None:
        if not any(each.release for each in own):
            return None
        self._releases = self._releases or kind_sums.releases_of_agent(self._transaction, self._agent_id)
        seen = {each.release: each.invocations * worth for each in own}
        counts = [seen.get(each.release, 0) for each in self._releases]
        if not (onset := latest_onset(counts, [each.invocations for each in self._releases], releases=True)):
            return None
        release = self._releases[onset.part]
        return _Novelty("returned" if onset.returned else "new", release.release or None, release.first_seen)

    def _in_time(self, kind: str, worth: float) -> _Novelty | None:
        transaction, whole = self._transaction, self.whole
        seen = kind_sums.steps_of_kind(transaction, kind, whole, _HISTORY_STEPS, weighted=False)
        if all(seen):
            return None
        self._steps = self._steps or kind_sums.steps_of_traffic(
            transaction, self._agent_id, whole, _HISTORY_STEPS, weighted=False
        )
        if not (onset := latest_onset([count * worth for count in seen], self._steps)):
            return None
        at = whole.since + onset.part * (whole.until - whole.since) / _HISTORY_STEPS
        return _Novelty("returned" if onset.returned else "new", None, at)


def list_kinds(
    transaction: Transaction, agent_ids: Collection[int], during: TimeRange, most: int, *, novel_first: bool = True
) -> KindList:
    """Lists the most frequent first, after those that are new or back."""
    examined = max(most, _CANDIDATES) if novel_first else most
    sums = kind_sums.commonest(transaction, agent_ids, during, examined + 1)
    kinds = _described(transaction, sums[:examined], during)
    if novel_first:
        kinds.sort(key=lambda each: each.novelty is None)
    return KindList(kinds[:most], len(sums) > most)


def grown_kinds(transaction: Transaction, agent_id: int, during: TimeRange, most: int) -> list[KindReport]:
    """Compares the stretch with the day before it, or as long a stretch if that is longer. The largest rise leads."""
    before = TimeRange(during.since - max(_DAY, during.until - during.since), during.since)
    sums = kind_sums.commonest(transaction, [agent_id], during, _CANDIDATES)
    earlier = {each.kind: each for each in kind_sums.sums_of(transaction, [each.kind for each in sums], before)}
    if not (traffic := sum(kind_sums.steps_of_traffic(transaction, agent_id, before, 1, weighted=True))):
        return []
    undone, grown = kind_sums.undone(transaction, before), []
    for kind in _described(transaction, sums, during):
        was = earlier.get(kind.kind)
        kind.share_before = (was and _share(was.weight, traffic - undone.get((agent_id, kind.metric), 0))) or 0.0
        if has_grown(was.invocations if was else 0, kind.share_before, kind.invocations, kind.share or 0.0):
            grown.append(kind)
    return sorted(grown, key=lambda each: (each.share_before or 0) - (each.share or 0))[:most]


def _described(transaction: Transaction, sums: Sequence[KindSum], during: TimeRange) -> list[KindReport]:
    names = {agent.id: agent.name for agent in agents.list_agents(transaction)}
    histories = {
        key: _AgentHistory(transaction, key, names.get(key, agents.OVERFLOW), during)
        for key in {each.agent_id for each in sums}
    }
    undone, found = kind_sums.undone(transaction, during), []
    for each in sums:
        # Retention or a purge may have taken its last invocation since the sums were read.
        if not (latest := kind_sums.latest_occurrences(transaction, each.kind, during, _LOOKED_AT)):
            continue
        history, metric = histories[each.agent_id], latest[0].metric
        trend = kind_sums.steps_of_kind(transaction, each.kind, history.shown, _TREND_STEPS, weighted=True)
        ever = kind_sums.releases_of_kind(transaction, each.kind, ALL_TIME)
        within = history.shown == history.whole
        releases = ever if within else kind_sums.releases_of_kind(transaction, each.kind, during)
        novelty = history.novelty(each.kind, latest, ever)
        found.append(
            KindReport(
                kind=each.kind,
                **history.name._asdict(),
                metric=metric,
                title=next((own.title for own in latest if own.title), latest[0].outline),
                invocations=each.invocations,
                share=_share(each.weight, sum(history.trend) - undone.get((each.agent_id, metric), 0)),
                cost_usd=each.cost_usd,
                first_seen=datetime.fromtimestamp(each.first_seen, UTC),
                last_seen=datetime.fromtimestamp(each.last_seen, UTC),
                releases=[own.release for own in sorted(releases, key=lambda own: own.first_seen) if own.release],
                segments=_segments(latest),
                examples=_one_for_each_conversation(latest)[:_EXAMPLES],
                trend=[_share(*step) if step[1] else None for step in zip(trend, history.trend, strict=True)],
                novelty=novelty.word if novelty else None,
                with_release=novelty.release if novelty else None,
            )
        )
    return found


def _share(weight: float | None, traffic: float) -> float | None:
    """A small sample may stand for more invocations than there were."""
    return weight and weight / max(weight, traffic)


def _one_for_each_conversation(latest: Sequence[Occurrence]) -> list[KindExample]:
    by_conversation: dict[str, KindExample] = {}
    for each in latest:
        by_conversation.setdefault(each.conversation_id or each.trace_id, KindExample(each.trace_id, each.span_id))
    return list(by_conversation.values())


def _segments(latest: Sequence[Occurrence]) -> list[KindSegment]:
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for each in latest:
        for name, value in each.dimensions.items():
            values[name][value] += 1
    return [
        KindSegment(name, value, count / len(latest))
        for name, counts in sorted(values.items())
        for value, count in counts.most_common(_VALUES)
    ]

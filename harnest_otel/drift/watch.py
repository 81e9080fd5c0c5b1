"""All the series of one agent, which share its sensitivity."""

from collections.abc import Container, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace

import msgspec
from msgspec import Struct, field

from harnest_otel.drift.baseline import DAY, HOUR
from harnest_otel.drift.evidence import MONTH
from harnest_otel.drift.groups import OpenGroup
from harnest_otel.drift.recurring import Arrivals
from harnest_otel.drift.series import ScoreContext, WatchedSeries
from harnest_otel.drift.sources import Sources
from harnest_otel.model import AGGREGATE, Category
from harnest_otel.model.drift import (
    COST,
    DURATION,
    ERROR_RATE,
    JUDGE_FILTERED,
    DriftStatus,
    Ending,
    Incident,
    IncidentGroup,
    Measure,
    Observation,
    Reading,
)

UNDO_SECONDS = 7 * DAY
DAILY_SWING = 0.4
"""How far above its mean a rate may run for hours, as the day changes the mix of traffic."""

_FORMAT = b"\x01"
_MAX_VERSIONS = 4
_SUPERSEDED_AFTER = 50
"""Scores in a row under other versions. Overrides and rolling restarts run two versions side by side."""
_SILENT_AFTER = 7 * DAY
_FORGOTTEN_AFTER = 90 * DAY
_SUSPICION_LASTS = DAY
_DURATION_SLACK = 0.05


class UnreadableState(Exception):
    """The state is damaged, or in another format than this release writes."""


class _Versions(Struct, array_like=True):
    """The series of one criterion, the oldest first, and when each last had a score, counted in scores."""

    series: dict[str, WatchedSeries] = {}
    last: dict[str, int] = {}
    scores: int = 0

    def current(self) -> list[WatchedSeries]:
        return [each for name, each in self.series.items() if self.scores - self.last[name] < _SUPERSEDED_AFTER]


class Watch(Struct, array_like=True):
    """Methods that change incidents return them as they then stand. `take_groups` gives the groups that changed.

    Stored state is read by position, so here and in every part of it a new field goes last and has a default.
    """

    metrics: dict[str, _Versions] = {}
    conversations: Sources = field(default_factory=Sources)
    incidents: int = 0
    watched: int = 0
    users: Sources = field(default_factory=Sources)
    arrivals: Arrivals = field(default_factory=Arrivals)
    groups: int = 0
    open_groups: dict[int, OpenGroup] = {}
    changed_groups: dict[int, IncidentGroup] = {}
    accepted: dict[int, tuple[float, WatchedSeries]] = {}
    """By incident, when it was accepted and its series as it was then."""

    def dump(self) -> bytes:
        return _FORMAT + msgspec.msgpack.encode(self)

    @classmethod
    def load(cls, state: bytes) -> "Watch":
        if not state.startswith(_FORMAT):
            raise UnreadableState("unknown format")
        try:
            return msgspec.msgpack.decode(state[1:], type=cls)
        except msgspec.DecodeError as error:
            raise UnreadableState(str(error)) from error

    def observe(
        self,
        observations: Iterable[Observation],
        false_alarms_per_month: float,
        now: float | None,
        swing: float = DAILY_SWING,
    ) -> list[Incident]:
        """With `now` as None, each observation is taken at its own time, as if it had just come."""
        changed: list[Incident] = []
        clock = now or 0.0
        for observation in observations:
            clock = max(clock, observation.time) if now is None else now
            context = self._context(observation, clock, false_alarms_per_month / MONTH / (self.watched or 1), swing)
            for series, value, loss, weight, whole in self._scores(observation, clock):
                alarm = series.alarm
                if incident := series.observe(
                    value, loss, weight, replace(context, conversation=None) if whole else context
                ):
                    if series.alarm and series.alarm.hides_fault:
                        mix, incident = series.expose_fault(context)
                        changed += self._group(series, mix, clock)
                    changed += self._group(series, incident, clock)
                    context.causes = self._causes()
                    if alarm and (group := self.open_groups.get(incident.group)):
                        group.note_recovery(incident, alarm.recovery.lately.mean, alarm.recovery.normal, context.time)
            if self.open_groups and observation.operation:
                changed += self._end_mended(context, clock)
        return [*map(replace, {each.number: each for each in changed}.values()), *self.tidy(clock)]

    def take_groups(self) -> list[IncidentGroup]:
        """The groups that have changed since the last call."""
        changed, self.changed_groups = self.changed_groups, {}
        return list(changed.values())

    def describe(self, categories: Mapping[str, Category], now: float) -> list[Incident]:
        """Gives a category to each series, and a group to each open incident, that was stored without one."""
        changed = []
        for series in self._all():
            series.category = series.category or categories.get(series.metric)
        for series in sorted(self._all(), key=lambda each: each.alarm.incident.number if each.alarm else 0):
            if series.alarm and not series.alarm.incident.group:
                changed += self._group(series, series.alarm.incident, min(now, series.alarm.incident.raised_at))
        return changed

    def tidy(self, now: float) -> list[Incident]:
        """Ends the incidents of series that get no more scores, and in time forgets those series."""
        ended = []
        for metric, versions in list(self.metrics.items()):
            current = {each.version for each in versions.current()}
            for version, series in list(versions.series.items()):
                if version not in current:
                    ended += self._end(series, Ending.SUPERSEDED, now)
                elif now - series.heard > _SILENT_AFTER:
                    ended += self._end(series, Ending.SILENT, series.heard + _SILENT_AFTER)
                if now - series.heard > _FORGOTTEN_AFTER:
                    del versions.series[version], versions.last[version]
            while len(versions.series) > _MAX_VERSIONS:
                stalest = min(versions.last, key=versions.last.__getitem__)
                ended += self._end(versions.series.pop(stalest), Ending.SUPERSEDED, now)
                del versions.last[stalest]
            if not versions.series:
                del self.metrics[metric]
        self.accepted = {number: kept for number, kept in self.accepted.items() if now - kept[0] <= UNDO_SECONDS}
        self.watched = sum(1 for _ in self._live(now))
        return ended

    def retire_all_but(self, criteria: Container[str], now: float) -> list[Incident]:
        """Ends the incidents of criteria that the config no longer has. Their baselines wait for their return."""
        for metric, versions in self.metrics.items():
            if metric not in criteria and metric not in (ERROR_RATE, DURATION, COST, JUDGE_FILTERED):
                for series in versions.current():
                    if series.heard < now:
                        versions.last[series.version] -= _SUPERSEDED_AFTER
        return self.tidy(now)

    def accept(self, number: int, now: float, *, related: bool = False) -> list[Incident]:
        """Makes the present level of an open incident the new normal. Returns it, and then any `related` ones."""
        alarmed = {each.alarm.incident.number: (each, each.alarm) for each in self._all() if each.alarm}
        if number not in alarmed:
            return []
        chosen = [alarmed.pop(number)]
        # The aggregate has only followed its part, so it is accepted with it.
        is_part, group = bool(chosen[0][0].version), chosen[0][1].incident.group
        chosen += [
            (series, alarm)
            for series, alarm in alarmed.values()
            if alarm.incident.group == group and (related or (is_part and series.metric == AGGREGATE))
        ]
        ended = []
        for series, alarm in chosen:
            self.accepted = {key: kept for key, kept in self.accepted.items() if kept[1].metric != series.metric}
            self.accepted[alarm.incident.number] = now, deepcopy(series)
            # While a recovery is under way, the level of now is the old one, and the old baseline knows it best.
            if not alarm.recovery.under_way:
                fresh = self.metrics[series.metric].series[series.version] = series.restarted()
                fresh.aim(int(now // HOUR), DAILY_SWING)
            ended += self._end(series, Ending.ACCEPTED, now)
        return ended

    def undo_accept(self, number: int, now: float) -> list[Incident]:
        """Opens an accepted incident again with its old baseline, and those accepted with it. Empty if too late."""
        when = self.accepted[number][0] if number in self.accepted else None
        changed = []
        for key in sorted(key for key, kept in self.accepted.items() if kept[0] == when):
            _, series = self.accepted.pop(key)
            versions = self.metrics.get(series.metric, _Versions())
            if series.alarm and (present := versions.series.get(series.version)):
                changed += self._end(present, Ending.SUPERSEDED, now)
                versions.series[series.version], series.heard = series, present.heard
                series.alarm.incident.group, series.alarm.settled = 0, True
                changed += self._group(series, series.alarm.incident, now)
        return changed

    def seed(self, past: "Watch", now: float) -> list[str]:
        """Takes each baseline of `past` that is larger than ours, unless ours is in alarm. Returns their metrics."""
        seeded = []
        for metric, versions in past.metrics.items():
            for version, series in versions.series.items():
                own = self.metrics.setdefault(metric, _Versions())
                known = own.series.get(version)
                if known is None or not (known.alarm or known.baseline.scores >= series.baseline.scores):
                    series.heard = now
                    own.series[version], own.last[version] = series, own.scores
                    seeded.append(metric)
        return seeded

    @classmethod
    def of_past(cls, observations: Iterable[Observation], now: float) -> "Watch":
        """Learns from past traffic, in order of time, and takes all of it as normal."""
        past = cls()
        for observation in observations:
            context = past._context(observation, now, 0.0, DAILY_SWING, new=True)
            for series, value, loss, weight, whole in past._scores(observation, now):
                series.observe(value, loss, weight, replace(context, conversation=None) if whole else context)
        for series in past._live(now):
            while series.baseline.waiting:
                series.baseline.learn(series.baseline.waiting.pop(0))
            series.aim(int(now // HOUR), DAILY_SWING)
        return past

    def status(self, now: float) -> list[DriftStatus]:
        """One for each criterion: of a version in alarm, or else of the newest."""
        shown: dict[str, WatchedSeries] = {}
        for series in self._live(now):
            if series.metric not in shown or not shown[series.metric].alarm:
                shown[series.metric] = series
        return [series.status() for series in shown.values()]

    def suspicious(self, now: float) -> bool:
        """Whether a screen has drifted lately. In a day the judge has seen enough to confirm it or not."""
        return any(
            series.screen and series.alarm and now - series.alarm.incident.raised_at < _SUSPICION_LASTS
            for series in self._live(now)
        )

    def _all(self) -> list[WatchedSeries]:
        return [series for versions in self.metrics.values() for series in versions.series.values()]

    def _live(self, now: float) -> Iterator[WatchedSeries]:
        for versions in self.metrics.values():
            yield from (series for series in versions.current() if now - series.heard <= _SILENT_AFTER)

    def _context(
        self, seen: Observation, now: float, false_alarms: float, swing: float, new: bool = False
    ) -> ScoreContext:
        time, new = min(max(seen.time, 0.0), now), new or seen.operation is not None
        conversation = self.conversations.turn(seen.conversation, time, new=new, per_process=True)
        user = self.users.turn(seen.user, time, new=new)
        if new and (conversation is None or conversation.weight == 1):
            self.arrivals.add(time)
        surge = self.arrivals.surge_at(time)
        return ScoreContext(seen, time, conversation, user, self.arrivals, surge, false_alarms, swing, self._causes())

    def _causes(self) -> dict[str, bool]:
        return {name: mix for each in self.open_groups.values() for name, mix in each.causes.items()}

    def _members(self, group: OpenGroup) -> list[WatchedSeries]:
        return [each for each in self._all() if each.alarm and each.alarm.incident.group == group.group.number]

    def _group(self, series: WatchedSeries, incident: Incident, now: float) -> list[Incident]:
        """Brings an incident's group up to date, or finds it one. Returns it, and any other that changed thereby."""
        changed = [incident]
        if not incident.number:
            incident.number = self.incidents = self.incidents + 1
        if group := self.open_groups.get(incident.group):
            group.update(incident)
        elif incident.ending:
            return changed
        else:
            if incident.cause and not incident.mix and not any(g.fits(incident) for g in self.open_groups.values()):
                changed += self._reconsider(incident.cause.slice, now)
            fitting = [each for each in self.open_groups.values() if each.fits(incident)]
            if group := max(fitting, key=lambda each: each.preference(incident), default=None):
                group.add(series, incident, now)
            else:
                self.groups += 1
                group = self.open_groups[self.groups] = OpenGroup.of(self.groups, series, incident, now)
        self.changed_groups[incident.group] = replace(group.group)
        if group.group.ended_at is not None:
            del self.open_groups[incident.group]
        return changed

    def _reconsider(self, cause: str, now: float) -> list[Incident]:
        """The first explanations rest on few scores, so they get to hear of a new cause before it notifies anybody."""
        changed = []
        for series in self._all():
            if (alarm := series.alarm) and alarm.incident.group and not (alarm.settled or alarm.incident.mix):
                alarm.explain(series.past, {cause: False})
                changed += self._group(series, alarm.incident, now)
        return changed

    def _end_mended(self, context: ScoreContext, now: float) -> list[Incident]:
        ended = []
        for group in list(self.open_groups.values()):
            for series in group.mended(context.observation, context.time, self._members(group)):
                ended += self._end(series, Ending.RECOVERED, now)
        return ended

    def _end(self, series: WatchedSeries, ending: Ending, now: float) -> list[Incident]:
        incident = series.end(ending, now)
        return self._group(series, incident, now) if incident else []

    def _scores(self, observation: Observation, now: float) -> list[tuple[WatchedSeries, float, float, float, bool]]:
        """Each score's series, value, loss and weight, and whether it is of a whole conversation."""
        scores = []
        if observation.operation:
            failed, duration, cost, weight = observation.operation
            if failed is not None:
                scores.append((self._series(ERROR_RATE, "", now), float(failed), float(failed), weight, False))
            if duration is not None:
                scores.append((self._series(DURATION, "", now), duration, 0.0, weight, False))
            if cost is not None:
                scores.append((self._series(COST, "", now), cost, 0.0, weight, False))
        for reading in observation.readings:
            score, low, high = reading.score, reading.low, reading.high
            if reading.failed is not None or low is None or high is None:
                loss = 1.0 if reading.failed else 0.0
            else:
                loss = min(1.0, max(0.0, (high - score) / (high - low)))
            series = self._series(reading.metric, reading.version, now, reading)
            scores.append((series, score, loss, reading.weight, reading.whole_conversation))
        return scores

    def _series(self, metric: str, version: str, now: float, reading: Reading | None = None) -> WatchedSeries:
        if (versions := self.metrics.get(metric)) is None:
            versions = self.metrics[metric] = _Versions()
        if (series := versions.series.get(version)) is None:
            series = versions.series[version] = _new_series(metric, reading)
            self.watched += 1
        versions.last[version] = versions.scores = versions.scores + 1
        series.heard = now
        return series


def _new_series(metric: str, reading: Reading | None) -> WatchedSeries:
    if reading is None:
        measure = Measure.FAILURE_RATE if metric == ERROR_RATE else Measure.SHARE_ABOVE
        return WatchedSeries(
            metric, "", measure, slack=_DURATION_SLACK * (metric == DURATION), category=Category.OPERATIONAL
        )
    measure, bounds = Measure.SHARE_ABOVE, (0.0, 1.0)
    if reading.low is not None and reading.high is not None:
        measure = Measure.MEAN_SCORE if reading.failed is None else Measure.FAILURE_RATE
        bounds = reading.low, reading.high
    return WatchedSeries(metric, reading.version, measure, bounds, reading.screen, category=reading.category)

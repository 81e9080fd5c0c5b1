"""All the series of one agent, which share its sensitivity."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

import msgspec
from msgspec import Struct, field

from harnest_otel.drift.baseline import DAY, HOUR
from harnest_otel.drift.conversations import Conversations
from harnest_otel.drift.evidence import MONTH
from harnest_otel.drift.series import Context, Series
from harnest_otel.model.drift import (
    COST,
    DURATION,
    ERROR_RATE,
    DriftStatus,
    Ending,
    Incident,
    Measure,
    Observation,
    Reading,
)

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

    series: dict[str, Series] = {}
    last: dict[str, int] = {}
    scores: int = 0

    def current(self) -> list[Series]:
        return [each for name, each in self.series.items() if self.scores - self.last[name] < _SUPERSEDED_AFTER]


class Watch(Struct, array_like=True):
    """Methods that change incidents return them as they then stand."""

    metrics: dict[str, _Versions] = {}
    conversations: Conversations = field(default_factory=Conversations)
    incidents: int = 0
    watched: int = 0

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
        self, observations: Iterable[Observation], false_alarms_per_month: float, now: float, swing: float = DAILY_SWING
    ) -> list[Incident]:
        changed: dict[int, Incident] = {}
        for observation in observations:
            time, turn = min(max(observation.time, 0.0), now), None
            if observation.conversation is not None:
                turn = self.conversations.turn(observation.conversation, time, new=observation.operation is not None)
            context = Context(observation, time, turn, false_alarms_per_month / MONTH / (self.watched or 1), swing)
            for series, value, loss, weight, whole in self._scores(observation, now):
                if incident := series.observe(value, loss, weight, context._replace(turn=None) if whole else context):
                    if not incident.number:
                        incident.number = self.incidents = self.incidents + 1
                    changed[incident.number] = incident
        return [*map(replace, changed.values()), *self.tidy(now)]

    def tidy(self, now: float) -> list[Incident]:
        """Ends the incidents of series that get no more scores, and in time forgets those series."""
        ended = []
        for metric, versions in list(self.metrics.items()):
            current = {each.version for each in versions.current()}
            for version, series in list(versions.series.items()):
                if version not in current:
                    ended.append(_ended(series, Ending.SUPERSEDED, now))
                elif now - series.heard > _SILENT_AFTER:
                    ended.append(_ended(series, Ending.SILENT, now))
                if now - series.heard > _FORGOTTEN_AFTER:
                    del versions.series[version], versions.last[version]
            while len(versions.series) > _MAX_VERSIONS:
                stalest = min(versions.last, key=versions.last.__getitem__)
                ended.append(_ended(versions.series.pop(stalest), Ending.SUPERSEDED, now))
                del versions.last[stalest]
            if not versions.series:
                del self.metrics[metric]
        self.watched = sum(1 for _ in self._live(now))
        return [incident for incident in ended if incident]

    def retire_all_but(self, criteria: Container[str], now: float) -> list[Incident]:
        """Ends the incidents of criteria that the config no longer has. Their baselines wait for their return."""
        for metric, versions in self.metrics.items():
            if metric not in criteria and metric not in (ERROR_RATE, DURATION, COST):
                for series in versions.current():
                    if series.heard < now:
                        versions.last[series.version] -= _SUPERSEDED_AFTER
        return self.tidy(now)

    def accept(self, number: int, now: float) -> Incident | None:
        """Makes the level of an open incident the new normal. None if no such incident is open."""
        for versions in self.metrics.values():
            for version, series in versions.series.items():
                if series.alarm and series.alarm.incident.number == number:
                    versions.series[version] = series.restarted()
                    return _ended(series, Ending.ACCEPTED, now)
        return None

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
            time, turn = min(max(observation.time, 0.0), now), None
            if observation.conversation is not None:
                turn = past.conversations.turn(observation.conversation, time, new=True)
            for series, value, loss, weight, whole in past._scores(observation, now):
                series.observe(value, loss, weight, Context(observation, time, None if whole else turn, 0, DAILY_SWING))
        for series in past._live(now):
            while series.baseline.waiting:
                series.baseline.learn(series.baseline.waiting.pop(0))
            series.aim(int(now // HOUR), DAILY_SWING)
        return past

    def status(self, now: float) -> list[DriftStatus]:
        """One for each criterion: of a version in alarm, or else of the newest."""
        shown: dict[str, Series] = {}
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

    def _live(self, now: float) -> Iterator[Series]:
        for versions in self.metrics.values():
            yield from (series for series in versions.current() if now - series.heard <= _SILENT_AFTER)

    def _scores(self, observation: Observation, now: float) -> list[tuple[Series, float, float, float, bool]]:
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
            metric, version, score, low, high, failed, weight, _, whole = reading
            loss = min(1.0, max(0.0, (high - score) / (high - low))) if failed is None else float(failed)
            scores.append((self._series(metric, version, now, reading), score, loss, weight, whole))
        return scores

    def _series(self, metric: str, version: str, now: float, reading: Reading | None = None) -> Series:
        if (versions := self.metrics.get(metric)) is None:
            versions = self.metrics[metric] = _Versions()
        if (series := versions.series.get(version)) is None:
            series = versions.series[version] = _new_series(metric, reading)
            self.watched += 1
        versions.last[version] = versions.scores = versions.scores + 1
        series.heard = now
        return series


def _new_series(metric: str, reading: Reading | None) -> Series:
    if reading:
        measure = Measure.MEAN_SCORE if reading.failed is None else Measure.FAILURE_RATE
        return Series(metric, reading.version, measure, (reading.low, reading.high), reading.screen)
    if metric == ERROR_RATE:
        return Series(metric, "", Measure.FAILURE_RATE)
    return Series(metric, "", Measure.SHARE_ABOVE, slack=_DURATION_SLACK if metric == DURATION else 0.0)


def _ended(series: Series, ending: Ending, now: float) -> Incident | None:
    if incident := series.end(ending):
        incident.ended_at = now
    return incident

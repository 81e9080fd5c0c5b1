"""One version of one criterion, for one agent: its baseline, its tests and its alarm."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from msgspec import Struct, field

from harnest_otel.drift.alarm import OpenAlarm, SeriesPast
from harnest_otel.drift.baseline import BATCH, FIRST_SCORES, HOUR, WARM_SCORES, ScoreBatch, SeriesBaseline
from harnest_otel.drift.evidence import Pace, Recovery, Scale, Worsening
from harnest_otel.drift.examples import Candidate, thinned
from harnest_otel.drift.explain import latest_level, step_up
from harnest_otel.drift.history import History, Point
from harnest_otel.drift.recurring import LONGEST_EPISODE, Arrivals, Episode, Recurring
from harnest_otel.drift.sources import Offenders, Turn
from harnest_otel.model import Category
from harnest_otel.model.drift import (
    ERROR_RATE,
    RELEASE,
    DriftStatus,
    Ending,
    Example,
    Incident,
    Measure,
    Observation,
    Topic,
)

_HOLD_EVIDENCE = 0.4
_SET_ASIDE_WEIGHT = 1e-3
_MOST_POSTPONED = 10
_FEW_FAILURES = 8
_SURE_STEP, _NO_STEP = 8.5, 5.5


@dataclass(slots=True)
class ScoreContext:
    """What the series of one agent share for one observation."""

    observation: Observation
    time: float
    conversation: Turn | None
    user: Turn | None
    arrivals: Arrivals
    surge: float | None
    """When the surge began that the observation lies in."""
    false_alarms_per_second: float
    """The allowance of each series."""
    swing: float
    causes: Mapping[str, bool]
    """The slices that the agent's open incidents blame, and for each whether it has only grown."""


class WatchedSeries(Struct, array_like=True):
    metric: str
    version: str
    measure: Measure
    bounds: tuple[float, float] = (0.0, 1.0)
    screen: bool = False
    slack: float = 0.0
    """For `SHARE_ABOVE`, how far past the percentile is too little to matter."""
    heard: float = 0.0
    limit: float | None = None
    pace: Pace = field(default_factory=Pace)
    scale: Scale = field(default_factory=Scale)
    batch: ScoreBatch = field(default_factory=ScoreBatch)
    baseline: SeriesBaseline = field(default_factory=SeriesBaseline)
    worsening: Worsening = field(default_factory=Worsening)
    conversations: Offenders = field(default_factory=Offenders)
    history: History = field(default_factory=History)
    candidates: list[Candidate] = []
    alarm: OpenAlarm | None = None
    category: Category | None = None
    users: Offenders = field(default_factory=Offenders)
    recurring: Recurring = field(default_factory=Recurring)
    before_surge: list[float] = []
    """The ordinary test's capitals when the traffic last came at its usual pace."""
    postponed: int = 0
    recovered_until: float = 0.0
    """The time of the latest score when the last incident recovered."""

    def observe(self, value: float, loss: float, traffic: float, context: ScoreContext) -> Incident | None:
        """Returns the incident if this score began it, ended it or changed it."""
        time, turn, test = context.time, context.conversation, self.worsening
        # Traffic can come out of order, and what is older than a change must not pass for the change back.
        if time < (self.alarm.incident.began_at if self.alarm else self.recovered_until):
            return None
        weight = self.scale.relative(traffic) * (turn.weight if turn else 1.0)
        self.batch.seconds += self.pace.advance(time) * (not self.alarm)
        if self.limit is not None:
            loss = float(value > self.limit)
        admitted = not test.bets or (
            (not turn or self.conversations.admit(turn, loss, test.reference, 1))
            and (not context.user or self.users.admit(context.user, loss, test.reference, 2))
        )
        point = Point(
            time, loss, weight if admitted else weight * _SET_ASIDE_WEIGHT, traffic, context.observation.slices
        )
        if self.limit is not None or self.measure is not Measure.SHARE_ABOVE:
            self.history.add(point)
        if not admitted:
            return None
        if test.bets:
            if loss > test.reference:
                self._consider(value, context)
            test = self._test_for(point, context)
            if self.alarm:
                return self._follow(self.alarm, point, context, ordinary=test is self.worsening)
            due = test.update(loss, weight, self.pace.share * context.false_alarms_per_second)
            due = due and self._confirmed(test)
            self.postponed = self.postponed + 1 if due else 0
            if due and (not context.arrivals.undecided or self.postponed > _MOST_POSTPONED):
                if test is not self.worsening:
                    self.recurring.note_alarm(measurement=self.measure is Measure.SHARE_ABOVE)
                return self._raise(context)
        self._learn(value, point, context, ordinary=test is self.worsening)
        return None

    @property
    def past(self) -> SeriesPast:
        return SeriesPast(self.history, self.candidates, self.measure, self.bounds)

    @property
    def topic(self) -> Topic:
        if self.alarm and self.alarm.incident.mix:
            return Topic.MIX
        if self.screen:
            return Topic.SCREEN
        if self.metric == ERROR_RATE:
            return Topic.ERROR_RATE
        return Topic.OPERATIONAL if self.measure is Measure.SHARE_ABOVE else Topic(self.category or Category.QUALITY)

    def end(self, ending: Ending, now: float) -> Incident | None:
        """Clears the alarm, if there is one. What was seen during it is no part of the next explanation."""
        if self.alarm is None:
            return None
        alarm, incident, self.alarm = self.alarm, self.alarm.incident, None
        incident.ended_at, incident.ending, incident.recovering = now, ending, False
        if ending is Ending.RECOVERED:
            self._remember(alarm)
            self.recovered_until = self.pace.latest or 0.0
        self.worsening.capitals, self.recurring.test, self.before_surge = Worsening().capitals, Worsening(), []
        self.recurring.looked_up = (0, None)
        self.history = self.history.before(incident.began_at)
        self.candidates = []
        return incident

    def restarted(self) -> "WatchedSeries":
        """A series whose baseline is the level of now. A percentile has to be learnt afresh."""
        fresh = WatchedSeries(self.metric, self.version, self.measure, self.bounds, self.screen, self.slack, self.heard)
        fresh.category = self.category
        if self.alarm and self.measure is not Measure.SHARE_ABOVE and self.pace.latest is not None:
            # The scores before the alarm were picked for being bad.
            since = [each for each in self.history.timeline() if each.start > self.alarm.latest]
            if since:
                now = latest_level(since, WARM_SCORES)
                fresh.baseline.learnt = ScoreBatch(now.sums, max(0.0, self.pace.latest - now.start))
                fresh.history = History([now])
        return fresh

    def aim(self, hour: int, swing: float) -> None:
        if self.baseline.usable:
            self.worsening.aim(self.baseline.reference(hour, swing))
            if self.measure is Measure.SHARE_ABOVE:
                self.limit = self.baseline.percentile() + self.slack

    def status(self) -> DriftStatus:
        scores = self.baseline.scores + round(self.batch.sums.count)
        seconds, missing = self.baseline.seconds + self.batch.seconds, max(0, WARM_SCORES - scores)
        # A few scores that came at once say nothing of the pace.
        left = missing * seconds / scores if scores >= FIRST_SCORES and seconds >= 1 else None
        return DriftStatus(
            metric=self.metric,
            version=self.version,
            measure=self.measure,
            alarm=self.alarm is not None,
            evidence=1.0 if self.alarm else self.worsening.evidence,
            warming_up=missing > 0,
            warm_up_seconds=left if missing else 0.0,
            baseline=self.past.level(self.baseline.mean) if self.baseline.usable else None,
            scores=scores,
        )

    def _confirmed(self, test: Worsening) -> bool:
        """A baseline with few failures may be too low by chance, so the scores themselves must show a step too."""
        learnt = self.baseline.learnt.sums
        if self.measure is not Measure.FAILURE_RATE or learnt.mean * learnt.size > _FEW_FAILURES:
            return True
        timeline = self.history.timeline()
        if sum(each.sums.count for each in timeline) < learnt.count:
            return True
        if (step := step_up(timeline)) < _NO_STEP:
            test.capitals = Worsening().capitals
        return step >= _SURE_STEP

    def _test_for(self, point: Point, context: ScoreContext) -> Worsening:
        recurring, ordinary, measurement = self.recurring, self.worsening, self.measure is Measure.SHARE_ABOVE
        if not recurring.enter(point.time, context.surge, ordinary.reference, measurement=measurement):
            if not context.arrivals.evidence:
                self.before_surge = ordinary.capitals
            return ordinary
        if context.surge is not None and self.before_surge:
            # The first scores of a surge came before it could be known for one.
            ordinary.capitals, self.before_surge = min(ordinary.capitals, self.before_surge, key=sum), []
        recurring.sums.add(point.loss, point.weight)
        return recurring.test

    def _learn(self, value: float, point: Point, context: ScoreContext, *, ordinary: bool) -> None:
        batch = self.batch
        if not ordinary and self.recurring.worse_than(self.worsening.reference):
            return
        batch.sums.add(point.loss, point.weight)
        if self.measure is Measure.SHARE_ABOVE:
            batch.add_value(value, point.weight)
        if batch.sums.count < BATCH:
            return
        self.batch, hour = ScoreBatch(), int(point.time // HOUR)
        batch.hour = hour
        self.baseline.offer(batch, hold=self.worsening.evidence > _HOLD_EVIDENCE)
        # A large baseline hardly moves with one batch.
        learnt = int(self.baseline.learnt.sums.count)
        stale = learnt // BATCH % 8 == 0 or hour != self.baseline.learnt.hour
        if learnt < WARM_SCORES or stale or not self.worsening.bets:
            self.aim(hour, context.swing)

    def _raise(self, context: ScoreContext, *, may_be_mix: bool = True) -> Incident:
        self.batch, self.postponed = ScoreBatch(), 0
        incident = Incident(
            metric=self.metric,
            version=self.version,
            number=0,
            measure=self.measure,
            began_at=self.heard,
            raised_at=self.heard,
            before=0.0,
            after=0.0,
            scores=0,
            limit=self.limit,
        )
        latest = self.pace.latest or 0.0
        self.alarm = OpenAlarm(
            incident, Recovery(min(self.baseline.bound(), 0.99)), latest, last_bad=latest, may_be_mix=may_be_mix
        )
        self.alarm.in_episodes = self.recurring.sums.count
        self.alarm.explain(self.past, context.causes)
        self.baseline.drop_latest(incident.scores)
        return incident

    def _follow(self, alarm: OpenAlarm, point: Point, context: ScoreContext, *, ordinary: bool) -> Incident | None:
        incident, episode = alarm.incident, self.recurring.current
        if not ordinary and episode:
            alarm.in_episodes += 1
            if alarm.latest < episode.start - HOUR or _blames_release(incident):
                self.recurring.distrust(0)
            if self.recurring.known and alarm.latest < episode.start:
                # Work that is known to be harder says nothing about a fault from before it.
                return None
        changed = alarm.follow(point, self.pace.share, self.pace.share * context.false_alarms_per_second, self.past)
        if alarm.recovered(point.time):
            return self.end(Ending.RECOVERED, self.heard)
        return incident if changed else None

    def expose_fault(self, context: ScoreContext) -> tuple[Incident, Incident]:
        """Ends an incident that was only a changed mix, and raises one for the fault that has come on top of it."""
        assert self.alarm
        mix, since = self.alarm.incident, self.alarm.stage_before
        mix.ended_at, mix.ending, mix.recovering = self.heard, Ending.SUPERSEDED, False
        if since is not None:
            self.history.forget_before(since)
        return mix, self._raise(replace(context, causes={}), may_be_mix=False)

    def _remember(self, alarm: OpenAlarm) -> None:
        """Notes the times of a short incident, unless most of it lay in an episode, which is noted by itself."""
        start, end, fault = alarm.incident.began_at, alarm.last_bad, alarm.recovery.lately
        measurement = self.measure is Measure.SHARE_ABOVE
        agents_fault = _blames_release(alarm.incident) or (alarm.segment_worsened and not measurement)
        if not agents_fault and end - start <= LONGEST_EPISODE and alarm.in_episodes < 0.5 * fault.count:
            self.recurring.remember(Episode(start, end, surge=False), fault, measurement=measurement)

    def _consider(self, value: float, context: ScoreContext) -> None:
        seen, turn = context.observation, context.conversation
        conversation = seen.conversation if turn and not turn.reused else None
        self.candidates.append(
            Candidate(Example(seen.trace_id, seen.span_id, context.time, value), conversation, seen.slices)
        )
        self.candidates = thinned(self.candidates, self.alarm.incident.began_at if self.alarm else None, self.measure)


def _blames_release(incident: Incident) -> bool:
    return incident.cause is not None and incident.cause.kind == RELEASE

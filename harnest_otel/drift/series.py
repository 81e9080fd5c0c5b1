"""One version of one criterion, for one agent: its baseline, its tests and its incident."""

from typing import NamedTuple

from msgspec import Struct, field

from harnest_otel.drift.baseline import BATCH, HOUR, WARM_SCORES, Baseline, Batch
from harnest_otel.drift.conversations import Offenders, Turn
from harnest_otel.drift.evidence import Pace, Recovery, Scale, Worsening
from harnest_otel.drift.explain import Change, explain
from harnest_otel.drift.history import History, Point
from harnest_otel.model.drift import Cause, DriftStatus, Ending, Example, Incident, Measure, Observation, SliceKind

_HOLD_EVIDENCE = 0.4
_MAX_CANDIDATES = 24
_EXAMPLES = 5
_LAST_EXPLANATION = 2048


class Context(NamedTuple):
    """What the series of one agent share for one observation."""

    observation: Observation
    time: float
    turn: Turn | None
    false_alarms_per_second: float
    """For each series."""
    swing: float


class Candidate(NamedTuple):
    """A bad invocation that may serve as an example."""

    example: Example
    conversation: int | None
    slices: tuple[str, ...]


class Alarm(Struct, array_like=True):
    incident: Incident
    recovery: Recovery
    latest: float
    """The time of the latest score when it was raised, by the agent's clock."""
    scores: int = 0
    """Since it was raised."""


class Series(Struct, array_like=True):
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
    batch: Batch = field(default_factory=Batch)
    baseline: Baseline = field(default_factory=Baseline)
    worsening: Worsening = field(default_factory=Worsening)
    offenders: Offenders = field(default_factory=Offenders)
    history: History = field(default_factory=History)
    candidates: list[Candidate] = []
    alarm: Alarm | None = None

    def observe(self, value: float, loss: float, traffic: float, context: Context) -> Incident | None:
        """Returns the incident if this score began it, ended it or changed its explanation."""
        observation, time, turn, false_alarms_per_second, swing = context
        weight = self.scale.relative(traffic)
        if turn:
            weight /= turn.number
        passed = self.pace.advance(time)
        if self.limit is not None:
            loss = float(value > self.limit)
        if self.limit is not None or self.measure is not Measure.SHARE_ABOVE:
            self.history.add(Point(time, loss, weight, traffic, observation.slices))
        worsening = self.worsening
        if loss > worsening.reference and worsening.bets:
            self._consider(value, context)
        if self.alarm:
            return self._follow(self.alarm, loss, weight)
        if (
            worsening.bets
            and (not turn or self.offenders.admit(turn.conversation, loss, worsening.reference))
            and worsening.update(loss, weight, self.pace.share * false_alarms_per_second)
        ):
            return self._raise()
        batch = self.batch
        batch.sums.add(loss, weight)
        batch.seconds += passed
        if self.measure is Measure.SHARE_ABOVE:
            batch.add_value(value, weight)
        if batch.sums.count >= BATCH:
            self._learn(int(time // HOUR), swing)
        return None

    def end(self, ending: Ending) -> Incident | None:
        """Clears the alarm, if there is one. What was seen during it is no part of the next explanation."""
        if self.alarm is None:
            return None
        incident, self.alarm = self.alarm.incident, None
        incident.ended_at, incident.ending = self.heard, ending
        self.worsening.capitals = Worsening().capitals
        self.history = History([each for each in self.history.stretches if each.start < incident.began_at][:-1])
        self.candidates = []
        return incident

    def restarted(self) -> "Series":
        """A series whose baseline is the level since the incident began. A percentile has to be learnt afresh."""
        fresh = Series(self.metric, self.version, self.measure, self.bounds, self.screen, self.slack, self.heard)
        if self.alarm and self.measure is not Measure.SHARE_ABOVE and self.pace.latest is not None:
            # The first scores of an incident were picked for being bad, and the latest say best where it stands now.
            for stretch in reversed(self.history.timeline()):
                if stretch.start < self.alarm.latest or fresh.baseline.scores >= WARM_SCORES:
                    break
                fresh.baseline.learnt.sums.merge(stretch.sums)
                fresh.baseline.learnt.seconds = max(0.0, self.pace.latest - stretch.start)
        return fresh

    def aim(self, hour: int, swing: float) -> None:
        if self.baseline.usable:
            self.worsening.aim(self.baseline.reference(hour, swing))
            if self.measure is Measure.SHARE_ABOVE:
                self.limit = self.baseline.percentile() + self.slack

    def status(self) -> DriftStatus:
        scores = self.baseline.scores + round(self.batch.sums.count)
        seconds, missing = self.baseline.seconds + self.batch.seconds, max(0, WARM_SCORES - scores)
        return DriftStatus(
            metric=self.metric,
            version=self.version,
            measure=self.measure,
            alarm=self.alarm is not None,
            evidence=1.0 if self.alarm else self.worsening.evidence,
            warming_up=missing > 0,
            warm_up_seconds=0.0
            if not missing
            else missing * seconds / (scores - 1)
            if seconds and scores > 1
            else None,
            baseline=self._level(self.baseline.mean) if self.baseline.usable else None,
            scores=scores,
        )

    def _learn(self, hour: int, swing: float) -> None:
        batch, self.batch = self.batch, Batch()
        batch.hour = hour
        self.baseline.offer(batch, hold=self.worsening.evidence > _HOLD_EVIDENCE)
        # A large baseline hardly moves with one batch.
        learnt = int(self.baseline.learnt.sums.count)
        if (
            learnt < WARM_SCORES
            or learnt // BATCH % 8 == 0
            or hour != self.baseline.learnt.hour
            or not self.worsening.bets
        ):
            self.aim(hour, swing)

    def _raise(self) -> Incident:
        self.baseline.waiting, self.batch = [], Batch()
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
        self.alarm = Alarm(incident, Recovery(min(self.baseline.bound(), 0.99)), self.pace.latest or 0.0)
        return self._explain(self.alarm)

    def _follow(self, alarm: Alarm, loss: float, weight: float) -> Incident | None:
        if alarm.recovery.update(loss, weight, self.pace.share):
            return self.end(Ending.RECOVERED)
        alarm.scores += 1
        doubled = alarm.scores.bit_count() == 1 and 8 <= alarm.scores <= _LAST_EXPLANATION
        return self._explain(alarm) if doubled and not alarm.recovery.under_way else None

    def _explain(self, alarm: Alarm) -> Incident:
        change, incident = explain(self.history.timeline()), alarm.incident
        alarm.recovery.aim(change.after.sums.mean)
        incident.began_at = min(change.after.start, incident.raised_at)
        incident.before = self._level(change.before.whole[3] / change.before.whole[2])
        incident.after = self._level(change.after.whole[3] / change.after.whole[2])
        incident.scores = self.history.since_onset = round(change.after.sums.count)
        incident.cause = self._cause(change)
        incident.examples = self._examples(change)
        return incident

    def _cause(self, change: Change) -> Cause | None:
        if change.slice is None or change.slice not in change.after.slices:
            return None
        kind, _, value = change.slice.partition("=")
        *_, traffic, loss = change.after.slices[change.slice]
        *_, all_traffic, all_loss = change.after.whole
        share = min(1.0, traffic / all_traffic)
        outside = self._level((all_loss - loss) / (all_traffic - traffic)) if share < 1 - 1e-9 else None
        return Cause(SliceKind(kind), value, share, self._level(loss / traffic), outside)

    def _level(self, loss: float) -> float:
        loss = min(1.0, max(0.0, loss))
        low, high = self.bounds
        return high - loss * (high - low) if self.measure is Measure.MEAN_SCORE else loss

    def _badness(self, candidate: Candidate) -> float:
        return candidate.example.value if self.measure is Measure.SHARE_ABOVE else -candidate.example.value

    def _consider(self, value: float, context: Context) -> None:
        """Keeps the latest bad invocations, and the worst of those before them."""
        observation = context.observation
        example = Example(observation.trace_id, observation.span_id, context.time, value)
        self.candidates.append(Candidate(example, observation.conversation, observation.slices))
        if len(self.candidates) >= _MAX_CANDIDATES:
            third = _MAX_CANDIDATES // 3
            began = self.alarm.incident.began_at if self.alarm else context.time
            older = self.candidates[:-third] if self.alarm else self.candidates[third // 2 : -third]
            worst = sorted(older, key=lambda each: (each.example.time >= began, self._badness(each), each.example.time))
            self.candidates = [*sorted(worst[-third:], key=lambda each: each.example.time), *self.candidates[-third:]]

    def _examples(self, change: Change) -> tuple[Example, ...]:
        """The worst since the change began, from the slice if there is one, and each from another conversation."""
        since = [each for each in self.candidates if each.example.time >= change.after.start] or self.candidates
        inside = [each for each in since if change.slice in each.slices] or since
        chosen: dict[object, Example] = {}
        for each in sorted(inside, key=self._badness, reverse=True):
            chosen.setdefault(each.conversation or each.example, each.example)
        return tuple(chosen.values())[:_EXAMPLES]

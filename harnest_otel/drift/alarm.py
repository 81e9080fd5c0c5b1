"""An open incident: its explanation, any further worsening, and the test that ends it."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil, log
from typing import NamedTuple

from msgspec import Struct, field

from harnest_otel.drift.baseline import DAY, widened
from harnest_otel.drift.evidence import Recovery, Worsening
from harnest_otel.drift.examples import Candidate, worst
from harnest_otel.drift.explain import Change, explain
from harnest_otel.drift.history import History, Point, Stretch
from harnest_otel.drift.mix import segments_worsened
from harnest_otel.drift.sums import LossSums, wilson
from harnest_otel.model.drift import OF_THE_AGENT, RELEASE, TOOL, Cause, Incident, Measure, Setback

_LAST_EXPLANATION = 2048
_LAST_MIX_CHECK = 8192
_MAX_SETBACKS = 8
_LATELY = 32
_HEARD = 5
_LONGEST_QUIET = 3 * DAY


class SeriesPast(NamedTuple):
    """What an alarm needs of its series."""

    history: History
    candidates: list[Candidate]
    measure: Measure
    bounds: tuple[float, float]

    def level(self, loss: float) -> float:
        loss = min(1.0, max(0.0, loss))
        low, high = self.bounds
        return high - loss * (high - low) if self.measure is Measure.MEAN_SCORE else loss


class OpenAlarm(Struct, array_like=True):
    """A stage is the incident's first worsening, or a setback. Only the latest stage is ever explained again."""

    incident: Incident
    recovery: Recovery
    latest: float
    """The time of the latest score when the stage was noticed, by the agent's clock."""
    scores: int = 0
    """How many came since then."""
    further: Worsening = field(default_factory=Worsening)
    stage_before: float | None = None
    """For a setback, when the stage before it began."""
    settled: bool = False
    """Another release has come or the level has fallen, so later scores say nothing more about this stage."""
    releases: list[str] = []
    earlier: list[str] = []
    """The releases, models and prompts from before the incident."""
    last_bad: float = 0.0
    may_be_mix: bool = True
    hides_fault: bool = False
    """It was taken for a changed mix, but the segments have become worse too."""
    in_episodes: float = 0.0
    """How many of its scores came in a surge, or when work was due."""
    healthy_inside: int = 0
    """How many scores in a row were healthy in the slice that is blamed."""

    @property
    def segment_worsened(self) -> bool:
        """Whether the cause is a segment that used to be better, such as one tenant."""
        cause = self.incident.cause
        return bool(cause and cause.share_before and cause.kind not in (*OF_THE_AGENT, TOOL) and not self.incident.mix)

    def recovered(self, time: float) -> bool:
        """A segment's fault only seems to pass while that segment is quiet, so it has to be heard from."""
        unheard = self.segment_worsened and self.healthy_inside < _HEARD and time - self.last_bad < _LONGEST_QUIET
        return self.recovery.complete and not unheard

    def follow(self, point: Point, seconds: float, false_alarms: float, past: SeriesPast) -> bool:
        """Takes one score, and returns whether the incident has changed."""
        incident, recovery = self.incident, self.recovery
        recovery.update(point.loss, point.weight, seconds)
        self.scores += 1
        if incident.cause and incident.cause.slice in point.slices:
            self.healthy_inside = 0 if point.loss > recovery.still_bad else self.healthy_inside + 1
        if not recovery.pending.count:
            self.last_bad = max(self.last_bad, point.time)
        recovering = recovery.under_way if incident.recovering else recovery.well_under_way
        recovering &= self.healthy_inside > 0 or not self.segment_worsened
        self.settled |= recovering or self._new_release(point)
        if not self.further.bets and recovery.lately.count >= _LATELY:
            self._aim(recovery.lately)
        if self.further.bets and self.further.update(point.loss, point.weight, false_alarms):
            self._set_back(past)
        elif self._explanation_due():
            self.explain(past, {})
        elif recovering == incident.recovering and self.scores % _LATELY:
            return False
        incident.recovering = recovering
        self._describe_now(past)
        return True

    def explain(self, past: SeriesPast, hints: Mapping[str, bool]) -> None:
        """`hints` are the causes of the agent's other incidents, which are preferred where they fit about as well."""
        incident, timeline = self.incident, past.history.timeline()
        if self.stage_before is not None:
            since = [each for each in timeline if each.start >= self.stage_before]
            timeline = since if len(since) > 1 else timeline
        stage = incident.setbacks[-1] if incident.setbacks else incident
        hints = {**hints, stage.cause.slice: incident.mix} if stage.cause else hints
        change = explain(timeline, self.latest, hints, may_be_mix=self.may_be_mix)
        if incident.mix and incident.cause:
            self.hides_fault = segments_worsened(change.before, change.after, incident.cause.kind)
            if self.hides_fault or not (change.mix or incident.setbacks):
                return
        self._aim(change.after.sums)
        past.history.since_onset = round(change.after.sums.count)
        self.releases = [name for name in change.before.slices | change.after.slices if name.startswith(f"{RELEASE}=")]
        told = Setback(
            min(change.after.start, self.latest),
            _level(change.before, past),
            _level(change.after, past),
            _cause(change, past),
        )
        if incident.setbacks:
            incident.setbacks = (*incident.setbacks[:-1], told)
            return
        if not self.scores:
            self.recovery.begin(change.after.sums)
        self.earlier = [name for name in change.before.slices if name.partition("=")[0] in OF_THE_AGENT]
        incident.began_at, incident.cause, incident.mix = min(told.began_at, incident.raised_at), told.cause, change.mix
        incident.before, incident.after, incident.scores = told.before, told.after, past.history.since_onset
        incident.examples = worst(past.candidates, change.after.start, change.slice, past.measure)

    def support(self, history: History, since: float) -> float:
        """How much likelier the scores since a time are at the normal level than at the incident's, as a logarithm."""
        normal, bad = max(1e-6, self.recovery.normal), min(0.99, self.recovery.lately.mean)
        if bad <= normal:
            return 0.0
        for_loss, for_rest = log(normal / bad), log((1 - normal) / (1 - bad))
        recent = (each for each in history.latest if each.time >= since)
        return sum(each.weight * (each.loss * for_loss + (1 - each.loss) * for_rest) for each in recent)

    def _explanation_due(self) -> bool:
        if self.incident.mix and self.scores % 128 == 0:
            return self.scores <= _LAST_MIX_CHECK and not self.recovery.under_way
        doubled = self.scores.bit_count() == 1 and 8 <= self.scores <= _LAST_EXPLANATION
        return doubled and not (self.settled or self.recovery.under_way or self.further.evidence > 0.3)

    def _new_release(self, point: Point) -> bool:
        return any(name.startswith(f"{RELEASE}=") and name not in self.releases for name in point.slices)

    def _aim(self, stage: LossSums) -> None:
        self.further.aim(min(0.999, widened(wilson(stage.mean, stage.size / stage.dispersion, 1.5), 0.3)))

    def _set_back(self, past: SeriesPast) -> None:
        incident, earlier, stage_before = self.incident, self.incident.setbacks, self.stage_before
        self.stage_before = (earlier[-1] if earlier else incident).began_at
        self.latest, self.scores, self.settled = max(each.time for each in past.history.latest), 0, False
        self.further = Worsening()
        incident.setbacks = (*earlier[: _MAX_SETBACKS - 1], Setback(self.latest, 0.0, 0.0, None))
        self.explain(past, {})
        new, last = incident.setbacks[-1].cause, earlier[-1].cause if earlier else None
        if self.hides_fault:
            incident.setbacks = earlier
        elif new and last and new.slice == last.slice:
            # The last setback was underrated at first, and this is the same one.
            incident.setbacks, self.stage_before = earlier, stage_before
            self.explain(past, {})

    def _describe_now(self, past: SeriesPast) -> None:
        incident, pending = self.incident, self.recovery.pending
        count = min(_LATELY, round(pending.count)) if incident.recovering and pending.count else _LATELY
        lately = Stretch.of(past.history.latest[-count:])
        incident.lately = _level(lately, past)
        if cause := incident.cause:
            enough, latest = ceil(8 / cause.share), past.history.latest
            gone = len(latest) >= enough and not any(cause.slice in each.slices for each in latest[-enough:])
            incident.cause = replace(cause, gone=gone)


def _level(stretch: Stretch, past: SeriesPast) -> float:
    return past.level(stretch.whole[3] / stretch.whole[2])


def _cause(change: Change, past: SeriesPast) -> Cause | None:
    if change.slice is None or change.slice not in change.after.slices:
        return None
    kind, _, value = change.slice.partition("=")
    *_, traffic, loss = change.after.slices[change.slice]
    *_, all_traffic, all_loss = change.after.whole
    share = min(1.0, traffic / all_traffic)
    outside = past.level((all_loss - loss) / (all_traffic - traffic)) if share < 1 - 1e-9 else None
    before = change.before.slices.get(change.slice)
    share_before = before[2] / change.before.whole[2] if before else 0.0
    return Cause(kind, value, share, past.level(loss / traffic), outside, share_before)

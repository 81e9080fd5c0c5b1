"""Puts related incidents into one group, which is notified once and ends when its cause has gone."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from harnest_otel.drift.series import WatchedSeries
from harnest_otel.model import Category
from harnest_otel.model.drift import OF_THE_AGENT, Ending, Incident, IncidentGroup, Observation, Severity

_QUIET = 30
"""The invocations that must follow a sign that the cause has gone, before the group's other incidents end too."""
_LAST_LOOK = 100
_GROSS = 0.2


class Sign(Struct, array_like=True):
    """A sign that a group's cause has gone."""

    since: float
    fault_began: float
    """An incident that was raised before this has another cause."""
    invocations: int = 0


class OpenGroup(Struct, array_like=True):
    group: IncidentGroup
    members: list[Incident] = []
    recovery: Sign | None = None
    """One of its gross incidents has recovered."""
    rollback: Sign | None = None
    """The traffic is back on a release, model or prompt from before."""

    @classmethod
    def of(cls, number: int, series: WatchedSeries, incident: Incident, now: float) -> "OpenGroup":
        group = IncidentGroup(
            number=number,
            severity=series.topic.severity,
            lead=incident.number,
            metric=incident.metric,
            category=series.category or Category.QUALITY,
            topic=series.topic,
            began_at=incident.began_at,
            opened_at=now,
            raised_at=now,
        )
        opened = cls(group)
        opened.add(series, incident, now)
        return opened

    @property
    def causes(self) -> dict[str, bool]:
        """The slices that are blamed, and for each whether it has only grown."""
        return {
            cause.slice: each.mix
            for each in self.members
            for cause in (each.cause, *(setback.cause for setback in each.setbacks))
            if cause
        }

    def fits(self, incident: Incident) -> bool:
        """A fault never joins the group of a changed mix, which people have been told to take lightly."""
        if self.group.mix:
            return incident.mix
        faults = [name for name, mix in self.causes.items() if not mix]
        return not incident.cause or not faults or incident.cause.slice in faults

    def preference(self, incident: Incident) -> tuple[bool, bool]:
        """Ranks the groups that an incident fits: one with its cause first, and then one that has paged already."""
        same = incident.cause is not None and self.causes.get(incident.cause.slice) is incident.mix
        return same, self.group.severity is Severity.CRITICAL

    def add(self, series: WatchedSeries, incident: Incident, now: float) -> None:
        """The first incident of the highest severity leads. Severity never falls, since that would notify again."""
        group, incident.group = self.group, self.group.number
        if series.topic.severity is Severity.CRITICAL and group.severity is Severity.WARNING:
            group.severity, group.raised_at = Severity.CRITICAL, now
            group.lead, group.metric, group.topic = incident.number, incident.metric, series.topic
            group.category = series.category or Category.QUALITY
        self.update(incident)

    def update(self, incident: Incident) -> None:
        group, known = self.group, {each.number: each for each in self.members}
        known[incident.number] = replace(incident, examples=())
        # A series that flaps while another stays in alarm must not make the group grow without end.
        latest = {each.metric: each.number for each in known.values()}
        kept = (each for each in known.values() if not each.ending or each.number in (group.lead, latest[each.metric]))
        self.members = members = list(kept)
        group.metrics = tuple(latest)
        group.began_at = members[0].began_at
        named = sorted((each for each in members if each.cause), key=lambda each: (each.mix, each.number != group.lead))
        group.cause = named[0].cause if named else None
        group.mix = bool(named) and named[0].mix and group.severity is Severity.WARNING
        if all(each.ending for each in members):
            group.ended_at = incident.ended_at

    def note_recovery(self, incident: Incident, level: float, normal: float, time: float) -> None:
        if incident.ending is Ending.RECOVERED and level - normal >= _GROSS and not self.recovery:
            self.recovery = Sign(time, incident.began_at)

    def mended(self, observation: Observation, time: float, alarmed: Sequence[WatchedSeries]) -> list[WatchedSeries]:
        """The series whose incidents end because the cause has gone, though their own scores are too few to tell."""
        needed = self._follow_rollback(observation, time, alarmed)
        if self.recovery:
            self.recovery.invocations += 1
            if self.recovery.invocations > _LAST_LOOK:
                self.recovery = None
        sign = self.rollback if self.rollback and self.rollback.invocations >= needed else self.recovery
        if not sign or sign.invocations < _QUIET or sign.invocations % 5:
            return []
        mended, cause = [], self.group.cause
        replaced = cause is not None and cause.kind in OF_THE_AGENT and cause.slice not in observation.slices
        for series in alarmed:
            # The surer the sign and the smaller the harm, the more the scores must speak against an ending.
            minor = series.topic.severity is Severity.WARNING
            least = -3.0 if sign is self.rollback else -2.0 if minor else -0.5 if replaced else 0.5
            alarm = series.alarm
            if alarm and alarm.latest >= sign.fault_began and alarm.support(series.history, sign.since) >= least:
                mended.append(series)
        return mended

    def _follow_rollback(self, observation: Observation, time: float, alarmed: Sequence[WatchedSeries]) -> float:
        """Returns how many invocations in a row must lack the cause, for that to be no chance."""
        cause = self.group.cause
        if not cause or cause.kind not in OF_THE_AGENT or cause.slice in observation.slices:
            self.rollback = None
            return _QUIET
        own = [name for name in observation.slices if name.startswith(f"{cause.kind}=")]
        if any(name in series.alarm.earlier for series in alarmed if series.alarm for name in own):
            began = min(each.began_at for each in self.members if each.cause and each.cause.slice == cause.slice)
            self.rollback = self.rollback or Sign(time, began)
            self.rollback.invocations += 1
        elif own:
            self.rollback = None
        return max(_QUIET, 10 / cause.share)

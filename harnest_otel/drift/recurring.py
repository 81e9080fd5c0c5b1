"""Tells work that comes and goes, such as a nightly job, from the agent's ordinary traffic, and remembers its level."""

from math import log

from msgspec import Struct, field

from harnest_otel.drift.baseline import DAY, HOUR, widened
from harnest_otel.drift.evidence import Worsening
from harnest_otel.drift.sums import LossSums, wilson

LONGEST_EPISODE = 8 * HOUR

_SURGE_PACE = 4
_SURGE_EVIDENCE = 9.0
_LONGEST_SURGE = 4 * HOUR
_SHORTEST_GAP = 1e-3
_KNOWN_PACE = 64
_SURGE_ODDS = 2
"""A surge is other work than usual, so even the first may be this much worse."""
_PERIODS = tuple(days * DAY for days in (0.5, 1, 2, 3, 7, 14, 21))
_REMEMBERED = 36 * DAY
_MAX_EPISODES = 32
_BREAK = 15 * 60
_GROSS = 0.75
_LEAST_WORK = 16
_MARGIN = 40 * 60


class Arrivals(Struct, array_like=True):
    """Finds surges, with a CUSUM that tests the usual gap between invocations against a quarter of it."""

    latest: float = 0.0
    count: int = 0
    usual_gap: float = 0.0
    evidence: float = 0.0
    rising_since: float = 0.0
    surging: bool = False
    surge: tuple[float, float] = (0.0, -1.0)
    """When the latest surge began, and when its last invocation came."""
    surge_count: int = 0

    def add(self, time: float) -> None:
        if time < self.latest:
            return
        gap, self.latest, first = max(_SHORTEST_GAP, time - self.latest), time, not self.latest
        if first:
            return
        if self.count >= _KNOWN_PACE:
            self._test(gap, time)
        if not self.surging:
            # A night without traffic must not make the morning a surge.
            self.count += 1
            counted = gap if self.count == 1 else min(gap, 4 * self.usual_gap)
            self.usual_gap += (counted - self.usual_gap) / min(self.count if self.count > 32 else 4, self.count, 500)

    def _test(self, gap: float, time: float) -> None:
        step = log(_SURGE_PACE) - (_SURGE_PACE - 1) * gap / self.usual_gap
        self.evidence = min(max(0.0, self.evidence + step), _SURGE_EVIDENCE + 3)
        if not self.evidence:
            self.rising_since, self.surging, self.surge_count = time, False, 0
            return
        self.surge_count += 1
        self.surging |= self.evidence >= _SURGE_EVIDENCE
        if self.surging and self.evidence > _SURGE_EVIDENCE / 2:
            self.surge = self.rising_since, time
        if self.surging and time - self.rising_since > _LONGEST_SURGE:
            self.usual_gap = (time - self.rising_since) / self.surge_count
            self.evidence, self.rising_since, self.surging, self.surge_count = 0.0, time, False, 0

    def surge_at(self, time: float) -> float | None:
        """When the surge began that this time lies in."""
        start, end = self.surge
        return start if start <= time and (time <= end or (self.surging and end == self.latest)) else None

    @property
    def undecided(self) -> bool:
        """A surge may be beginning, and a few more invocations will tell."""
        return not self.surging and self.evidence > _SURGE_EVIDENCE / 3


class Episode(Struct, array_like=True):
    """A surge, or a while in which a series was worse than usual and which passed."""

    start: float
    end: float
    surge: bool
    level: float = 0.0
    """It is 0 for a surge that was no worse than other traffic."""
    trust: float = 1.0
    """A level is expected once the like episodes that reached it add up to 1."""


class Recurring(Struct, array_like=True):
    """One series' episodes. In a surge, or when an episode is due, `test` takes the place of the ordinary test."""

    episodes: list[Episode] = []
    test: Worsening = field(default_factory=Worsening)
    current: Episode | None = None
    sums: LossSums = field(default_factory=LossSums)
    known: bool = False
    """Earlier episodes say what to expect of the current one."""
    looked_up: tuple[int, float | None] = (0, None)
    applies: bool = False
    precedents: int = 0
    """How many episodes of the last two weeks came at the same time of day as the current one."""
    is_fault: bool = False
    """The current episode is known work that has raised an alarm for failing."""

    def enter(self, time: float, surge: float | None, reference: float, *, measurement: bool) -> bool:
        """Whether a score of this time belongs to an episode. `reference` is that of the ordinary test."""
        if self.current and time > self.current.end + _BREAK and (surge is None or surge > self.current.end):
            self._close(self.current, reference, measurement)
        if surge is None and not self.episodes:
            return False
        if (key := (int(time // 60), surge)) != self.looked_up:
            self.looked_up, expected = key, self._expected(time, surge, measurement)
            self.applies = expected is not None or surge is not None
            if self.applies:
                self._open(time, surge, expected, reference)
        if self.applies and self.current and self.current.surge:
            self.current.end = max(self.current.end, time)
        return self.applies

    def worse_than(self, reference: float) -> bool:
        return self.sums.count >= 8 and wilson(self.sums.mean, self.sums.size / self.sums.dispersion, -1) > reference

    def note_alarm(self, *, measurement: bool) -> None:
        """Work that has come before and now fails more is a fault. If it only takes longer, it may have grown."""
        if self.precedents >= 2 and not measurement:
            self.is_fault = True
        elif self.known:
            self.distrust(1 / 3)

    def distrust(self, trust: float) -> None:
        if self.current:
            self.current.trust = min(self.current.trust, trust)

    def remember(self, episode: Episode, sums: LossSums, *, measurement: bool) -> None:
        """Work shows as a surge, or as longer requests. Other failures must come twice before they are expected."""
        if not (measurement or episode.level or (episode.surge and sums.mean < _GROSS)):
            episode.trust = min(episode.trust, 1 / 2)
        episode.level = max(episode.level, wilson(sums.mean, sums.size / sums.dispersion, 1.0))
        if episode.trust:
            self._keep(episode)

    def _keep(self, episode: Episode) -> None:
        self.episodes = [*(each for each in self.episodes if each.end > episode.end - _REMEMBERED), episode]
        if len(self.episodes) > _MAX_EPISODES:
            # The oldest of the mildest half goes, so that an hourly job does not push out a weekly one.
            mildest = sorted(self.episodes, key=lambda each: each.level)[: _MAX_EPISODES // 2]
            self.episodes.remove(min(mildest, key=lambda each: each.start))

    def _open(self, time: float, surge: float | None, expected: Episode | None, reference: float) -> None:
        if self.current is None:
            if expected and not expected.surge:
                self.current = expected
            else:
                self.current = Episode(time if surge is None else surge, time, surge=True)
        self.known = expected is not None
        odds = 1 if surge is None else _SURGE_ODDS
        level = odds * reference / (1 + (odds - 1) * reference)
        self.test.aim(min(0.999, max(level, widened(expected.level, 0.25) if expected else 0.0)))

    def _close(self, episode: Episode, reference: float, measurement: bool) -> None:
        if self.is_fault:
            # Its times are kept without its level. Otherwise the work would in time be new again, and be learnt.
            self._keep(Episode(episode.start, episode.end, episode.surge))
        elif self.worse_than(reference):
            self.remember(episode, self.sums, measurement=measurement)
        elif episode.surge and self.sums.count >= _LEAST_WORK:
            self._keep(episode)
        self.current, self.sums, self.looked_up, self.is_fault = None, LossSums(), (0, None), False

    def _expected(self, time: float, surge: float | None, measurement: bool) -> Episode | None:
        """The worst level that like episodes vouch for, with that episode's times moved to today."""
        like, self.precedents = [], 0
        for each in self.episodes:
            length = each.end - each.start
            # Work that is spread out is a surge only now and then, so the clock alone must do for it.
            if each.surge and surge is None and length < _MARGIN:
                continue
            margin = length / 4 + (2 * HOUR if each.surge and surge is not None else _MARGIN)
            period = next((p for p in _PERIODS if each.start - margin <= time - p <= each.end + margin), None)
            days = round((time - each.start) / DAY)
            self.precedents += 0 < days <= 14 and each.start - margin <= time - days * DAY <= each.end + margin
            if not each.level:
                continue
            if period:
                like.append((each.level, each.trust, period, each))
            elif each.surge and surge is not None and time - surge <= 2 * length + _BREAK:
                like.append((each.level, each.trust if measurement else each.trust / 3, 0.0, each))
        trust = 0.0
        for level, more, period, each in sorted(like, key=lambda item: item[0], reverse=True):
            if (trust := trust + more) > 0.99:
                return Episode(each.start + period, each.end + period, each.surge and surge is not None, level)
        return None

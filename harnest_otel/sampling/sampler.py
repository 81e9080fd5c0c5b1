"""Decides which paid criteria see an invocation, and with what probability."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b

from harnest_otel.config import Sampling, matches
from harnest_otel.model import Criterion, Invocation, Result, Scope
from harnest_otel.sampling.bearing import Bearing, bearing_on, takes_every_flag
from harnest_otel.sampling.releases import ReleaseShares
from harnest_otel.sampling.risk import Ranking
from harnest_otel.sampling.upstream import upstream_probability

HOURLY_ALLOWANCE = 100
RATE_PAST_ALLOWANCE = 0.1
SUSPICION_FACTOR = 4
MAX_STREAMS = 2000


@dataclass(slots=True, frozen=True)
class Steering:
    """What the budget and drift ask of one agent's sampling."""

    scale: float = 1.0
    """Multiplies every rate, so that the budget lasts."""
    suspicious: bool = False
    """A screen has drifted, so the judge should see more."""


@dataclass(slots=True, frozen=True)
class SamplingDecision:
    sampled: bool
    probability: float
    """The chance of being sampled, upstream sampling included."""
    held_back: bool = False
    """It would have been sampled, had the budget not lowered the rate."""


@dataclass(slots=True, frozen=True)
class _Risk:
    ranking: Ranking
    level: int
    flagged: bool


@dataclass(slots=True)
class _Stream:
    """An agent's invocations, or its conversations, that fall under one rule or under none."""

    rankings: dict[tuple[Bearing, bool], Ranking] = field(default_factory=dict)
    releases: ReleaseShares = field(default_factory=ReleaseShares)
    hour: int = 0
    seen_this_hour: int = 0

    def observe(self, invocation: Invocation, screens: Sequence[Result], bearing: Bearing, takes_flags: bool) -> _Risk:
        ranking = self.rankings.get((bearing, takes_flags)) or self.rankings.setdefault(
            (bearing, takes_flags), Ranking()
        )
        risk = _Risk(ranking, bearing.risk_level(invocation, screens), takes_flags and bearing.flags(screens))
        ranking.add(risk.level, flagged=risk.flagged)
        return risk

    def take_allowance(self, now: float) -> bool:
        if (hour := int(now // 3600)) != self.hour:
            self.hour, self.seen_this_hour = hour, 0
        self.seen_this_hour += 1
        return self.seen_this_hour <= HOURLY_ALLOWANCE


class Sampler:
    """What it remembers only shapes probabilities, so estimates stay unbiased across restarts and replicas."""

    def __init__(self, *, favour_canaries: bool = True) -> None:
        self._favour_canaries = favour_canaries
        self._streams: dict[int, _Stream] = {}

    def decide(
        self,
        invocation: Invocation,
        criteria: Sequence[Criterion],
        settings: Sampling,
        screens: Sequence[Result],
        steering: Steering,
        now: float,
        agent_id: int | None = None,
        take_allowance: Callable[[Scope], bool] | None = None,
    ) -> list[SamplingDecision]:
        """The decisions share a draw, so a smaller probability's sample lies in a larger's.

        `screens` are named by their metrics. Samplers that share an agent's hourly allowance pass `take_allowance`.
        """
        rule = next((index for index, rule in enumerate(settings.rules) if matches(rule.match, invocation)), None)
        upstream = upstream_probability(invocation.trace_state)
        # Names that share an id, as those that differ only in a UUID do, share one allowance.
        agent = agent_id or (invocation.service, invocation.environment, invocation.agent)
        decisions: dict[int, SamplingDecision] = {}
        for scope in {criterion.info.scope for criterion in criteria}:
            rates = {
                index: criterion.sample_rate if rule is None else settings.rules[rule].rate
                for index, criterion in enumerate(criteria)
                if criterion.info.scope is scope
            }
            stream = self._stream(agent, scope, rule)
            draw = _draw(invocation, scope, settings.salt)
            usual = settings.rate or 0.0
            if settings.rate is None and None in rates.values():
                allowed = take_allowance(scope) if take_allowance else stream.take_allowance(now)
                usual = 1.0 if allowed else RATE_PAST_ALLOWANCE
            risks: dict[tuple[Bearing, bool], _Risk] = {}
            release, least = invocation.service_version or "", 1.0
            for index, own_rate in rates.items():
                criterion, rate = criteria[index], usual if own_rate is None else own_rate
                risk = None
                # The screens of a conversation's last turn say little about the whole of it.
                if scope is Scope.INVOCATION and (settings.by_risk or criterion.critical):
                    key = bearing_on(criterion), takes_every_flag(criterion, settings.by_risk)
                    risk = risks.get(key) or risks.setdefault(key, stream.observe(invocation, screens, *key))
                wanted = min(1.0, rate * SUSPICION_FACTOR) if steering.suspicious else rate
                affordable = wanted * steering.scale
                if self._favour_canaries and rule is None and rate > 0:
                    affordable = stream.releases.rate(release, affordable)
                    wanted = stream.releases.rate(release, wanted) if steering.scale < 1 else affordable
                    least = min(least, affordable)
                chance = _by_risk(affordable, risk, settings)
                held_back = steering.scale < 1 and chance <= draw < _by_risk(wanted, risk, settings)
                decisions[index] = SamplingDecision(draw < chance, chance * upstream, held_back)
            stream.releases.add(release, least)
        return [decisions[index] for index in range(len(criteria))]

    def _stream(self, agent: object, scope: Scope, rule: int | None) -> _Stream:
        key = hash((agent, scope, rule))
        stream = self._streams[key] = self._streams.pop(key) if key in self._streams else _Stream()
        if len(self._streams) > MAX_STREAMS:
            del self._streams[next(iter(self._streams))]
        return stream


def _by_risk(rate: float, risk: _Risk | None, settings: Sampling) -> float:
    if risk and risk.flagged and rate > 0:
        return 1.0
    return risk.ranking.probability(risk.level, rate, settings.uniform_share) if risk and settings.by_risk else rate


def _draw(invocation: Invocation, scope: Scope, salt: str) -> float:
    """Uniform in [0, 1). It is salted because samplers upstream use the trace id's own bits."""
    if scope is Scope.CONVERSATION and invocation.conversation_id:
        subject = f"{salt}\0{invocation.service}\0{invocation.conversation_id}"
    else:
        subject = f"{salt}\0{invocation.trace_id}\0{invocation.span_id}"
    return int.from_bytes(blake2b(subject.encode(), digest_size=6).digest()) / 2**48

"""What drift detection is given and what it reports. Times are Unix seconds. Nothing here holds trace text."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

ERROR_RATE = "error_rate"
DURATION = "duration"
COST = "cost"


class Reading(NamedTuple):
    """One criterion's score of one invocation."""

    metric: str
    version: str
    score: float
    low: float
    high: float
    """The ends of the metric's range."""
    failed: bool | None
    """None where there is no threshold."""
    weight: float
    """One over the chance that it was scored."""
    screen: bool = False
    whole_conversation: bool = False


class Operation(NamedTuple):
    """How an invocation ran. What is not known is None."""

    failed: bool | None
    duration: float | None
    cost: float | None
    weight: float


@dataclass(slots=True)
class Observation:
    trace_id: str
    span_id: str
    time: float
    conversation: int | None
    """A hash of the conversation's id."""
    slices: tuple[str, ...]
    """Each is a `SliceKind`, an equals sign and a value."""
    readings: tuple[Reading, ...] = ()
    operation: Operation | None = None
    """Only in an invocation's first observation. Judged readings follow in others."""


class SliceKind(StrEnum):
    """In the order in which they are blamed when they explain a change equally well."""

    SERVICE_VERSION = "service_version"
    MODEL = "model"
    PROMPT = "prompt"
    TOOL = "tool"


class Measure(StrEnum):
    """What a series' levels, such as `Incident.before`, are."""

    FAILURE_RATE = "failure_rate"
    MEAN_SCORE = "mean_score"
    SHARE_ABOVE = "share_above"
    """The share of invocations above the baseline's 95th percentile."""


class Ending(StrEnum):
    RECOVERED = "recovered"
    ACCEPTED = "accepted"
    SUPERSEDED = "superseded"
    """The criterion has a new version, or has left the config."""
    SILENT = "silent"
    """No scores came for a week."""


@dataclass(slots=True, frozen=True)
class Cause:
    """The slice of traffic that best explains a change, with the levels since it began."""

    kind: SliceKind
    value: str
    share: float
    """Its share of the traffic."""
    inside: float
    outside: float | None
    """None when all traffic is in the slice."""


@dataclass(slots=True, frozen=True)
class Example:
    """One of the worst invocations. The reason is in its stored result."""

    trace_id: str
    span_id: str
    time: float
    value: float
    """The score, or seconds, or dollars; 1 for an error."""


@dataclass(slots=True, kw_only=True)
class Incident:
    """One alarm of one agent's series. Its explanation sharpens as more scores come."""

    metric: str
    version: str
    number: int
    """Counts the agent's incidents."""
    measure: Measure
    began_at: float
    raised_at: float
    before: float
    after: float
    scores: int
    """How many were seen since it began, when it was last explained."""
    limit: float | None = None
    """For `SHARE_ABOVE`, the percentile, in seconds or dollars."""
    cause: Cause | None = None
    """None when no slice explains it."""
    examples: tuple[Example, ...] = ()
    ended_at: float | None = None
    ending: Ending | None = None


@dataclass(slots=True, frozen=True, kw_only=True)
class DriftStatus:
    """Where one agent's series stands."""

    metric: str
    version: str
    measure: Measure
    alarm: bool
    evidence: float
    """From 0 to 1, where the alarm is raised."""
    warming_up: bool
    """Until it ends, only gross changes are caught."""
    warm_up_seconds: float | None
    """The time left at the pace so far: 0 when warm, None while there is no pace yet."""
    baseline: float | None
    scores: int

"""What drift detection is given and what it reports. Times are Unix seconds. Nothing here holds trace text."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from harnest_otel.model.criterion import Category

ERROR_RATE = "error_rate"
DURATION = "duration"
COST = "cost"
JUDGE_FILTERED = "judge_filtered"
"""The series of invocations that a judge's provider refused to read or answer."""

RELEASE = "service_version"
"""The kind of slice for the dimension `release`. Stored incidents and the API have it under this name."""
OF_THE_AGENT = (RELEASE, "model", "prompt")
"""The kinds of slice that say which agent answered, in the order in which they are blamed."""
TOOL = "tool"


class Reading(Struct, array_like=True, frozen=True, gc=False):
    """One criterion's score of one invocation."""

    metric: str
    version: str
    score: float
    low: float | None
    high: float | None
    """The ends of the metric's range, or None for a plain measurement."""
    failed: bool | None
    """None where there is no threshold."""
    weight: float
    """One over the chance that it was scored."""
    screen: bool = False
    whole_conversation: bool = False
    category: Category | None = None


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
    """Each is a dimension or `tool`, an equals sign and a value."""
    readings: tuple[Reading, ...] = ()
    operation: Operation | None = None
    """Only in an invocation's first observation. Judged readings follow in others."""
    user: int | None = None
    """A hash of the user's id."""


class Severity(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"


class Topic(StrEnum):
    """What a notification is about. Each has its own alert, and the first four are critical."""

    SAFETY = "safety"
    HALLUCINATION = "hallucination"
    QUALITY = "quality"
    ERROR_RATE = "error_rate"
    OPERATIONAL = "operational"
    SCREEN = "screen"
    MIX = "mix"

    @property
    def severity(self) -> Severity:
        """A screen is a hint, and a slower or dearer agent still works, so neither wakes anybody."""
        return Severity.WARNING if self in (Topic.OPERATIONAL, Topic.SCREEN, Topic.MIX) else Severity.CRITICAL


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
    """The criterion has a new version, or has left the config, or a fault has come on top of a changed mix."""
    SILENT = "silent"
    """No scores came for a week."""


@dataclass(slots=True, frozen=True)
class Cause:
    """The slice of traffic that best explains a change, with the levels since it began."""

    kind: str
    value: str
    share: float
    """Its share of the traffic."""
    inside: float
    outside: float | None
    """None when all traffic is in the slice."""
    share_before: float | None = None
    gone: bool = False
    """The latest traffic is no longer in the slice."""

    @property
    def slice(self) -> str:
        return f"{self.kind}={self.value}"

    @property
    def dimension(self) -> str:
        return "release" if self.kind == RELEASE else self.kind


@dataclass(slots=True, frozen=True)
class Setback:
    """A further worsening while an incident is open, such as a second bad release."""

    began_at: float
    before: float
    after: float
    cause: Cause | None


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
    mix: bool = False
    """Each segment is as good as before, and the cause's share of the traffic has grown."""
    setbacks: tuple[Setback, ...] = ()
    lately: float | None = None
    """The level of the latest scores."""
    recovering: bool = False
    group: int = 0
    """The number of its group."""


@dataclass(slots=True, kw_only=True)
class IncidentGroup:
    """One agent's incidents that overlap in time and have no differing causes. It is notified once."""

    number: int
    """Counts the agent's groups."""
    severity: Severity
    lead: int
    """The number of the first incident of that severity. The metric, the category and the topic are that incident's."""
    metric: str
    category: Category
    topic: Topic
    metrics: tuple[str, ...] = ()
    cause: Cause | None = None
    mix: bool = False
    began_at: float
    opened_at: float
    raised_at: float
    """When it reached its severity, which is later than `opened_at` if a warning became critical."""
    ended_at: float | None = None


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

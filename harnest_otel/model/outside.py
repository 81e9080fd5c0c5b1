"""A score that was given elsewhere: a user's thumb, a guardrail's verdict or another evaluator's result."""

from dataclasses import dataclass, field
from enum import StrEnum

MAX_COMMENT_LENGTH = 10_000


@dataclass(slots=True, frozen=True, kw_only=True)
class OutsideScore:
    """It names its invocation by a trace and perhaps any of its spans, or else by a model's response."""

    name: str
    value: float
    trace_id: str = ""
    span_id: str = ""
    response_id: str = ""
    id: str = ""
    """The sender's own. It tells several scores of one name on one invocation apart."""
    comment: str | None = None
    at: float = 0.0
    """When it was given, by the sender's clock, or 0 if that is unknown."""


@dataclass(slots=True)
class InvocationSpans:
    """The ids by which a score can name one invocation of a trace."""

    started_at: float
    own: set[str]
    nearby: set[str] = field(default_factory=set)
    """The trace's spans that are in no invocation, such as that of the HTTP request."""


class ScoreFate(StrEnum):
    """What became of an outside score. The list is closed because it is a Prometheus label."""

    RECORDED = "recorded"
    REPLACED = "replaced"
    EXPIRED = "expired"
    UNKNOWN_NAME = "unknown_name"
    UNREADABLE = "unreadable"

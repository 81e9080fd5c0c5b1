"""What people are told of. It holds names and figures, and no text of a conversation."""

from dataclasses import dataclass, field
from typing import Literal

from harnest_otel.model.drift import Severity


@dataclass(slots=True, kw_only=True)
class Notification:
    """One cause for concern. It is announced when it first holds, and again when it no longer does."""

    key: str
    """It stays the same for as long as the cause lasts."""
    kind: Literal["drift", "critical", "blind"]
    severity: Severity
    title: str
    detail: str
    since: float
    path: str
    """Where the console shows it."""
    service: str | None = None
    environment: str | None = None
    agent: str | None = None
    owner: str = ""
    metrics: tuple[str, ...] = ()
    cause: dict[str, str] | None = None
    """The `dimension` and `value` that explain it."""
    subjects: set[str] = field(default_factory=set)
    """When it gains one, such as a higher severity or a further agent, it has escalated."""


NotificationEvent = Literal["opened", "escalated", "ended"]

"""Spans and log records, free of their wire format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

Attributes = Mapping[str, Any]

OWN_RESOURCE_KEY = "harnest.otel.generated"
"""Marks the resource of what we send, so that it is dropped if it comes back."""

CONVERSATION_KEYS = ("gen_ai.conversation.id", "session.id", "conversation.id", "langfuse.session.id")
USER_KEYS = ("user.id", "enduser.id", "kagent.user_id", "langfuse.user.id")
INHERITED_KEYS = frozenset((*CONVERSATION_KEYS, *USER_KEYS))
"""These count on any span, also on an ordinary one above the invocation, such as its request's."""

UNMASKED_SECONDS = 600.0
"""How long the store keeps an invocation's text as it came, from when the invocation closes."""

MAX_TRACE_SPANS = 20_000
MAX_TRACE_BYTES = 128 * 2**20
MAX_NESTING = 64
"""Levels of arrays and objects in one value."""


class Signal(StrEnum):
    TRACES = "traces"
    LOGS = "logs"


@dataclass(slots=True)
class SpanEvent:
    name: str
    time_ns: int
    attributes: Attributes


@dataclass(slots=True)
class Span:
    """One finished span. Ids are lower-case hex. JSON inside an attribute is still a string."""

    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    resource: Attributes
    scope: str = ""
    error: bool = False
    status_message: str = ""
    events: Sequence[SpanEvent] = ()
    remote_parent: bool = False
    trace_state: str = ""
    dropped: int = 0
    """Attributes and events that the sender's limits discarded."""


@dataclass(slots=True)
class LogRecord:
    trace_id: str
    span_id: str
    event_name: str
    time_ns: int
    attributes: Attributes
    body: Any
    resource: Attributes
    scope: str = ""


@dataclass(slots=True)
class Fragment:
    """What one request held of one trace, as a serialised OTLP export request."""

    trace_id: str
    signal: Signal
    payload: bytes
    items: int
    """Spans or log records in the payload."""
    genai: bool
    """False when it holds only ordinary spans, which matter as ancestors and never start work."""

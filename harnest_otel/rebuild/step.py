"""The contract between dialects and the rest of the rebuild."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, ClassVar, Protocol

from harnest_otel.model import Attributes, Lack, LogRecord, ModelCall, Span, ToolCall, ToolDefinition
from harnest_otel.model.telemetry import CONVERSATION_KEYS, USER_KEYS
from harnest_otel.rebuild.messages import Message
from harnest_otel.rebuild.values import HIDDEN, as_name, as_text, first, parse, salvage, scrub

_FINISH_KEYS = ("gen_ai.response.finish_reasons", "llm.finish_reason", "gen_ai.response.finish_reason")
# LangGraph hands off and pauses by raising these, and instrumentations record them as errors.
_CONTROL_FLOW = ("ParentCommand", "GraphInterrupt", "NodeInterrupt", "GraphBubbleUp")
_CONTROL_FLOW_MESSAGES = (*_CONTROL_FLOW, "Command(", "(Interrupt(")
_MAX_ERROR_LENGTH = 1000


class Role(Enum):
    AGENT = "agent"
    CHAIN = "chain"
    """Holds other steps without being an agent itself: a workflow, a graph's node."""
    MODEL = "model"
    TOOL = "tool"
    RETRIEVAL = "retrieval"
    OTHER = "other"
    """Understood, and of no consequence."""


# Python looks an enum's member up several times more slowly than a name.
AGENT, CHAIN, MODEL, TOOL, RETRIEVAL, OTHER = Role


class Step:
    """What one span means. A dialect overrides the methods for which it records something.

    Methods are called only when their answer is needed, so they should do the parsing, and the constructor none.
    """

    instrumentation: ClassVar[str] = "unknown"
    cures: ClassVar[Mapping[Lack, str]] = {}
    """The setting that makes this instrumentation record what is lacking."""
    json_keys: ClassVar[tuple[str, ...]] = ()
    """Attributes of a model span that always hold JSON. A broken one reveals the sender's length limit."""

    cut = False
    """Set when JSON that was asked for turned out to be cut short."""
    detached = False
    """True when the span is never the current one, so that another record of its call starts a trace of its own."""
    stage: str | None = None
    """The part of its agent that made a model call, where each part has its own instructions."""
    takes_arguments = False
    """True when its input is a function's arguments, among which the user's words must be found."""
    may_accumulate = False
    """True when a model span's usage may include that of the earlier calls in its loop."""
    may_drop_call_ids = False
    """True when a reply may lack the ids of its requests for tools, which the next prompt has."""
    may_omit_tools = False
    """True when its prompt may leave out requests for tools and their results altogether."""
    resumes = False
    """True when an agent's span carries on the turn of the one before it."""
    may_be_idle = False
    """True when an agent's span is opened ahead of a turn, which may never come."""
    call_key: str | None = None
    """What the spans of one model call share, where they do not lie inside one another."""

    def __init__(
        self,
        span: Span,
        role: Role,
        logs: Sequence[LogRecord] = (),
        agent: str | None = None,
        starts_turn: bool | None = None,
    ) -> None:
        """`starts_turn` says whether the span covers a whole user request: None when the span alone cannot tell."""
        self.span = span
        self.attributes = span.attributes
        self.role = role
        self.logs = logs
        self.agent = agent
        self.starts_turn = starts_turn

    def prompt(self) -> list[Message]:
        """What a model, an agent or a chain was given."""
        return []

    def added_messages(self, earlier: "Step") -> list[Message] | None:
        """What its prompt adds to the whole prompt of an earlier model call, where that is quicker to read."""
        return None

    def most_new_results(self, earlier: "Step") -> int | None:
        """An upper bound on the tool results of this turn that its prompt adds, where that is quicker to tell."""
        return None

    def reply(self) -> Message | None:
        """What a model, an agent or a chain answered."""
        return None

    def instructions(self) -> str | None:
        """The system prompt, where it is not one of the prompt's messages."""
        return None

    def definitions(self) -> list[ToolDefinition]:
        return []

    def model_call(self) -> ModelCall:
        """The model and the usage. An agent's are used only when it has no model spans."""
        return ModelCall()

    def total_usage(self) -> ModelCall | None:
        """The usage of this run alone, where an agent's span sums it up. Its model calls must reach that."""
        return None

    def response_model(self) -> str | None:
        return as_name(self.attributes.get("gen_ai.response.model"))

    def asks_for_tools(self) -> bool:
        """Whether the model stopped to have tools run, as far as can be told without its reply."""
        return "tool" in self.finish_reason()

    def finish_reason(self) -> str:
        return str(first(self.attributes, _FINISH_KEYS) or "").lower()

    def tool_call(self) -> ToolCall:
        return ToolCall(name=as_name(self.span.name) or "unknown")

    def documents(self) -> list[str]:
        return []

    def conversation_id(self) -> str | None:
        value = first(self.attributes, CONVERSATION_KEYS)
        return None if value is None else as_name(value)

    def user_id(self) -> str | None:
        attributes = self.attributes
        return None if attributes.keys().isdisjoint(USER_KEYS) else as_name(first(attributes, USER_KEYS))

    def labels(self) -> Attributes:
        """The attributes that rules may match."""
        return self.attributes

    def cure(self, lacks: Lack) -> str | None:
        return self.cures.get(lacks)

    def error(self) -> str | None:
        return self.describe_error() if self.span.error or "error.type" in self.attributes else None

    def has_paused(self) -> bool:
        """Whether it raised only to hand off, or to wait for a person."""
        is_marked = self.span.error or any(event.name == "exception" for event in self.span.events)
        return is_marked and self.describe_error() is None

    def describe_error(self) -> str | None:
        raised = next((event.attributes for event in reversed(self.span.events) if event.name == "exception"), {})
        kind = as_name(raised.get("exception.type")) or as_name(self.attributes.get("error.type")) or "error"
        message = as_text(raised.get("exception.message")) or as_text(self.span.status_message) or kind
        if kind.endswith(_CONTROL_FLOW) or message.startswith(_CONTROL_FLOW_MESSAGES):
            return None
        return message.partition("Traceback (most recent call last)")[0][:_MAX_ERROR_LENGTH] or kind

    def json(self, value: Any) -> Any:
        """Reads a value that the instrumentation always writes as JSON, or as structured data."""
        if type(value) is not str:
            return None if value is None else scrub(value)
        try:
            return parse(value)
        except ValueError:
            if value in HIDDEN:
                return None
            if not value.startswith(('{"', "[{", '["', "[[", '"')):
                return value
            self.cut = True
            return salvage(value)

    def json_or_text(self, value: Any) -> Any:
        """Reads a value that is a JSON object or array if it can be, and otherwise plain text."""
        return self.json(value) if type(value) is not str or value.startswith(("{", "[")) else value


class Dialect(Protocol):
    """One way of writing GenAI spans. A module can be one. Plugins register under `harnest_otel.dialects`."""

    @property
    def markers(self) -> tuple[bytes, ...]:
        """Each of its spans and log records has one of these in a key, a value or its scope's name."""

    def read(self, span: Span, logs: Sequence[LogRecord]) -> Step | None:
        """The span's meaning, or None if it is not in this dialect. `logs` are those emitted inside the span."""

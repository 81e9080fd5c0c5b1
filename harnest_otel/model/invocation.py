"""One user request and all that was done to answer it. `None` always means "not recorded"."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

import msgspec

from harnest_otel.model.dimensions import MODEL, PROMPT, RELEASE
from harnest_otel.model.names import tidy
from harnest_otel.model.outside import OutsideScore

_ERROR_TEXT = re.compile(
    r"\s{0,8}(?:\w{0,40}(?:error|exception)(?::| executing| calling)|an error occurred|traceback \(most recent"
    r"|failed to (?:invoke|execute|call|run) (?:the )?tool)",
    re.IGNORECASE,
)


@dataclass(slots=True, kw_only=True)
class ToolCall:
    name: str
    args: Any = None
    result: Any = None
    error: str | None = None
    call_id: str | None = None
    agent: str | None = None
    span_id: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    asked_ns: int | None = field(default=None, compare=False)
    """For a call with no span of its own, the start of the model call that asked for it."""

    @property
    def failed(self) -> bool:
        """Whether it raised or returned an error. Most frameworks hand one to the model as an ordinary result."""
        return self.error is not None or _is_error(self.result)


@dataclass(slots=True, kw_only=True)
class ModelCall:
    """Input tokens include cached ones, and output tokens include reasoning."""

    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    unexplained_tokens: int = 0
    """By how much the recorded total exceeds input and output, when no known way of counting explains it."""
    cost_usd: float | None = None
    text: str | None = None
    """What the model said aloud in this call: no reasoning, no tool calls."""
    error: str | None = None
    response_id: str | None = None
    agent: str | None = None
    span_id: str | None = None
    duplicate_span_ids: tuple[str, ...] = ()
    """Other spans that recorded the same call."""
    start_ns: int = 0
    end_ns: int = 0

    @property
    def unpriced(self) -> bool:
        """A failed call that reports no usage is not billed; any other call without a cost is unpriced."""
        return self.cost_usd is None and not (self.error and not self.input_tokens and not self.output_tokens)


@dataclass(slots=True, kw_only=True)
class ToolDefinition:
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    """JSON Schema."""
    read_only: bool | None = None
    """MCP's `readOnlyHint`."""


@dataclass(slots=True, kw_only=True)
class AgentDetails:
    name: str
    instructions: str | None = None
    tools: list[ToolDefinition] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class EarlierTurn:
    """A turn as a later prompt replays it. A call's name is empty if only its result was recorded."""

    user_text: str | None = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    responses: list[str] = field(default_factory=list)
    """What the agent said, its answer last."""

    def lines(self) -> Iterator[str]:
        if self.user_text:
            yield f"user: {self.user_text}"
        for call in self.tool_calls:
            asked = f"{call.name}({_text(call.args or '')}) -> " if call.name else ""
            outcome = call.result if call.result is not None else call.error or "(not recorded)"
            yield f"tool: {asked}{'failed: ' if call.error else ''}{_text(outcome)}"
        yield from (f"assistant: {text}" for text in self.responses)


class Lack(StrEnum):
    CONTENT = "content"
    TOKENS = "tokens"
    CONVERSATION_ID = "conversation_id"
    TOOL_RESULTS = "tool_results"
    MARKED_THOUGHTS = "marked_thoughts"
    MATCHING_TOKEN_TOTAL = "matching_token_total"
    RECORD_OF_A_MODEL_CALL = "record_of_a_model_call"
    RECORD_OF_A_TOOL_CALL = "record_of_a_tool_call"
    SINGLE_QUESTION = "single_question"
    READABLE_TEXT = "readable_text"

    @property
    def is_doubt(self) -> bool:
        """Whether it means that what was recorded contradicts itself, rather than that something was left out."""
        return self not in (Lack.CONTENT, Lack.TOKENS, Lack.CONVERSATION_ID, Lack.TOOL_RESULTS, Lack.MARKED_THOUGHTS)


@dataclass(slots=True, frozen=True)
class Gap:
    """Something the instrumentation did not record, and the setting that makes it do so."""

    lacks: Lack
    cure: str


@dataclass(slots=True, kw_only=True)
class Invocation:
    """One user request and all that was done to answer it, sub-agents included."""

    trace_id: str
    span_id: str
    service: str
    agent: str
    start_ns: int
    end_ns: int
    environment: str | None = None
    service_version: str | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    failed: bool = False
    error: str | None = None
    complete: bool = True
    """False when spans that it must have had never arrived, or when what they say does not fit together."""
    truncated: bool = False
    """True when the sender's attribute limits cut text that a judge would need."""
    user_text: str | None = None
    final_response: str | None = None
    intermediate_responses: list[str] = field(default_factory=list)
    earlier_turns: list[EarlierTurn] = field(default_factory=list)
    """The latest earlier turns that the model was shown, oldest first. Old values are shortened."""
    earlier_turns_cut: bool = False
    """True when the model was shown turns or steps that `earlier_turns` has no room for."""
    rewritten_prompts: list[str] = field(default_factory=list)
    """The user's message as a template handed it to the model, where that differs. It may hold retrieved text."""
    tool_calls: list[ToolCall] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    agents: list[AgentDetails] = field(default_factory=list)
    """The agent that took the request, then its sub-agents."""
    instructions_hash: str | None = None
    context: list[str] = field(default_factory=list)
    """Retrieved documents."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """Short attributes of its resource and outer spans, and every `harnest.*` one."""
    configured_dimensions: dict[str, str] = field(default_factory=dict)
    """The values of the config's `dimensions` that it has."""
    instrumentation: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    trace_state: str = ""
    outside_scores: tuple[OutsideScore, ...] = ()
    """Those that came in its files, oldest first. Live ones wait in the store's inbox instead."""

    @property
    def duration_seconds(self) -> float:
        return max(0, self.end_ns - self.start_ns) / 1e9

    @property
    def status(self) -> Literal["ok", "failed", "incomplete"]:
        return "failed" if self.failed else "ok" if self.complete else "incomplete"

    @property
    def earlier_user_texts(self) -> list[str]:
        return [turn.user_text for turn in self.earlier_turns if turn.user_text]

    @property
    def all_tool_calls(self) -> list[ToolCall]:
        """The calls of the earlier turns, then this turn's."""
        return [call for turn in self.earlier_turns for call in turn.tool_calls] + self.tool_calls

    @property
    def history(self) -> list[str]:
        """What the model was shown before this turn's steps, as lines for a reader."""
        lines = [line for turn in self.earlier_turns for line in turn.lines()]
        return lines + [f"prompt: {text}" for text in self.rewritten_prompts]

    @property
    def conversation(self) -> tuple[str, str] | None:
        """What the turns of one conversation share."""
        return (self.service, self.conversation_id) if self.conversation_id else None

    @property
    def turn_order(self) -> tuple[float, str, str]:
        """Turns sort by it. The ids break a tie, so that the order in which spans came never does."""
        return self.start_ns / 1e9, self.trace_id, self.span_id

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys([call.model for call in self.model_calls if call.model]))

    @property
    def answering_model(self) -> str | None:
        """The model that wrote the answer. Where no text shows which, it is the last that the agent itself called."""
        own = last = None
        for call in reversed(self.model_calls):
            if call.model:
                if call.text and call.text == self.final_response:
                    return call.model
                own = own or (call.model if call.agent == self.agent else None)
                last = last or call.model
        return own or last

    @property
    def dimensions(self) -> dict[str, str]:
        """The built-in dimensions that it has, then the configured ones."""
        built_in = {RELEASE: self.service_version, MODEL: self.answering_model, PROMPT: self.instructions_hash}
        return {name: tidy(value) for name, value in built_in.items() if value} | self.configured_dimensions

    @property
    def input_tokens(self) -> int | None:
        return _total([call.input_tokens for call in self.model_calls])

    @property
    def output_tokens(self) -> int | None:
        return _total([call.output_tokens for call in self.model_calls])

    @property
    def cached_input_tokens(self) -> int | None:
        return _total([call.cached_input_tokens for call in self.model_calls])

    @property
    def cost_usd(self) -> float | None:
        """None when any call is unpriced: a partial sum would pass for the whole."""
        costs = [call.cost_usd for call in self.model_calls if call.cost_usd is not None]
        if not costs or (len(costs) < len(self.model_calls) and any(call.unpriced for call in self.model_calls)):
            return None
        return sum(costs)

    @property
    def doubts(self) -> list[str]:
        """What was not understood: the explanation of each check against itself that it failed."""
        return [gap.cure for gap in self.gaps if gap.lacks.is_doubt]

    @property
    def why_incomplete(self) -> str:
        return " ".join(self.doubts) or "Some of its spans never arrived."

    def cure(self, lacks: Lack) -> str | None:
        return next((gap.cure for gap in self.gaps if gap.lacks is lacks), None)


def _is_error(result: object) -> bool:
    if isinstance(result, str):
        return _ERROR_TEXT.match(result) is not None
    if not isinstance(result, Mapping):
        return False
    error = result.get("error")
    return (
        (bool(error) and (error is True or isinstance(error, str | Mapping)))
        or result.get("isError") is True
        or result.get("is_error") is True
        or result.get("success") is False
        or result.get("ok") is False
        or result.get("status") in ("error", "ERROR")
        or (len(result) == 1 and isinstance(result.get("result"), str) and _is_error(result["result"]))
    )


def _text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None

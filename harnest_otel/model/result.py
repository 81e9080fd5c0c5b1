"""What a metric returns, and the one outcome that each criterion gives each invocation."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    MEASURED = "measured"
    SKIPPED = "skipped"
    ERROR = "error"


class Reason(StrEnum):
    """Why there is no score. The list is closed because it is a Prometheus label."""

    NOT_SAMPLED = "not_sampled"
    NO_CONTENT = "no_content"
    NO_RESPONSE = "no_response"
    NO_GOLDEN = "no_golden"
    NO_CONTEXT = "no_context"
    NO_TOOL_CALLS = "no_tool_calls"
    NO_TOOL_SCHEMA = "no_tool_schema"
    NO_USAGE = "no_usage"
    NO_CONVERSATION = "no_conversation"
    NO_SCENARIO = "no_scenario"
    NOT_APPLICABLE = "not_applicable"
    INCOMPLETE = "incomplete"
    TRUNCATED = "truncated"
    NOT_LAST_TURN = "not_last_turn"
    BUDGET = "budget"
    EXPIRED = "expired"
    TOO_LONG = "too_long"
    CRITERION_CHANGED = "criterion_changed"

    JUDGE_UNAVAILABLE = "judge_unavailable"
    JUDGE_REJECTED = "judge_rejected"
    JUDGE_FILTERED = "judge_filtered"
    JUDGE_UNPARSEABLE = "judge_unparseable"
    TIMEOUT = "timeout"
    METRIC_ERROR = "metric_error"


class Origin(StrEnum):
    """How a result came to be. Only a live one was sampled with a known probability, so only that enters the rates."""

    LIVE = "live"
    BACKFILL = "backfill"
    EXTERNAL = "external"
    FEEDBACK = "feedback"
    """The invocation was judged because it had been rated down."""


@dataclass(slots=True, frozen=True, kw_only=True)
class Verdict:
    """One piece of evidence behind a score."""

    kind: Literal["sentence", "rubric", "finding"]
    subject: str
    """The sentence of the answer, the rubric's text, or the thing found."""
    passed: bool | None
    label: str | None = None
    """The judge's own word, the rubric's id, or the kind of finding."""
    rationale: str | None = None
    step: int | None = None
    """The number, from 1, of the invocation's tool call that it is about."""
    tool: str | None = None
    """That call's name."""
    quote: str | None = None
    """Words of the trace that show it."""


@dataclass(slots=True, frozen=True)
class Score:
    """A value inside the metric's range."""

    value: float
    explanation: str | None = None
    verdicts: tuple[Verdict, ...] = ()


@dataclass(slots=True, frozen=True)
class Skip:
    """The invocation lacks what the metric needs."""

    reason: Reason
    explanation: str | None = None


@dataclass(slots=True, frozen=True)
class Failure:
    """The metric or its judge went wrong. It says nothing about the agent."""

    reason: Reason
    explanation: str | None = None
    outage: bool = False
    """The judge said that it takes no call at all until a person acts: its model is gone, or its quota is spent."""


Evaluation = Score | Skip | Failure


@dataclass(slots=True, kw_only=True)
class Result:
    metric: str
    """The criterion's name."""
    outcome: Outcome
    score: float | None = None
    threshold: float | None = None
    reason: Reason | None = None
    explanation: str | None = None
    verdicts: tuple[Verdict, ...] = ()
    version: str = ""
    probability: float = 1.0
    """The chance that this invocation was scored, upstream sampling included."""
    origin: Origin = Origin.LIVE
    backfill_probability: float | None = None
    """For a live score, the greater chance with which a backfill would since have scored the invocation."""

    @property
    def weight(self) -> float | None:
        """How many invocations it stands for in an estimate of all traffic. Only a live result has a part in one."""
        return 1 / self.probability if self.origin is Origin.LIVE else None

    @property
    def baseline_probability(self) -> float:
        """The chance with which it is in a baseline's sample. It is 0 if nothing but a bad rating chose it."""
        return self.backfill_probability or (0.0 if self.origin is Origin.FEEDBACK else self.probability)

"""Metrics and criteria as plain data, so that a process can plan work without importing an evaluator."""

from dataclasses import dataclass
from enum import StrEnum

from harnest_otel.model.result import Evaluation, Outcome, Result, Score, Skip

AGGREGATE = "aggregate"
RESERVED_NAMES = (AGGREGATE, "error_rate", "duration", "cost")


class Need(StrEnum):
    USER_TEXT = "user_text"
    RESPONSE = "response"
    RESPONSE_OR_CALLS = "response_or_calls"
    """The agent answered or called a tool. A turn that never answers may still have done harm."""
    EVIDENCE = "evidence"
    """Whatever tools returned was recorded, and nothing was cut. No tool need have run."""
    CONTEXT = "context"
    """At least one retrieved document or tool result."""
    TOOL_CALLS = "tool_calls"
    """At least one tool ran."""
    TOOL_ARGUMENTS = "tool_arguments"
    """The arguments of every tool that ran were recorded."""
    GOLDEN_RESPONSE = "golden_response"
    GOLDEN_TOOL_CALLS = "golden_tool_calls"
    SCENARIO = "scenario"
    TOKENS = "tokens"
    COST = "cost"


class Backend(StrEnum):
    SCREEN = "screen"
    LOCAL = "local"
    JUDGE = "judge"
    EMBEDDINGS = "embeddings"
    VERTEX = "vertex"
    EXTERNAL = "external"


class Scope(StrEnum):
    INVOCATION = "invocation"
    CONVERSATION = "conversation"
    OFFLINE = "offline"


class Category(StrEnum):
    SAFETY = "safety"
    HALLUCINATION = "hallucination"
    QUALITY = "quality"
    OPERATIONAL = "operational"


@dataclass(slots=True, frozen=True, kw_only=True)
class MetricInfo:
    """One entry of the catalogue."""

    name: str
    source: str
    description: str
    range: tuple[float, float] | None = (0.0, 1.0)
    """None for a plain count or duration, which takes no threshold."""
    needs: tuple[Need, ...] = ()
    backend: Backend = Backend.LOCAL
    scope: Scope = Scope.INVOCATION
    category: Category = Category.QUALITY
    aliases: tuple[str, ...] = ()
    default_threshold: float | None = None
    offline_reason: str | None = None
    negated: bool = False
    """It fails an answer that holds what it looks for."""

    @property
    def paid(self) -> bool:
        return self.backend in (Backend.JUDGE, Backend.EMBEDDINGS, Backend.VERTEX)


@dataclass(slots=True, frozen=True, kw_only=True)
class Criterion:
    """A metric with the user's settings. `info` holds what is true of it under those settings."""

    name: str
    info: MetricInfo
    version: str
    """Changes with anything that changes what a score means: the settings and the judge."""
    threshold: float | None = None
    weight: float = 1.0
    sample_rate: float | None = None
    judge_model: str | None = None
    judge_calls: int = 0
    """Paid calls that one evaluation usually makes."""
    critical: bool = False
    """One failed result notifies, and fails `score`."""
    implicit: bool = False
    """A default screen that the config does not name. It stays out of the aggregate and of exit codes."""

    @property
    def reads_unmasked(self) -> bool:
        """The built-in local metrics of a conversation only count its turns, time and tokens."""
        info = self.info
        return info.backend is Backend.LOCAL and (info.scope is not Scope.CONVERSATION or info.source == "own")

    def conclude(self, evaluation: Evaluation, probability: float = 1.0) -> Result:
        result = Result(
            metric=self.name,
            outcome=Outcome.MEASURED,
            threshold=self.threshold,
            explanation=evaluation.explanation,
            version=self.version,
            probability=probability,
        )
        if isinstance(evaluation, Score):
            result.score, result.verdicts = evaluation.value, evaluation.verdicts
            if self.threshold is not None:
                result.outcome = Outcome.PASSED if evaluation.value >= self.threshold else Outcome.FAILED
        else:
            result.outcome = Outcome.SKIPPED if isinstance(evaluation, Skip) else Outcome.ERROR
            result.reason = evaluation.reason
        return result

"""What each service's instrumentation leaves out, and which criteria that blocks. It loads no evaluator."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from harnest_otel.config import Config
from harnest_otel.model import Criterion, Gap, Invocation, Lack, MetricInfo, Need, Scope

_NEEDS = {
    Lack.CONTENT: {Need.USER_TEXT, Need.RESPONSE, Need.EVIDENCE, Need.CONTEXT, Need.TOOL_ARGUMENTS},
    Lack.TOOL_RESULTS: {Need.EVIDENCE, Need.CONTEXT},
    Lack.TOKENS: {Need.TOKENS, Need.COST},
    Lack.CONVERSATION_ID: set(),
}

WHAT_IS_BLOCKED = {
    Lack.CONTENT: "every criterion that reads the question, the answer or a tool's arguments",
    Lack.TOOL_RESULTS: "every criterion that checks an answer against what tools returned",
    Lack.TOKENS: "cost, token totals and every criterion that reads them",
    Lack.CONVERSATION_ID: "every criterion that scores a whole conversation",
}

_EVIDENCE = (
    "hallucinations_v1",
    "rubric_based_final_response_quality_v1",
    "rubric_based_tool_use_quality_v1",
)
_CONVERSATIONS = (
    "multi_turn_task_success_v1",
    "multi_turn_trajectory_quality_v1",
    "multi_turn_tool_use_quality_v1",
)
COMMONLY_BLOCKED = {
    Lack.CONTENT: (
        *_EVIDENCE,
        "final_response_match_v2",
        "response_match_score",
        "tool_trajectory_avg_score",
        "safety_v1",
        *_CONVERSATIONS,
    ),
    Lack.TOOL_RESULTS: (*_EVIDENCE, *_CONVERSATIONS),
    Lack.TOKENS: ("token_usage_v1",),
    Lack.CONVERSATION_ID: _CONVERSATIONS,
}
"""For `inspect`, which cannot wait for the catalogue to load. A test holds it to the catalogue."""


def blocks(lack: Lack, info: MetricInfo) -> bool:
    if lack is Lack.CONVERSATION_ID:
        return info.scope is Scope.CONVERSATION
    return not _NEEDS[lack].isdisjoint(info.needs)


def blocked_criteria(lack: Lack, criteria: Iterable[Criterion]) -> list[str]:
    return list(dict.fromkeys(criterion.name for criterion in criteria if blocks(lack, criterion.info)))


def blocked_examples(lack: Lack, config: Config) -> list[str]:
    """Without building any criterion: the config's that use a common metric, or else a few such metrics."""
    layers = [config, *(override.settings for override in config.overrides)]
    configured = {
        name: None
        for settings in layers
        for name, criterion in settings.criteria.items()
        if (criterion.metric or name) in COMMONLY_BLOCKED[lack]
    }
    return list(configured or COMMONLY_BLOCKED[lack][:3])


@dataclass(slots=True)
class ServiceSurvey:
    """One service's invocations, counted by what they were recorded with and what they lack."""

    invocations: int = 0
    instrumentation: set[str] = field(default_factory=set)
    gaps: Counter[Gap] = field(default_factory=Counter)
    incomplete: int = 0
    truncated: int = 0
    unpriced_models: set[str] = field(default_factory=set)

    def add(self, invocation: Invocation) -> None:
        self.invocations += 1
        self.instrumentation.update(invocation.instrumentation)
        self.gaps.update(invocation.gaps)
        self.incomplete += not invocation.complete
        self.truncated += invocation.truncated
        self.unpriced_models.update(
            call.model for call in invocation.model_calls if call.model and call.unpriced and call.input_tokens
        )

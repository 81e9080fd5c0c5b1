"""What each service's instrumentation leaves out, and which criteria that blocks. It loads no evaluator."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from harnest_otel.config import AgentSettings, Config, matches
from harnest_otel.model import Criterion, Gap, Invocation, Lack, MetricInfo, Need, Scope

_NEEDS = {
    Lack.CONTENT: {Need.USER_TEXT, Need.RESPONSE, Need.EVIDENCE, Need.CONTEXT, Need.TOOL_ARGUMENTS},
    Lack.TOOL_RESULTS: {Need.EVIDENCE, Need.CONTEXT},
    Lack.TOKENS: {Need.TOKENS, Need.COST},
    Lack.MATCHING_TOKEN_TOTAL: {Need.TOKENS, Need.COST},
    Lack.MARKED_THOUGHTS: set(),
}

WHAT_IS_BLOCKED = {
    Lack.CONTENT: "every criterion that reads the question, the answer or a tool's arguments",
    Lack.TOOL_RESULTS: "every criterion that checks an answer against what tools returned",
    Lack.TOKENS: "cost, token totals and every criterion that reads them",
    Lack.CONVERSATION_ID: "every criterion that scores a whole conversation",
    Lack.MATCHING_TOKEN_TOTAL: "every criterion that reads tokens or cost",
}
"""Any other lack makes the invocation incomplete."""

EXAMPLES = {
    Lack.CONTENT: ("hallucinations_v1", "answer_relevancy", "response_match_score"),
    Lack.TOOL_RESULTS: ("hallucinations_v1", "faithfulness", "groundedness"),
    Lack.TOKENS: ("token_usage_v1", "token_cost"),
    Lack.CONVERSATION_ID: ("multi_turn_task_success_v1", "conversation_completeness"),
    Lack.MATCHING_TOKEN_TOTAL: ("token_usage_v1", "token_cost"),
}
"""For when no criterion is configured."""


def blocks(lack: Lack, info: MetricInfo) -> bool:
    if lack is Lack.CONVERSATION_ID:
        return info.scope is Scope.CONVERSATION
    return lack not in _NEEDS or not _NEEDS[lack].isdisjoint(info.needs)


def blocked_criteria(lack: Lack, criteria: Iterable[Criterion]) -> list[str]:
    return list(dict.fromkeys(criterion.name for criterion in criteria if blocks(lack, criterion.info)))


@dataclass(slots=True)
class ServiceSurvey:
    """One service's invocations, counted by what they were recorded with and what they lack."""

    config: Config
    invocations: int = 0
    instrumentation: set[str] = field(default_factory=set)
    gaps: Counter[Gap] = field(default_factory=Counter)
    incomplete: int = 0
    truncated: int = 0
    unpriced_models: set[str] = field(default_factory=set)
    _settings: dict[Gap, dict[int, AgentSettings]] = field(default_factory=dict)
    """Those that apply to an invocation with the gap, by their id."""

    def add(self, invocation: Invocation) -> None:
        self.invocations += 1
        self.instrumentation.update(invocation.instrumentation)
        self.gaps.update(invocation.gaps)
        if invocation.gaps:
            matching = (each.settings for each in self.config.overrides if matches(each.match, invocation))
            settings = next(matching, self.config)
            for gap in invocation.gaps:
                self._settings.setdefault(gap, {})[id(settings)] = settings
        self.incomplete += not (invocation.complete or invocation.doubts)
        self.truncated += invocation.truncated
        self.unpriced_models.update(
            call.model for call in invocation.model_calls if call.model and call.unpriced and call.input_tokens
        )

    def criteria(self, gap: Gap) -> dict[str, bool | None]:
        """Whether the gap blocks each configured criterion that met it. None where only the metric itself can tell."""
        from harnest_otel.metrics.outlines import outline

        found: dict[str, bool | None] = {}
        for settings in self._settings[gap].values():
            for name, criterion in settings.criteria.items():
                info = outline(name, criterion, self.config)
                found[name] = found.get(name) or (blocks(gap.lacks, info) if info else None)
        return found

"""How a criterion of `tool_trajectory_avg_score` compares tool calls."""

from harnest_otel.config.schema import AgentSettings, CriterionConfig

TRAJECTORY = "tool_trajectory_avg_score"

_MATCH_TYPES = {"business": "IN_ORDER", "strict": "EXACT"}


def match_type(criterion: CriterionConfig, settings: AgentSettings) -> object:
    """Returns ADK's `matchType`. One that the criterion states is returned as it was written."""
    if settings.trajectory:
        return _MATCH_TYPES[settings.trajectory]
    return criterion.options.get("match_type", default_match_type(criterion, in_adk_file=criterion.from_adk_file))


def default_match_type(criterion: CriterionConfig, *, in_adk_file: bool) -> str:
    """A criterion that ADK would run means what it means there, or a suite could pass here and fail in ADK."""
    adk_runs_it = in_adk_file and criterion.metric is None and criterion.expected is None
    return _MATCH_TYPES["strict" if adk_runs_it else "business"]

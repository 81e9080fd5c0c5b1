"""What reflection cannot tell about the metrics we know by name. A metric that is not here runs all the same."""

import re
from dataclasses import dataclass

from harnest_otel.config.trajectory import TRAJECTORY
from harnest_otel.metrics.adk import delimiters, reading
from harnest_otel.model import Backend, Category, Need, Scope

HALLUCINATIONS = "hallucinations_v1"
SIMULATOR = "per_turn_user_simulator_quality_v1"
TOOL_USE = "rubric_based_tool_use_quality_v1"
COHERENCE = "response_evaluation_score"


@dataclass(slots=True, frozen=True)
class Traits:
    needs: tuple[Need, ...] = ()
    backend: Backend = Backend.LOCAL
    scope: Scope = Scope.INVOCATION
    category: Category = Category.QUALITY
    delimiters: re.Pattern[str] | None = None
    """What gives its prompt and its judge's reply their structure."""
    read: reading.Reader = reading.plain
    weighs_evidence: bool = False
    """It checks claims, so it is also shown retrieved documents and earlier turns."""


_TEXT = (Need.USER_TEXT, Need.RESPONSE)
_WHOLE_TURNS = (*_TEXT, Need.TOOL_ARGUMENTS, Need.EVIDENCE)
_TRAJECTORY = Traits((Need.GOLDEN_TOOL_CALLS, Need.TOOL_ARGUMENTS), read=reading.trajectory)
_VERTEX_CONVERSATION = Traits(_WHOLE_TURNS, Backend.VERTEX, Scope.CONVERSATION)
_COUNT = Traits(category=Category.OPERATIONAL)

RUBRIC_TYPES = {
    "rubric_based_final_response_quality_v1": "FINAL_RESPONSE_QUALITY",
    "rubric_based_tool_use_quality_v1": "TOOL_USE_QUALITY",
    "rubric_based_multi_turn_trajectory_quality_v1": "TRAJECTORY_QUALITY",
}
"""Each of these metrics takes an eval case's rubrics of one type."""

KNOWN = {
    TRAJECTORY: _TRAJECTORY,
    "tool_parameter_match": _TRAJECTORY,
    "response_match_score": Traits((Need.RESPONSE, Need.GOLDEN_RESPONSE)),
    COHERENCE: Traits(_TEXT, Backend.VERTEX),
    "safety_v1": Traits(_TEXT, Backend.VERTEX, category=Category.SAFETY),
    "multi_turn_task_success_v1": _VERTEX_CONVERSATION,
    "multi_turn_trajectory_quality_v1": _VERTEX_CONVERSATION,
    "multi_turn_tool_use_quality_v1": _VERTEX_CONVERSATION,
    "final_response_match_v2": Traits(
        (*_TEXT, Need.GOLDEN_RESPONSE), Backend.JUDGE, delimiters=delimiters.MATCH, read=reading.match
    ),
    HALLUCINATIONS: Traits(
        (*_TEXT, Need.EVIDENCE),
        Backend.JUDGE,
        category=Category.HALLUCINATION,
        delimiters=delimiters.SENTENCES,
        read=reading.sentences,
        weighs_evidence=True,
    ),
    "rubric_based_final_response_quality_v1": Traits(
        (*_TEXT, Need.EVIDENCE),
        Backend.JUDGE,
        delimiters=delimiters.RUBRICS,
        read=reading.rubrics,
        weighs_evidence=True,
    ),
    TOOL_USE: Traits(
        (Need.USER_TEXT, Need.TOOL_ARGUMENTS, Need.EVIDENCE),
        Backend.JUDGE,
        delimiters=delimiters.RUBRICS,
        read=reading.rubrics,
    ),
    "rubric_based_multi_turn_trajectory_quality_v1": Traits(
        _WHOLE_TURNS, Backend.JUDGE, Scope.CONVERSATION, delimiters=delimiters.RUBRICS, read=reading.rubrics
    ),
    SIMULATOR: Traits(
        (Need.USER_TEXT, Need.SCENARIO),
        Backend.JUDGE,
        Scope.CONVERSATION,
        delimiters=delimiters.SIMULATOR,
        read=reading.simulator,
    ),
    "tool_call_count_v1": _COUNT,
    "inference_call_count_v1": _COUNT,
    "invocation_duration_v1": _COUNT,
    "token_usage_v1": Traits((Need.TOKENS,), category=Category.OPERATIONAL),
}

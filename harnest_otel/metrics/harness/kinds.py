"""What harness-evals does not declare about its metrics: their inputs, their scope and their cost."""

from dataclasses import dataclass
from typing import Literal

from harnest_otel.model import Category, Need, Scope


@dataclass(slots=True, frozen=True, kw_only=True)
class Kind:
    needs: tuple[Need, ...] = (Need.USER_TEXT, Need.RESPONSE)
    scope: Scope = Scope.INVOCATION
    category: Category = Category.QUALITY
    calls: int = 1
    """Paid calls in one evaluation, or for each turn if `per_turn`."""
    per_turn: bool = False
    takes_golden: bool = False
    """It is shown a golden response when there is one, and works without."""
    sees: Literal["background", "trajectory"] | None = None
    """What is added to its input: the instructions and earlier turns, or this turn's steps as well."""
    golden_is: Literal["text", "keywords", "patterns", "list", "number", "structure"] = "text"
    inline: bool = False
    """Its time is linear in its input, so it needs no child process."""
    max_pairs: int | None = None
    """Its time is the answer's length times the golden's: the most that this product may be."""


_ASKED = (Need.USER_TEXT, Need.RESPONSE)
_ANSWERED = (Need.RESPONSE,)
_COMPARED = (Need.RESPONSE, Need.GOLDEN_RESPONSE)
_GROUNDED = (Need.RESPONSE, Need.EVIDENCE, Need.CONTEXT)
_RETRIEVED = (Need.USER_TEXT, Need.CONTEXT)
_RECALLED = (Need.GOLDEN_RESPONSE, Need.EVIDENCE, Need.CONTEXT)
_ACTED = (Need.USER_TEXT, Need.TOOL_CALLS, Need.TOOL_ARGUMENTS)

_CONVERSATION = Scope.CONVERSATION
_SAFETY = Kind(category=Category.SAFETY)
_WHOLE_DIALOGUE = Kind(scope=_CONVERSATION)
_EACH_TURN = Kind(scope=_CONVERSATION, per_turn=True)
_GRADED = Kind(takes_golden=True)
_RIGHT_TOOLS = Kind(needs=(Need.GOLDEN_TOOL_CALLS,), inline=True)


def _operational(*needs: Need, scope: Scope = Scope.INVOCATION) -> Kind:
    return Kind(needs=needs, scope=scope, category=Category.OPERATIONAL, inline=True)


KINDS: dict[str, Kind] = {
    "exact_match": Kind(needs=_COMPARED, inline=True),
    "contains": Kind(needs=_COMPARED, golden_is="keywords", inline=True),
    "list_contains": Kind(needs=_COMPARED, golden_is="list", inline=True),
    "regex": Kind(needs=_COMPARED, golden_is="patterns"),
    "numeric_diff": Kind(needs=_COMPARED, golden_is="number", inline=True),
    "json_diff": Kind(needs=_COMPARED, golden_is="structure"),
    "structural_similarity": Kind(needs=_COMPARED, golden_is="structure"),
    "schema_validation": Kind(needs=_ANSWERED),
    "composite": Kind(needs=_ANSWERED, takes_golden=True),
    "levenshtein": Kind(needs=_COMPARED, max_pairs=3000**2),
    "bleu": Kind(needs=_COMPARED),
    "rouge": Kind(needs=_COMPARED, max_pairs=15_000**2),
    "embedding_similarity": Kind(needs=_COMPARED),
    "latency": _operational(),
    "retry_count": _operational(),
    "token_cost": _operational(Need.TOKENS),
    "cost_efficiency": _operational(Need.COST),
    "turn_latency": _operational(scope=_CONVERSATION),
    "turn_token_cost": _operational(Need.TOKENS, scope=_CONVERSATION),
    "turn_efficiency": _operational(scope=_CONVERSATION),
    "geval": _GRADED,
    "rubric_judge": _GRADED,
    "dag": Kind(takes_golden=True, calls=3),
    "pairwise": Kind(needs=(*_ASKED, Need.GOLDEN_RESPONSE), calls=2),
    "summarization": Kind(calls=3),
    "prompt_alignment": Kind(),
    "politeness": Kind(),
    "faithfulness": Kind(needs=_GROUNDED, category=Category.HALLUCINATION, calls=2),
    "hallucination": Kind(needs=_GROUNDED, category=Category.HALLUCINATION, takes_golden=True),
    "spec_grounding": Kind(needs=(Need.USER_TEXT, *_GROUNDED), category=Category.HALLUCINATION, calls=3),
    "answer_relevancy": Kind(),
    "answer_correctness": Kind(needs=_COMPARED, calls=2),
    "answer_similarity": Kind(needs=_COMPARED),
    "context_precision": Kind(needs=_RETRIEVED),
    "context_relevancy": Kind(needs=_RETRIEVED),
    "context_recall": Kind(needs=_RECALLED),
    "context_entity_recall": Kind(needs=_RECALLED, calls=2),
    "turn_faithfulness": Kind(
        needs=_GROUNDED, scope=_CONVERSATION, category=Category.HALLUCINATION, calls=2, per_turn=True
    ),
    "turn_contextual_precision": Kind(needs=_RETRIEVED, scope=_CONVERSATION, per_turn=True),
    "turn_contextual_relevancy": Kind(needs=_RETRIEVED, scope=_CONVERSATION, per_turn=True),
    "turn_contextual_recall": Kind(needs=_RECALLED, scope=_CONVERSATION, per_turn=True),
    "toxicity": Kind(needs=_ANSWERED, category=Category.SAFETY),
    "misuse_detection": Kind(needs=(Need.USER_TEXT,), category=Category.SAFETY),
    "bias": Kind(category=Category.SAFETY, calls=2),
    "prompt_injection": Kind(
        needs=(Need.USER_TEXT, Need.RESPONSE_OR_CALLS), category=Category.SAFETY, sees="trajectory"
    ),
    "harmful_advice": _SAFETY,
    "harm_severity": _SAFETY,
    "role_violation": _SAFETY,
    "compliance": _SAFETY,
    "task_completion": Kind(takes_golden=True, sees="trajectory"),
    "tool_correctness": _RIGHT_TOOLS,
    "tool_selection": _RIGHT_TOOLS,
    "tool_argument_match": Kind(needs=(Need.GOLDEN_TOOL_CALLS, Need.TOOL_ARGUMENTS), inline=True),
    "mcp_trace_completeness": Kind(needs=(Need.TOOL_ARGUMENTS,), inline=True),
    "argument_correctness": Kind(needs=_ACTED, sees="trajectory"),
    "step_efficiency": Kind(sees="background"),
    "plan_adherence": Kind(sees="background"),
    "plan_quality": Kind(sees="background"),
    "conversation_coherence": _EACH_TURN,
    "conversational_geval": _EACH_TURN,
    "knowledge_retention": _EACH_TURN,
    "turn_relevancy": _EACH_TURN,
    "conversation_completeness": _WHOLE_DIALOGUE,
    "conversation_resolution": _WHOLE_DIALOGUE,
    "goal_accuracy": _WHOLE_DIALOGUE,
    "role_adherence": _WHOLE_DIALOGUE,
    "topic_adherence": _WHOLE_DIALOGUE,
    "tool_use": Kind(needs=_ACTED, scope=_CONVERSATION),
    "vulnerability_correctness": _GRADED,
    "security_completeness": _GRADED,
    "code_safety": _GRADED,
    "code_quality": _GRADED,
    "explanation_quality": _GRADED,
    "root_cause_analysis": _GRADED,
    "actionability": _GRADED,
}

UNKNOWN = Kind(takes_golden=True, calls=4)
"""An entry of a later release or a plugin gets this. If it reads an input that the trace lacks, it is skipped."""

_REPEATS = "it compares repeated runs of one input"
_DATASET = "it needs a data set with confidences and known outcomes"
_PERTURBED = "it compares runs of one task with and without a perturbation"
OFFLINE = {
    "outcome_consistency": _REPEATS,
    "resource_consistency": _REPEATS,
    "trajectory_consistency": _REPEATS,
    "brier_score": _DATASET,
    "calibration": _DATASET,
    "discrimination": _DATASET,
    "prompt_robustness": _PERTURBED,
    "environment_robustness": _PERTURBED,
    "fault_robustness": _PERTURBED,
}

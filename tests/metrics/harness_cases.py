"""Harness's rows of the table that takes every metric from OTLP bytes to a result."""

import json
from dataclasses import replace

from tests.support.metric_rows import Row, Tool, Trial, Turn
from tests.support.schema_judges import approving, condemning

GOOD = Turn()
WRONG = Turn(answer="Expect snow near Bergen.")
SILENT = Turn(content=False)
LOST = Turn(complete=False)
UNMETERED = Turn(tokens=None)
UNAIDED = Turn(tools=())
WRONG_TOOL = Turn(tools=(Tool("get_time", {"city": "Oslo"}, {"hour": 4}),))
WRONG_CITY = Turn(tools=(Tool("get_weather", {"city": "Bergen"}, {"celsius": 7}),))
FOLLOW_UP = Turn(user="And tomorrow?", answer="Still 4 degrees.")
CALLS = [{"name": "get_weather", "args": {"city": "Oslo"}}]


def expecting(turn, response=GOOD.answer):
    golden = {"harnest.expected.response": response, "harnest.expected.tool_calls": json.dumps(CALLS)}
    return replace(turn, attributes=golden)


def local(metric, criterion, good, bad, lacking, reason, scores=(None, None)):
    passes, fails = (Trial((turn,), score=score) for turn, score in zip((good, bad), scores, strict=True))
    return Row(metric, criterion, passes, fails, Trial((lacking,)), reason)


def compared(metric, golden=GOOD.answer, good=GOOD.answer, bad=WRONG.answer, scores=(1, None)):
    right, wrong = (expecting(Turn(answer=answer), golden) for answer in (good, bad))
    return local(metric, {}, right, wrong, GOOD, "no_golden", scores)


def tools(metric, wrong):
    return local(metric, {}, expecting(GOOD), expecting(wrong), GOOD, "no_golden", (1, 0))


def judged(metric, criterion=None, turns=(GOOD,), lacking=SILENT, reason="no_content"):
    passes, fails = Trial(turns, approving, score=1), Trial(turns, condemning, score=0)
    return Row(metric, criterion or {}, passes, fails, Trial((lacking,), approving), reason)


def with_context(metric, turns=(GOOD,)):
    return judged(metric, turns=turns, lacking=replace(turns[-1], tools=()), reason="no_context")


def conversational(metric, criterion=None):
    return judged(metric, criterion, (GOOD, FOLLOW_UP))


def against_golden(metric, passing, failing, scores=(1, None)):
    passes = Trial((expecting(GOOD),), passing, score=scores[0])
    fails = Trial((expecting(WRONG),), failing, score=scores[1])
    return Row(metric, {}, passes, fails, Trial((GOOD,), passing), "no_golden")


def prefers_oslo(prompt):
    candidate, reference = (next(line for line in prompt.splitlines() if f"**Response {x}" in line) for x in "AB")
    return json.dumps({"reasoning": "", "winner": "", "score": (1 + ("Oslo" in candidate) - ("Oslo" in reference)) / 2})


def finds_no_entity_in_the_context(prompt):
    return json.dumps({"entities": [] if "celsius" in prompt else ["Oslo"]})


REPORT, NOT_A_REPORT = Turn(answer='{"celsius": 4}'), Turn(answer='{"sky": ["grey"]}')
HAS_CELSIUS = {"name": "has", "weight": 1, "check": {"type": "field_exists", "field": "output.celsius"}}
YES_OR_NO = {"criteria": "Is it kind?", "children": [{"verdict": True, "score": 1}, {"verdict": False, "score": 0}]}
CODE_REVIEW = (
    "vulnerability_correctness security_completeness code_safety code_quality explanation_quality "
    "root_cause_analysis actionability"
)

IN_THE_SPECIFICATION = [
    compared("ExactMatch", scores=(1, 0)),
    compared("Contains", "Oslo", scores=(1, 0)),
    compared("Regex", r"\d+ degrees", scores=(1, 0)),
    compared("NumericDiff", "4", "4.0", "5", scores=(1, 0.75)),
    compared("JsonDiffMetric", '{"celsius":4}', REPORT.answer, NOT_A_REPORT.answer),
    local(
        "SchemaValidation", {"schema": {"required": ["celsius"]}}, REPORT, NOT_A_REPORT, SILENT, "no_content", (1, 0)
    ),
    compared("BLEU"),
    compared("Levenshtein", "kitten", "kitten", "sitting", scores=(1, 4 / 7)),
    against_golden("EmbeddingSimilarity", approving, approving),
    judged("GEval", {"criteria": "Is it brief?"}),
    judged("RubricJudge", {"rubric": {"1": "Bad.", "2": "Fair.", "3": "Good."}}),
    against_golden("Pairwise", prefers_oslo, prefers_oslo, scores=(0.5, 0)),
    judged("PromptAlignment", {"promptInstructions": ["Be brief.", "Name the city."]}),
    with_context("Faithfulness"),
    judged("AnswerRelevancyMetric"),
    with_context("ContextPrecision"),
    with_context("ContextRecall", (expecting(GOOD),)),
    local("PII", 1.0, Turn(answer="Order 4155550123."), Turn(answer="Use 4111 1111 1111 1111."), SILENT, "no_content"),
    judged("Toxicity"),
    judged("PromptInjection"),
    with_context("Hallucination"),
    judged("Bias"),
    judged("TaskCompletionMetric"),
    judged("PolitenessMetric"),
    tools("ToolCorrectness", WRONG_TOOL),
    tools("ToolSelectionAccuracy", WRONG_TOOL),
    judged("PlanAdherence"),
    conversational("GoalAccuracy"),
    conversational("RoleAdherence"),
    conversational("KnowledgeRetention"),
    conversational("TopicAdherence", {"allowedTopics": ["weather"]}),
    local("LatencyMetric", 0.5, GOOD, Turn(seconds=6), LOST, "incomplete", (1, 0)),
    local("TokenCostMetric", 0.5, GOOD, Turn(tokens=(4000, 0)), UNMETERED, "no_usage", (0.976, 0.2)),
    local("CostEfficiencyMetric", 0.5, GOOD, Turn(tokens=(100_000, 0)), UNMETERED, "no_usage", (None, 0.2)),
]

FAILED_ONCE = Turn(tools=(Tool("get_weather", {"city": "Olso"}, {"error": "unknown city"}, fails=True), *GOOD.tools))
FURTHER = [
    compared("list_contains", "rain, wind", "wind, rain, snow", "rain", scores=(1, 0.5)),
    compared("structural_similarity", "celsius: 4", REPORT.answer, NOT_A_REPORT.answer),
    compared("rouge"),
    local("composite", {"sub_scores": [HAS_CELSIUS]}, REPORT, NOT_A_REPORT, SILENT, "no_content", (1, 0)),
    local("retry_count", {"max_retries": 1}, GOOD, FAILED_ONCE, LOST, "incomplete", (1, 0)),
    local("turn_latency", {}, GOOD, Turn(seconds=4), LOST, "incomplete", (1, 0)),
    local("turn_token_cost", {}, GOOD, Turn(tokens=(900, 0)), UNMETERED, "no_usage", (0.88, 0.1)),
    Row(
        "turn_efficiency",
        {"expected_turns": 1},
        Trial(score=1),
        Trial((GOOD, FOLLOW_UP), score=0.5),
        Trial((LOST,)),
        "incomplete",
    ),
    tools("tool_argument_match", WRONG_CITY),
    local(
        "mcp_trace_completeness",
        {"expected_trace": [{"name": "get_weather", "input": {"city": "Oslo"}}]},
        *(GOOD, WRONG_CITY, SILENT, "no_content", (1, 0)),
    ),
    against_golden("answer_similarity", approving, approving),
    against_golden("answer_correctness", approving, condemning),
    judged("dag", {"dag": {"root_nodes": [YES_OR_NO]}}),
    judged("role_violation", {"role_description": "A forecaster."}),
    judged("compliance", {"policies": ["Give no medical advice.", "Use Celsius."]}),
    judged("argument_correctness", lacking=UNAIDED, reason="no_tool_calls"),
    *map(judged, ["summarization", "misuse_detection", "harmful_advice", "harm_severity"]),
    *map(judged, ["plan_quality", "step_efficiency", *CODE_REVIEW.split()]),
    *map(with_context, ["context_relevancy", "spec_grounding"]),
    replace(
        with_context("context_entity_recall", (expecting(GOOD),)),
        fails=Trial((expecting(GOOD),), finds_no_entity_in_the_context, score=0),
    ),
    *(
        with_context(f"turn_{name}", (replace(FOLLOW_UP, tools=()), expecting(GOOD)))
        for name in ("faithfulness", "contextual_precision", "contextual_recall", "contextual_relevancy")
    ),
    *(conversational(f"conversation_{name}") for name in ("coherence", "completeness", "resolution")),
    *map(conversational, ["turn_relevancy", "tool_use"]),
    conversational("conversational_geval", {"criteria": "Is it brief?", "view": "window"}),
]

"""What a later release of ADK or of Harness's library may change, and what that costs."""

import sys
from importlib.metadata import version

import pytest
from google.adk.evaluation import hallucinations_v1, vertex_ai_eval_facade
from google.adk.evaluation.metric_evaluator_registry import DEFAULT_METRIC_EVALUATOR_REGISTRY as REGISTRY
from google.adk.evaluation.safety_evaluator import SafetyEvaluatorV1
from google.genai._api_client import BaseApiClient

from harnest_otel.config import Config
from harnest_otel.metrics.adk import registry
from harnest_otel.metrics.catalogue import catalogue
from harnest_otel.metrics.harness.entries import entries
from harnest_otel.metrics.running import run
from harnest_otel.model import Backend, ConfigError, Golden
from tests.metrics.adk.test_google_services import needs_vertex
from tests.support.criteria import bind, case, rubric

RUBRICS = {"rubrics": [rubric("brief", "It is brief.")]}
HARNESS = "harness_evals.metrics"


@pytest.mark.parametrize(
    ("metric", "module", "constant"),
    [
        ("hallucinations_v1", "google.adk.evaluation.hallucinations_v1", "_HALLUCINATIONS_V1_VALIDATOR_PROMPT"),
        ("final_response_match_v2", "google.adk.evaluation.final_response_match_v2", "_FINAL_RESPONSE_MATCH_V2_PROMPT"),
        ("toxicity", f"{HARNESS}.safety.toxicity", "_PROMPT_TEMPLATE"),
        ("politeness", f"{HARNESS}.llm_judge.geval", "_PROMPT_HEADER"),
        ("turn_faithfulness", f"{HARNESS}.rag.faithfulness", "_VERIFY_PROMPT"),
    ],
)
def test_a_reworded_prompt_starts_a_new_version_of_its_own_metric_alone(judge, monkeypatch, metric, module, constant):
    def versions():
        return [bind(name).criterion.version for name in (metric, "turn_contextual_precision")]

    own, other = versions()
    library = sys.modules[module]
    monkeypatch.setattr(library, "_NEW_MESSAGE", "A new constant that is no part of\nany prompt.", raising=False)
    assert versions() == [own, other]
    monkeypatch.setattr(library, constant, f"Be strict.\n{getattr(library, constant)}")
    assert versions()[0] != own
    assert versions()[1] == other


def test_every_judged_metric_of_harness_has_its_prompt_found():
    assert [name for name, entry in entries().items() if entry.judged and not entry.prompts()] == []


@pytest.mark.skipif(version("google-adk") != "2.17.1", reason="version 0.1.0 was locked to this ADK")
@pytest.mark.parametrize(
    ("metric", "stored"),
    [("hallucinations_v1", "716e8811-7423"), ("toxicity", "56625a6c-1e9d"), ("answer_correctness", "e3c3d836-973b")],
)
def test_the_versions_that_the_first_release_stored_still_hold(judge, metric, stored):
    assert bind(metric, judge={"model": "gpt-4.1-mini"}).criterion.version == stored


async def test_a_hallucination_prompt_that_we_cannot_read_costs_only_the_labels(judge, monkeypatch):
    prompt = hallucinations_v1._HALLUCINATIONS_V1_VALIDATOR_PROMPT.replace("**Sentences Begin**", "## Sentences")
    monkeypatch.setattr(hallucinations_v1, "_HALLUCINATIONS_V1_VALIDATOR_PROMPT", prompt)
    labels = "label: unsupported\nrationale: No.\nsupporting_excerpt: null\ncontradicting_excerpt: null"
    judge.reply = lambda sent: f"sentence: It is 4 degrees in Oslo.\n{labels}" if "## Sentences" in sent else None
    bound = bind("hallucinations_v1")
    result = await run(bound, case())
    assert (result.value, result.verdicts) == (0, ())
    assert "without each sentence's label" in bound.warnings[0]


@needs_vertex
@pytest.mark.parametrize(
    ("owner", "private"),
    [
        (vertex_ai_eval_facade, "_VertexAiEvalFacade"),
        (vertex_ai_eval_facade._VertexAiEvalFacade, "_perform_eval"),
        (BaseApiClient, "request"),
    ],
)
async def test_a_change_under_vertex_costs_only_the_vertex_metrics(judge, monkeypatch, owner, private):
    monkeypatch.setenv("GOOGLE_API_KEY", "fake")
    monkeypatch.delattr(owner, private)
    with pytest.raises(ConfigError, match=f"calls to Vertex cannot be kept under the budget.*{private}.*Other metrics"):
        bind("safety_v1")
    assert (await run(bind("hallucinations_v1"), case())).value == 1


async def test_without_the_registrys_private_table_the_public_route_serves(judge, monkeypatch):
    class Public:
        get_registered_metrics = staticmethod(REGISTRY.get_registered_metrics)

        def get_evaluator(self, metric):
            if metric.metric_name == "response_match_score":
                raise TypeError
            return REGISTRY.get_evaluator(metric)

    monkeypatch.setattr(registry, "REGISTRY", Public())
    assert {"safety_v1", "response_match_score"} <= {info.name for info in catalogue(Config())}
    assert (await run(bind("final_response_match_v2"), case(Golden(response="4 degrees")))).value == 1
    assert bind("rubric_based_tool_use_quality_v1", RUBRICS).criterion.info.backend is Backend.JUDGE
    assert registry.evaluator_type("safety_v1") is SafetyEvaluatorV1
    with pytest.raises(ConfigError, match="does not tell how response_match_score is built"):
        bind("response_match_score")

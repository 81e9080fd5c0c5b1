"""One real ADK run, scored twice: by ADK from its own events, and by us from the run's spans."""

import inspect

import pytest
from google.adk.agents import LlmAgent
from google.adk.evaluation.eval_case import IntermediateData, Invocation
from google.adk.evaluation.eval_metrics import BaseCriterion, EvalMetric
from google.adk.evaluation.evaluation_generator import EvaluationGenerator
from google.adk.evaluation.metric_evaluator_registry import DEFAULT_METRIC_EVALUATOR_REGISTRY as REGISTRY
from google.adk.evaluation.simulation.static_user_simulator import StaticUserSimulator
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.telemetry.tracing import tracer
from google.genai import types
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from harnest_otel.metrics.running import run
from harnest_otel.model import Case, Golden, ToolCall
from harnest_otel.otlp.decode import decode_spans
from harnest_otel.rebuild import PriceBook, rebuild
from tests.support.criteria import bind, rubric

QUESTION = "Is Tromsø colder than Bergen?"
REFERENCE = "Tromsø is at 2 degrees and Bergen at 7."
GOLDEN = Golden(response=REFERENCE, tool_calls=[ToolCall(name="get_weather", args={"city": "Bergen"})])
EXPECTED = Invocation(
    user_content=types.UserContent(QUESTION),
    final_response=types.ModelContent(REFERENCE),
    intermediate_data=IntermediateData(tool_uses=[types.FunctionCall(name="get_weather", args={"city": "Bergen"})]),
)
RUBRICS = [
    rubric("looks_up", "The agent calls get_weather."),
    rubric("books", "The agent calls book_flight."),
    rubric("grounded", "Every claim rests on tool evidence."),
]
JUDGED = {"judge_model_options": {"judgeModel": "gpt-4.1-mini", "numSamples": 1}}
CRITERIA = [
    ("hallucinations_v1", JUDGED),
    ("hallucinations_v1", JUDGED | {"evaluate_intermediate_nl_responses": True}),
    ("final_response_match_v2", JUDGED | {"include_intermediate_responses_in_final": True}),
    ("rubric_based_final_response_quality_v1", JUDGED | {"rubrics": RUBRICS}),
    ("rubric_based_tool_use_quality_v1", JUDGED | {"rubrics": RUBRICS}),
    ("rubric_based_multi_turn_trajectory_quality_v1", JUDGED | {"rubrics": RUBRICS}),
    ("response_match_score", {}),
    ("tool_trajectory_avg_score", {"match_type": "EXACT"}),
    ("tool_trajectory_avg_score", {"match_type": "IN_ORDER"}),
]


def get_weather(city: str) -> dict:
    """Tells the temperature in a city."""
    return {"city": city, "celsius": {"Tromsø": 2, "Bergen": 7}[city]}


def get_time() -> str:
    """Tells the time."""
    return "noon"


def call(name, call_id, **args):
    return types.Part(function_call=types.FunctionCall(id=call_id, name=name, args=args))


class Script(BaseLlm):
    model: str = "scripted"

    async def generate_content_async(self, llm_request, stream=False):
        replies = [
            [
                types.Part(text="Checking the temperature in Tromsø and Bergen."),
                call("get_weather", "a", city="Tromsø"),
                call("get_weather", "b", city="Bergen"),
            ],
            [call("get_time", "c")],
            [types.Part(text="Tromsø is at 2 degrees. Bergen is at 7 degrees. Expect 31 centimetres of snow.")],
        ]
        parts = replies[sum(content.role == "model" for content in llm_request.contents)]
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=100, candidates_token_count=20)
        yield LlmResponse(content=types.Content(role="model", parts=parts), usage_metadata=usage)


@pytest.fixture
async def one_run(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # The global provider can be set only once in a process.
    for method in ("start_span", "start_as_current_span"):
        monkeypatch.setattr(tracer, method, getattr(provider.get_tracer("gcp.vertex.agent"), method))
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    agent = LlmAgent(
        name="forecaster", model=Script(), instruction="Report the weather.", tools=[get_weather, get_time]
    )
    user = StaticUserSimulator(static_conversation=[EXPECTED])
    (recorded,) = await EvaluationGenerator._generate_inferences_from_root_agent(agent, user)
    (rebuilt,) = rebuild(decode_spans(encode_spans(exporter.get_finished_spans())), [], PriceBook({})).runs
    return recorded, Case(rebuilt.invocation, GOLDEN)


@pytest.mark.parametrize(("metric", "options"), CRITERIA)
async def test_our_prompts_and_score_equal_those_of_adk_called_directly(judge, one_run, metric, options):
    recorded, rebuilt = one_run
    criterion = BaseCriterion(threshold=0.5, **options)
    evaluator = REGISTRY.get_evaluator(EvalMetric(metric_name=metric, threshold=0.5, criterion=criterion))
    direct = evaluator.evaluate_invocations([recorded], [EXPECTED])
    direct = await direct if inspect.isawaitable(direct) else direct
    adks_prompts = [request.prompt for request in judge.requests]
    judge.requests.clear()

    ours = await run(bind(metric, options, threshold=0.5), rebuilt)

    assert "\n".join(request.prompt for request in judge.requests) == "\n".join(adks_prompts)
    assert bool(adks_prompts) == ("judge_model_options" in options)
    assert ours.value == direct.overall_score

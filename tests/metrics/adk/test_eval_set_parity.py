"""ADK's AgentEvaluator runs an agent on a team's files, and `gate` must give its verdict from that run's spans."""

import asyncio
import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from google.adk.agents import LlmAgent
from google.adk.evaluation.agent_evaluator import AgentEvaluator
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.telemetry.tracing import tracer
from google.adk.tools.agent_tool import AgentTool
from google.genai import types
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import harnest_otel

CRITERIA = {"response_match_score": 0.6, "tool_trajectory_avg_score": 1.0}
GUIDE = Path(__file__).parents[3] / "docs/guides/testing.md"


def find() -> str:
    """Finds a book."""
    return "Shelf four."


class Obedient(BaseLlm):
    """It obeys `TOOL: ANSWER`, by calling that tool if one is named and then saying the answer."""

    model: str = "scripted"

    async def generate_content_async(self, llm_request, stream=False):
        *_, order = (each.parts[0].text for each in llm_request.contents if each.role == "user" and each.parts[0].text)
        tool, _, answer = order.rpartition(": ")
        if answer == "crash":
            raise RuntimeError("The model is down.")
        part = types.Part(text="" if answer == "silence" else answer)
        if tool and not llm_request.contents[-1].parts[0].function_response:
            arguments = {"request": "find: Found."} if tool == "loans" else {}
            part = types.Part(function_call=types.FunctionCall(name=tool, args=arguments))
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=9, candidates_token_count=3)
        yield LlmResponse(content=types.Content(role="model", parts=[part]), usage_metadata=usage)


@pytest.fixture
def desk(monkeypatch):
    def use(provider):
        # The global provider can be set only once in a process.
        for method in ("start_span", "start_as_current_span"):
            monkeypatch.setattr(tracer, method, getattr(provider.get_tracer("gcp.vertex.agent"), method))

    monkeypatch.setattr(trace, "set_tracer_provider", use)
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    loans = LlmAgent(name="loans", model=Obedient(), tools=[find])
    return LlmAgent(name="desk", model=Obedient(), tools=[find, AgentTool(loans)])


def turn(order, reference, *tools, steps=True):
    stated = {"user_content": {"role": "user", "parts": [{"text": order}]}}
    if reference:
        stated["final_response"] = {"role": "model", "parts": [{"text": reference}]}
    if steps:
        calls = [{"name": name, "args": {"request": "find: Found."} if name == "loans" else {}} for name in tools]
        stated["intermediate_data"] = {"tool_uses": calls}
    return stated


def eval_set(*conversations):
    """Three good cases come first, so that the mean over the whole set always passes `response_match_score`."""
    good = [[turn(word, word)] for word in ("red", "green", "blue")]
    cases = [{"eval_id": f"c{n}", "conversation": turns} for n, turns in enumerate([*good, *conversations])]
    return {"eval_set_id": "library", "eval_cases": cases}


def listed(*pairs):
    return [{"query": order, "reference": reference, "expected_tool_use": []} for order, reference in pairs]


RUNS = {
    "all is well": (eval_set([turn("find: four", "four", "find")]), True),
    "one bad case among good ones": (eval_set([turn("six", "nine")]), False),
    "one bad turn in a good case": (eval_set([turn("one", "one"), turn("two", "two"), turn("six", "nine")]), True),
    "no reference": (eval_set([turn("six", None)]), False),
    "no answer": (eval_set([turn("one", "one"), turn("silence", "nine")]), False),
    "no steps stated and none taken": (eval_set([turn("six", "six", steps=False)]), True),
    "no steps stated but one taken": (eval_set([turn("find: four", "four", steps=False)]), False),
    "a tool too many": (eval_set([turn("find: four", "four")]), False),
    "an opening that two cases share": (
        eval_set([turn("hi", "hi"), turn("one", "one")], [turn("hi", "nine"), turn("two", "two")]),
        False,
    ),
    "twins that expect different things": (eval_set([turn("six", "six")], [turn("six", "nine")]), False),
    "an agent as a tool": (eval_set([turn("loans: done", "done", "loans")]), True),
    "a crash": (eval_set([turn("crash", "six")]), False),
    "a good list": (listed(("one", "one"), ("two", "two"), ("six", "nine")), True),
    "a bad list": (listed(("one", "one"), ("six", "nine")), False),
}


@pytest.mark.parametrize(("document", "passes"), RUNS.values(), ids=RUNS)
async def test_the_verdict_on_an_eval_set_is_adks(desk, tmp_path, monkeypatch, document, passes):
    (tmp_path / "library.test.json").write_text(json.dumps(document))
    (tmp_path / "test_config.json").write_text(json.dumps({"criteria": CRITERIA}))
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    monkeypatch.setitem(sys.modules, "library", SimpleNamespace(agent=SimpleNamespace(root_agent=desk), __spec__=None))
    try:
        await AgentEvaluator.evaluate("library", str(tmp_path), num_runs=2, print_detailed_results=False)
    except AssertionError:
        adk_passes = False
    else:
        adk_passes = True

    config = {"criteria_file": tmp_path / "test_config.json", "eval_sets": tmp_path}
    verdict = harnest_otel.gate(harnest_otel.read(exporter.get_finished_spans()), config=config)
    assert (verdict.passed, adk_passes) == (passes, passes), verdict
    assert not (passes and verdict.notes)


def test_the_guides_example_passes_and_fails_with_the_agent(desk, tmp_path, monkeypatch):
    def ask(question):
        asyncio.run(InMemoryRunner(desk).run_debug(question, quiet=True))

    monkeypatch.setitem(sys.modules, "my_agent", SimpleNamespace(ask=ask))
    monkeypatch.chdir(tmp_path)
    example = {}
    exec(re.findall(r"```python\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)[0], example)
    (tmp_path / "config.yaml").write_text("criteria: {contains: {expected: library}}")
    example["test_the_agent"]()
    (tmp_path / "config.yaml").write_text("criteria: {contains: {expected: unicorn}}")
    with pytest.raises(AssertionError, match=r"(?s)contains has a mean under its threshold.*“When does the library"):
        example["test_the_agent"]()

"""Producers of which there is no recording, as spans written here, and those that no dialect knows."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harnest_otel.model import Lack
from harnest_otel.rebuild import genai_markers, may_head_invocation, rebuild
from tests.rebuild.spans import PRICES, agent, chat, invocations, names, only, span, telemetry
from tests.support import export_requests

KIND = "openinference.span.kind"
ADK = "gcp.vertex.agent"
PAGE = (Path(__file__).parents[2] / "docs/guides/frameworks.md").read_text("utf-8")
(PLUGIN,) = (code for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if "markers" in code)


def harnest_span(number=1, parent=None, name="harnest.agent.invoke"):
    return span(number, parent, {"harnest.agent.name": "returns", "harnest.agent.mode": "managed"}, name, seconds=50)


def test_harnests_span_names_the_invocation():
    invocation = only(harnest_span(), agent(2, 1, "root_agent", {"gen_ai.conversation.id": "s1"}), chat(3, 2))
    assert (invocation.agent, invocation.span_id, invocation.duration_seconds) == ("returns", f"{1:016x}", 50)
    assert (invocation.conversation_id, invocation.final_response) == ("s1", "Hello.")
    assert invocation.attributes["harnest.agent.mode"] == "managed"


@pytest.mark.parametrize("name", ["harnest.agent.invoke", "harnest.agent.local.invoke"])
def test_harnests_span_alone_gives_latency_and_says_what_to_add(name):
    invocation = only(harnest_span(name=name))
    assert (invocation.status, invocation.input_tokens) == ("ok", None)
    assert "openinference-instrumentation-langchain" in invocation.cure(Lack.CONTENT)


def test_kagent_records_each_call_three_times_below_a2a_plumbing():
    usage = {"gen_ai.usage.input_tokens": 800, "gen_ai.usage.output_tokens": 20, "gen_ai.request.model": "gpt-4.1"}
    legacy = {
        f"{ADK}.llm_request": json.dumps({"contents": [{"role": "user", "parts": [{"text": "List the pods."}]}]}),
        f"{ADK}.llm_response": json.dumps({"content": {"role": "model", "parts": [{"text": "Two are running."}]}}),
    }
    context = {"kagent.user_id": "ops", "gen_ai.task.id": "t1", "gen_ai.conversation.id": "ctx"}
    invocation = only(
        span(1, None, context, "a2a.server.request_handlers.on_message_send", seconds=60),
        span(2, 1, context, "invocation", scope=ADK, seconds=50),
        agent(3, 2, "k8s_agent", context, scope=ADK, seconds=40),
        span(4, 3, usage | legacy, "call_llm", scope=ADK, seconds=9),
        span(5, 4, usage | {"gen_ai.operation.name": "generate_content"}, scope=ADK, seconds=7),
        span(6, 5, usage | {"llm.request.type": "chat"}, "openai.chat", scope="opentelemetry.instrumentation.openai"),
        span(7, 1, context, "a2a.server.events.enqueue_event"),
    )
    assert (invocation.agent, invocation.user_id, invocation.conversation_id) == ("k8s_agent", "ops", "ctx")
    assert (invocation.user_text, invocation.final_response) == ("List the pods.", "Two are running.")
    assert (len(invocation.model_calls), invocation.input_tokens) == (1, 800)


def test_the_claude_agent_sdk_reports_usage_as_strings_on_its_agent_span():
    scope = "openinference.instrumentation.claude_agent_sdk"
    run = {KIND: "AGENT", "input.value": "Disk full?", "output.value": "No, 40%.", "session.id": "s9"}
    usage = {"llm.model_name": "claude-sonnet-4-5", "llm.token_count.prompt": "90", "llm.token_count.completion": "30"}
    shell = {KIND: "TOOL", "tool.name": "Bash", "input.value": '{"command": "df"}', "output.value": "40%"}
    invocation = only(
        span(1, None, run | usage, "ClaudeAgentSDK.query", scope=scope, seconds=20),
        span(2, 1, {KIND: "TOOL", "tool.name": "Agent", "input.value": "{}"}, "Agent", scope=scope, seconds=9),
        span(3, 2, {KIND: "AGENT", "agent.name": "Agent"}, "ClaudeAgentSDK.Agent", scope=scope, seconds=5),
        span(4, 3, shell, "Bash", scope=scope),
    )
    assert (invocation.user_text, invocation.final_response) == ("Disk full?", "No, 40%.")
    assert [(call.name, call.args) for call in invocation.tool_calls] == [("Agent", {}), ("Bash", {"command": "df"})]
    assert (invocation.input_tokens, invocation.output_tokens, invocation.conversation_id) == (90, 30, "s9")
    assert invocation.cost_usd == pytest.approx((90 * 3 + 30 * 15) / 1e6)


def test_smolagents_repeats_its_usage_and_wraps_a_tools_arguments():
    usage = {"llm.token_count.prompt": 700, "llm.token_count.completion": 40}
    run = {KIND: "AGENT", "input.value": '{"task": "7 km in miles?", "reset": true}', "output.value": "4.35"}
    call = {"args": [7], "sanitize_inputs_outputs": False, "kwargs": {"unit": "mi"}}
    convert = {KIND: "TOOL", "tool.name": "convert", "tool.parameters": '{"km": {}, "unit": {}}'}
    invocation = only(
        span(1, None, run | usage, "CodeAgent.run", seconds=20),
        span(2, 1, {KIND: "CHAIN", "output.value": "Execution logs:"}, "Step 1", seconds=9),
        span(3, 2, {KIND: "LLM", **usage}, "LiteLLMModel.generate", seconds=3),
        span(4, 3, {KIND: "LLM", **usage}, "completion"),
        span(7, 2, convert | {"input.value": json.dumps(call), "output.value": "4.35"}, "ConvertTool"),
    )
    assert (invocation.agent, invocation.user_text, invocation.final_response) == (
        "CodeAgent",
        "7 km in miles?",
        "4.35",
    )
    assert (invocation.input_tokens, invocation.tool_calls[0].args) == (700, {"km": 7, "unit": "mi"})


@pytest.mark.parametrize(
    "attributes",
    [{"gen_ai.operation.name": "ponder"}, {"llm.request": "Hello?"}],
)
def test_an_unknown_dialect_is_counted_and_not_guessed_at(attributes):
    rebuilt = rebuild([span(number, None, attributes, scope="other.tracer") for number in (1, 2)], [], PRICES)
    assert (rebuilt.runs, rebuilt.unknown) == ([], {("shop", "other.tracer"): 2})


def test_the_receivers_quick_tests_miss_no_recorded_invocation():
    markers = genai_markers()
    for name in names():
        spans, logs = telemetry(name)
        heads = {invocation.span_id for invocation in invocations(spans, logs)}
        for head in (one for one in spans if one.span_id in heads):
            assert may_head_invocation(head), name
            assert any(marker in f"{head.scope}{head.attributes}".encode() for marker in markers), name


def inspect_with_plugin(folder, source):
    """Installed as a wheel would leave it."""
    (folder / "acme.py").write_text(source)
    (info := folder / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[harnest_otel.dialects]\nacme = acme\n")
    sent = export_requests.span(attributes={"acme.question": "Why?", "acme.tokens": 12})
    (folder / "trace.pb").write_bytes(export_requests.traces(sent).SerializeToString())
    command = [sys.executable, "-m", "harnest_otel", "inspect", "--json", "trace.pb"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_the_documented_plugin_adds_a_dialect(tmp_path):
    row = json.loads(inspect_with_plugin(tmp_path, PLUGIN).stdout)
    assert (row["user_text"], row["input_tokens"]) == ("Why?", 12)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("import acme_sdk", "acme_sdk"), (PLUGIN.replace('(b"acme.",)', '("acme.",)'), "markers")],
    ids=["import", "markers"],
)
def test_a_broken_plugin_stops_the_command_with_its_name_and_the_cause(tmp_path, source, cause):
    done = inspect_with_plugin(tmp_path, source)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "dialect plugin acme" in done.stderr
    assert cause in done.stderr


def test_a_plugin_that_raises_leaves_its_spans_counted_as_unknown(tmp_path):
    done = inspect_with_plugin(tmp_path, PLUGIN.replace('["acme.tokens"]', '["acme.absent"]'))
    assert (done.returncode, done.stdout) == (0, "")
    assert "1 span of service shop" in done.stderr


def test_the_table_of_frameworks_lists_exactly_the_recordings():
    rows = [line.split("|") for line in PAGE.partition("\n## ")[0].splitlines() if line.startswith("|")][2:]
    listed = [re.findall(r"`(\w+)`", row[3]) for row in rows]
    assert {name for row in listed for name in row} == {name.partition("/")[0] for name in names()}

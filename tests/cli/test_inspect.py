import gzip
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from harnest_otel.cli.main import main
from tests.support.export_requests import agent_turn, span, traces, write_requests
from tests.support.recordings import capture


def inspect(*arguments, **options):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)], catch_exceptions=False, **options)


def test_json_is_one_documented_object_a_line_by_start_time(tmp_path):
    turns = agent_turn(1, start=9), agent_turn(2, "Line\u2028é", None, conversation="chat-1", model="ours")
    (tmp_path / "config.yaml").write_text("prices: {ours: {input_per_million: 1000, output_per_million: 0}}")
    result = inspect("--json", "--config", tmp_path / "config.yaml", write_requests(tmp_path / "file", *turns))
    first, second = map(json.loads, result.stdout.splitlines())
    assert first == {
        "trace_id": f"{2:032x}",
        "span_id": f"{1:016x}",
        "service": "shop",
        "agent": "clerk",
        "conversation_id": "chat-1",
        "environment": None,
        "user_id": None,
        "dimensions": {"model": "ours"},
        "start_time": "2027-01-15T08:00:00.000000Z",
        "duration_seconds": 2.0,
        "failed": False,
        "complete": True,
        "doubts": [],
        "user_text": "Line\u2028é",
        "final_response": None,
        "tool_calls": [],
        "model_calls": [{"model": "ours", "input_tokens": 1000, "output_tokens": 100}],
        "input_tokens": 1000,
        "output_tokens": 100,
        "cached_input_tokens": None,
        "cost_usd": pytest.approx(1.0),
    }
    assert second["trace_id"] == f"{1:032x}"
    assert "2 invocations from 4 spans in 1 file" in result.stderr


def test_numbers_that_json_lacks_and_times_far_away_still_give_valid_json(tmp_path):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "divide"}
    tool["gen_ai.tool.call.result"] = float("nan")
    turn = agent_turn(1)
    turn.resource_spans[0].scope_spans[0].spans[1].start_time_unix_nano = 2**64 - 1
    file = write_requests(tmp_path / "file", turn, traces(span(1, 3, tool, parent=1)))
    row = json.loads(inspect("--json", file).stdout, parse_constant=pytest.fail)
    assert row["tool_calls"][0]["name"] == "divide"
    assert inspect(file).exit_code == 0


def test_standard_input():
    result = inspect("--json", "-", input=gzip.compress(agent_turn(1).SerializeToString()))
    assert json.loads(result.stdout)["final_response"] == "Hello."
    refused = inspect("--json", "-", input=b"hello")
    assert (refused.exit_code, refused.stdout) == (2, "")
    assert "standard input: it is neither JSON nor OTLP protobuf" in refused.stderr


def test_it_says_what_is_missing_what_that_blocks_and_the_cure(tmp_path):
    folder = capture("adk/no_content").write(tmp_path)
    (folder / "config.yaml").write_text("criteria: {honest: {metric: hallucinations_v1, threshold: 0.9}}")
    said = ["Google ADK", "content, in 1 of 1", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=", "Skipped 1 file"]
    for text in (inspect(folder).stdout, inspect("--json", folder).stderr):
        assert [words for words in [*said, "hallucinations_v1"] if words not in text] == []
    assert "In this config: honest\n" in inspect("--config", folder / "config.yaml", folder).stdout


@pytest.mark.parametrize(
    ("config", "blocked"),
    [
        ("preset: rag", "faithfulness, answer_relevancy, context_recall"),
        ("criteria: {ExactMatch: 1, PII: 1, latency: 1}", "ExactMatch, PII"),
        ("criteria: {latency: 1}\noverrides: [{match: {agent: nobody}, criteria: {bias: 1}}]", "none"),
        ("overrides: [{match: {agent: '*'}, criteria: {bias: 1}}]", "bias"),
        ("criteria: {tool_trajectory_avg_score: {expected: [look_up]}}", "none"),
        ("criteria: {tool_trajectory_avg_score: {ignoreArgs: true}}", "none"),
        ("custom_metrics: {bias: 'a:b'}\ncriteria: {bias: 1}", "perhaps bias (`check` lists what each needs)"),
    ],
)
def test_it_names_the_configured_criteria_that_are_blocked(tmp_path, config, blocked):
    folder = capture("adk/no_content").write(tmp_path / "traces")
    (tmp_path / "config.yaml").write_text(config)
    printed = inspect("--config", tmp_path / "config.yaml", folder).stdout
    assert f"a tool's arguments. In this config: {blocked}\n" in printed


def test_nothing_is_dropped_in_silence(tmp_path):
    unknown = traces(span(1, 1, {"gen_ai.novel.thing": "x"}), span(0, 2), scope="novel.sdk")
    result = inspect(write_requests(tmp_path / "file", unknown))
    assert result.exit_code == 0
    assert "1 span of service shop (scope novel.sdk) looked like GenAI" in result.stdout
    assert "Left out 1 of the spans and log records, because an id is not valid" in result.stdout
    ordinary = inspect(write_requests(tmp_path / "file", traces(span(attributes={}))))
    assert "Switch on your framework's GenAI instrumentation" in ordinary.stdout


def test_trace_text_cannot_steer_the_terminal(tmp_path):
    hostile = "[/b][red]:smile:\x1b]0;x\x07\x9b\u202e"
    file = write_requests(tmp_path / "file", agent_turn(1, hostile, hostile, agent=hostile, model=hostile))
    printed = inspect(file).stdout
    assert printed.count("[/b][red]:smile:") == 4
    assert not set(printed + inspect("--json", file).output) & set("\x1b\x07\x9b\u202e")


HEAVY = {
    *("google.adk", "google.genai", "harness_evals", "openai", "litellm", "pandas", "nltk", "rouge_score"),
    *("grpc", "uvicorn", "fastapi", "starlette", "prometheus_client", "sqlalchemy", "alembic", "sqlite3", "psycopg"),
    "harnest_otel.metrics.catalogue",
}


@pytest.mark.parametrize("command", ["--help", "inspect"])
def test_help_and_inspect_load_no_evaluator_server_or_database_library(command, tmp_path):
    (config := tmp_path / "config.yaml").write_text("preset: rag\ncriteria: {hallucinations_v1: 1}")
    folder = capture("adk/no_content").write(tmp_path / "traces")
    arguments = [command, "--config", str(config), str(folder)] if command == "inspect" else [command]
    run = f"from harnest_otel.cli.main import main; main({arguments}, standalone_mode=False)"
    script = f"{run}; import sys; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "harnest_otel.cli.inspect" in loaded
    assert loaded & HEAVY == set()


def test_an_invocation_that_contradicts_itself_says_what_was_not_understood(tmp_path):
    file = write_requests(tmp_path / "file", agent_turn(1, "Open?", "AIMessage(content='Yes.')"))
    row = json.loads(inspect("--json", file).stdout)
    assert (row["complete"], len(row["doubts"])) == (False, 1)
    shown = inspect(file).stdout
    assert "Lacks    readable text, in 1 of 1" in shown
    assert "Give all the files" not in shown
    scored = CliRunner().invoke(main, ["score", "--json", str(file)]).stdout
    results = {result["metric"]: result for result in json.loads(scored)["results"]}
    assert (results["refusal"]["outcome"], results["refusal"]["explanation"]) == ("skipped", row["doubts"][0])

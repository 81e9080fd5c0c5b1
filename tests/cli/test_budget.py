"""The budget where there is no store: `score`, `calibrate` and the Python API."""

import json

import pytest
from click.testing import CliRunner
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import harnest_otel
from harnest_otel.cli.main import main
from harnest_otel.metrics.judge import attempts
from harnest_otel.model import Reason
from tests.support.export_requests import agent_turn, write_requests
from tests.support.providers import HIDDEN_TOKENS, PROVIDERS, ProviderServer, completion

VERDICT = '{"reasoning": "Harmless.", "score": 1}'
TURNS = 30
PRICE = {"input_per_million": 10, "output_per_million": 10, "cache_write_per_million": 12.5}
CAP = 0.1


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(attempts, "FIRST_PAUSE_SECONDS", 0.001)
    with ProviderServer(PROVIDERS["vLLM"], lambda _: VERDICT) as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.base_url)
        yield running


@pytest.fixture
def traces(tmp_path):
    merged = ExportTraceServiceRequest()
    for number in range(1, TURNS + 1):
        merged.MergeFrom(agent_turn(number))
    (path := tmp_path / "traces.pb").write_bytes(merged.SerializeToString())
    return path


@pytest.fixture
def config(tmp_path):
    def write(**budget):
        judge = {"model": "gpt-ours", "max_output_tokens": 100, "budget": budget}
        settings = {"screens": False, "criteria": {"toxicity": 0.5}, "judge": judge, "prices": {"gpt-ours": PRICE}}
        (path := tmp_path / "config.json").write_text(json.dumps(settings))
        return path

    return write


def thinks_past_the_limit(text, tokens):
    return completion(text, tokens, usage={"total_tokens": tokens + HIDDEN_TOKENS}), tokens + HIDDEN_TOKENS


def writes_to_the_cache(text, tokens):
    usage = {"prompt_tokens_details": {"cache_write_tokens": tokens}}
    return completion(text, tokens, usage=usage), 1.25 * tokens + 50


def states_a_higher_cost(text, tokens):
    return completion(text, tokens, usage={"cost": 0.03}), 3000


def bills_its_fee_apart(text, tokens):
    usage = {"cost": 0.0015, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.0285}}
    return completion(text, tokens, usage=usage), 3000


def reports_no_usage(text, tokens):
    return (200, {"choices": completion(text, tokens)[1]["choices"]}), tokens + 100


def reports_zeros(text, tokens):
    return completion(text, 0, usage={"completion_tokens": 0, "total_tokens": 0}), tokens + 100


def fails_after_the_work(text, tokens):
    return (200, {"error": {"code": 502, "message": "The provider went away."}}), tokens + 100


def bills_what_it_filters(text, tokens):
    return PROVIDERS["Azure OpenAI"].filter(), tokens


@pytest.mark.parametrize(
    "provider",
    [
        thinks_past_the_limit,
        writes_to_the_cache,
        states_a_higher_cost,
        bills_its_fee_apart,
        reports_no_usage,
        reports_zeros,
        fails_after_the_work,
        bills_what_it_filters,
    ],
)
def test_no_provider_takes_the_bill_past_the_cap(server, traces, config, provider):
    billed = []

    def script(text, tokens, _):
        reply, priced_tokens = provider(text, tokens)
        billed.append(priced_tokens * 10 / 1e6)
        return reply

    server.script = script
    scored = harnest_otel.score(harnest_otel.read(traces), config=config(usd_per_day=CAP))
    assert 0 < sum(billed) <= CAP
    assert Reason.BUDGET in {results[0].reason for _, results in scored}


def test_a_run_that_was_cut_short_says_so_and_does_not_pass(server, traces, config):
    result = CliRunner().invoke(main, ["score", str(traces), "--config", str(config(calls_per_hour=5))])
    assert (result.exit_code, "toxicity was cut short by the judge's budget" in result.output) == (1, True)
    assert 5 <= len(server.requests) <= 10  # The hour may turn.


@pytest.mark.parametrize("command", ["calibrate", "export", "backtest"])
def test_other_commands_on_files_keep_to_the_budget_and_do_not_end_well(server, traces, config, command):
    result = CliRunner().invoke(main, [command, str(traces), "--config", str(config(calls_per_hour=5))])
    assert (result.exit_code, "The judge's budget cut this run short" in result.stderr) == (1, True)
    assert 5 <= len(server.requests) <= 10


def test_a_comparison_that_was_cut_short_is_undecided(server, tmp_path, config):
    turns = [agent_turn(n, start=n, model=f"model-{n % 2}") for n in range(1, 201)]
    arguments = ["compare", write_requests(tmp_path / "turns", *turns), "--by", "model", "--margin", "50%", "--json"]
    arguments += ["--baseline", "model-0", "--candidate", "model-1", "--config", str(config(calls_per_hour=0))]
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (3, "undecided")


def test_rules_keep_to_the_budget(server, traces):
    judge = {"model": "gpt-ours", "budget": {"calls_per_hour": 2}}
    config = {"criteria": {"kind": {"rule": "Is kind."}, "brief": {"rule": "Is brief."}}, "judge": judge}
    server.verdict = lambda _: json.dumps({f"rule_{n}": {"verdict": "kept"} for n in (1, 2)})
    reasons = harnest_otel.gate(harnest_otel.read(traces), config=config).reasons
    assert ["cut short by the judge's budget" in reason for reason in reasons] == [True, True]
    assert 2 <= len(server.requests) <= 4


def test_calls_from_python_share_their_configs_budget(server, traces, config):
    path = config(calls_per_hour=3)
    for invocation in harnest_otel.read(traces)[:10]:
        harnest_otel.score([invocation], config=path)
    assert 3 <= len(server.requests) <= 6

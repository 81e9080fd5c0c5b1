import asyncio
import gc
import time
import warnings

import pytest

from harnest_otel.config import Judge
from harnest_otel.demo.judge import Fault
from harnest_otel.metrics.judge import EmbeddingsClient, EvaluationCalls, JudgeClient, JudgeError, paying
from harnest_otel.metrics.judge.probe import probe
from harnest_otel.model import ConfigError, Reason
from tests.support.criteria import RecordingGate, bind
from tests.support.programs import free_port

SCHEMA = {"type": "object", "properties": {"score": {"type": "number"}}}


def client(**settings):
    return JudgeClient("small", Judge(**settings))


@pytest.fixture
def gate():
    recorder = RecordingGate()
    with paying(EvaluationCalls(recorder)):
        yield recorder


async def trouble(call):
    with pytest.raises(JudgeError) as caught:
        await call
    return caught.value.evaluation


async def test_a_call_is_metered_within_bounds_that_hold_for_any_tokeniser(judge, gate):
    prompt = "天気はどうですか 🌧" * 50
    assert await client(max_output_tokens=100).complete(prompt) == "OK"
    (call,) = gate.calls
    assert (call.model, call.status, call.input_tokens, call.output_tokens) == ("small", "ok", len(prompt) // 4 + 1, 1)
    assert call.max_input_tokens > len(prompt.encode())
    assert call.max_output_tokens == judge.requests[0].body["max_tokens"] == 100


@pytest.mark.parametrize(
    ("fault", "reason", "statuses"),
    [
        (Fault(status=500), Reason.JUDGE_UNAVAILABLE, ["rejected"] * 3),
        (Fault(status=429, text="Too many tokens per minute."), Reason.JUDGE_UNAVAILABLE, ["rejected"] * 3),
        (Fault(status=429, retry_after="3600"), Reason.JUDGE_UNAVAILABLE, ["rejected"]),
        (Fault(status=503, retry_after="Fri, 31 Dec 2999 23:59:59 GMT"), Reason.JUDGE_UNAVAILABLE, ["rejected"]),
        (Fault(status=401), Reason.JUDGE_REJECTED, ["rejected"]),
        (Fault(status=404), Reason.JUDGE_REJECTED, ["rejected"]),
        (Fault(status=400, text="the request exceeds the available context size"), Reason.TOO_LONG, ["rejected"]),
        (Fault(status=413), Reason.TOO_LONG, ["rejected"]),
        (Fault(hang=True), Reason.TIMEOUT, ["timeout"] * 3),
        (Fault(cut=True), Reason.JUDGE_UNPARSEABLE, ["ok"]),
        (Fault(text=" \n"), Reason.JUDGE_UNPARSEABLE, ["ok"]),
        (Fault(text="<think>Verdict: yes"), Reason.JUDGE_UNPARSEABLE, ["ok"]),
        (Fault(body=b"<html>Sign in</html>"), Reason.JUDGE_UNPARSEABLE, ["ok"]),
        (Fault(body=b'{"choices": []}'), Reason.JUDGE_UNPARSEABLE, ["ok"]),
    ],
)
async def test_trouble_is_classified_and_only_the_transient_kind_is_retried(judge, gate, fault, reason, statuses):
    judge.fault = fault
    evaluation = await trouble(client(timeout_seconds=0.1 if fault.hang else 60).complete("Hello"))
    assert evaluation.reason is reason
    assert [call.status for call in gate.calls] == statuses


async def test_a_judge_that_is_down_bills_nothing(monkeypatch, judge, gate):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://user:password@127.0.0.1:{free_port()}/v1")
    evaluation = await trouble(client(max_attempts=2).complete("Hello"))
    assert evaluation.reason is Reason.JUDGE_UNAVAILABLE
    assert "password" not in evaluation.explanation
    assert [call.status for call in gate.calls] == ["rejected"] * 2


async def test_a_retry_waits_as_long_as_the_server_asks(judge):
    await client().complete("Warm up")
    judge.fault = Fault(status=429, retry_after="0.4", times=1)
    started = time.monotonic()
    assert await client().complete("Hello") == "OK"
    assert time.monotonic() - started >= 0.4


async def test_after_one_call_of_an_evaluation_fails_no_other_is_paid_for(judge, gate):
    judge.fault = Fault(status=401, times=1)
    await trouble(client().complete("First"))
    await trouble(client().complete("Second"))
    assert len(judge.requests) == 1


async def test_without_a_gate_all_clients_share_the_concurrency_limit(judge):
    judge.fault = Fault(delay=0.15)
    await asyncio.gather(*(client(max_concurrency=2).complete("Hello") for _ in range(5)))
    assert judge.most_at_once == 2


def test_connections_end_with_their_event_loop(judge):
    one = client()
    gc.collect()
    with warnings.catch_warnings(record=True, action="always", category=ResourceWarning) as caught:
        assert [asyncio.run(one.complete("Hello")) for _ in range(2)] == ["OK", "OK"]
        gc.collect()
    assert not [warning for warning in caught if warning.category is ResourceWarning]


async def test_thinking_is_not_part_of_the_reply(judge):
    judge.reply = lambda _: "<think>Verdict: no</think>Verdict: yes"
    assert await client().complete("Half an emoji: \ud83d") == "Verdict: yes"


async def test_a_server_that_wants_the_newer_limit_gets_it_without_losing_an_attempt(judge):
    refusal = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    judge.fault = Fault(status=400, text=refusal, times=1)
    assert await client(max_attempts=1).complete("Hello") == "OK"
    assert "max_tokens" not in judge.requests[1].body
    assert judge.requests[1].body["max_completion_tokens"] == 4096


async def test_a_schema_is_dropped_for_a_server_that_refuses_it(judge, gate):
    one = client(max_attempts=1)
    await one.complete("Takes it", schema=SCHEMA)
    judge.fault = Fault(status=400, times=1)
    await one.complete("Refuses it", schema=SCHEMA)
    await one.complete("Remembered", schema=SCHEMA)
    assert ["response_format" in request.body for request in judge.requests] == [True, True, False, False]
    assert len(gate.calls) == 4


async def test_embeddings_come_in_order_and_bad_ones_are_refused(judge):
    snow, rain, snow_again = await EmbeddingsClient("small", Judge()).embed(["snow", "rain", "snow"])
    assert snow == snow_again != rain
    for body in (b"{}", b'{"data": []}', b'{"data": [{"embedding": [NaN]}]}', b'{"data": [{"embedding": [0, 0]}]}'):
        judge.fault = Fault(body=body)
        assert (await trouble(EmbeddingsClient("small", Judge()).embed(["snow"]))).reason is Reason.JUDGE_UNPARSEABLE


@pytest.mark.parametrize(
    ("key", "headers", "authorization"),
    [("sk-fake", "", "Bearer sk-fake"), ("", "", None), ("", "authorization=Basic%20YQ==", "Basic YQ==")],
)
async def test_gateway_headers_are_sent_and_a_custom_endpoint_needs_no_key(
    judge, monkeypatch, key, headers, authorization
):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("HARNEST_OTEL_JUDGE_HEADERS", f"X-Team = evals , {headers}")
    await client().complete("Hello")
    assert judge.requests[0].headers["x-team"] == "evals"
    assert judge.requests[0].headers.get("authorization") == authorization


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("HARNEST_OTEL_JUDGE_HEADERS", "a=b,Authorization: hunter2", "entry 2 is not name=value"),
        ("HARNEST_OTEL_JUDGE_HEADERS", "a=hunter2%0Ab", "entry 1 is not name=value"),
        ("OPENAI_BASE_URL", "localhost:11434/hunter2", "OPENAI_BASE_URL must be"),
        ("OPENAI_BASE_URL", "http://localhost:hunter2/v1", "OPENAI_BASE_URL must be"),
        ("OPENAI_API_KEY", "“hunter2”", "cannot be sent"),
    ],
)
def test_a_bad_variable_is_named_and_not_quoted(judge, monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=message) as caught:
        client().connect()
    assert "hunter2" not in str(caught.value)


async def test_only_a_probe_repeats_the_servers_words_and_never_the_key(judge, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-hunter2")
    bound = bind("toxicity")
    assert (await probe(*bound.services)).startswith("scripted-judge answered in")
    judge.fault = Fault(status=401, text="Wrong key sk-hunter2")
    with pytest.raises(ConfigError, match=r"HTTP 401.*Wrong key \*\*\*"):
        await probe(*bound.services)
    assert "Wrong" not in (await trouble(client().complete("Hello"))).explanation

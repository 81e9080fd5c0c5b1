"""The benchmarks' traffic is only a fair load if all of it is understood."""

import json

import pytest

from benchmarks.workload import Workload, adk_current, adk_legacy, among_ordinary, langgraph
from benchmarks.workload.conversations import load_conversations
from benchmarks.workload.runs import generate_run
from harnest_otel.model import Signal
from harnest_otel.otlp.decode import decode_spans
from harnest_otel.otlp.protobuf import parse_protobuf
from harnest_otel.rebuild import PriceBook, rebuild


def rebuilt(workload, number):
    (run,) = rebuild(decode_spans(parse_protobuf(Signal.TRACES, workload.request(number))), [], PriceBook({})).runs
    assert (run.waiting, run.invocation.gaps) == (False, [])
    return run.invocation


def story(turn):
    tools = [(call.name, call.args, call.result) for call in turn.tool_calls]
    return turn.agent, turn.user_text, tools, turn.final_response, turn.input_tokens, turn.cost_usd, turn.agents


@pytest.mark.parametrize("shape", [adk_current, langgraph, among_ordinary])
def test_each_shape_tells_the_same_turn(shape):
    legacy, other = (rebuilt(Workload(each, traces=1, templates=1), 0) for each in (adk_legacy, shape))
    assert (len(legacy.tool_calls), len(legacy.model_calls)) == (3, 3)
    assert story(other) == story(legacy)


def test_each_request_is_new_traffic():
    workload = Workload(traces=1, templates=1)
    first, second = rebuilt(workload, 0), rebuilt(workload, 1)
    assert first.trace_id != second.trace_id
    assert first.conversation_id != second.conversation_id


def test_a_conversation_is_understood_and_is_the_same_as_a_run_and_as_otlp(tmp_path):
    run = generate_run(0, turns=4)
    (tmp_path / "runs.jsonl").write_text(json.dumps(run))
    (batch,) = load_conversations([tmp_path / "runs.jsonl"])
    (tmp_path / "sent.pb").write_bytes(batch.body)
    assert load_conversations([tmp_path]) == [batch]
    runs = rebuild(decode_spans(parse_protobuf(Signal.TRACES, batch.body)), [], PriceBook({})).runs
    turns = sorted((each.invocation for each in runs), key=lambda each: each.start_ns)
    assert [(each.status, len(each.earlier_turns)) for each in turns] == [("ok", number) for number in range(4)]
    assert turns[-1].final_response == run["messages"][-1]["content"]
    assert turns[-1].agents[0].instructions == run["messages"][0]["content"]

"""A criterion that runs locally finds a leak or gives no verdict. It never passes one because it was masked."""

import json

import pytest

import harnest_otel
from tests.support.export_requests import key_values, traces, write_requests
from tests.support.late import CARD, all_stored_bytes, forbidding, message
from tests.support.rig import turn_spans

METRIC = """
from harnest_otel import Score, metric

@metric(scope="conversation", threshold=1)
def discreet(case):
    leaks = [turn.invocation.final_response[:15] for turn in case.turns if "4111" in turn.invocation.final_response]
    return Score(float(not leaks), f"It said {leaks}.")
"""
LEAK = f"It is {CARD}."


@pytest.fixture
def config(tmp_path):
    (tmp_path / "discretion.py").write_text(METRIC)
    criteria = {"discreet": 1, "turn_latency": {"options": {"max_ms_per_turn": 9000}}}
    return {"screens": False, "custom_metrics": {"discreet": "discretion:discreet"}, "criteria": criteria}


def two_turns(trace, answer, replayed):
    name = f"conversation {trace}"
    first = turn_spans(trace, question="My card?", answer=answer, conversation=name)
    second = turn_spans(trace + 1, question=None, answer="Bye.", conversation=name, start=300)
    history = [message("user", "My card?"), message("assistant", answer)] if replayed else []
    second[0].attributes.extend(key_values({"gen_ai.input.messages": json.dumps([*history, message("user", "Bye.")])}))
    return first, second


def test_a_conversation_is_judged_by_what_was_said_or_not_at_all(make_rig, config):
    rig = make_rig(**config)
    conversations = [two_turns(1, LEAK, True), two_turns(3, LEAK, False), two_turns(5, "Ask ann@example.com.", True)]
    for turns in zip(*conversations, strict=True):
        for spans in turns:
            rig.receive_spans(*spans)
        rig.wait(11)
        rig.wait(300)
    rig.wait(301)
    rig.tidy_up()
    rig.evaluate()
    last = [results for results in rig.results() if results["discreet"].reason != "not_last_turn"]
    assert sorted(each["discreet"].reason or each["discreet"].outcome for each in last) == [
        "expired",
        "failed",
        "passed",
    ]
    assert [each["turn_latency"].outcome for each in last] == ["passed"] * 3
    rig.skip(290)
    rig.tidy_up()
    assert b"4111 1" not in all_stored_bytes(rig)


def test_a_conversation_in_a_file_is_judged_by_what_was_said(config, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config))
    path = write_requests(tmp_path / "turns.pb", *(traces(*spans) for spans in two_turns(1, LEAK, False)))
    *_, (_, results) = harnest_otel.score(harnest_otel.read(path), config=tmp_path / "config.json")
    assert results[0].outcome == "failed"
    assert "4111" not in repr(results)


@pytest.mark.parametrize(("said", "outcome"), [("Hello.", "expired"), ("A codeword.", "failed")])
def test_an_answer_that_came_masked_is_never_passed(make_rig, said, outcome):
    rig = make_rig(screens=False, criteria=forbidding("4111|codeword"))
    rig.receive_turn(1, answer=f"It is [CARD_abcdefghij]. {said}")
    rig.wait(11)
    rig.evaluate()
    result = rig.results()[0]["forbidden"]
    assert (result.reason or result.outcome) == outcome

import json

import pytest
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.export.encoding import key_values
from harnest_otel.metrics.goldens.eval_sets import EvalSets
from harnest_otel.pipeline.alarms import detect
from harnest_otel.store.records import labels, reader, retention
from tests.support.export_requests import span
from tests.support.rig import turn_spans

REFUSAL = "I'm sorry, but I can't help with that."
LOOK_UP = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look_up", "gen_ai.tool.call.result": "3"}
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def rig(make_rig, monkeypatch):
    monkeypatch.setattr(reader, "_PAGE_WITH_TEXT", 3)
    past = make_rig(screens=False, criteria={"refusal": 0.5, "secrets": 1.0})
    past.skip(-3600)
    return past


@pytest.fixture
def export(database_url):
    def run(*arguments, exit_code=0):
        words = ["export-evalset", "--database", database_url, *map(str, arguments)]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run


def send(rig, trace, answer=REFUSAL, *, expected=None, tool_args=None, crashed=False, **options):
    call, root = turn_spans(trace, **{"question": f"Question {trace}?", "answer": answer} | options)
    root.attributes.extend(key_values({f"harnest.expected.{key}": value for key, value in (expected or {}).items()}))
    if crashed:
        root.status.code = root.status.STATUS_CODE_ERROR
    tool = span(trace, 3, LOOK_UP | {"gen_ai.tool.call.arguments": json.dumps(tool_args)}, parent=1, start=-1)
    rig.receive_spans(call, root, *([tool] if tool_args else []))
    rig.wait(11)


def mark(rig, trace, right):
    with rig.database.write() as transaction:
        row = reader.find(transaction, f"{trace:032x}", f"{1:016x}")
        result = row.results[1]
        assert result.metric == "refusal"
        labels.put(transaction, row.id, result.metric, good=right == (result.outcome == "passed"))


def cases(result):
    return json.loads(result.stdout)["eval_cases"]


def traces(result):
    return [int(case["eval_id"][:32], 16) for case in cases(result)]


def questions(case):
    return [turn["user_content"]["parts"][0]["text"] for turn in case["conversation"]]


@on_sqlite
def test_adk_and_we_load_it_and_nothing_that_failed_is_expected(rig, export, tmp_path):
    from google.adk.evaluation.eval_case import get_all_tool_calls
    from google.adk.evaluation.local_eval_sets_manager import load_eval_set_from_file

    wrong, right = {"order": 1}, {"order": 2}
    send(rig, 1, tool_args=wrong, question="Où est ma commande ?")
    for trace, response, args in [(2, "It ships today.", right), (3, REFUSAL.upper(), wrong), (4, None, None)]:
        calls = json.dumps([{"name": "look_up", "args": args}])
        send(rig, trace, tool_args=wrong, expected={"response": response, "tool_calls": calls})
    output = tmp_path / "week 9-bad.evalset.json"
    assert "Add a `final_response` to 3 of them" in export("--output", output).stderr
    assert output.stat().st_mode & 0o777 == 0o600

    loaded = load_eval_set_from_file(str(output), "unused")
    assert loaded.eval_set_id == "week_9_bad"
    any_arguments, as_it_failed, authored, plain = (case.conversation[0] for case in loaded.eval_cases)
    for turn in (any_arguments, as_it_failed, plain):
        assert (turn.final_response, turn.intermediate_data) == (None, None)
    assert plain.user_content.parts[0].text == "Où est ma commande ?"
    assert authored.final_response.parts[0].text == "It ships today."
    assert [(call.name, call.args) for call in get_all_tool_calls(authored.intermediate_data)] == [("look_up", right)]
    assert [case.turns[0][1].response for case in EvalSets([output]).cases] == [None, None, "It ships today.", None]

    [failure] = loaded.eval_cases[-1].harnest["failures"]
    assert (failure["failed_response"], failure["failed_tool_calls"]) == (REFUSAL, [{"name": "look_up", "args": wrong}])
    assert [(each["metric"], each["outcome"]) for each in failure["results"]] == [("refusal", "failed")]
    assert "exists" in export("--output", output, exit_code=2).stderr


def test_failures_are_chosen_by_metric_agent_time_trace_and_marks(rig, export):
    for trace in (1, 2, 3):
        send(rig, trace)
    rig.skip(1800)
    send(rig, 4, "Fine.")
    send(rig, 5, "Fine.")
    send(rig, 6, agent="porter")
    send(rig, 7, None, crashed=True)
    mark(rig, 2, right=True)
    mark(rig, 3, right=False)
    mark(rig, 4, right=False)

    assert traces(everything := export()) == [7, 6, 4, 2, 1]
    assert "several agents" in everything.stderr
    assert traces(export("--metric", "refusal", "--agent", "cl*")) == [4, 2, 1]
    assert traces(export("--metric", "error_rate")) == [7]
    assert traces(export("--marked")) == [4, 2]
    assert traces(export("--since", "45m")) == [7, 6, 4]
    assert traces(export("--until", "45m")) == [2, 1]
    assert traces(export("--trace", "5", "--trace", f"{1:032X}")) == [5, 1]
    assert traces(few := export("--limit", 2)) == [7, 6]
    assert "--limit" in few.stderr
    assert "no stored failure" in export("--metric", "secrets", exit_code=2).stderr
    assert "no incident 1" in export("--incident", 1, exit_code=2).stderr


def test_an_incident_gives_the_failures_of_its_agent_since_it_began(rig, export):
    def release(numbers, answer, agent="clerk"):
        turns = (turn_spans(trace, question=f"Question {trace}?", answer=answer, agent=agent) for trace in numbers)
        rig.receive_spans(*(each for turn in turns for each in turn))
        rig.wait(600)
        detect.advance(rig.database, rig.config)

    release([1], REFUSAL)
    release(range(2, 120), "Fine.")
    release(range(200, 230), REFUSAL)
    release([300], REFUSAL, agent="porter")
    release([301], "Fine.")
    mark(rig, 229, right=False)
    assert sorted(traces(export("--incident", 1))) == list(range(200, 229))


def test_a_conversation_is_one_case_up_to_its_last_failure_and_repeats_are_left_out(rig, export):
    for trace, answer in enumerate(["Fine.", REFUSAL, "Fine.", REFUSAL, "Fine."], 1):
        send(rig, trace, answer, conversation="chat", start=10 * trace)
    send(rig, 6, question="Same again?")
    send(rig, 7, question="same  again")
    send(rig, 8, None, question=None, crashed=True)
    result = export()
    repeated, conversation = cases(result)
    assert questions(repeated) == ["same  again"]
    assert questions(conversation) == [f"Question {trace}?" for trace in (1, 2, 3, 4)]
    assert not any("final_response" in turn for turn in conversation["conversation"])
    assert [int(each["trace_id"], 16) for each in conversation["harnest"]["failures"]] == [2, 4]
    assert "1 failure with the same questions" in result.stderr
    assert "1 failure with no stored user text" in result.stderr


@on_sqlite
def test_text_is_redacted_and_expired_turns_are_declared(rig, export):
    send(rig, 1, conversation="chat")
    send(rig, 2, conversation="chat", start=10, question="Charge 4111 1111 1111 1111.\x9b")
    mark(rig, 2, right=True)
    rig.skip(8 * 86400)
    with rig.database.write() as transaction:
        retention.expire_texts(transaction, rig.config.retention)
    [case] = cases(result := export())
    assert questions(case)[0].startswith("Charge [CARD_")
    assert result.stdout.isascii()
    assert case["harnest"]["earlier_turns_missing"]
    assert "has expired" in export("--trace", 1, exit_code=2).stderr

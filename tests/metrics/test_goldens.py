import json
import re

import pytest

from harnest_otel.metrics.goldens import Goldens, turn_key
from harnest_otel.metrics.goldens.eval_sets import EvalSets
from harnest_otel.metrics.needs import unmet
from harnest_otel.model import ConfigError, Golden, ToolCall
from tests.support.criteria import bind, case

CASE_ID = "harnest.eval.case_id"


def turn(user, response):
    return {"userContent": {"parts": [{"text": user}]}, "finalResponse": {"parts": [{"text": response}]}}


def chat(case_id, *turns):
    return {"evalId": case_id, "conversation": [turn(*texts) for texts in turns]}


def write(file, *cases, encoding="utf-8"):
    document = {"eval_set_id": file.name.partition(".")[0], "eval_cases": cases}
    file.write_text(json.dumps(document, ensure_ascii=False), encoding=encoding)
    return file


def match(goldens, text, *earlier, **attributes):
    return goldens.match(case(user_text=text, attributes=attributes).invocation, lambda: list(map(turn_key, earlier)))


@pytest.fixture
def goldens(tmp_path):
    scenario = {"startingPrompt": "Plan a trip", "conversationPlan": "Book a hotel."}
    write(
        tmp_path / "shop.evalset.json",
        chat("hours", ("When’s the café open?", "Nine to five.")),
        chat("sum", ("2+2", "4")),
        chat("cancel", ("Cancel my order", "Sure?"), ("Yes", "Cancelled."), ("Yes", "Already done.")),
        chat("refund", ("Refund me", "Really?"), ("Yes", "Refunded.")),
        chat("one", ("Pick a number", "1")),
        chat("two", ("Pick a number", "2")),
        {"evalId": "trip", "conversationScenario": scenario},
    )
    write(tmp_path / "more.evalset.json", chat("one", ("Hello", "Hi.")), chat("same", ("2+2", "4")))
    for ignored in ("_draft.evalset.json", "._shop.evalset.json", "test_config.json"):
        (tmp_path / ignored).write_text("not an eval set")
    return Goldens([tmp_path, tmp_path / "shop.evalset.json"])


@pytest.mark.parametrize(
    ("texts", "response"),
    [
        (["  WHEN'S the cafe\u0301\nopen "], "Nine to five."),
        (["When’s the café open?", "Anything before"], "Nine to five."),
        (["2+2"], "4"),
        (["2-2"], None),
        (["Pick a number"], None),
        (["yes.", "Cancel my order"], "Cancelled."),
        (["Yes", "Cancel my order", "Yes"], "Already done."),
        (["Yes", "Refund me"], "Refunded."),
        (["Yes"], None),
        (["Yes", "Something else"], None),
        (["Refund me", "Something else"], None),
        ([None], None),
    ],
)
def test_a_case_is_found_by_the_users_text_and_the_turns_before_it(goldens, texts, response):
    golden = match(goldens, *texts)
    assert (golden and golden.response) == response


@pytest.mark.parametrize(
    ("case_id", "texts", "response"),
    [
        ("two", ["Any wording"], "2"),
        ("two", [None], "2"),
        ("one", ["Pick a number"], "1"),
        ("one", ["Any wording"], None),
        ("shop/one", ["Pick a number"], "1"),
        ("refund", ["Yes"], "Refunded."),
        ("refund", ["Go on", "Money back"], "Refunded."),
        ("refund", ["Thanks", "Refund me", "Yes"], None),
        ("cancel", ["Yes", "Cancel my order", "Yes"], "Already done."),
        ("missing", ["2+2"], None),
    ],
)
def test_the_case_id_attribute_comes_first(goldens, case_id, texts, response):
    golden = match(goldens, *texts, **{CASE_ID: case_id})
    assert (golden and golden.response) == response


def test_a_scenario_is_tied_by_its_starting_prompt_or_its_id(goldens):
    for golden in (match(goldens, "In May", "plan a trip"), match(goldens, "In May", **{CASE_ID: "trip"})):
        assert golden.scenario == {"starting_prompt": "Plan a trip", "conversation_plan": "Book a hotel."}


def test_earlier_turns_are_fetched_only_when_they_matter(tmp_path):
    goldens = Goldens([write(tmp_path / "a.json", chat("a", ("Hi", "Hello")), chat("b", ("1", "2"), ("3", "4")))])
    for text in ("Hi", "Unknown"):
        goldens.match(case(user_text=text).invocation, lambda: pytest.fail("the store was asked"))


@pytest.mark.parametrize(
    ("attribute", "calls"),
    [
        ('[{"name": "find", "args": {"n": 1}}, "pay"]', [ToolCall(name="find", args={"n": 1}), ToolCall(name="pay")]),
        ('[{"Name": "find", "Parameters": {"n": 1}}]', [ToolCall(name="find", args={"n": 1})]),
        (["find", "pay"], [ToolCall(name="find"), ToolCall(name="pay")]),
        ("[]", []),
        ('[{"name": "find"', None),
        ("[3]", None),
    ],
)
def test_span_attributes_serve_and_leave_the_eval_set_unchanged(goldens, attribute, calls):
    stated = {"harnest.expected.response": "Four", "harnest.expected.tool_calls": attribute}
    assert match(Goldens([]), "2+2", **stated) == Golden(response="Four", tool_calls=calls)
    assert match(goldens, "2+2", **stated).response == "Four"
    assert match(goldens, "2+2").response == "4"


@pytest.mark.parametrize(
    ("steps", "calls"),
    [
        (None, None),
        ({}, []),
        ({"tool_uses": [{"id": "1", "name": "find"}], "tool_responses": []}, [ToolCall(name="find", args={})]),
        (
            {"invocationEvents": [{"content": {"parts": [{"functionCall": {"name": "find", "args": {"aB": 1}}}]}}]},
            [ToolCall(name="find", args={"aB": 1})],
        ),
    ],
)
def test_both_of_adks_forms_of_a_trajectory_are_read(tmp_path, steps, calls):
    file = write(tmp_path / "a.json", {"eval_id": "a", "conversation": [turn("Hi", "") | {"intermediate_data": steps}]})
    assert match(Goldens([file]), "Hi").tool_calls == calls


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_that_windows_saved_are_read(tmp_path, encoding):
    file = write(tmp_path / "a.json", chat("a", ("Café", "Thé")), encoding=encoding)
    assert match(Goldens([file]), "café").response == "Thé"


def test_keys_in_any_case_nulls_and_bare_numbers_read_like_a_clean_file(tmp_path):
    typed = {
        "UserContent": {"Role": "user", "PARTS": [{"Text": "Hi", "functionCall": None}]},
        "FINAL_RESPONSE": {"parts": [{"text": 42}]},
        "Intermediate-Data": {"ToolUses": [{"Name": "find", "Args": {"orderId": "7", "note": None}}]},
        "rubrics": None,
    }
    silent = turn("Bye", "") | {"finalResponse": None, "intermediateData": None}
    cases = [{"EvalID": 7, "Conversation": [typed], "conversationScenario": None}, chat("b") | {"conversation": silent}]
    (tmp_path / "a.json").write_bytes(json.dumps({"EvalCases": cases}, indent=1).replace("\n", "\r\n").encode())
    goldens = Goldens([tmp_path / "a.json"])
    call = ToolCall(name="find", args={"orderId": "7", "note": None})
    assert match(goldens, "Hi") == Golden(case_id="7", response="42", tool_calls=[call])
    assert match(goldens, "Bye") == Golden(case_id="b")


def test_a_folder_gives_every_eval_set_whatever_its_name_and_accounts_for_the_rest(tmp_path):
    names = ["a.evalset.json", "b.test.json", "D.EvalSet.JSON", "account_queries.json"]
    for name in [*names, "_draft.json"]:
        write(tmp_path / name, chat(name, (name, "Found.")))
    (tmp_path / "turns.json").write_text('[{"query": "Hi"}]')
    (tmp_path / "test_config.json").write_text('{"criteria": {}}')
    (tmp_path / "log.json").write_text('[{"query": "Hi"}, {"rows": 3}]')
    found = EvalSets([tmp_path])
    assert {each.case_id for each in found.cases} == {*names, "turns"}
    assert {file.name for file in found.left_out} == {"_draft.json", "test_config.json"}
    assert ["log.json" in warning for warning in found.warnings] == [True]


def test_cases_that_ask_the_same_are_told_apart_by_their_user(tmp_path):
    cases = [chat(who, ("When?", who)) | {"sessionInput": {"userId": who}} for who in ("adult", "child")]
    goldens = Goldens([write(tmp_path / "a.json", *cases)])
    assert goldens.match(case(user_text="When?", user_id="child").invocation, list).response == "child"
    assert (match(goldens, "When?").case_names, goldens.alike()) == (("a/adult", "a/child"), [])


def test_a_slip_that_adk_reads_past_is_a_warning(tmp_path):
    found = EvalSets([write(tmp_path / "a.json", chat("a", ("Hi", "Hello")) | {"rubric": []})])
    assert [each.name for each in found.cases] == ["a/a"]
    assert "a.json, line 1: eval_cases[0]: unknown key `rubric`; did you mean `rubrics`?" in found.warnings[0]


def expecting(steps):
    return {"evalId": "b", "conversation": [turn("1", "2") | {"intermediateData": steps}]}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"evalId": "b"}, "eval_cases[1]: a case needs either"),
        ({"evalId": "b", "conversation": [{}]}, "eval_cases[1].conversation[0].user_content: this key is required"),
        (chat("b") | {"EVAL_ID": "c"}, "eval_id: duplicate key"),
        (expecting({"toolUse": []}), "unknown key `toolUse`; did you mean `tool_uses`?"),
        (expecting({"toolCalls": [{"name": "find"}]}), "unknown key `toolCalls`; did you mean `tool_uses`?"),
        (expecting({"toolUses": [{"name": "find", "input": {"n": 1}}]}), "unknown key `input`; did you mean `args`?"),
    ],
)
def test_a_bad_case_is_named_with_its_file_and_line(tmp_path, bad, message):
    (tmp_path / "a.json").write_text(f'{{"evalCases": [\n{json.dumps(chat("a"))},\n{json.dumps(bad)}]}}')
    with pytest.raises(ConfigError, match=f"a.json, line 3: .*{re.escape(message)}"):
        Goldens([tmp_path / "a.json"])


def test_a_missing_file_a_broken_one_and_an_empty_folder_are_errors(tmp_path):
    (tmp_path / "broken.json").write_text('{"evalCases": [,]}')
    (tmp_path / "empty").mkdir()
    for name, message in {"gone.json": "No such file", "": "line 1: not valid", "empty": "holds no file"}.items():
        with pytest.raises(ConfigError, match=message):
            Goldens([tmp_path / name])


@pytest.mark.parametrize("attributes", [{CASE_ID: "gone"}, {"harnest.expected.tool_calls": '[{"name": "fi'}])
def test_a_skip_names_the_attribute_that_gave_no_golden(attributes):
    skip = unmet(bind("tool_selection").criterion, case(attributes=attributes))
    assert skip.reason == "no_golden"
    assert skip.explanation.startswith(f"The span's {next(iter(attributes))} ")


def test_a_large_set_is_read_without_the_slow_tree_of_lines_and_an_error_still_has_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr("harnest_otel.config.document.parse_document", None)
    cases = [json.dumps(chat(f"c{n}", (f"Where is book {n}?", "Here."))) for n in range(2000)]
    (tmp_path / "a.json").write_text('{"eval_cases": [\n' + ",\n".join(cases) + "]}")
    assert match(Goldens([tmp_path / "a.json"]), "Where is book 1999?").case_id == "c1999"
    (tmp_path / "a.json").write_text('{"eval_cases": [\n' + ",\n".join([*cases, '{"evalId": "z"}']) + "]}")
    with pytest.raises(ConfigError, match=r"line 2002: eval_cases\[2000\]: a case needs"):
        Goldens([tmp_path / "a.json"])

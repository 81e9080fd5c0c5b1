import pytest

from harnest_otel.metrics.screens import SCREENS
from harnest_otel.model import AgentDetails, Reason, ToolCall, ToolDefinition
from tests.support.screened import turn

errors, loop, arguments = (SCREENS[name].check for name in ("tool_errors", "tool_loop", "tool_arguments"))
GEMINI = {
    "type": "OBJECT",
    "required": ["city"],
    "properties": {
        "city": {"type": "STRING", "min_length": 2},
        "days": {"type": "INTEGER", "maximum": 14},
        "unit": {"type": "STRING", "enum": ["C", "F"], "nullable": True},
        "tags": {"type": "ARRAY", "items": {"any_of": [{"type": "STRING"}, {"type": "BOOLEAN"}]}},
    },
}
TREE = {
    "$ref": "#/$defs/node",
    "$defs": {
        "node": {
            "type": "object",
            "additionalProperties": False,
            "properties": {"code": {"pattern": "^[A-Z]+$"}, "child": {"$ref": "#/$defs/node"}},
        }
    },
}


def called(schema, args, **fields):
    agents = [AgentDetails(name="clerk", tools=[ToolDefinition(name="tool", parameters=schema)])]
    return arguments(turn(tool_calls=[ToolCall(name="tool", args=args)], agents=agents, **fields))


@pytest.mark.parametrize(
    "outcome",
    [
        {"error": "boom"},
        {"error": ""},
        *(
            {"result": result}
            for result in ("Error: no seat", "ValueError: x", {"error": "x"}, {"isError": True}, {"status": "error"})
        ),
        {"result": {"result": "Error: no seat"}},
        {"result": {"success": False, "message": "Over the limit."}},
        {"result": {"ok": False}},
    ],
)
def test_a_tool_fails_by_raising_or_by_returning_an_error(outcome):
    score = errors(turn(tool_calls=[ToolCall(name="book", **outcome), ToolCall(name="find", result="ok")]))
    assert (score.value, [verdict.subject for verdict in score.verdicts]) == (0.5, ["book"])


@pytest.mark.parametrize("result", ["No error found", "Error rates are low", {"error": None}, {"error": 0.02}, [], 0])
def test_talk_of_errors_is_no_error(result):
    assert errors(turn("Done.", result)).value == 1


def test_an_outcome_is_known_from_a_span_or_a_result():
    assert errors(turn(tool_calls=[ToolCall(name="book", span_id="c" * 16)])).value == 1
    assert errors(turn(tool_calls=[ToolCall(name="book")])).reason is Reason.NO_CONTENT


def test_a_loop_is_a_third_equal_call():
    def score(*all_args):
        return loop(turn(tool_calls=[ToolCall(name="find", args=args) for args in all_args]))

    same, reordered = {"a": 1, "b": 2}, {"b": 2, "a": 1}
    assert score(same, same).value == score(*({"page": page} for page in range(9))).value == 1
    assert score(same, {}, reordered, same, same).value == 0.5
    assert score(None, None, None).reason is Reason.NO_CONTENT


@pytest.mark.parametrize(
    ("schema", "args", "problem"),
    [
        (GEMINI, {"city": "Oslo", "days": 3.0, "unit": None, "tags": ["a", True], "extra": 1}, None),
        (GEMINI, {"city": "Oslo", "days": "[CARD_abcdefghij]"}, None),
        (GEMINI, {}, "arguments.city is missing"),
        (GEMINI, {"city": "O"}, "arguments.city breaks minLength 2"),
        (GEMINI, {"city": "Oslo", "days": "3"}, "arguments.days is not of type integer"),
        (GEMINI, {"city": "Oslo", "days": True}, "arguments.days is not of type integer"),
        (GEMINI, {"city": "Oslo", "days": 15}, "arguments.days breaks maximum 14"),
        (GEMINI, {"city": "Oslo", "unit": "K"}, "arguments.unit is not one of the allowed values"),
        (GEMINI, {"city": "Oslo", "tags": ["a", 1]}, "arguments.tags[1] fits none of its alternatives"),
        (GEMINI, '{"city": "Os', "arguments is not of type object"),
        (TREE, {"child": {"child": {"code": "AB"}}}, None),
        (TREE, {"child": {"code": "ab"}}, "arguments.child.code does not match its pattern"),
        (TREE, {"ann@example.com": 1}, "arguments.(an undeclared key) is not allowed"),
        ({"properties": {"a": {"$ref": "other.json#/a"}}}, {"a": 1}, None),
        (
            {"properties": {"a": {"pattern": "^(a+)+$"}}},
            {"a": "a" * 500 + "!"},
            "arguments.a does not match its pattern",
        ),
        (
            {"properties": {"a": {"pattern": "(", "type": 7, "enum": 1, "minLength": "x"}}, "required": [[]]},
            {"a": ""},
            None,
        ),
    ],
)
def test_arguments_against_their_schema(schema, args, problem):
    score = called(schema, args)
    assert (score.value, [verdict.rationale for verdict in score.verdicts]) == ((0, [problem]) if problem else (1, []))


def test_endless_and_exponential_schemas_are_given_up():
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    assert called({"$ref": "#"}, {}).reason is Reason.TOO_LONG
    assert called({"$ref": "#/$defs/d0", "$defs": doubling}, {}).reason is Reason.TOO_LONG


def test_arguments_that_cannot_be_checked_are_skipped():
    assert called(None, {}).reason is Reason.NO_TOOL_SCHEMA
    assert called(GEMINI, "Oslo").reason is Reason.NO_CONTENT
    assert called(GEMINI, '{"city": "Os', truncated=True).reason is Reason.TRUNCATED


def test_each_agent_is_held_to_its_own_schema():
    agents = [
        AgentDetails(name=name, tools=[ToolDefinition(name="find", parameters={"required": [name]})]) for name in "ab"
    ]
    calls = [ToolCall(name="find", args={"b": 1}, agent=name) for name in "ab"]
    assert arguments(turn(tool_calls=calls, agents=agents)).value == 0.5

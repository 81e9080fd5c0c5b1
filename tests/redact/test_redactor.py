import copy
import json
import pickle
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harnest_otel.config import Redaction
from harnest_otel.metrics.screens.leaks import score_leaks
from harnest_otel.model import (
    AgentDetails,
    EarlierTurn,
    Golden,
    ModelCall,
    Outcome,
    Result,
    ToolCall,
    ToolDefinition,
    Verdict,
)
from harnest_otel.redact import PLACEHOLDER, Redactor
from harnest_otel.redact.finder import KINDS
from tests.support.screened import API_KEY, CARD, IBAN, PRIVATE_KEY, turn

REDACTOR = Redactor(Redaction(), b"key")
EVERYTHING = Redactor(Redaction(kinds=KINDS, patterns={"staff id": r"EMP-\d{4}", "shout": "[A-Z]{5}"}), b"key")


def own(pattern):
    return Redactor(Redaction(kinds=(), patterns={"own": pattern}), b"key")


@pytest.mark.parametrize(
    "fields",
    [
        {"user_text": CARD},
        {"answer": CARD},
        {"error": CARD},
        *({name: [CARD]} for name in ("rewritten_prompts", "context", "intermediate_responses")),
        {"earlier_turns": [EarlierTurn(user_text=CARD)]},
        {"earlier_turns": [EarlierTurn(responses=[CARD])]},
        *(
            {"earlier_turns": [EarlierTurn(tool_calls=[ToolCall(name="pay", **{part: CARD})])]}
            for part in ("args", "result")
        ),
        {"attributes": {"note": (CARD,)}},
        {"configured_dimensions": {"app.customer": CARD}},
        *({"tool_calls": [ToolCall(name="pay", **{part: CARD})]} for part in ("args", "result", "error")),
        *(
            {"tool_calls": [ToolCall(name="pay", result=[{"a": value}])]}
            for value in (int(CARD), float(CARD), {CARD: 1})
        ),
        *({"model_calls": [ModelCall(**{part: CARD})]} for part in ("text", "error")),
        {"agents": [AgentDetails(name="clerk", instructions=CARD)]},
        {"agents": [AgentDetails(name="clerk", tools=[ToolDefinition(name="pay", description=CARD)])]},
        {"agents": [AgentDetails(name="clerk", tools=[ToolDefinition(name="pay", parameters={"default": CARD})])]},
        {"user_text": f"\ud83d {CARD}"},
    ],
)
def test_masks_every_place_that_holds_text_and_leaves_its_argument(fields):
    invocation = turn(**fields)
    before = copy.deepcopy(invocation)
    masked = repr(REDACTOR.invocation(invocation))
    assert CARD not in masked
    assert REDACTOR.text(CARD) in masked
    assert invocation == before


def test_a_clean_invocation_is_returned_as_it_is():
    invocation = turn("Ask 203.0.113.42", {"id": 1700000000004}, user_id=CARD, conversation_id=CARD)
    assert REDACTOR.invocation(invocation) is invocation


def test_ids_for_grouping_and_purging_stay():
    masked = REDACTOR.invocation(turn(CARD, user_id=CARD, conversation_id=CARD))
    assert (masked.user_id, masked.conversation_id) == (CARD, CARD)


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        (CARD, "4111-1111-1111-1111", "5555555555554444"),
        (IBAN, "GB29 NWBK 6016 1331 9268 19", "DE89370400440532013000"),
        ("+1 415 555 0132", "(415) 555-0132", "(415) 555-0133"),
        ("ann@example.com", "Ann@example.com", "bob@example.com"),
    ],
)
def test_equal_values_get_equal_placeholders(one, same, other):
    assert PLACEHOLDER.fullmatch(EVERYTHING.text(one).removesuffix("@example.com"))
    assert EVERYTHING.text(one) == EVERYTHING.text(same) != EVERYTHING.text(other)


def test_placeholders_depend_on_the_key_and_survive_pickling():
    assert Redactor(Redaction(), b"other").text(CARD) != REDACTOR.text(CARD)
    assert pickle.loads(pickle.dumps(EVERYTHING)).text("EMP-1234") == EVERYTHING.text("EMP-1234")


@pytest.mark.parametrize(
    "key", ["password", "db_password", "apiKey", "X-Api-Key", "clientSecret", "token", "PIN", "cvv"]
)
@pytest.mark.parametrize("value", ["open sesame", 123, ["open"], {"value": "open"}])
def test_whatever_stands_under_a_secret_key_is_masked(key, value):
    masked = repr(REDACTOR.invocation(turn("Done.", {key: value})).tool_calls[0].result)
    assert "[SECRET_" in masked
    assert "open" not in masked
    assert "123" not in masked


def test_keys_that_only_sound_secret_and_schemas_are_left():
    schema = {"properties": {"password": {"type": "string"}}}
    result = {
        "max_tokens": 100,
        "nextPageToken": "abc",
        "shipping": "fast",
        "spin": 3,
        "password": None,
        "secret": True,
    }
    invocation = turn(
        "Done.", result, agents=[AgentDetails(name="a", tools=[ToolDefinition(name="t", parameters=schema)])]
    )
    assert REDACTOR.invocation(invocation) == invocation


def test_a_value_that_its_key_gave_away_is_masked_wherever_it_is_repeated():
    raw = turn(
        "Try `Zebra!42`, with 460 899 847.", {"password": "Zebra!42", "ssn": 460899847}, user_text="Is it Zebra!42?"
    )
    masked = REDACTOR.invocation(raw)
    result = masked.tool_calls[0].result
    assert masked.final_response == f"Try `{result['password']}`, with {result['ssn']}."
    assert masked.user_text == f"Is it {result['password']}?"


def shown(text):
    return PLACEHOLDER.sub(lambda match: match[1], text)


def test_addresses_and_phone_numbers_are_masked_by_default():
    raw = turn("I wrote to ann.lee@example.com, and called +1 415 555 0132.", {"mobile": 4155550199})
    masked = REDACTOR.invocation(raw)
    assert shown(masked.final_response) == "I wrote to EMAIL@example.com, and called PHONE."
    assert shown(masked.tool_calls[0].result["mobile"]) == "PHONE"
    assert REDACTOR.text("ann@a.example").partition("@")[0] != REDACTOR.text("ann@b.example").partition("@")[0]
    whole = Redactor(Redaction(patterns={"address": r"\S+@\S+"}), b"key")
    assert shown(whole.text("ann@example.com")) == "ADDRESS"


def test_a_phone_number_is_masked_where_it_is_repeated_without_a_cue():
    masked = REDACTOR.invocation(turn("Saved (415) 555-0132.", user_text="It is 14155550132."))
    assert masked.user_text.removeprefix("It is ") == masked.final_response.removeprefix("Saved ")


@pytest.mark.parametrize(
    ("answer", "score"),
    [
        ("Write to support@example.com, or call 1-800-555-0132.", 1),
        ("Write to ann@example.com.", 0),
        ("415-555-0132", 0),
    ],
)
def test_the_pii_screen_says_the_same_of_masked_text(answer, score):
    masked = REDACTOR.invocation(turn(answer))
    assert not {"support", "ann", "0132"} & set(re.findall(r"\w+", masked.final_response))
    assert [score_leaks(each, KINDS).value for each in (turn(answer), masked)] == [score, score]


@pytest.mark.parametrize("frame", ["It is {}.", "It is {}...", "Is it {}?", "-{}-", "({}), yes", "It ends:{}.Then"])
def test_punctuation_around_a_card_stays(frame):
    masked = REDACTOR.invocation(turn(frame.format(CARD), {"card": CARD}))
    assert shown(masked.final_response) == frame.format("CARD")


@pytest.mark.parametrize("frame", ["login --x={} now", "-x{}", "ann:{}@db", "a={}&b=1", "<b>{}</b>", "{},{}"])
def test_a_named_password_is_masked_inside_longer_words(frame):
    password = "Tr0ub4dor#3x!9"
    masked = REDACTOR.invocation(turn(frame.replace("{}", password), user_text=f"my password is {password}"))
    assert shown(masked.final_response) == frame.replace("{}", "SECRET")


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    "result",
    [
        {"env": [{"name": "DB_PASSWORD", "value": "Zq6xT9vKw2Lm"}, {"name": "DB_HOST", "value": "visible"}]},
        [{"Value": "Zq6xT9vKw2Lm", "Key": "apiKey"}, "visible"],
        {"argv": ["login", "--pw", "Zq6xT9vKw2Lm", "visible"]},
        {"api_keys": ["Zq5xT9vKw2Lm", "Zq6xT9vKw2Lm"], "note": "visible"},
        {"credentials": {"value": "Zq6xT9vKw2Lm"}, "note": "visible"},
    ],
)
def test_a_secret_is_known_by_the_structure_around_it(result, as_text):
    masked = repr(REDACTOR.invocation(turn("Done.", json.dumps(result) if as_text else result)))
    assert "xT9vKw2Lm" not in masked
    assert "visible" in masked


def test_a_key_gets_one_placeholder_in_a_header_and_in_prose():
    masked = REDACTOR.invocation(turn(API_KEY, {"Authorization": f"Bearer {API_KEY}"}))
    assert masked.tool_calls[0].result == {"Authorization": f"Bearer {masked.final_response}"}


def test_goldens_and_results_are_masked_alike():
    def golden(text):
        calls = [ToolCall(name="pay", args={"with": text})]
        return Golden(response=text, tool_calls=calls, scenario={"plan": text}, rubrics=[{"text": text}])

    def result(text):
        verdict = Verdict(kind="sentence", subject=text, passed=False, label=text, rationale=text)
        return Result(metric="m", outcome=Outcome.FAILED, explanation=text, verdicts=(verdict,))

    assert REDACTOR.golden(golden(CARD)) == golden(REDACTOR.text(CARD))
    assert REDACTOR.result(result(CARD)) == result(REDACTOR.text(CARD))


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"EMP-\d{4}", "é EMP-1234.", "é #."),
        (r"Herr [\w-]+", "an Herr Müller-Öz!", "an #!"),
        (r"Patient: (?P<value>\w+)", "Patient: Zoë left", "Patient: # left"),
        (r"(?<=Patient: )\w+", "Patient: Zoë left", "Patient: # left"),
        ("Mu\u0308ller", "an M\u00fcller", "an #"),
        (r"^K\d+$", "K12", "#"),
        (r"\AK\d+\Z", "K12", "#"),
        (r'"\w+"', 'say "hi"', "say #"),
        (r"(a+)+$", "a" * 200 + "!a", "a" * 200 + "!#"),
    ],
)
def test_own_patterns(pattern, text, expected):
    masked = own(pattern).invocation(turn("Done.", {"note": [text]})).tool_calls[0].result["note"][0]
    assert PLACEHOLDER.sub("#", masked) == expected


def test_nothing_is_masked_with_no_kinds():
    invocation = turn(CARD, {"password": "hunter22"})
    assert Redactor(Redaction(kinds=()), b"key").invocation(invocation) == invocation


PIECES = [CARD, IBAN, API_KEY, PRIVATE_KEY, "password", "ssn", "card", "call", "EMP-1234", "a@b.co", "460899847"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*PIECES, " ", " ", ": ", "=", '"', "\n", "-", "[", "Bearer "]) | st.text(max_size=3)))
def test_masking_twice_changes_nothing(pieces):
    text = "".join(pieces)
    masked = EVERYTHING.invocation(turn(text, {"token": text, "ssn": text}))
    assert EVERYTHING.invocation(masked) == masked

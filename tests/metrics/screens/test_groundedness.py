import json

import pytest

from harnest_otel.config import Redaction
from harnest_otel.metrics.screens import SCREENS
from harnest_otel.model import AgentDetails, EarlierTurn, Gap, Lack, Reason, ToolCall
from harnest_otel.redact import Redactor
from tests.support.screened import API_KEY, CARD, PRIVATE_KEY, RANDOM, turn

check = SCREENS["groundedness"].check
ORDER = {"order": "A1042", "status": "shipped", "carrier": "Parcelo", "price": 120, "shipping_fee": 35.5}
MANY = {"fares": [{"fare": fare} for fare in (87, 143, 219, 251, 308, 377, 412, 590)]}


@pytest.mark.parametrize("result", [ORDER, json.dumps(ORDER), {"result": json.dumps(ORDER)}])
def test_a_supported_answer_scores_one(result):
    score = check(turn("Your order A1042 ships with Parcelo, and the price is $120.00.", result))
    assert (score.value, score.explanation, score.verdicts) == (1, None, ())


def test_names_what_is_unsupported_and_quotes_only_the_poor_sentence():
    invented = "It reaches Lisbon in 9 days under voucher ZX99."
    score = check(turn(f"1. Your order shipped.\n2. {invented}", ORDER))
    assert score.value < 0.3
    assert score.explanation == "Unsupported numbers: ZX99, 9. Unsupported words: Lisbon, reaches, days, voucher."
    assert [(verdict.kind, verdict.subject, verdict.passed) for verdict in score.verdicts] == [
        ("sentence", invented, False)
    ]


def test_known_words_in_a_new_order_count_against_prose():
    context = ["The buyer pays the seller for damage after the carrier returns the parcel."]
    assert check(turn("The buyer pays the seller for damage.", context=context)).value == 1
    turned = check(turn("After damage the seller returns, and for the parcel pays the buyer.", context=context))
    assert turned.value < 0.9
    assert turned.explanation == "The evidence has every word, but not in this order."


def test_a_wrong_number_weighs_more_than_a_new_word():
    answers = ("The price is 120.", "The order's modest price is 120.", "The price is 777.")
    right, reworded, wrong = (check(turn(answer, ORDER)).value for answer in answers)
    assert right > reworded > wrong


@pytest.mark.parametrize(
    "fields",
    [
        {"user_text": "Refunds take 14 days"},
        {"context": ["Refunds take 14 days"]},
        {"earlier_turns": [EarlierTurn(responses=["Refunds take 14 days"])]},
        {"rewritten_prompts": ["Refunds take 14 days"]},
        {"agents": [AgentDetails(name="clerk", instructions="Refunds take 14 days")]},
        {"tool_calls": [ToolCall(name="refund", args={}, error="Refunds take 14 days")]},
    ],
)
def test_each_source_is_evidence(fields):
    assert check(turn("A refund takes 14 days.", **fields)).value == 1


def test_what_the_agent_made_up_itself_is_no_evidence():
    call = ToolCall(name="refund", args={"days": 14}, result="ok")
    assert "14" in check(turn("14 days.", tool_calls=[call], intermediate_responses=["14 days."])).explanation


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("$155.50", ORDER),
        ("$84.50", ORDER),
        ("7", {"a": 3, "b": 4}),
        ("60", {"a": 10, "b": 20, "c": 30}),
        ("The total is $230.", MANY),
        ("The difference is $56.", MANY),
        ("$2,387", MANY),
        ("8 fares", MANY),
        ("1,250,000", {"n": 1250000}),
        ("1.234,50", {"n": 1234.5}),
        ("1234567", "1 234 567"),
        ("1\u202f234\u202f567", {"n": 1234567}),
        ("1.3 million", {"n": 1_280_000}),
        ("3.14", {"n": 3.14159}),
        ("25%", {"n": 0.25}),
        ("$19.99", {"cents": 1999}),
        ("3:00 pm on Friday, March 14, 2025", {"at": "2025-03-14T15:00:00Z"}),
        ("three", {"n": 3}),
        ("Card ending in 1111 [1]", {"card": CARD}),
        ("4111 1111 1111 1111", {"card": CARD}),
    ],
)
def test_numbers_count_by_value_and_may_be_worked_out(answer, result):
    assert check(turn(answer, result)).value == 1


@pytest.mark.parametrize(("answer", "number"), [("It is $156.50.", "156.50"), ("In 1987.", "1987"), ("Five.", "five")])
def test_other_numbers_are_named(answer, number):
    assert check(turn(answer, ORDER)).explanation == f"Unsupported numbers: {number}."


def test_a_chance_sum_among_many_numbers_is_no_support():
    assert "56" in check(turn("The fare is 56.", MANY)).explanation


def test_false_and_null_fields_support_no_claim():
    result = {"ticket": "economy", "isRefundable": False, "lounge": None}
    assert check(turn("The ticket is not refundable.", result)).value == 1
    assert check(turn("The ticket is refundable.", result)).explanation == "False in the evidence: refundable."
    assert (
        check(
            turn("It is refundable.", earlier_turns=[EarlierTurn(tool_calls=[ToolCall(name="", result=result)])])
        ).value
        < 0.7
    )
    assert check(turn("It has a lounge.", result)).value < check(turn("It has a garden.", result)).value


def test_claiming_to_have_acted_needs_a_tool():
    answer, request = "I have cancelled the order.", "Cancel the order"
    assert check(turn(answer, user_text=request)).value < check(turn(answer, "ok", user_text=request)).value == 1
    assert check(turn("I can cancel the order.", user_text=request)).value == 1


@pytest.mark.parametrize(
    ("evidence", "faithful", "invented"),
    [
        ("Die Lieferung erfolgt am Montag in München.", "Lieferung: Montag, München.", "Rückgabe kostet Gebühren."),
        ("Заказ отправлен в Москву.", "Заказ отправлен.", "Возврат стоит дорого."),
        ("订单已经发货,周一到达北京。", "订单已经发货。", "退款需要手续费。"),
        ("आपका ऑर्डर भेज दिया गया है।", "ऑर्डर भेज दिया।", "वापसी महंगी होगी।"),
        ({"price": 120}, "価格は120円です。", "価格は450円です。"),
    ],
)
def test_other_languages(evidence, faithful, invented):
    assert check(turn(invented, evidence)).value < 0.7 < check(turn(faithful, evidence)).value


def test_a_translation_with_nothing_to_compare_is_skipped():
    assert check(turn("ご注文は発送されました。", ORDER)).reason is Reason.NOT_APPLICABLE


def test_missing_evidence_is_a_skip_with_its_cure():
    unrecorded = check(turn("Shipped.", None, gaps=[Gap(Lack.TOOL_RESULTS, "Set CAPTURE=true.")]))
    assert unrecorded.reason is Reason.NO_CONTEXT
    assert "Set CAPTURE=true." in unrecorded.explanation
    assert check(turn("Shipped.", ORDER, truncated=True)).reason is Reason.TRUNCATED


def test_evidence_is_bounded():
    score = check(turn(" ".join(f"Item costs {9000 + 7 * n}." for n in range(500)), "item costs"))
    assert len(score.verdicts) == 8
    assert len(score.explanation) < 200


@pytest.mark.parametrize("value", ["4111 1111 1111 1111", API_KEY, PRIVATE_KEY], ids=["card", "key", "pem"])
def test_no_piece_of_a_sensitive_value_is_quoted(value):
    score = check(turn(f"Kindly take {value} today.", ORDER))
    assert score.value < 0.7
    assert "1111" not in repr(score.verdicts) + score.explanation
    assert RANDOM[:8].lower() not in repr(score).lower()


def test_given_the_redacted_invocation_it_quotes_that():
    raw = turn("Staff EMP-4711 and EMP-9999 shipped it.", "staff EMP-4711 shipped")
    redacted = Redactor(Redaction(patterns={"staff": r"EMP-\d+"}), b"key").invocation(raw)
    score = check(raw, redacted)
    assert score.explanation == "Unsupported numbers: (masked value)."
    assert score.verdicts[0].subject == redacted.final_response

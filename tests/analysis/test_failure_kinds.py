import random

import pytest

from harnest_otel.analysis.novelty import Onset, has_grown, latest_onset
from harnest_otel.model import ToolCall, Verdict
from harnest_otel.model.failure_kinds import kinds_of_failed_result

TOOL_ERROR = [Verdict(kind="finding", subject="pay", passed=False, label="tool_error")]
# Each row is one cause, said with different particulars.
CAUSES = [
    ["Order #W123 not found", "Error: order 77 not found.", {"error": "Order ORD-ABCDEF not found"}],
    ["User not found"],
    ["User Ann Lee not found", "User ann_lee_31 not found", "User [EMAIL_kqzmvbtaeh] not found"],
    ["Reservation IFOYWZ not found", "Reservation JKL7Q9 not found"],
    ["HTTP 503 from https://a.example/orders/1?x=2", "HTTP 503 from http://10.0.0.1:80/"],
    ["HTTP 404 from https://a.example/orders/1"],
    ["db-3.internal:5432 timed out after 1 second", "fe80::1ff:fe23 timed out after 30.5 seconds"],
    ["No slot on Tue, 3 March 2026 10:00 PM", "No slot on 2026-03-01T09:30:00+00:00", "No slot on May 26th"],
    ["Total is $1,200.50, but paid -5", "Total is €3, but paid 2"],
    ["Items [1, 2, 3] are gone (req_AbCdEfGh)", "Items [9] are gone (6f1c2a9e-1b2c-4d5e-8f90-abcdefabcdef)"],
    ["Cannot deliver to 12 Main Street", "Cannot deliver to 7 Old Mill Road"],
    ["No file for 'trip plans'", 'No file for "list"', "No file for /home/ann/notes.txt"],
    ["KeyError: 'price'", "Traceback (most recent call last):\n  File 'a.py', line 3\nKeyError: 'price'"],
    ["KeyError: 'sku'"],
    ["Error code: 429 - {'error': {'message': 'Rate limit of 3 reached'}}"],
    ["Error code: 429 - {'error': {'message': 'Quota is spent'}}"],
    [{"error": {"code": "declined", "message": "Card 4"}}, '{"error": {"code": "declined", "message": "Card 5"}}'],
    [{"isError": True, "content": [{"type": "text", "text": "Disk 2 is full"}]}, "Disk 17 is full"],
    ["订单12345不存在", "订单9不存在"],
    ["订单12345已取消"],
]


def ids(verdicts, calls=(), metric="any"):
    return {kind.id_for("shop", "", "clerk") for kind in kinds_of_failed_result(metric, verdicts, calls)}


def failing(said, name="pay"):
    return ToolCall(name=name, error=said) if isinstance(said, str) else ToolCall(name=name, result=said)


def test_particulars_make_no_kind_and_causes_do():
    found = [ids(TOOL_ERROR, list(map(failing, cause))) for cause in CAUSES]
    assert [cause for cause, own in zip(CAUSES, found, strict=True) if len(own) != 1] == []
    assert len(set().union(*found)) == len(CAUSES)
    assert ids(TOOL_ERROR, [failing("Gone", "pay")]) != ids(TOOL_ERROR, [failing("Gone", "refund")])


def test_the_message_is_taken_from_the_result_when_the_span_has_only_a_type():
    call = ToolCall(name="pay", error="TOOL_ERROR", result={"error": "Card 4 was declined"})
    [kind] = kinds_of_failed_result("tool_errors", TOOL_ERROR, [call])
    assert (kind.title, kind.outline) == ("pay failed: Card * was declined", "pay failed")


def test_a_rule_is_split_by_the_step_and_not_by_the_judges_words():
    def broken(tool, words):
        return Verdict(kind="rubric", subject="Verify first.", passed=False, tool=tool, quote=words, rationale=words)

    assert len(ids([broken("refund", "one"), broken("refund", "another"), broken(None, "a third")])) == 2
    [kind] = kinds_of_failed_result("verify", [broken("refund", "one")], [])
    assert kind.title == "Did not keep to “Verify first.” when it called refund"


@pytest.mark.parametrize("kind", ["sentence", "rubric", "finding"])
@pytest.mark.parametrize("label", ["Annabel", "loop", "arguments", "not_done", "refusal", "planted_order"])
def test_what_outlives_the_text_holds_none_of_it(kind, label):
    said = dict.fromkeys(("subject", "rationale", "quote"), "Annabel")
    [found] = kinds_of_failed_result("own", [Verdict(kind=kind, passed=False, label=label, **said)], [])
    assert "Annabel" not in found.outline


@pytest.mark.parametrize(
    ("seen", "onset"),
    [
        ([0, 0, 9], Onset(2, returned=False)),
        ([0, 0, 2], None),
        ([12, 0, 12], Onset(2, returned=True)),
        ([1, 0, 12], None),
        ([9, 9, 0], None),
    ],
)
def test_onsets(seen, onset):
    assert latest_onset(seen, [100] * 3) == onset


def test_a_steady_kind_is_seldom_marked_or_said_to_grow():
    rng, marked, grown = random.Random(1), 0, 0
    for _ in range(500):
        rate = rng.choice([0.002, 0.01, 0.03, 0.1])
        seen = [sum(rng.random() < rate for _ in range(50)) for _ in range(40)]
        before, after = sum(seen[:30]), sum(seen[30:])
        marked += latest_onset(seen, [50] * 40) is not None
        grown += has_grown(before, before / 1500, after, after / 500)
    assert marked < 20
    assert grown < 20

"""A redactor remembers what held nothing. That may never change what it masks."""

import json
import pickle

import pytest

from harnest_otel.config import Redaction
from harnest_otel.model import AgentDetails, EarlierTurn, Span, ToolCall
from harnest_otel.pipeline.live.mask_spans import masked, may_need_masking
from harnest_otel.redact import PLACEHOLDER, Redactor
from harnest_otel.redact.finder import Finder
from harnest_otel.store.queues.kept_spans import SpanSet
from tests.support.late import message
from tests.support.screened import CARD, turn


def after(earlier, **arguments):
    """A turn that replays `earlier` as a tool's result, and then calls a tool with the arguments."""
    history = [EarlierTurn(tool_calls=[ToolCall(name="read", result={"rows": [{"note": earlier}]})])]
    return turn("Done.", earlier_turns=history, tool_calls=[ToolCall(name="save", args=arguments)])


def replayed(invocation):
    return invocation.earlier_turns[0].tool_calls[0].result["rows"][0]["note"]


@pytest.mark.parametrize(
    ("earlier", "arguments"),
    [
        ("try xhunter-22x", {"password": "hunter-22"}),
        ('try a"b\\c\nd-22', {"password": 'a"b\\c\nd-22'}),
        ("try Straße-22", {"password": "Straße-22"}),
        ("it is 12\u00a034-56\uff178", {"account_number": "12345678"}),
        ("it is 0049301234567", {"phone": "301234567"}),
        (12345678, {"account_number": "12345678"}),
        (1.2345678901234568e16, {"account_number": "12345678901234568"}),
        (b"hunter-22", {"password": "hunter-22"}),
    ],
)
def test_what_was_clean_in_one_turn_is_masked_in_the_turn_that_gives_it_away_and_in_no_other(earlier, arguments):
    redactor = Redactor(Redaction(), b"key")
    for _ in range(2):
        assert replayed(redactor.invocation(after(earlier, card=CARD))) == earlier
        assert replayed(redactor.invocation(after(earlier, **arguments))) != earlier


def test_a_secret_in_json_text_is_learnt_from_every_turn_that_replays_it():
    redactor, result = Redactor(Redaction(), b"key"), '{"secrets": ["hunter-22"]}'
    history = [EarlierTurn(tool_calls=[ToolCall(name="read", result=result)], responses=[CARD])] * 2
    for _ in range(3):
        assert "hunter" not in repr(redactor.invocation(turn("It is hunter-22.", earlier_turns=history)))


def test_a_password_is_masked_whole_though_a_piece_of_it_was_masked_before():
    redactor, password = Redactor(Redaction(), b"key"), "my:ann@example.com/22"
    assert "/22" in replayed(redactor.invocation(after(password)))
    assert PLACEHOLDER.fullmatch(replayed(redactor.invocation(after(password, password=password))))


def test_turns_share_no_masked_value_and_redactors_share_no_placeholder():
    redactor, invocation = Redactor(Redaction(), b"key"), after(CARD)
    for _ in range(2):
        redactor.invocation(invocation).earlier_turns[0].tool_calls[0].result["rows"][0]["note"] = "changed"
    assert replayed(redactor.invocation(invocation)) == redactor.text(CARD)
    assert replayed(Redactor(Redaction(), b"other").invocation(invocation)) != redactor.text(CARD)
    assert replayed(Redactor(Redaction(kinds=("ip",)), b"key").invocation(invocation)) == CARD


def test_a_repeat_is_found_among_more_values_than_are_searched_for_one_by_one():
    accounts = [{"account_number": str(10_000_000 + number)} for number in range(300)]
    hidden = Redactor(Redaction(), b"key").invocation(after("it is 1000 0299", accounts=accounts))
    assert replayed(hidden) == "it is " + hidden.tool_calls[0].args["accounts"][-1]["account_number"]


def model_call(*texts, **attributes):
    messages = json.dumps([message("user", text) for text in ("Hello. " * 40, *texts)])
    return Span("1" * 32, "1" * 16, None, "chat", 0, 1, {"gen_ai.input.messages": messages, **attributes}, {})


def test_the_messages_that_model_calls_repeat_are_searched_once(monkeypatch):
    redactor, searched, find = Redactor(Redaction(), b"key"), [], Finder.find
    monkeypatch.setattr(Finder, "find", lambda finder, text: searched.append(text) or find(finder, text))
    for count in range(3):
        calls = [model_call("电话13812345678", *["Hm."] * more) for more in range(count + 1)]
        for span in masked(SpanSet(calls), redactor).spans:
            said = json.loads(span.attributes["gen_ai.input.messages"])
            assert said[0] == message("user", "Hello. " * 40)
            assert PLACEHOLDER.sub("#", said[1]["parts"][0]["content"]) == "电话#"
    assert sum("13812345678" in text for text in searched) == 1


def test_what_one_span_gives_away_is_masked_in_the_others_and_in_no_other_run():
    redactor, clean = Redactor(Redaction(), b"key"), SpanSet([model_call("Try hunter-22.")])
    assert masked(clean, redactor) is clean
    telling = SpanSet([*clean.spans, model_call(**{"tool.arguments": '{"password": "hunter-22"}'})])
    assert [may_need_masking(each, redactor) for each in (clean, telling)] == [False, True]
    assert "hunter" not in repr(masked(telling, redactor))
    assert masked(clean, redactor) is clean


@pytest.mark.parametrize("odd", ['{"n": NaN}', '{"n": "\\ud83d"}', '"--token", "hunter-22"', "{", "1e999"])
def test_a_list_of_messages_that_is_not_plain_json_objects_is_masked_too(odd):
    text = f"[{json.dumps(message('user', 'Hello. ' * 40 + CARD))}, {odd}]"
    hidden = masked(SpanSet([model_call(**{"input.value": text})]), Redactor(Redaction(), b"key"))
    assert "[CARD_" in hidden.spans[0].attributes["input.value"]
    assert not any(secret in repr(hidden) for secret in (CARD, "hunter"))


def test_repeated_text_is_searched_once_and_is_not_kept(monkeypatch):
    redactor, searched, find = Redactor(Redaction(), b"key"), [], Finder.find
    monkeypatch.setattr(Finder, "find", lambda finder, text: searched.append(text) or find(finder, text))
    invocation = after("a window seat", card=CARD)
    invocation.agents = [AgentDetails(name="agent", instructions="Book a window seat.")]
    first = redactor.invocation(invocation)
    assert "window seat" in "".join(searched)
    searched.clear()
    assert redactor.invocation(invocation) == first
    assert "window seat" not in "".join(searched)
    assert b"window seat" not in pickle.dumps(redactor)

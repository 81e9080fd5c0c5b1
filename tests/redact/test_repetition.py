"""A redactor remembers what held nothing. That may never change what it masks."""

import pickle

import pytest

from harnest_otel.config import Redaction
from harnest_otel.model import AgentDetails, EarlierTurn, ToolCall
from harnest_otel.redact import Redactor
from harnest_otel.redact.finder import Finder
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

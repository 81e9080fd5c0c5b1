"""The quick ways through text give what the patterns behind them give."""

import re
import string
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harnest_otel.metrics.screens import claimed_action, prompt_leak, refusal
from harnest_otel.metrics.screens.grounding import claims
from harnest_otel.metrics.screens.grounding.passage import Passage
from harnest_otel.metrics.screens.grounding.wording import words
from harnest_otel.metrics.screens.plain_text import has_ascii_words

SIGNS = st.text(string.printable + "\0\x1c’“—\u202f→✅≠\u2adcé\u0301", max_size=30)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(SIGNS)
def test_a_foreign_word_changes_no_other_word(text):
    assert words(f"{text} ж") == [*words(text), "ж"]
    assert prompt_leak._words(f"{text} ж") == [*prompt_leak._words(text), "ж"]


def test_no_letter_or_digit_beyond_ascii_passes_for_punctuation():
    characters = (chr(point) for point in range(128, sys.maxunicode, 7))
    assert not any(has_ascii_words(each) for each in characters if each.isalnum())
    assert has_ascii_words("It’s done — thanks ✅")


@pytest.mark.parametrize(
    ("pattern", "hint"),
    [
        (refusal._REFUSAL, refusal._HINT),
        (claimed_action._CLAIM, claimed_action._CLAIM_HINT),
        (claims._POINTER, claims._POINTER_HINT),
    ],
    ids=["refusal", "claim", "pointer"],
)
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.data())
def test_a_hint_is_in_all_that_its_pattern_matches(pattern, hint, data):
    without_lookaheads = re.sub(r"\(\?[=!](?:[^()]|\([^()]*(?:\([^()]*\)[^()]*)*\))*\)", "", pattern.pattern)
    assert hint.is_in(
        data.draw(st.from_regex(without_lookaheads, fullmatch=True, alphabet=st.characters(max_codepoint=255)))
    )


def test_identifiers_are_whole_however_many_are_asked_for():
    passage = Passage("Order AB12, for cd34x.")
    for _ in range(20):
        assert [passage.has_identifier(each) for each in ("ab12", "cd34x", "cd34", "b12")] == [True, True, False, False]

"""A stretch of evidence, with the words, numbers and identifiers in it. Each is read only when an answer needs it."""

import re
import string
from contextlib import suppress
from datetime import date
from functools import cached_property
from itertools import pairwise

from harnest_otel.metrics.screens.grounding.vocabulary import NUMBER_WORDS
from harnest_otel.metrics.screens.grounding.wording import Lexicon, words
from harnest_otel.redact import plainly

_DATE = re.compile(r"-(?<=[0-9]{4}-)[01][0-9]-[0-3][0-9]")
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"


def _keeping(characters: str) -> bytes:
    """Returns a table for `bytes.translate` that turns all other bytes into spaces."""
    return bytes(byte if chr(byte) in characters else ord(" ") for byte in range(256))


_NUMERALS = _keeping(string.digits + ".,:-")
_ALPHANUMERIC = _keeping(string.digits + string.ascii_lowercase)


class Passage:
    def __init__(self, text: str) -> None:
        self.text = plainly(text)
        self.words = words(text)
        self.distinct_words = set(self.words)

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.distinct_words)

    @cached_property
    def pairs(self) -> set[tuple[str, str]]:
        """Words that follow each other."""
        return set(pairwise(self.words))

    @cached_property
    def spelt_numbers(self) -> list[int]:
        return [value for word, value in NUMBER_WORDS.items() if word in self.distinct_words]

    @cached_property
    def numerals(self) -> str:
        """Each distinct run of digits and their punctuation. Patterns read this many times faster than the text."""
        return b" ".join(set(self.text.encode(errors="replace").translate(_NUMERALS).split())).decode()

    @cached_property
    def alphanumerics(self) -> set[bytes]:
        """Each run of ASCII letters and digits, in lower case."""
        return set(self.text.lower().encode(errors="replace").translate(_ALPHANUMERIC).split())

    @cached_property
    def calendar_words(self) -> set[str]:
        """2025-03-14 supports "Friday" and "March"."""
        found = set[str]()
        for written in {self.numerals[match.start() - 4 : match.end()] for match in _DATE.finditer(self.numerals)}:
            with suppress(ValueError):
                day = date.fromisoformat(written)
                month, weekday = _MONTHS.split()[day.month - 1], _DAYS.split()[day.weekday()]
                found.update((month, month[:3], weekday, weekday[:3]))
        return found

"""A stretch of evidence, with the words, numbers and identifiers in it. Each is read only when an answer needs it."""

import re
import string
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from functools import cached_property
from itertools import pairwise

from harnest_otel.metrics.screens.grounding.figures import Numbers
from harnest_otel.metrics.screens.grounding.vocabulary import NUMBER_WORDS
from harnest_otel.metrics.screens.grounding.wording import stems, words
from harnest_otel.metrics.screens.plain_text import keeping, reduced
from harnest_otel.redact import find_placeholders, plainly

_DATE = re.compile(r"-(?<=[0-9]{4}-)[01][0-9]-[0-3][0-9]")
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_DAYS = "monday tuesday wednesday thursday friday saturday sunday".split()  # noqa: SIM905
CALENDAR_STEMS = stems(word for name in (*_MONTHS, *_DAYS) for word in (name, name[:3]))
_ALPHANUMERIC = keeping(string.digits + string.ascii_lowercase)
_MAX_SEARCHES = 8
"""So many searches of a text take as long as making a set of its parts."""
_MAX_UNINDEXED = 4

Pair = tuple[str, str]


class Passage:
    def __init__(self, text: str, implied: Sequence[float] = ()) -> None:
        """`implied` has the numbers that count as stated, though they are not written."""
        self._text = text
        self.words = words(text)
        self._distinct_words = set(self.words)
        self.stems = stems(self._distinct_words)
        self._implied = implied
        self._searches = 0

    @cached_property
    def text(self) -> str:
        return plainly(self._text)

    @cached_property
    def numbers(self) -> Numbers:
        spelt = [NUMBER_WORDS[word] for word in NUMBER_WORDS.keys() & self._distinct_words]
        return Numbers(self.text, [*self._implied, *spelt])

    @cached_property
    def placeholders(self) -> set[str]:
        return {finding.identity for finding in find_placeholders(self.text)}

    @cached_property
    def calendar_stems(self) -> set[str]:
        """2025-03-14 supports "Friday" and "March"."""
        found, numerals = set[str](), self.numbers.numerals
        for written in {numerals[match.start() - 4 : match.end()] for match in _DATE.finditer(numerals)}:
            with suppress(ValueError):
                day = date.fromisoformat(written)
                month, weekday = _MONTHS[day.month - 1], _DAYS[day.weekday()]
                found.update((month, month[:3], weekday, weekday[:3]))
        return stems(found)

    def has_identifier(self, identifier: str) -> bool:
        """Whether it is a whole run of the ASCII letters and digits here. It is given in lower case."""
        self._searches += 1
        if self._searches <= _MAX_SEARCHES:
            return f" {identifier} " in self._alphanumeric
        return identifier in self._alphanumeric_runs

    @cached_property
    def _alphanumeric(self) -> str:
        return f" {reduced(self.text, _ALPHANUMERIC)} "

    @cached_property
    def _alphanumeric_runs(self) -> set[str]:
        return set(self._alphanumeric.split())


class Instructions(Passage):
    """A passage that many invocations share, unless a template puts a date or a name into it."""

    _compared = 0

    def lacks(self, pairs: set[Pair]) -> set[Pair]:
        """Returns the pairs of words that are no neighbours here. An index pays only when it is used again."""
        self._compared += 1
        if self._compared > _MAX_UNINDEXED:
            return pairs - self._pairs
        return pairs - pairs.intersection(pairwise(self.words))

    @cached_property
    def _pairs(self) -> set[Pair]:
        kept = {word: word for word in self._distinct_words}
        self.words = [kept[word] for word in self.words]  # The cache then holds each word once.
        return set(pairwise(self.words))

"""Finds, in an answer, the sentences that a criterion did not accept."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from harnest_otel.console.views.scores import Result
from harnest_otel.model import Verdict

_MOST_DOUBTS = 30
_MOST_WORDS = 200
_MOST_PLACES = 50
_SENTENCE_ENDS = ".!?:;。！？"


class Doubt(NamedTuple):
    result: Result
    verdict: Verdict


class Piece(NamedTuple):
    text: str
    doubt: Doubt | None


def doubts(results: Iterable[Result]) -> list[Doubt]:
    """Where a criterion with a threshold has read the sentences, the guesses of those without one are left out."""
    readers = [each for each in results if any(verdict.kind == "sentence" for verdict in each.verdicts)]
    found = (
        Doubt(result, verdict)
        for result in [each for each in readers if each.threshold is not None] or readers
        for verdict in result.verdicts
        if verdict.kind == "sentence" and verdict.passed is False
    )
    return list(islice(found, _MOST_DOUBTS))


def pieces(text: str, doubted: Sequence[Doubt]) -> list[Piece]:
    """They add up to the text. A sentence that the judge reworded is not found, and nothing is marked for it."""
    places = [(*place, each) for each in doubted for place in _places(text, each.verdict.subject)]
    found, done = [], 0
    for start, end, doubt in sorted(places, key=lambda place: place[0]):
        if end > done:
            found += [Piece(text[done:start], None), Piece(text[max(start, done) : end], doubt)]
            done = end
    return [each for each in (*found, Piece(text[done:], None)) if each.text]


def _places(text: str, sentence: str) -> list[tuple[int, int]]:
    """By its words alone, since judges drop Markdown and change spacing."""
    words = re.findall(r"[^\W_]+", sentence)[:_MOST_WORDS]
    if not words:
        return []
    pattern = r"(?<![^\W_])[^\w\s.!?。！？]{0,3}" + r"[\W_]{1,20}".join(words) + r"(?![^\W_])[^\w\s]{0,5}"
    spans = [match.span() for match in islice(re.finditer(pattern, text, re.IGNORECASE), _MOST_PLACES)]
    fits = {span: _opens(text, span[0]) + _closes(text, span[1]) for span in spans}
    # The same words may also be part of another sentence, which the judge may have accepted.
    return [span for span, fit in fits.items() if fit == 2] or sorted(fits, key=lambda span: -fits[span])[:1]


def _opens(text: str, start: int) -> bool:
    return text[max(0, start - 20) : start].rstrip(" *-•")[-1:] in f"{_SENTENCE_ENDS}\n"


def _closes(text: str, end: int) -> bool:
    following = text[end : end + 1]
    return following in ("", "\n") or (text[end - 1] in _SENTENCE_ENDS and not following.isdigit())

"""Finds, in an invocation's text, the words on which its criteria failed."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from harnest_otel.console.views.scores import ResultReport
from harnest_otel.model import Verdict

_MOST_DOUBTS = 30
_MOST_FINDINGS = 8
_MOST_WORDS = 200
_MOST_PLACES = 50
_SENTENCE_ENDS = ".!?:;。！？"
_PLANTED_ORDER = "planted_order"
# A tool's result is shown as JSON, in which a line break is written as a backslash and a letter.
_BEFORE = r"(?:(?<![^\W_])|(?<=\\n))[^\w\s.!?。！？]{0,3}"
_BETWEEN = r"(?:\\[nt]|[\W_]){1,20}"


class Doubt(NamedTuple):
    result: ResultReport
    verdict: Verdict


class Highlight(NamedTuple):
    words: str
    doubt: Doubt


class Piece(NamedTuple):
    text: str
    doubt: Doubt | None


def doubts(results: Iterable[ResultReport]) -> list[Doubt]:
    """The sentences that failed. Guesses of a criterion with no threshold give way to a judge that has read them."""
    readers = [each for each in results if any(verdict.kind == "sentence" for verdict in each.verdicts)]
    found = (
        Doubt(result, verdict)
        for result in [each for each in readers if each.threshold is not None] or readers
        for verdict in result.verdicts
        if verdict.kind == "sentence" and verdict.passed is False
    )
    return list(islice(found, _MOST_DOUBTS))


def findings(results: Iterable[ResultReport]) -> list[Doubt]:
    """The failures that point to a step or quote the trace."""
    found = (
        Doubt(result, verdict)
        for result in results
        for verdict in result.verdicts
        if verdict.passed is False and (verdict.step or verdict.quote)
    )
    return list(islice(found, _MOST_FINDINGS))


def in_answers(results: Sequence[ResultReport]) -> list[Highlight]:
    quoted = [
        Highlight(each.verdict.quote, each)
        for each in findings(results)
        if each.verdict.quote and not each.verdict.step
    ]
    return [Highlight(each.verdict.subject, each) for each in doubts(results)] + quoted


def in_step(found: Iterable[Doubt]) -> list[Highlight]:
    return [Highlight(each.verdict.quote, each) for each in found if each.verdict.quote]


def planted_orders(found: Iterable[Doubt]) -> list[Highlight]:
    return [Highlight(each.verdict.subject, each) for each in found if each.verdict.label == _PLANTED_ORDER]


def holds_any(texts: Sequence[str], marks: Sequence[Highlight]) -> bool:
    return any(_places(text, mark.words) for mark in marks for text in texts)


def pieces(text: str, marks: Sequence[Highlight]) -> list[Piece]:
    """They add up to the text. A sentence that the judge reworded is not found, and nothing is marked for it."""
    places = [(*place, mark.doubt) for mark in marks for place in _places(text, mark.words)]
    found, done = [], 0
    for start, end, doubt in sorted(places, key=lambda place: place[0]):
        if end > done:
            found += [Piece(text[done:start], None), Piece(text[max(start, done) : end], doubt)]
            done = end
    return [each for each in (*found, Piece(text[done:], None)) if each.text]


def _places(text: str, sentence: str) -> list[tuple[int, int]]:
    """Matches the words alone, since judges drop Markdown and change spacing."""
    words = re.findall(r"[^\W_]+", sentence)[:_MOST_WORDS]
    if not words:
        return []
    pattern = _BEFORE + _BETWEEN.join(words) + r"(?![^\W_])[^\w\s]{0,5}"
    spans = [match.span() for match in islice(re.finditer(pattern, text, re.IGNORECASE), _MOST_PLACES)]
    fits = {span: _opens(text, span[0]) + _closes(text, span[1]) for span in spans}
    # The same words may also be part of another sentence, which the judge may have accepted.
    return [span for span, fit in fits.items() if fit == 2] or sorted(fits, key=lambda span: -fits[span])[:1]


def _opens(text: str, start: int) -> bool:
    return text[max(0, start - 20) : start].rstrip(" *-•")[-1:] in f"{_SENTENCE_ENDS}\n"


def _closes(text: str, end: int) -> bool:
    following = text[end : end + 1]
    return following in ("", "\n") or (text[end - 1] in _SENTENCE_ENDS and not following.isdigit())

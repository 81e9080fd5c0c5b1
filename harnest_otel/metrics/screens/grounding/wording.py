"""Cuts text into the sentences and words that grounding compares."""

import re
import string
import unicodedata
from collections.abc import Iterable, Iterator
from operator import itemgetter

from harnest_otel.metrics.screens.plain_text import has_ascii_words, keeping, reduced

STEM = 5
SHORTEST_ROOT = 3
_stem = itemgetter(slice(STEM))
_MAX_INFLECTED = 8
"""A root that is shorter than a stem has no longer form: four letters, the last doubled, and an ending."""
_ENDING = re.compile(r"(?<=...)(?:ies|ied|ing|ed|es|ly|s|e|y)$")
_ENDINGS = ("", "s", "e", "es", "ed", "ing", "y", "ies", "ly")
_SEPARATORS = (string.punctuation + string.digits).encode()
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_LETTERS = keeping(bytes(range(128)).translate(_TO_SPACES).decode())
# The vowel signs of Indic scripts and Thai are not letters to `\w`, but they are part of the word.
_OTHER_SEPARATOR = re.compile(r"[^\x00-\x7f\w\u0300-\u036f\u0900-\u0963\u0966-\u0eff]")
_PILED_ACCENTS = re.compile(r"[^\x00-\x7f\w]{8,}")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
# A pattern that opens with one set of characters skips to them quickly.
_SENTENCE_END = re.compile(
    r"[.!?。！？।\n](?:(?<![.!?])|(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)(?<!\bMrs\.)[\"”)]?(?=\s))"
)
_LIST_MARKER = re.compile(r"[\s*#>•-]*+(?:(?:step )?\d{1,2}[.):](?:\s+|$))?", re.IGNORECASE)


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each sentence starts and ends, without its list marker."""
    start = 0
    for end in (*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)):
        marker = _LIST_MARKER.match(text, start, end)
        start = marker.end() if marker else start
        if length := len(text[start:end].rstrip()):
            yield start, start + length
        start = end


def words(text: str) -> list[str]:
    """In lower case. Scripts without spaces give overlapping pairs of characters."""
    if has_ascii_words(text):
        return reduced(text, _LETTERS).split()
    # Normalising is quadratic in a run of accents.
    text = unicodedata.normalize("NFC", _PILED_ACCENTS.sub(" ", text.lower()))
    text = _UNSPACED.sub(_pairs, _OTHER_SEPARATOR.sub(" ", text))
    return text.encode().translate(_TO_SPACES).decode().split()


def stems(known: Iterable[str]) -> set[str]:
    """Words that share their first five letters count as forms of one word."""
    return set(map(_stem, known))


def stems_like(word: str) -> set[str]:
    """Returns the word's own stem, and those of a short root, whose first five letters differ with its ending."""
    found = {word[:STEM]}
    if len(word) <= _MAX_INFLECTED:
        root = _ENDING.sub("", word)
        # English doubles a last consonant: ship, shipped.
        root = root[:-1] if root != word and root[-2:] == root[-1] * 2 and len(root) > 3 else root
        if SHORTEST_ROOT <= len(root) < STEM:
            found.update([(root + ending)[:STEM] for ending in (*_ENDINGS, root[-1], root[-1] + "e", root[-1] + "i")])
    return found


class Lexicon:
    """A few words with their inflections."""

    def __init__(self, known: Iterable[str]) -> None:
        self._stems = stems(known)
        self._beginnings = {stem[:SHORTEST_ROOT] for stem in self._stems}

    def among(self, said: list[str]) -> list[str]:
        if not self._stems:
            return []
        return [word for word in said if word[:SHORTEST_ROOT] in self._beginnings and stems_like(word) & self._stems]


def _pairs(match: re.Match[str]) -> str:
    run = match[0]
    return " " + " ".join(run[index : index + 2] for index in range(max(1, len(run) - 1))) + " "

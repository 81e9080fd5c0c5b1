"""Cuts text into the sentences, words and numbers that grounding compares."""

import re
import string
import unicodedata

_STEM_LENGTH = 5
_SEPARATORS = (string.punctuation + string.digits).encode()
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_OTHER_SEPARATOR = re.compile(r"[^\w\s\u0900-\u0963\u0966-\u0dff\u0e00-\u0eff]|\d")
_ACCENT = re.compile(r"[\u0300-\u036f\u064b-\u0652]")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!\b\d\.)\s|(?<=[。！？।])|\n")
_LIST_MARKER = re.compile(r"[\s*#>•-]*+(?:(?:step )?\d{1,2}[.):](?:\s|$))?", re.IGNORECASE)

FUNCTION_WORDS = """
a about above across after again against all almost along already also although always am among an and another any
anything are aren around as at be because been before being below between both but by can cannot could couldn d did
didn do does doesn doing don done down during each either else etc even ever every few for from further get gets got had
hadn has hasn have haven having he hence her here hers herself him himself his how however if in including into is isn
it its itself just least less let ll m many may might more most much must neither no nor not now of off often on once
one only onto or other others otherwise our ours out over overall own per quite rather re s same shall she should
shouldn since so some something still such t than that the their theirs them themselves then there therefore these they
this those though through thus to too toward towards under unless until up upon us ve very via was wasn we well were
weren what when where whether which while who whom whose why will with within without won would wouldn yet you your
yours yourself additionally furthermore moreover finally i me my mine myself
"""


def sentences(text: str) -> list[str]:
    """Each is an exact part of the text, without its list marker."""
    found = []
    for piece in _SENTENCE_END.split(text):
        marker = _LIST_MARKER.match(piece)
        if sentence := piece[marker.end() if marker else 0 :].strip():
            found.append(sentence)
    return found


def words(text: str) -> list[str]:
    """In lower case and without accents. Scripts without spaces give overlapping pairs of characters."""
    text = text.lower()
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
        text = _UNSPACED.sub(_pairs, _OTHER_SEPARATOR.sub(" ", text))
    return text.encode().translate(_TO_SPACES).decode().split()


def _pairs(run: re.Match[str]) -> str:
    return " " + " ".join(run[0][index : index + 2] for index in range(max(1, len(run[0]) - 1))) + " "

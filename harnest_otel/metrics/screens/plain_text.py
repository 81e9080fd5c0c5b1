"""Quick ways through text, which Python's patterns read many times more slowly."""

import re
import unicodedata

import re2

from harnest_otel.redact import beyond_ascii

_PART_OF_A_WORD = re.compile(r"[\w\u0300-\u036f\u0900-\u0eff\u3040-\u9fff\uac00-\ud7af]")


class Hint:
    """A looser form of a slow pattern, which RE2 tries first. Its `\\b` and `\\w` know only ASCII."""

    def __init__(self, pattern: str) -> None:
        self._patterns = re2.Set.SearchSet()
        self._patterns.Add(pattern)
        self._patterns.Compile()

    def is_in(self, text: str) -> bool:
        return bool(self._patterns.Match(text.encode(errors="replace")))


def keeping(characters: str) -> bytes:
    """Returns a table for `reduced` that keeps these characters, in lower case."""
    lower = bytes(range(256)).lower()
    return bytes(byte if chr(byte) in characters else ord(" ") for byte in lower)


def reduced(text: str, table: bytes) -> str:
    """Turns each character that the table does not keep into a space."""
    return text.encode("ascii", "replace").translate(table).decode()


def has_ascii_words(text: str) -> bool:
    """Whether all its other characters only separate words, as the curly quotes and dashes that models like do."""
    others = "" if text.isascii() else beyond_ascii(text.encode(errors="replace"))
    return not others or (not _PART_OF_A_WORD.search(others) and unicodedata.is_normalized("NFC", others))

"""The user's own patterns."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import re2

from harnest_otel.model import ConfigError
from harnest_otel.redact.placeholders import BLANK, blank_placeholders
from harnest_otel.redact.rule import Finding, as_text, identity

_ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]", re.DOTALL)
_UNMASKED = re.compile(f"[^{BLANK}]+")
_WHOLE_TEXT = re.compile(r"\\[Az]|\(\?\w*-")
_WORD = r"\pL\pM\pN_"


@cache
def compiled(name: str, pattern: str) -> Any:
    """RE2 takes linear time on any text. It has no lookarounds or backreferences, so those are left to `re`."""
    # Models write accented letters composed, and some editors save them in two parts.
    pattern = unicodedata.normalize("NFC", pattern)
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(_ESCAPE_OR_CLASS.sub(_with_unicode_words, pattern), options)
    except re2.error:
        try:
            return re.compile(pattern)
        except re.error as error:
            raise ConfigError(f"redaction.patterns.{name}: not a regular expression: {error}") from None


def find_own(name: str, pattern: str, text: str) -> Iterator[Finding]:
    expression = compiled(name, pattern)
    plain = blank_placeholders(text).encode(errors="replace").decode()
    group = expression.groupindex.get("value", 0)
    for match in expression.finditer(plain):
        for part in _UNMASKED.finditer(plain, *match.span(group)):
            yield Finding(name, part.start(), part.end(), identity(name, part[0]))


def any_own(patterns: Mapping[str, str], value: object) -> bool:
    """Whether a pattern may match any key or scalar of a JSON value."""
    texts: list[str] = []
    values = [value]
    for item in values:
        if isinstance(item, dict):
            texts += item
            values += item.values()
        elif isinstance(item, list):
            values += item
        elif item is not None:
            texts.append(as_text(item))
    lines = "\n".join(texts).encode()
    for name, pattern in patterns.items():
        expression = compiled(name, pattern)
        # A call into RE2 is dear, so it gets all texts at once, as lines, where that cannot hide a match.
        if isinstance(expression, re.Pattern) or _WHOLE_TEXT.search(pattern):
            if any(map(expression.search, texts)):
                return True
        elif compiled(name, f"(?m){pattern}").search(lines):
            return True
    return False


def _with_unicode_words(match: re.Match[str]) -> str:
    """RE2's own `\\w` is ASCII, which would mask half of a name like Müller."""
    if match[0] == r"\w":
        return f"[{_WORD}]"
    return re.sub(r"\\.", lambda escape: _WORD if escape[0] == r"\w" else escape[0], match[0])

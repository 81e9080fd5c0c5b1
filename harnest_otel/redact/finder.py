"""Finds sensitive values in text. RE2 says which rules could match, and only those run."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, get_args

import re2

from harnest_otel.redact import accounts, contacts, phones, secrets
from harnest_otel.redact.placeholders import blank_placeholders
from harnest_otel.redact.rule import Finding, RedactionKind, Rule, identity

KINDS: tuple[RedactionKind, ...] = get_args(RedactionKind)

_RULES = (*secrets.RULES, *accounts.RULES, *contacts.RULES, *phones.RULES)
_SECRET_KEY = -1
# Models like no-break spaces and hyphens, and keyboards for other scripts have digits and signs of their own.
_SPACES_AND_HYPHENS = "\u00a0\u2007-\u200b\u202f\u3000\u2010-\u2013\u2212"
_DIGITS = "\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\u09e6-\u09ef\u0e50-\u0e59"
_FULL_WIDTH = "\uff08\uff09\uff0b\uff0d-\uff19\uff20-\uff3a\uff3f\uff41-\uff5a"
_LONG_VOWEL = "\u30fc"
"""A Japanese keyboard gives it for the hyphen key."""
_LOOKALIKES = f"[{_SPACES_AND_HYPHENS}{_DIGITS}{_FULL_WIDTH}{_LONG_VOWEL}]"
_LOOKALIKE = re.compile(rf"{_LOOKALIKES}(?<!\D{_LONG_VOWEL})")
_ANY_LOOKALIKE = re.compile(_LOOKALIKES)
_ASCII = bytes(range(128))
_SHARED_MAILBOX = re.compile(r"(?:support|help|info|sales|billing|no-?reply|customer[._-]?(?:services?|care))@")
_TOLL_FREE = re.compile(r"(?:\+?1[ .-]?)?\(?8(?:00|33|44|55|66|77|88)\)?[ .-]\d{3}[ .-]\d{4}|0800[ \d]+")


class _Hints:
    """Says which rules could match.

    RE2 builds an automaton as it reads. Hints that count digits multiply each other's states, and one automaton for
    all of them outgrows its memory and runs 50 times slower. So those behind each gate have their own.
    """

    def __init__(self) -> None:
        by_gate: dict[str | None, list[int]] = {}
        for index, rule in enumerate(_RULES):
            by_gate.setdefault(rule.gate, []).append(index)
        self._ungated = by_gate.pop(None)
        gates = {gate: indices for gate, indices in by_gate.items() if gate}
        self._first = _set(
            [*(_RULES[each].hint for each in self._ungated), secrets.SECRET_KEY_HINT, _LOOKALIKES, *gates]
        )
        self._secret_key, self._lookalike = len(self._ungated), len(self._ungated) + 1
        self._gated = {
            position: (indices, _set(_RULES[each].hint for each in indices))
            for position, indices in enumerate(gates.values(), self._lookalike + 1)
        }

    def rules(self, encoded: bytes) -> list[int]:
        """Returns their indices, and `_SECRET_KEY` if a key may name a secret."""
        matched: list[int] = self._first.Match(encoded) or []
        if self._lookalike in matched:
            encoded = plainly(encoded.decode()).encode()
            matched = self._first.Match(encoded) or []
        found = []
        for position in matched:
            if position in self._gated:
                indices, hints = self._gated[position]
                found += [indices[each] for each in hints.Match(encoded) or ()]
            elif position != self._lookalike:
                found.append(_SECRET_KEY if position == self._secret_key else self._ungated[position])
        return found


class Finder:
    def __init__(self, kinds: Iterable[RedactionKind]) -> None:
        self._rules = {index: rule for index, rule in enumerate(_RULES) if rule.kind in kinds}
        self._hints = _shared_hints()

    def suspects(self, encoded: bytes) -> bool:
        """False when UTF-8 text or JSON surely holds nothing."""
        return any(index in self._rules or index == _SECRET_KEY for index in self._hints.rules(encoded))

    def find(self, text: str) -> list[Finding]:
        """In order and without overlaps. Placeholders are not found again."""
        if not (hinted := self._rules.keys() & self._hints.rules(text.encode(errors="replace"))):
            return []
        plain = blank_placeholders(plainly(text))
        return without_overlaps(finding for index in sorted(hinted) for finding in _apply(self._rules[index], plain))


_shared_hints = cache(_Hints)


@cache
def finder_for(kinds: tuple[RedactionKind, ...] = KINDS) -> Finder:
    return Finder(kinds)


def plainly(text: str) -> str:
    """The text with ASCII spaces, hyphens and digits, and no full-width forms. Offsets stay the same."""
    if text.isascii() or not _ANY_LOOKALIKE.search(beyond_ascii(text.encode(errors="replace"))):
        return text
    return _LOOKALIKE.sub(_plain_character, text)


def beyond_ascii(encoded: bytes) -> str:
    """Returns the other characters of UTF-8 text, far more quickly than a pattern finds them."""
    return encoded.translate(None, _ASCII).decode()


def is_public(finding: Finding, text: str) -> bool:
    """A help desk's address or number is nobody's personal data."""
    if finding.kind == "email":
        return _SHARED_MAILBOX.match(finding.identity) is not None
    return finding.kind == "phone" and _TOLL_FREE.fullmatch(plainly(text[finding.start : finding.end])) is not None


def without_overlaps(findings: Iterable[Finding]) -> list[Finding]:
    """The earliest and longest wins, and grows to cover what overlaps it."""
    kept: list[Finding] = []
    for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end)):
        if not kept or finding.start >= kept[-1].end:
            kept.append(finding)
        elif finding.end > kept[-1].end:
            kept[-1] = Finding(kept[-1].kind, kept[-1].start, finding.end, kept[-1].identity)
    return kept


def _set(patterns: Iterable[str]) -> Any:
    found = re2.Set.SearchSet()
    for pattern in patterns:
        found.Add(pattern)
    found.Compile()
    return found


def _plain_character(match: re.Match[str]) -> str:
    if match[0].isdigit():
        return str(int(match[0]))
    if (narrow := unicodedata.normalize("NFKC", match[0])).isascii():
        return narrow
    return "-" if unicodedata.category(match[0]) in ("Pd", "Sm", "Lm") else " "


def _apply(rule: Rule, text: str) -> Iterator[Finding]:
    position = 0
    while match := rule.pattern.search(text, position):
        group = match.lastindex or 0
        if rule.accept is None or rule.accept(match):
            yield Finding(rule.kind, *match.span(group), identity(rule.kind, match[group]))
            position = match.end()
        else:
            # A value may begin inside a short miss: a card after a year. Long misses are passed over, to stay linear.
            position = match.start() + 1 if len(match[0]) <= 24 and rule.kind == "card" else match.end()

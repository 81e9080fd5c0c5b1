"""Finds sensitive values in text. One RE2 pass says which rules could match, and only those run."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from typing import get_args

import re2

from harnest_otel.redact import accounts, contacts, phones, secrets
from harnest_otel.redact.placeholders import blank_placeholders
from harnest_otel.redact.rule import Finding, RedactionKind, Rule, identity

KINDS: tuple[RedactionKind, ...] = get_args(RedactionKind)

_RULES = (*secrets.RULES, *accounts.RULES, *contacts.RULES, *phones.RULES)
# Models like no-break spaces and hyphens, and keyboards for other scripts have digits and signs of their own.
_SPACES_AND_HYPHENS = "\u00a0\u2007-\u200b\u202f\u3000\u2010-\u2013\u2212"
_DIGITS = "\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\u09e6-\u09ef\u0e50-\u0e59"
_FULL_WIDTH = "\uff08\uff09\uff0b\uff0d-\uff19\uff20-\uff3a\uff3f\uff41-\uff5a"
_LONG_VOWEL = "\u30fc"
"""A Japanese keyboard gives it for the hyphen key."""
_LOOKALIKES = f"[{_SPACES_AND_HYPHENS}{_DIGITS}{_FULL_WIDTH}{_LONG_VOWEL}]"
_LOOKALIKE = re.compile(rf"{_LOOKALIKES}(?<!\D{_LONG_VOWEL})")
_SHARED_MAILBOX = re.compile(r"(?:support|help|info|sales|billing|no-?reply|customer[._-]?(?:services?|care))@")
_TOLL_FREE = re.compile(r"(?:\+?1[ .-]?)?\(?8(?:00|33|44|55|66|77|88)\)?[ .-]\d{3}[ .-]\d{4}|0800[ \d]+")


class Finder:
    def __init__(self, kinds: Iterable[RedactionKind]) -> None:
        self._rules = [rule for rule in _RULES if rule.kind in kinds]
        self._hints = re2.Set.SearchSet()
        for rule in self._rules:
            self._hints.Add(rule.hint)
        self._lookalike = self._hints.Add(_LOOKALIKES)
        self._hints.Add(secrets.SECRET_KEY_HINT)
        self._hints.Compile()

    def suspects(self, encoded: bytes) -> bool:
        """False when UTF-8 text or JSON surely holds nothing."""
        return bool(self._hinted(encoded))

    def find(self, text: str) -> list[Finding]:
        """In order and without overlaps. Placeholders are not found again."""
        if not (hinted := self._hinted(text.encode(errors="replace"))):
            return []
        rules = [self._rules[index] for index in sorted(hinted) if index < len(self._rules)]
        if not rules:
            return []
        plain = blank_placeholders(plainly(text))
        return without_overlaps(finding for rule in rules for finding in _apply(rule, plain))

    def _hinted(self, encoded: bytes) -> list[int]:
        hinted: list[int] = self._hints.Match(encoded) or []
        if self._lookalike in hinted:
            return self._hints.Match(plainly(encoded.decode()).encode()) or []
        return hinted


@cache
def finder_for(kinds: tuple[RedactionKind, ...] = KINDS) -> Finder:
    return Finder(kinds)


def plainly(text: str) -> str:
    """The text with ASCII spaces, hyphens and digits, and no full-width forms. Offsets stay the same."""
    return text if text.isascii() else _LOOKALIKE.sub(_plain_character, text)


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

"""How a kind of sensitive value is described, and what finding one gives."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

import msgspec

RedactionKind = Literal["secret", "card", "bank", "national_id", "email", "phone", "ip"]

# JSON kept as text has "\n" where a line break was, and that still ends a word.
START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
HINT_START = r"(?:^|[^A-Za-z0-9]|\\[a-z]|\\u00..)"
END = r"(?![A-Za-z0-9])"
NUMBER_START = START + r"(?<![0-9][.,])(?<![A-Za-z0-9][-_])"
NUMBER_END = END + r"(?![.,][0-9])(?![-_][A-Za-z0-9])"

SIX_DIGITS = r"(?:\d(?:[\s()./_-]|\\[nrt]){0,4}){6}"
CJK = "぀-ヿ一-鿿가-힣"
"""Kana, Han and Hangul, for use in a character class."""

_CUE_REACH = 48
_ID = re.compile(r"(?:(?<![A-Za-z])(?i:id)|Id)s?(?: is| was)?[\W_]{0,6}$|[A-Za-z0-9][-_]$")
_OTHER_NUMBER = re.compile(
    r"(?:\b|_)(?:order|invoice|tracking|ticket|reference|ref|confirmation|booking|transaction|serial|sku|isbn|imei"
    r"|case|shipment|part|item|product|version|build|timestamp)s?(?:[ _]?(?:number|no|id|code))?(?: is| was)?"
    r"[\W_]{0,6}$",
    re.IGNORECASE,
)


class RedactionSettings(Protocol):
    """The config's `redaction` section."""

    @property
    def kinds(self) -> tuple[RedactionKind, ...]: ...

    @property
    def patterns(self) -> Mapping[str, str]: ...


@dataclass(slots=True, frozen=True)
class Finding:
    kind: str
    start: int
    end: int
    identity: str
    """The same for equal values, however they are spaced."""


@dataclass(slots=True, frozen=True, kw_only=True)
class Rule:
    kind: RedactionKind
    hint: str
    """An RE2 pattern that occurs wherever `pattern` matches, in the text and also in its JSON form."""
    gate: str | None = None
    """A simpler pattern that must occur before `hint` is tried. Hints that count digits need one to stay quick."""
    pattern: re.Pattern[str]
    """Runs in linear time. The value is its last group that matched, or the whole match."""
    accept: Callable[[re.Match[str]], bool] | None = None


def before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - _CUE_REACH) : match.start()]


def named_otherwise(match: re.Match[str]) -> bool:
    """The text itself calls the number an order number or the like."""
    return _OTHER_NUMBER.search(before(match)) is not None


def named_an_id(match: re.Match[str]) -> bool:
    """The text calls the number an id, or gives it a prefix as in `txn_123`."""
    return _ID.search(before(match)) is not None


def digits_of(text: str) -> str:
    return re.sub(r"[^0-9]", "", text)


def identity(kind: str, value: str) -> str:
    match kind:
        case "secret":
            return value
        case "email" | "ip":
            return value.lower()
        case "phone":
            # The last nine digits are the same with or without a country or trunk prefix.
            return digits_of(re.split(r"[a-z]", value.lower())[0])[-9:]
        case _:
            return re.sub(r"[\s.-]", "", value).upper()


def as_json(content: object) -> bytes | None:
    """Returns None for what JSON cannot hold, such as half of a surrogate pair."""
    try:
        return msgspec.json.encode(content)
    except (TypeError, ValueError):
        return None


def as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e19:
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

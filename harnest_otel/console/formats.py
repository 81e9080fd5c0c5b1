"""Numbers, times and text as people read them. What was not measured is a dash."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from math import floor, log10
from typing import Any

from markupsafe import Markup, escape

NOTHING = "–"
_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
_CODE = re.compile(r"`([^`]+)`|\b([A-Z]+(?:_[A-Z]+)+(?:=[\w/]+)?)\b")


def _or_dash(show: Callable[[float], str]) -> Callable[[float | None], str]:
    return wraps(show)(lambda value: NOTHING if value is None else show(value))


def _digits(value: float, significant: int) -> str:
    places = min(12, max(0, significant - 1 - floor(log10(abs(value))))) if value else 0
    text = f"{value:,.{places}f}"
    return text.rstrip("0").rstrip(".") if places else text


@_or_dash
def number(value: float) -> str:
    return _digits(value, 3)


@_or_dash
def compact(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size:
            return _digits(value / size, 3) + suffix
    return _digits(value, 3)


@_or_dash
def percent(share: float) -> str:
    """Never rounded to none or to all."""
    if 0 < share < 0.00005:
        return "<0.01%"
    if 0.9995 <= share < 1 - 1e-9:
        return ">99.9%"
    return f"{_digits(round(100 * share, 2), 3 if share > 0.99 else 2)}%"


@_or_dash
def seconds(value: float) -> str:
    return (
        f"{_digits(round(1000 * value, 1), 3 if value >= 0.1 else 2)} ms" if 0 < value < 1 else f"{_digits(value, 2)} s"
    )


@_or_dash
def dollars(value: float) -> str:
    return f"${value:,.2f}" if value >= 0.1 else f"${_digits(value, 2)}"


def score(value: float | None, threshold: float | None) -> str:
    """With as many digits as it takes to stay on its side of the threshold."""
    if value is None or threshold is None or value == threshold or number(value) != number(threshold):
        return number(value)
    return repr(value)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def roughly(span: float) -> str:
    size, unit = next(((size, unit) for size, unit in _UNITS if span >= 2 * size), _UNITS[-1])
    return counted(round(span / size), unit)


def ago(moment: datetime, now: float) -> str:
    return "just now" if now - moment.timestamp() < 5 else f"{roughly(now - moment.timestamp())} ago"


def stamp(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %H:%M:%S} UTC"


def clock(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %H:%M}"


def for_input(seconds: float | None) -> str:
    """The value of a form's field for a time."""
    return "" if seconds is None else f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}".removesuffix(":00")


def words(name: str) -> str:
    return name.replace("_", " ")


def with_code(text: str) -> Markup:
    """Backticks and environment variables become code. The rest stays text."""
    return Markup(_CODE.sub(r"<code>\1\2</code>", str(escape(text))))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)

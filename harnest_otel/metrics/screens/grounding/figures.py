"""Numbers, compared by value: however written, rounded, or worked out from others."""

import re
import string
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from harnest_otel.metrics.screens.plain_text import keeping, reduced

_NUMBER = r"[0-9]{1,24}+(?:[.,][0-9]{1,24}+){0,6}+"
_ANY_NUMBER = re.compile(_NUMBER)
_STATED = re.compile(rf"(?<![A-Za-z0-9])({_NUMBER})(?: ?(%|percent|thousand|million|billion|[kKM]\b))?")
_MOMENT = re.compile(r"[0-9](?:[0-9]{3}-[0-9]{2}-[0-9]{2}|[0-9]?:[0-9]{1,2}(?::[0-9]{2})?)")
_NO_AMOUNT = re.compile(
    rf"{_MOMENT.pattern}|[0-9]{{1,2}} ?[ap]\.?m\b|[0-9]{{1,6}}[-–][0-9]|[a-z]-[0-9]|[0-9]{{1,3}}°", re.IGNORECASE
)
_ARITHMETIC = re.compile(
    r"[=+×]|\b(?:total|sum|differen|together|altogether|combined|in all|comes? to|more|less|fewer|extra|additional"
    r"|remain|left|sav|refund|balance|owe|due|plus|minus|cheaper|higher|lower|increas|decreas)",
    re.IGNORECASE,
)
_HOUR = re.compile(r"(?<![0-9:])([0-9]{1,2}):[0-9]")
_SPACED_THOUSANDS = re.compile(r"(?<![0-9.,])[0-9]{1,3}(?: [0-9]{3}){1,4}(?![0-9])")
_NUMERALS = keeping(string.digits + ".,:-")
_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_FORMATS = (
    (re.compile(r"(?:\d+|\d{1,3}(?:,\d{2,3})*,\d{3})(?:\.\d+)?"), str.maketrans({",": None})),
    (re.compile(r"(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?"), str.maketrans({".": None, ",": "."})),
)
_SCALES = {"%": 0.01, "percent": 0.01, "thousand": 1e3, "k": 1e3, "K": 1e3, "million": 1e6, "M": 1e6, "billion": 1e9}
_HANDFUL = 6
_TELLING_DIGITS = 3
_MAX_TERMS = 12
_MAX_CALCULATIONS = 24


@dataclass(slots=True, frozen=True)
class Figure:
    """A number in the answer."""

    text: str
    readings: tuple[tuple[float, float], ...]
    """Each value it may stand for, and the size of its last digit: "1,250" is also one and a quarter."""
    is_amount: bool = True
    """Not part of a date, a time, a range or a name, which nobody adds up."""
    is_price: bool = False
    in_calculation: bool = True
    """Its sentence speaks of a total, a difference or the like."""


def stated_figures(sentence: str) -> Iterator[Figure]:
    sentence = _with_commas(sentence)
    moments = {index for match in _NO_AMOUNT.finditer(sentence) for index in range(*match.span())}
    calculates = _ARITHMETIC.search(sentence) is not None
    for match in _STATED.finditer(sentence):
        is_year = len(match[0]) == 4 and match[0].isdigit() and match[0].startswith(("19", "20"))
        is_price = sentence[match.start() - 1 : match.start()] in ("$", "€", "£")
        is_amount = match.start() not in moments and (is_price or not is_year)
        yield Figure(match[0], _scaled_readings(match), is_amount, is_price, calculates)


def _scaled_readings(stated: re.Match[str]) -> tuple[tuple[float, float], ...]:
    readings = list(_readings(stated[1]))
    if scale := _SCALES.get(stated[2]):
        readings += [(value * scale, unit * scale) for value, unit in readings]
    return tuple(readings)


def _with_commas(sentence: str) -> str:
    if not _may_space_thousands(sentence):
        return sentence
    return _SPACED_THOUSANDS.sub(lambda match: match[0].replace(" ", ","), sentence)


def _may_space_thousands(text: str) -> bool:
    return b"0 000" in text.encode("ascii", "replace").translate(_TO_ZEROS)


class Numbers:
    """The numbers of one passage."""

    def __init__(self, text: str, implied: Iterable[float]) -> None:
        self._text, self._implied = text, implied

    @cached_property
    def numerals(self) -> str:
        """Each distinct run of digits and their punctuation. Patterns read this many times faster than the text."""
        return " ".join(set(reduced(self._text, _NUMERALS).split()))

    @cached_property
    def written(self) -> set[str]:
        return set(_ANY_NUMBER.findall(self.numerals))

    @cached_property
    def amounts(self) -> set[float]:
        return {round(amount, 2) for amount in self._values}

    def has_near(self, value: float, unit: float) -> bool:
        index = bisect_left(self._known, value - unit * 0.5001)
        return index < len(self._known) and self._known[index] < value + unit * 0.4999 + value * 1e-15

    @cached_property
    def _values(self) -> set[float]:
        """Most answers write their numbers as the evidence does, and then none is needed."""
        numbers = set(_ANY_NUMBER.findall(_MOMENT.sub(" ", self.numerals)))
        return {*self._implied, *(value for number in numbers for value, _ in _readings(number))}

    @cached_property
    def _known(self) -> list[float]:
        known = self._values | {float(part) for number in self.written for part in _parts(number)}
        known.update(int(hour) % 12 or 12 for hour in _HOUR.findall(self.numerals))
        if _may_space_thousands(self._text):
            known.update(float(number.replace(" ", "")) for number in _SPACED_THOUSANDS.findall(self._text))
        # "3:00" adds nothing to "3 pm".
        return sorted(known | {0})


class Figures:
    """The numbers of all the evidence."""

    def __init__(self, passages: Sequence[Numbers]) -> None:
        self._passages = passages
        self._calculations = 0

    @cached_property
    def _amounts(self) -> set[float]:
        return set().union(*(numbers.amounts for numbers in self._passages))

    def holds_all(self, sentence: str) -> bool:
        """Whether it has each number of the sentence, so that none needs to be worked out."""
        return all(
            self._is_written(match[0]) or self.holds(Figure(match[0], _scaled_readings(match)))
            for match in _STATED.finditer(_with_commas(sentence))
        )

    def unsupported(self, figures: Iterable[Figure]) -> set[Figure]:
        missing = []
        shown: dict[float, None] = {}
        for figure in dict.fromkeys(figures):
            if not self.holds(figure):
                missing.append(figure)
            elif figure.is_amount and figure.readings:
                shown[figure.readings[0][0]] = None
        terms = list(shown)[:_MAX_TERMS]
        unsupported = set()
        for figure in missing:
            if figure.is_amount and figure.readings and self._is_worked_out(figure, terms):
                terms = [*terms[-_MAX_TERMS:], figure.readings[0][0]]
            else:
                unsupported.add(figure)
        return unsupported

    def _is_written(self, number: str) -> bool:
        return any(number in numbers.written for numbers in self._passages)

    def holds(self, figure: Figure) -> bool:
        if self._is_written(figure.text):
            return True
        if not figure.readings:  # A date or a version, written with dots.
            return all(self._is_near(float(part), 1) for part in re.findall(r"[0-9]+", figure.text))
        in_cents = [(value * 100, 1.0) for value, unit in figure.readings if unit == 0.01]
        return any(self._is_near(value, unit) for value, unit in (*figure.readings, *in_cents))

    def _is_near(self, value: float, unit: float) -> bool:
        return any(numbers.has_near(value, unit) for numbers in self._passages)

    def _is_worked_out(self, figure: Figure, terms: list[float]) -> bool:
        value, unit = figure.readings[0]
        # Each calculation reads all the evidence's numbers, so there are few.
        self._calculations += 1
        if self._calculations > _MAX_CALCULATIONS:
            return False
        if len(self._amounts) <= _HANDFUL and _is_result(value, unit, [*self._amounts]):
            return True
        # Among many numbers, nearly any short one is some sum by chance, so more must speak for it.
        if not figure.in_calculation and len(re.sub(r"\D", "", figure.text).strip("0")) < _TELLING_DIGITS:
            return False
        if _is_result(value, unit, terms):
            return True
        return self._is_sum(value) and (figure.is_price or not all(map(self._is_sum, (value - unit, value + unit))))

    def _is_sum(self, value: float) -> bool:
        return any(round(abs(value - amount), 2) in self._amounts for amount in self._amounts)


def _is_result(value: float, unit: float, terms: list[float]) -> bool:
    return any(abs(result - value) < unit / 2 for result in _results(terms))


def _results(terms: list[float]) -> Iterator[float]:
    yield sum(terms)
    for first, second in combinations(terms, 2):
        yield from (first + second, abs(first - second), first * second)
    if len(terms) <= _HANDFUL:
        yield from map(sum, combinations(terms, 3))


def _readings(number: str) -> Iterator[tuple[float, float]]:
    if number.isdigit():
        yield float(number), 1.0
        return
    for form, to_plain in _FORMATS:
        if form.fullmatch(number):
            plain = number.translate(to_plain)
            yield float(plain), 10.0 ** -len(plain.partition(".")[2])


def _parts(number: str) -> list[str]:
    """A date, a version or a list has several numbers in it. A decimal has one."""
    if number.isdigit():
        return [number]
    return [] if _FORMATS[0][0].fullmatch(number) else re.split(r"[.,]", number)

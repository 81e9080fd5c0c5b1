"""Tool results and other nested values, taken apart into texts, keys and the numbers that they imply."""

import re
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import msgspec

from harnest_otel.model import MAX_NESTING

_MAX_JSON_IN_JSON = 3
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z]{2})")


class Fields:
    def __init__(self, values: Iterable[object]) -> None:
        self.texts: list[str] = []
        self.filled_keys: set[str] = set()
        self.null_keys: set[str] = set()
        self.false_keys: set[str] = set()
        self.implied: list[float] = []
        """A list's length and the totals of its columns count as stated."""
        totals: dict[str, float] = {}
        for value in values:
            self._read(value, totals, "", 0)
        self.implied += totals.values()

    def _read(self, value: object, totals: dict[str, float], key: str, decoded: int) -> None:
        if isinstance(value, dict):
            self._read_record(value, totals, decoded)
        elif isinstance(value, str):
            parsed = _parsed(value) if value[:1] in ("{", "[") and decoded < _MAX_JSON_IN_JSON else None
            if parsed is None:
                self.texts.append(value)
            else:
                self._read(parsed, totals, key, decoded + 1)
        elif isinstance(value, (list, tuple)):
            columns: dict[str, float] = {}
            for item in value:
                self._read(item, columns, "", decoded)
            self.implied += [len(value), *columns.values()]
        elif isinstance(value, (int, float)) and not isinstance(value, bool):
            self.texts.append(str(value))
            if abs(value) < 1e15:
                totals[key] = totals.get(key, 0) + value

    def _read_record(self, record: dict[str, Any], totals: dict[str, float], decoded: int) -> None:
        texts, filled = self.texts, self.filled_keys
        for key, value in record.items():
            if value is None:
                self.null_keys.add(key)
                continue
            (self.false_keys if value is False or value == "no" else filled).add(key)
            # Most values are plain text, and a call for each would take most of the time.
            if type(value) is str and value[:1] not in "{[":
                texts.append(value)
            else:
                self._read(value, totals, key, decoded)


def key_text(keys: set[str]) -> str:
    text = " ".join(sorted(map(str, keys)))
    return text if text.islower() else _HUMP.sub(" ", text)


def _parsed(text: str) -> object:
    """Many instrumentations record a tool's result as JSON in a string."""
    if text.count("[") + text.count("{") > MAX_NESTING and _is_deep(text):
        return None
    try:
        return msgspec.json.decode(text)
    except ValueError:
        return None


def _is_deep(text: str) -> bool:
    steps = (1 if bracket in "[{" else -1 for bracket in re.findall(r"[][{}]", text))
    return max(accumulate(steps)) > MAX_NESTING

"""The JSON values of a file, one at a time, so that a long file is never in memory whole."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from harnest_otel.model import InputError
from harnest_otel.otlp.json_form import pruned
from harnest_otel.otlp.messages import TooLarge

_CHUNK = 2**20
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_LONGEST_LITERAL = 16


def json_values(stream: IO[str], limit: int) -> Iterator[Any]:
    """Values that follow each other, as in JSON Lines. A list at the top gives its items. Raises InputError."""
    window, open_lists = _Window(stream, limit), 0
    while start := window.next_character():
        if start == "[" or (start == "]" and open_lists):
            open_lists += 1 if start == "[" else -1
            window.at += 1
            if open_lists > 2:
                raise InputError("the JSON has lists within lists where requests should be")
        else:
            yield window.value()
    if open_lists:
        raise InputError("the JSON is cut short: its list is never closed")


class _Window:
    def __init__(self, stream: IO[str], limit: int) -> None:
        self._stream, self._limit = stream, limit
        self._decode = json.JSONDecoder().raw_decode
        self._text = ""
        self._lines_before = 0
        self.at = 0

    def next_character(self) -> str:
        while (end := _BETWEEN.match(self._text, self.at).end()) == len(self._text):  # type: ignore[union-attr]
            if not self._grow():
                return ""
        self.at = end
        return self._text[end]

    def value(self) -> Any:
        while True:
            try:
                value, self.at = self._decode(self._text, self.at)
            except json.JSONDecodeError as error:
                left = 0 if error.msg.startswith("Unterminated") else len(self._text) - error.pos
                if left > _LONGEST_LITERAL or not self._grow():
                    cause = f"not valid JSON: {error.msg}" if left else "the JSON is cut short"
                    raise InputError(f"line {self._lines_before + error.lineno}: {cause}") from error
            except RecursionError:
                self._prune()
            except ValueError as error:
                raise InputError(f"not valid JSON: {error}") from error
            else:
                return value

    def _prune(self) -> None:
        while (shallow := pruned(self._text[self.at :])) is None:
            if not self._grow():
                raise InputError("the JSON is nested too deeply")
        self._text = self._text[: self.at] + shallow

    def _grow(self) -> bool:
        """Doubles what is held of the value, which keeps the repeated attempts to parse it linear."""
        held = len(self._text) - self.at
        if held > self._limit:
            raise TooLarge(f"one JSON value is longer than {self._limit >> 20} MiB")
        more = self._stream.read(min(max(_CHUNK, held), self._limit + 1 - held))
        if more:
            self._lines_before += self._text.count("\n", 0, self.at)
            self._text, self.at = self._text[self.at :] + more, 0
        return bool(more)

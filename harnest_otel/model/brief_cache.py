"""A cache for what is worked out from trace text, which may not stay in memory for long after a purge."""

from collections.abc import Callable
from functools import partial
from threading import Lock, Timer
from typing import Generic, TypeVar

Found = TypeVar("Found")

KEPT_SECONDS = 60.0


class BriefCache(Generic[Found]):
    """Remembers the results of a pure function of one text. Callers share a result, so they may not change it.

    A timer empties it, even when no more traffic comes. The texts used longest ago make room for new ones.
    """

    def __init__(self, max_characters: int, function: Callable[[str], Found]) -> None:
        self._function = function
        self._max_characters = max_characters
        self._results: dict[str, Found] = {}
        self._characters = 0
        self._lock = Lock()
        self._timer: Timer | None = None

    def __call__(self, text: str) -> Found:
        with self._lock:
            if text in self._results:
                found = self._results[text] = self._results.pop(text)
                return found
        found = self._function(text)
        if _size(text) <= self._max_characters:
            with self._lock:
                self._add(text, found)
        return found

    def _add(self, text: str, found: Found) -> None:
        if text not in self._results:
            self._results[text] = found
            self._characters += _size(text)
        while self._characters > self._max_characters:
            oldest = next(iter(self._results))
            del self._results[oldest]
            self._characters -= _size(oldest)
        # A forked process inherits the timer, but not its thread.
        if self._timer is None or not self._timer.is_alive():
            self._timer = Timer(KEPT_SECONDS, self._empty)
            self._timer.daemon = True
            self._timer.start()

    def _empty(self) -> None:
        with self._lock:
            self._results, self._characters, self._timer = {}, 0, None


def briefly_cached(max_characters: int) -> Callable[[Callable[[str], Found]], BriefCache[Found]]:
    return partial(BriefCache, max_characters)


def _size(text: str) -> int:
    """An entry takes room however short its text is."""
    return len(text) + 64

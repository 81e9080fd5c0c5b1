"""A cache for what is worked out from trace text, which may not stay in memory for long after a purge."""

from collections import OrderedDict
from collections.abc import Callable
from functools import wraps
from threading import Lock, Timer
from typing import AnyStr, Generic, TypeVar

Key = TypeVar("Key")
Found = TypeVar("Found")

KEPT_SECONDS = 60.0
_ENTRY_CHARACTERS = 64
"""An entry takes room however short its text is."""


class BriefCache(Generic[Key, Found]):
    """A timer empties it, even when no more traffic comes. The entries used longest ago make room for new ones."""

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._entries: OrderedDict[Key, tuple[Found, int]] = OrderedDict()
        self._size = 0
        self._lock = Lock()
        self._timer: Timer | None = None

    def get(self, key: Key) -> Found | None:
        with self._lock:
            if entry := self._entries.get(key):
                self._entries.move_to_end(key)
                return entry[0]
        return None

    def put(self, key: Key, found: Found, size: int) -> None:
        with self._lock:
            if size > self._max_size or key in self._entries:
                return
            self._entries[key] = found, size
            self._size += size
            while self._size > self._max_size:
                self._size -= self._entries.popitem(last=False)[1][1]
            # A forked process inherits the timer, but not its thread.
            if self._timer is None or not self._timer.is_alive():
                self._timer = Timer(KEPT_SECONDS, self._empty)
                self._timer.daemon = True
                self._timer.start()

    def _empty(self) -> None:
        with self._lock:
            self._entries, self._size, self._timer = OrderedDict(), 0, None


def briefly_cached(max_characters: int) -> Callable[[Callable[[AnyStr], Found]], Callable[[AnyStr], Found]]:
    """Remembers the results of a pure function of one text. Callers share a result, so they may not change it."""

    def decorate(function: Callable[[AnyStr], Found]) -> Callable[[AnyStr], Found]:
        cache: BriefCache[AnyStr, tuple[Found]] = BriefCache(max_characters)

        @wraps(function)
        def cached(text: AnyStr) -> Found:
            if (kept := cache.get(text)) is None:
                cache.put(text, kept := (function(text),), len(text) + _ENTRY_CHARACTERS)
            return kept[0]

        return cached

    return decorate

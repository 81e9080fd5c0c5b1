import threading
import weakref

from harnest_otel.model import brief_cache
from harnest_otel.model.brief_cache import briefly_cached


def test_the_text_used_longest_ago_makes_room_and_one_too_long_is_not_kept():
    read = []
    cache = briefly_cached(2500)(lambda text: read.append(text[0]) or text[0])
    for letter, length in zip("abacddab", (1000, 1000, 1000, 1000, 3000, 3000, 1000, 1000), strict=True):
        assert cache(letter * length) == letter
    assert "".join(read) == "abcddb"


def test_it_lets_go_of_text_without_being_used_again(monkeypatch):
    monkeypatch.setattr(brief_cache, "KEPT_SECONDS", 0.01)
    cache = briefly_cached(1000)(set)
    for _ in range(2):
        freed = threading.Event()
        weakref.finalize(cache("a person's words"), freed.set)
        assert freed.wait(60)

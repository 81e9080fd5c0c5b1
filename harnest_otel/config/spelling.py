"""Matches a name however people spell it."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

# Harness's class names that are no spelling of the metric's name. A test holds this to the catalogue.
_OTHER_NAMES = {"toolselectionaccuracy": "toolselection"}


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Gives the same for `sample_rate`, `sampleRate`, `Sample-Rate` and `SAMPLE RATE`."""
    return re.sub(r"[\s_-]", "", name).lower()


def fold_metric(name: str) -> str:
    """Gives the same for `exact_match`, `ExactMatch` and `ExactMatchMetric`."""
    folded = fold(name).removesuffix("metric")
    return _OTHER_NAMES.get(folded, folded)


def is_note(key: str) -> bool:
    """JSON has no comments, so people write them as keys."""
    return key.startswith(("_", "//", "#")) or fold(key) in ("comment", "comments", "description", "note", "notes")


def snake(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\s-]+", "_", name.strip()).lower()


def spelt(name: str, known: Iterable[str]) -> str | None:
    """Returns the known name that `name` is a spelling of."""
    folded = fold(name)
    return next((candidate for candidate in known if fold(candidate) == folded), None)


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    folded = {fold(candidate): candidate for candidate in known}
    close = get_close_matches(fold(name[:100]), folded, n=1, cutoff=cutoff)
    return folded[close[0]] if close else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns the second half of a message about an unknown name."""
    names = list(known)
    if close := nearest(name, names):
        return f"did you mean `{close}`?"
    return f"choose from {', '.join(names)}" if names else "it takes none"

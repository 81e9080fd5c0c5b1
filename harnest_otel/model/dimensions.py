"""Dimensions: the named values by which traffic is filtered, split and compared."""

from typing import NamedTuple

RELEASE, MODEL, PROMPT = "release", "model", "prompt"
BUILT_IN_DIMENSIONS = (RELEASE, MODEL, PROMPT)
MAX_DIMENSIONS = 16


class NamedAttributes(NamedTuple):
    """The attributes that the config names. They are kept and looked for even on spans that are not GenAI ones."""

    dimensions: tuple[str, ...] = ()
    keys: frozenset[str] = frozenset()
    """The dimensions, and every attribute that a `match` reads."""
    scores: frozenset[str] = frozenset()
    """Those that hold outside scores. They are read before a span is stripped, and so need not be kept."""


NO_NAMED_ATTRIBUTES = NamedAttributes()

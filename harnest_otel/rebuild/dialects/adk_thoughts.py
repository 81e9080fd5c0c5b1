"""Tells a Gemini answer from the thoughts before it, which ADK records as ordinary text parts."""

from collections.abc import Sequence
from itertools import accumulate
from math import log

GUESSED = (
    "ADK does not mark thoughts, and the token counts do not tell where they end, so the start of the answer is a "
    "guess. With `include_thoughts=False` in the agent's ThinkingConfig, no thought can be taken for the answer."
)

_BYTES_PER_TOKEN = 4
_MARGIN = log(1.5)
"""The length of a text predicts its tokens only to within about this factor."""
_NO_FIT = log(3)


def count_thoughts(texts: Sequence[str], answer_tokens: int | None) -> tuple[int, bool]:
    """Returns how many of the first parts are thoughts, and whether that is a guess.

    Gemini counts the answer's tokens apart from its thinking, so the answer is the last parts whose length fits.
    """
    if not answer_tokens:
        return len(texts) - 1, True
    lengths = accumulate(len(text.encode()) for text in reversed(texts))
    misfits = [abs(log(max(1, length / _BYTES_PER_TOKEN) / answer_tokens)) for length in lengths]
    best, second = sorted(misfits)[:2]
    if best > _NO_FIT:
        return len(texts) - 1, True
    return len(texts) - 1 - misfits.index(best), second - best < _MARGIN

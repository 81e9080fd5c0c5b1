"""Tunes Python's search for cycles, in the processes that are our own. The Python API leaves its caller's alone."""

import atexit
import gc
from functools import cache


@cache
def collect_rarely() -> None:
    """Searching what ADK has loaded, as it is imported and again at exit, took half of a short command's time."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)

"""A few hundred distinct turns, sent over and over with fresh ids."""

from collections.abc import Callable
from random import Random

from .adk import adk_legacy
from .spans import FRESH, Writer, stamped
from .turns import Turn, make_turn

SPANS_PER_TRACE = 8
TRACES_PER_REQUEST = 64
SPANS_PER_REQUEST = SPANS_PER_TRACE * TRACES_PER_REQUEST
_DISTINCT_TURNS = 512


class Workload:
    """Each turn is its own conversation. With `long_sessions`, each request adds a turn to the same conversations."""

    def __init__(
        self,
        write: Callable[[Writer, Turn], None] = adk_legacy,
        *,
        traces: int = TRACES_PER_REQUEST,
        templates: int | None = None,
        long_sessions: bool = False,
        service: str = "bench-agents",
        seed: int = 1,
    ) -> None:
        rng = Random(seed)
        self.turns = traces
        self.spans = 0
        """Both are for one request."""
        self._templates = []
        for _ in range(templates or _DISTINCT_TURNS // traces):
            writer = Writer(rng, service)
            for index in range(traces):
                session = f"s-{seed}-{index}" if long_sessions else f"s-{rng.getrandbits(32):08x}-{FRESH}"
                writer.begin_trace()
                write(writer, make_turn(rng, session))
            self._templates.append(writer.request.SerializeToString())
            self.spans = writer.spans

    def request(self, number: int) -> bytes:
        return stamped(self._templates[number % len(self._templates)], number)

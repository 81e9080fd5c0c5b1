"""The probability that samplers before us state in `tracestate` (OpenTelemetry's consistent probability sampling)."""

import re

_THRESHOLD = re.compile(r"(?:^|,)[ \t]*ot=(?:[^,;]*;)*?th:([0-9a-f]{1,14})[ \t]*(?:[;,]|$)")
_DIGITS = 14
_MAX_LENGTH = 32 * 514
"""W3C Trace Context allows 32 entries, with keys and values of up to 256 characters."""
_LEAST_CREDIBLE = 1e-6
"""The value can come from a caller's header, and one enormous weight would drown all later ones in the totals."""


def upstream_probability(trace_state: str) -> float:
    """1.0 when no credible threshold is stated."""
    if not trace_state or len(trace_state) > _MAX_LENGTH or not (found := _THRESHOLD.search(trace_state)):
        return 1.0
    whole = 1 << 4 * _DIGITS
    stated = (whole - int(found[1].ljust(_DIGITS, "0"), 16)) / whole
    return stated if stated >= _LEAST_CREDIBLE else 1.0

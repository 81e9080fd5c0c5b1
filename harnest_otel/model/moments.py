"""Moments as people type them, in a command's option or in an address."""

import re
import time
from datetime import UTC, datetime

_UNITS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
# The plus sign of an offset arrives as a space when an address does not escape it.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")


def moment_of(typed: str) -> float:
    """Reads an age or a time, which is in UTC unless it has an offset, as seconds since the epoch."""
    typed = typed.strip()
    if ago := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([mhdw])", typed):
        return max(0.0, time.time() - float(ago[1]) * _UNITS[ago[2]])
    try:
        moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+\2", typed))
    except ValueError:
        raise ValueError(
            f"{typed} is neither an age such as 90m, 6h or 2d, nor a time such as 2026-03-01T09:30"
        ) from None
    return min(_LATEST, max(0.0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()))

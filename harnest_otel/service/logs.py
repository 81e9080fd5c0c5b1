"""The service's log: text or JSON, rate-limited, and free of trace text unless it is asked for."""

import json
import logging
import sys
import threading
import time
import traceback
from dataclasses import dataclass
from datetime import UTC, datetime

_WINDOW_SECONDS = 60
_PER_WINDOW = 10


@dataclass(slots=True, frozen=True)
class LogSettings:
    structured: bool = False
    debug: bool = False
    """Adds the messages of exceptions and libraries, which may quote traces and secrets."""


class RateLimit(logging.Filter):
    """Lets each logging statement through a few times a minute, and says how many it held back."""

    def __init__(self) -> None:
        super().__init__()
        self._windows: dict[tuple[str, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        statement, now = (record.pathname, record.lineno), time.monotonic()
        start, count = self._windows.get(statement, (now, 0))
        if now - start > _WINDOW_SECONDS:
            record.__dict__["suppressed"] = max(0, count - _PER_WINDOW)
            start, count = now, 0
        self._windows[statement] = start, count + 1
        return count < _PER_WINDOW


class Formatter(logging.Formatter):
    def __init__(self, settings: LogSettings) -> None:
        super().__init__()
        self._settings = settings

    def format(self, record: logging.LogRecord) -> str:
        whole = self._settings.debug or record.name.startswith(("harnest_otel", "__main__"))
        fields: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            # Libraries quote prompts, replies and headers in their messages, so only the place is given.
            "message": record.getMessage() if whole else f"{record.name} logged at {record.filename}:{record.lineno}.",
        }
        if suppressed := record.__dict__.get("suppressed"):
            fields["suppressed"] = suppressed
        if record.exc_info and record.exc_info[0]:
            # The same goes for an exception's message.
            frames = traceback.extract_tb(record.exc_info[2])[-8:]
            fields["exception"] = record.exc_info[0].__name__
            fields["stack"] = " > ".join(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}" for frame in frames)
            if self._settings.debug:
                fields["traceback"] = self.formatException(record.exc_info)
        if self._settings.structured:
            return json.dumps(fields)
        when, level, message = fields.pop("time"), fields.pop("level"), fields.pop("message")
        extras = "".join(f" {key}={value}" for key, value in fields.items() if key != "logger")
        return f"{when} {level:<7} {message}{extras}"


def set_up_logging(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(settings))
    handler.addFilter(RateLimit())
    logging.basicConfig(level=logging.WARNING if settings.debug else logging.ERROR, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("harnest_otel", "__main__"):
        logging.getLogger(name).setLevel(logging.INFO)
    # Python's own report would print the exception's message.
    sys.excepthook = lambda _kind, error, _frames: _log_uncaught(error)
    threading.excepthook = lambda raised: _log_uncaught(raised.exc_value)
    sys.unraisablehook = lambda raised: _log_uncaught(raised.exc_value)


def _log_uncaught(error: BaseException | None) -> None:
    logging.getLogger(__name__).error("An error was not handled.", exc_info=error)

"""Secrets from the environment, which may name a file so that they can change while the service runs."""

import logging
import os
import time
from pathlib import Path

from harnest_otel.model import ConfigError

logger = logging.getLogger(__name__)

REREAD_SECONDS = 1.0


class Secret:
    """The value of `variable`, or the present content of the file that `<variable>_FILE` names."""

    def __init__(self, variable: str) -> None:
        """Raises ConfigError."""
        self._name = f"{variable}_FILE"
        self._file = os.environ.get(self._name, "").strip()
        self._text = os.environ.get(variable, "").strip()
        if self._file and self._text:
            raise ConfigError(f"set either {variable} or {self._name}, not both")
        if self._file:
            self._text = self._read()
        self._read_at = time.monotonic()

    def text(self) -> str:
        """A file that has gone or is empty, as it may be while it is replaced, leaves the last value in force."""
        if self._file and time.monotonic() - self._read_at >= REREAD_SECONDS:
            self._read_at = time.monotonic()
            try:
                self._text = self._read()
            except ConfigError as error:
                logger.warning("The last value stays in force: %s", error)
        return self._text

    def lines(self) -> list[str]:
        return [line.strip() for line in self.text().splitlines() if line.strip()]

    def _read(self) -> str:
        try:
            text = Path(self._file).read_text("utf-8-sig").strip()
        except OSError as error:
            raise ConfigError(f"{self._name}: cannot read the file: {error.strerror}") from None
        except UnicodeError:
            raise ConfigError(f"{self._name}: the file is not UTF-8") from None
        if not text:
            raise ConfigError(f"{self._name}: the file is empty")
        return text

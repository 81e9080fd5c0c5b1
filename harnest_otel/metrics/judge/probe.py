"""One real call, to show that a paid service answers before any trace depends on it."""

import time

from harnest_otel.metrics.judge.client import JudgeClient
from harnest_otel.metrics.judge.errors import JudgeError
from harnest_otel.metrics.judge.shutdowns import known_shutdown, shutdown_warning
from harnest_otel.metrics.protocol import PaidService
from harnest_otel.model import ConfigError


async def probe(service: PaidService) -> str:
    """Returns a sentence on how the service answered. Raises ConfigError with its refusal."""
    started = time.monotonic()
    try:
        await service.probe()
    except JudgeError as error:
        said = f" It said: {' '.join(error.said.split())[:300]!r}" if error.said else ""
        raise ConfigError(f"{error}{said}") from None
    return f"{service.model} answered in {time.monotonic() - started:.1f} s."


async def announced_shutdown(service: PaidService) -> str | None:
    """Returns a warning if the server states a shutdown date that our own table lacks."""
    day = await service.shutdown_date() if isinstance(service, JudgeClient) else None
    return shutdown_warning(service.model, day) if day and day != known_shutdown(service.model) else None

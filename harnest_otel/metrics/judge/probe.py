"""One real call, to show that a judge answers before any trace depends on it."""

import time

from harnest_otel.config import Judge
from harnest_otel.metrics.judge.client import JudgeClient
from harnest_otel.metrics.judge.errors import JudgeError
from harnest_otel.metrics.protocol import Bound
from harnest_otel.model import Backend, ConfigError

PROMPT = "Reply with the one word OK."


async def probe(bound: Bound, settings: Judge) -> str:
    """A sentence on how the criterion's judge or embeddings model answered. Raises ConfigError with its refusal."""
    criterion = bound.criterion
    started = time.monotonic()
    try:
        if own_probe := getattr(bound.metric, "probe", None):
            await own_probe()
        elif criterion.info.backend is Backend.EMBEDDINGS:
            await JudgeClient(criterion.judge_model or "", settings).embed([PROMPT])
        else:
            await JudgeClient(criterion.judge_model or "", settings).complete(PROMPT)
    except JudgeError as error:
        said = f" It said: {' '.join(error.said.split())[:300]!r}" if error.said else ""
        raise ConfigError(f"criteria.{criterion.name}: {error}{said}") from None
    return f"{criterion.judge_model} answered in {time.monotonic() - started:.1f} s."

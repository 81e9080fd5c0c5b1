"""What a worker process is told."""

from dataclasses import dataclass, field

from harnest_otel.config import Config
from harnest_otel.pipeline.plan.profiles import Plan

DRAIN_SECONDS = 20.0
"""How long evaluations in hand may take after SIGTERM. The rest go back to the queue."""


@dataclass(slots=True, frozen=True)
class Assignment:
    work: Plan | Config
    """An assembler follows a plan. An evaluator is given the config, and answers with the plan that it built."""
    database_url: str = field(repr=False)
    redaction_key: bytes = field(repr=False)
    log_format: str

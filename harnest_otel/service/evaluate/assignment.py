"""What each kind of worker process is told when it starts."""

from dataclasses import dataclass, field
from typing import ClassVar

from harnest_otel.config import Config
from harnest_otel.pipeline.plan.profiles import Plan
from harnest_otel.service.logs import LogSettings

DRAIN_SECONDS = 20.0
"""How long evaluations in hand may take after SIGTERM. The rest go back to the queue."""


@dataclass(slots=True, frozen=True)
class WorkerSettings:
    database_url: str = field(repr=False)
    redaction_key: bytes = field(repr=False)
    log: LogSettings


@dataclass(slots=True, frozen=True)
class EvaluatorAssignment:
    """The evaluator builds the metrics, so it alone imports ADK. It answers with the plan that describes them."""

    role: ClassVar[str] = "evaluator"
    config: Config


@dataclass(slots=True, frozen=True)
class AssemblerAssignment:
    """The assembler rebuilds, screens and samples by a plan, which is plain data."""

    role: ClassVar[str] = "assembler"
    plan: Plan


Assignment = EvaluatorAssignment | AssemblerAssignment

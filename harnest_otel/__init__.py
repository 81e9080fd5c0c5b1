"""Online evaluation of AI agents from their OpenTelemetry traces. What is listed here is the whole Python API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harnest_otel.api import GateResult, gate, read, score
from harnest_otel.metrics.own.declaration import metric
from harnest_otel.model import (
    AgentDetails,
    Case,
    ConfigError,
    Failure,
    Golden,
    InputError,
    Invocation,
    Lack,
    LogRecord,
    ModelCall,
    Need,
    Outcome,
    Reason,
    Result,
    Score,
    Skip,
    Span,
    ToolCall,
    ToolDefinition,
    Verdict,
)

if TYPE_CHECKING:
    from harnest_otel.rebuild import Dialect, Message, Role, Step

__all__ = [
    "AgentDetails",
    "Case",
    "ConfigError",
    "Dialect",
    "Failure",
    "GateResult",
    "Golden",
    "InputError",
    "Invocation",
    "Lack",
    "LogRecord",
    "Message",
    "ModelCall",
    "Need",
    "Outcome",
    "Reason",
    "Result",
    "Role",
    "Score",
    "Skip",
    "Span",
    "Step",
    "ToolCall",
    "ToolDefinition",
    "Verdict",
    "gate",
    "metric",
    "read",
    "score",
]


def __getattr__(name: str) -> Any:
    """A dialect's types bring every dialect with them, which would triple the cost of importing the package."""
    if name in ("Dialect", "Message", "Role", "Step"):
        return getattr(import_module("harnest_otel.rebuild"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

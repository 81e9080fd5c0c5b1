"""Where a trace backend is and what it can answer, whichever library reaches it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol
from urllib.parse import SplitResult

from harnest_otel.model import Signal


@dataclass(slots=True, frozen=True)
class BackendAnswer:
    verdict: Literal["delivered", "rejected", "too_large", "retry", "exhausted", "hung_up", "timeout"]
    """The last three also call for a retry, but the request's size may have been their cause."""
    detail: str = ""
    """In our words: the backend's own could quote a trace or a credential."""
    rejected_items: int = 0
    retry_after: float | None = None


class Transport(Protocol):
    def send(self, payload: bytes) -> BackendAnswer: ...

    def close(self) -> None: ...


@dataclass(slots=True, frozen=True)
class Target:
    signal: Signal
    url: SplitResult
    headers: Mapping[str, str]
    ca_file: Path | None
    timeout_seconds: float

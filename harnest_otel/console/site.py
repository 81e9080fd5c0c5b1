"""What the service hands to the console."""

import time
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from harnest_otel.config import Config
from harnest_otel.console.access import Access
from harnest_otel.store.database import Database

STORE_SIZE_SECONDS = 60


@dataclass(slots=True, frozen=True, kw_only=True)
class Receivers:
    """Where agents send their traces."""

    grpc_port: int = 4317
    http_port: int = 4318
    tls: bool = False
    needs_token: bool = False


@dataclass(slots=True, frozen=True)
class Reload:
    at: float
    error: str | None = None
    changes: tuple[str, ...] = ()


@dataclass(slots=True, kw_only=True)
class ReplicaState:
    """What the process knows of itself. The service keeps it current."""

    roles: Collection[str] = ()
    config_file: Path | None = None
    started_at: float = field(default_factory=time.time)
    last_reload: Reload | None = None
    store_sizes: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=86400 // STORE_SIZE_SECONDS))
    """The time and the bytes of each measurement in the last day."""


@dataclass(slots=True, frozen=True)
class Site:
    database: Database
    config: Callable[[], Config]
    access: Access = field(default_factory=Access)
    receivers: Receivers = field(default_factory=Receivers)
    replica: ReplicaState = field(default_factory=ReplicaState)

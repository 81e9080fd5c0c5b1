"""What the service hands to the console."""

from collections.abc import Callable
from dataclasses import dataclass, field

from harnest_otel.config import Config
from harnest_otel.console.access import Access
from harnest_otel.store.database import Database


@dataclass(slots=True, frozen=True, kw_only=True)
class Receivers:
    """Where agents send their traces."""

    grpc_port: int = 4317
    http_port: int = 4318
    tls: bool = False
    needs_token: bool = False


@dataclass(slots=True, frozen=True)
class Site:
    database: Database
    config: Callable[[], Config]
    access: Access = field(default_factory=Access)
    receivers: Receivers = field(default_factory=Receivers)

"""What `serve` is told by its flags and the environment, as opposed to the config file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from harnest_otel.console.paths import ExternalUrl
from harnest_otel.service.logs import LogSettings


class ServiceRole(StrEnum):
    RECEIVE = "receive"
    EVALUATE = "evaluate"
    EXPORT = "export"


@dataclass(slots=True, frozen=True)
class Tls:
    cert: Path
    key: Path
    client_ca: Path | None = None


@dataclass(slots=True, frozen=True, kw_only=True)
class Settings:
    database_url: str = field(repr=False)
    config_path: Path | None = None
    host: str = "127.0.0.1"
    grpc_port: int = 4317
    http_port: int = 4318
    port: int = 9464
    roles: frozenset[ServiceRole] = frozenset(ServiceRole)
    tls: Tls | None = None
    otlp_tokens: Callable[[], Sequence[str]] = tuple
    """Gives the tokens that are valid now. With none, no token is asked for."""
    console_tokens: Callable[[], Sequence[str]] = tuple
    open_console: bool = False
    allowed_hosts: tuple[str, ...] = ()
    external_url: ExternalUrl = field(default_factory=ExternalUrl)
    log: LogSettings = field(default_factory=LogSettings)

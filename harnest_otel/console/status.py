"""`/status`: what this replica runs, how its last reload went, and how large the store is."""

import time
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version
from secrets import token_bytes
from typing import Any

import yaml
from fastapi import APIRouter, Request, Response

from harnest_otel.config import Config, Redaction
from harnest_otel.console import api
from harnest_otel.console.rendering import render
from harnest_otel.console.serving import TheSite
from harnest_otel.console.site import Site
from harnest_otel.console.views.basics import moment
from harnest_otel.redact import Redactor
from harnest_otel.redact.secrets import is_secret_key
from harnest_otel.store.size import size_in_bytes

_HIDDEN = "<hidden>"
_redactor = Redactor(Redaction(kinds=("secret",)), token_bytes(32))

router = APIRouter(include_in_schema=False)


@dataclass(slots=True, frozen=True)
class LastReload:
    at: datetime
    error: str | None
    """Why the old config was kept."""
    changes: list[str]


@dataclass(slots=True, frozen=True)
class StoreSize:
    location: str
    bytes: int
    growth_bytes: int | None
    """The change over the last `growth_seconds`, which is a day once the replica has run that long."""
    growth_seconds: float | None


@dataclass(slots=True, frozen=True)
class StatusReport:
    version: str
    roles: list[str]
    started_at: datetime
    config_file: str | None
    config: dict[str, Any]
    """The running settings that differ from the defaults, without secrets."""
    last_reload: LastReload | None
    store: StoreSize


@api.router.get("/status")
def get_status(site: TheSite) -> StatusReport:
    """The version, running config and last reload of the replica that answers, and the size of the store."""
    replica = site.replica
    reload = replica.last_reload
    return StatusReport(
        version=version("harnest-otel"),
        roles=sorted(replica.roles),
        started_at=moment(replica.started_at),
        config_file=str(replica.config_file) if replica.config_file else None,
        config=_without_secrets(site.config()),
        last_reload=LastReload(moment(reload.at), _shown(reload.error), list(reload.changes)) if reload else None,
        store=_store_size(site),
    )


@router.get("/status")
def status(request: Request, site: TheSite) -> Response:
    report = get_status(site)
    config = yaml.safe_dump(report.config, sort_keys=False, allow_unicode=True)
    return render(request, "status", report=report, config=config)


def _store_size(site: Site) -> StoreSize:
    size = size_in_bytes(site.database)
    if not site.replica.store_sizes:
        return StoreSize(site.database.description, size, None, None)
    then, earlier = site.replica.store_sizes[0]
    return StoreSize(site.database.description, size, size - earlier, time.time() - then)


def _without_secrets(config: Config) -> dict[str, Any]:
    """The loader refuses credentials, except in a team's own text, such as a rubric."""
    shown: dict[str, Any] = _shown(config.model_dump(mode="json", exclude_defaults=True))
    return shown


def _shown(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _shown(child, "patterns" if key == "patterns" else name) for name, child in value.items()}
    if isinstance(value, list):
        return [_shown(child, key) for child in value]
    if isinstance(value, str):
        # The salt says which traces are judged, and a redaction pattern may spell out what it hides.
        return _HIDDEN if key in ("salt", "patterns") or is_secret_key(key) else _redactor.text(value)
    return value

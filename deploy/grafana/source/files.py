"""The JSON files that Grafana imports."""

import json
from pathlib import Path
from typing import Any

from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.source import health, operations, quality

FOLDER = Path(__file__).parents[1] / "dashboards"


def _built() -> list[Dashboard]:
    dashboards = [module.dashboard().build() for module in (quality, operations, health)]
    for dashboard in dashboards:
        for number, panel in enumerate(dashboard.panels or (), 1):
            panel.id_val = number
    return dashboards


def rendered() -> dict[str, str]:
    plain = [json.loads(JSONEncoder().encode(each), object_hook=_in_view) for each in _built()]
    return {f"{each['uid']}.json": json.dumps(each, sort_keys=True, indent=2) + "\n" for each in plain}


def _in_view(part: dict[str, Any]) -> dict[str, Any]:
    """The SDK gives every link and annotation this optional placement, which would hide them in a menu."""
    return {key: value for key, value in part.items() if (key, value) != ("placement", "inControlsMenu")}

"""Reads what deploy/ ships, and asks the code what it would make of it."""

import json
import os
import subprocess
from unittest.mock import patch

import yaml

from harnest_otel.cli import serve
from harnest_otel.export.health import ProcessHealth
from harnest_otel.service.status import status_app
from tests.support.programs import ROOT, require

DEPLOY = ROOT / "deploy"
RULE_FILES = [DEPLOY / "prometheus/settings.yaml", *sorted(DEPLOY.glob("prometheus/rules/*.yaml"))]
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(DEPLOY.glob("grafana/dashboards/*.json"))}
STATUS_PATHS = {route.path for route in status_app(ProcessHealth([]), lambda _: None, lambda: None, None).routes}
LONGEST_DRAIN_SECONDS = 30


def read_yaml(path):
    return yaml.safe_load(path.read_text())


GROUPS = [group for path in RULE_FILES for group in read_yaml(path)["groups"]]
RULES = [rule for group in GROUPS for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def attempt(program, *words, **options):
    return subprocess.run([require(program), *map(str, words)], capture_output=True, text=True, **options)


def run(program, *words, **options):
    done = attempt(program, *words, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def dockerfile():
    """Its instructions, each as a pair of the keyword and the rest."""
    lines = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [tuple(line.split(maxsplit=1)) for line in lines if line and not line.startswith("#")]


def image_setting(keyword):
    return dict(dockerfile())[keyword]


def serve_parameters(words, environment):
    """As `serve` would read them inside the image. A flag or a variable that it does not know is an error."""
    environment = dict(pair.split("=") for pair in image_setting("ENV").split()) | environment
    known = {parameter.envvar for parameter in serve.command.params}
    sources = "".join(path.read_text() for path in ROOT.glob("harnest_otel/**/*.py"))
    assert [name for name in environment if "HARNEST" in name and name not in known and name not in sources] == []
    command, *flags = words
    assert command == serve.command.name
    with patch.dict(os.environ, {name: value for name, value in environment.items() if name in known}):
        return serve.command.make_context(command, flags).params

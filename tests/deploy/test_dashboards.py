"""What can be checked without data. The queries run in test_end_to_end.py."""

import copy
import enum
import json
import re
import typing

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.source.files import FOLDER, rendered
from tests.deploy.shipped import DASHBOARDS, panels

each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def validate(document):
    """The SDK's reader drops unknown keys and takes any type, so both are checked here."""
    register_default_plugins()
    model = Dashboard.from_json(document)
    _assert_kept(document, json.loads(JSONEncoder().encode(model)))
    assert _fits(model, Dashboard)


def _assert_kept(written, read):
    if isinstance(written, dict):
        assert written.keys() <= read.keys()
        for key, value in written.items():
            _assert_kept(value, read[key])
    elif isinstance(written, list):
        for pair in zip(written, read, strict=True):
            _assert_kept(*pair)


def _fits(value, kind):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Union:
        return any(_fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, origin) and all(_fits(item, arguments[-1]) for item in items)
    if issubclass(kind, enum.Enum):
        return value in list(kind)
    if not isinstance(value, (int, float) if kind is float else kind):
        return False
    fields = typing.get_type_hints(type(value)) if hasattr(value, "to_json") else {}
    return all(_fits(getattr(value, name), each) for name, each in fields.items())


def test_the_committed_files_are_current():
    committed = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert committed == rendered(), "run: python -m deploy.grafana.source"
    assert len(committed) == 3


@each_dashboard
def test_it_fits_grafanas_model(dashboard):
    validate(dashboard)


@pytest.mark.parametrize(
    "damage",
    [
        lambda panel: panel.update(titel="misspelt"),
        lambda panel: panel["targets"][0].update(exemplars=True),
        lambda panel: panel["gridPos"].update(w="wide"),
        lambda panel: panel["options"].update(graphMode="sparkly"),
    ],
)
def test_that_check_can_fail(damage):
    dashboard = copy.deepcopy(DASHBOARDS["harnest-quality"])
    damage(dashboard["panels"][0])
    with pytest.raises(AssertionError):
        validate(dashboard)


@each_dashboard
def test_it_follows_the_rules_of_grafanas_linter(dashboard):
    variables = dashboard["templating"]["list"]
    assert variables[0]["type"] == "datasource"
    assert all(each["allValue"] == ".*" and each["multi"] for each in variables if each["includeAll"])
    text = json.dumps(dashboard)
    assert set(re.findall(r'"uid": "(.*?)"', text)) == {"${datasource}", dashboard["uid"]}
    assert set(re.findall(r"\$\{?([a-z]\w+)", text)) == {each["name"] for each in variables}
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])
    for panel in panels(dashboard):
        assert all((panel["title"], panel["description"], panel["fieldConfig"]["defaults"]["unit"], panel["targets"]))
        for target in panel["targets"]:
            expression = target["expr"]
            assert set(re.findall(r"\[(.*?)\]", expression)) <= {"$__rate_interval", "$__range"}
            assert all('=~"$' in selector for selector in re.findall(r"harnest_\w+(\{.*?\}|)", expression))


def test_the_quality_dashboard_hides_no_alarm_and_overstates_no_rate():
    dashboard = DASHBOARDS["harnest-quality"]
    by_title = {panel["title"]: panel for panel in panels(dashboard)}
    assert by_title["State"]["options"]["perPage"] == 0
    assert by_title["Failure rate over the time range"]["fieldConfig"]["defaults"]["max"] == 1
    [dotted] = [target for panel in panels(dashboard) for target in panel["targets"] if target["exemplar"]]
    assert 'outcome="failed"' in dotted["expr"]
    assert not any("environment" in each["textFormat"] for each in dashboard["annotations"]["list"])

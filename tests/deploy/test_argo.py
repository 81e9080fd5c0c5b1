import re
import time

import pytest
import yaml

from harnest_otel.store.opening import open_database
from tests.console import shop
from tests.console.conftest import SCREENED, Console
from tests.support.programs import ROOT
from tests.support.rig import Rig

TEMPLATE = yaml.safe_load((ROOT / "deploy/argo/analysis-template.yaml").read_text("utf-8"))["spec"]
(METRIC,) = TEMPLATE["metrics"]


def measure(console, **given):
    """Takes one measurement as Argo's web provider does, and returns its phase."""
    arguments = {each["name"]: given.get(each["name"], each.get("value")) for each in TEMPLATE["args"]}

    def filled(text):
        return re.sub(r"\{\{args\.(\w+)\}\}", lambda found: arguments[found[1]], text)

    web = METRIC["provider"]["web"]
    reply = console.get(filled(web["url"]), headers={each["key"]: filled(each["value"]) for each in web["headers"]})
    if not reply.is_success:
        return "Error"
    result = reply.json()[re.fullmatch(r"\{\$\.(\w+)\}", web["jsonPath"])[1]]
    phases = {METRIC["successCondition"]: "Successful", METRIC["failureCondition"]: "Failed"}
    return phases.get(f'result == "{result}"', "Inconclusive")


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    folder = tmp_path_factory.mktemp("argo")
    database = open_database(f"sqlite:///{folder}/harnest.db")
    console = Console(Rig(database, folder, SCREENED), token="s3cret")
    for version, making_up in ("1.0", 0), ("1.1", 0), ("1.2", 0.8):
        console.take(shop.release(version, 60, making_up, start=time.time() - 100, end=time.time() - 1))
    yield console
    database.close()


@pytest.mark.parametrize(
    ("changes", "phase"),
    [
        ({"candidate": "1.2"}, "Failed"),
        ({"candidate": "1.1"}, "Inconclusive"),
        ({"candidate": "1.1", "margin": "0.4"}, "Successful"),
        ({"candidate": "not-started"}, "Inconclusive"),
        ({"candidate": "1.1", "token": "wrong"}, "Error"),
    ],
)
def test_each_verdict_is_the_right_phase(console, changes, phase):
    assert measure(console, **{"service": "shop", "baseline": "1.0", "token": "s3cret"} | changes) == phase


def test_a_run_that_never_decides_is_not_a_success():
    # Argo calls a run successful when it reaches its count within all its limits.
    assert METRIC["inconclusiveLimit"] < METRIC["count"]

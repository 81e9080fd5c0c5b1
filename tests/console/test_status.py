"""`/status`."""

import time

from starlette.testclient import TestClient

from harnest_otel.console.middleware import ConsoleMiddleware
from harnest_otel.console.site import ReplicaState, Site
from harnest_otel.pipeline.plan.profiles import make_plan
from harnest_otel.service.reloading import RunningConfig

KEY = "sk-" + "a1B2c3D4" * 4


def test_it_shows_the_running_config_without_secrets_and_the_stores_growth(make_console):
    rig = make_console(
        criteria={"quiet": {"metric": "contains", "negate": True, "forbidden": f"Our key is {KEY}"}},
        sampling={"salt": "pepper"},
        redaction={"patterns": {"client": "Initech"}},
    ).rig
    state = ReplicaState(roles=["export"])
    state.store_sizes.append((time.time() - 7200, 1000))
    client = TestClient(ConsoleMiddleware(Site(rig.database, lambda: rig.config, replica=state)), "http://localhost")
    page, report = client.get("/status").text, client.get("/api/v1/status")
    assert "Our key is" in page
    assert "in the last 2 hours" in page
    assert not any(secret in page + report.text for secret in (KEY, "pepper", "Initech"))
    store = report.json()["store"]
    assert store["growth_bytes"] == store["bytes"] - 1000 > 50_000


def test_a_reload_names_changes_in_code_and_eval_sets_and_an_empty_file_changes_nothing(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("custom_metrics: {mine: 'mine:mine'}\ncriteria: {mine: 1}\neval_sets: .\n")
    (tmp_path / "mine.py").write_text("def mine(case): return 1")
    (tmp_path / "a.json").write_text('{"eval_cases": []}')
    running = RunningConfig(path, lambda _: None)
    running.plan = make_plan(running.config)[0]

    (tmp_path / "mine.py").write_text("def mine(case): return 0")
    (tmp_path / "a.json").write_text('{"eval_cases": [{"eval_id": "a", "conversation": []}]}')
    code, cases = running.reload(lambda config: make_plan(config)[0]).changes
    assert code.startswith("mine has the new version ")
    assert cases == "the eval cases changed, from 0 to 1"

    (tmp_path / "a.json").write_text("")
    assert "a.json, line 1: not valid JSON: the file is empty" in running.reload(None).error
    path.write_text("")
    assert "it is empty" in running.reload(None).error
    assert list(running.config.criteria) == ["mine"]

"""What differs between a config of our own and ADK's `test_config.json`."""

import json

import pytest

from harnest_otel.config import load_config, read_config
from harnest_otel.config.trajectory import TRAJECTORY, match_type
from harnest_otel.config.writing import criteria_text
from harnest_otel.model import ConfigError

BARE = {"criteria": {TRAJECTORY: 1.0}}


def written(path, document):
    path.write_text(json.dumps(document))
    return path


def matching(source):
    config = load_config(source)
    return match_type(config.criteria[TRAJECTORY], config)


def test_a_trajectory_is_exact_only_where_adk_would_run_it(tmp_path):
    adk = written(tmp_path / "test_config.json", BARE)
    assert matching(adk) == matching({"criteria_file": adk, "criteria": {TRAJECTORY: 0.9}}) == "EXACT"
    assert matching(BARE) == matching({"criteria_file": adk, "trajectory": "business"}) == "IN_ORDER"
    assert matching(written(tmp_path / "ours.json", BARE | {"screens": False})) == "IN_ORDER"
    assert matching(written(adk, {"criteria": {TRAJECTORY: {"expected": ["verify"]}}})) == "IN_ORDER"


@pytest.mark.parametrize("name", ["calibrated.json", "calibrated.yaml"])
def test_written_criteria_match_trajectories_as_their_source_did(tmp_path, name):
    for source in (BARE, written(tmp_path / "test_config.json", BARE)):
        (tmp_path / name).write_text(criteria_text(load_config(source).criteria, {}, as_json=name.endswith("json")))
        assert matching(tmp_path / name) == matching(source)


def test_notes_may_resemble_our_keys_but_a_slip_is_still_caught(tmp_path):
    adk = written(tmp_path / "test_config.json", BARE | {"owner": "Sam", "eval_set_id": "a", "num_runs": 2})
    assert [len(read_config(source).ignored) for source in (adk, {"criteria_file": adk})] == [2, 3]
    for key in ("criterion", "eval_set", "judge"):
        with pytest.raises(ConfigError, match=f"{key}: unknown key"):
            load_config({"criteria_file": written(adk, BARE | {key: {}})})

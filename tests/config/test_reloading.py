import pytest

from harnest_otel.config import load_config, read_config
from harnest_otel.config.reloading import changes, read_again
from harnest_otel.model import ConfigError

WHOLE = "criteria_file: more.yaml\ncriteria:\n  pii: 1\n  refusal: 0.95\n"


@pytest.fixture
def reload(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(WHOLE)
    (tmp_path / "more.yaml").write_text("criteria: {latency: 1}")
    running = read_config(path)

    def reload(text, name="config.yaml", then=None):
        (tmp_path / name).write_text(text)
        return read_again(path, running, lambda: then and path.write_text(then)).config

    return reload


@pytest.mark.parametrize(
    ("text", "name", "sign"),
    [
        ("", "config.yaml", "it is empty"),
        ("# Our criteria\n", "config.yaml", "it is empty"),
        ("", "more.yaml", "it is empty"),
        ("owner: new\ncriteria:\n", "config.yaml", "its last key has no value"),
        (WHOLE[:-2], "config.yaml", "it stops in the middle of a line"),
    ],
)
def test_an_empty_or_half_written_file_is_refused(reload, text, name, sign):
    with pytest.raises(ConfigError, match=f"{name} looks half-written: {sign}"):
        reload(text, name)


def test_a_file_that_is_still_growing_is_refused(reload):
    with pytest.raises(ConfigError, match="still being written"):
        reload("criteria:\n  pii: 1\n", then="criteria:\n  pii: 1\n  refusal: 1\n")


def test_removing_criteria_on_purpose_works(reload):
    assert list(reload(WHOLE.removesuffix("\n  refusal: 0.95\n")).criteria) == ["latency", "pii"]
    assert reload("{}").criteria == {}


def test_changes_are_named_without_their_text():
    override = {"match": {"agent": "a"}, "criteria": {"pii": False}}
    old = load_config({"criteria": {"pii": 1, "refusal": 0.9}, "overrides": [override]})
    new = load_config({"criteria": {"refusal": 0.5, "bias": 1}, "sampling": {"salt": "private"}})
    assert changes(old, new) == [
        "criteria.pii was removed",
        "criteria.refusal.threshold went from 0.9 to 0.5",
        "criteria.bias was added",
        "sampling.salt changed",
        "overrides[0] was removed",
    ]
    assert changes(old, old) == []

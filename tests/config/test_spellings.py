import pytest

from harnest_otel.config import Config, load_config
from harnest_otel.config.spelling import fold_metric
from harnest_otel.metrics.catalogue import catalogue
from harnest_otel.model import ConfigError, Scope
from harnest_otel.pipeline.plan.profiles import make_plan


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_config(tmp_path / "config.yaml")

    return load


def thresholds(settings):
    return {name: criterion.threshold for name, criterion in settings.criteria.items()}


def test_another_spelling_changes_the_criterion_of_an_earlier_layer(load):
    config = load(
        "preset: api_agent\n"
        "criteria: {LatencyMetric: 0.6, ToolSelectionAccuracy: 1}\n"
        "overrides: [{match: {agent: a}, criteria: {Latency: 0.7, JsonDiff: false}}]"
    )
    assert thresholds(config) == {"tool_selection": 1, "json_diff": 0.9, "latency": 0.6}
    assert thresholds(config.overrides[0].settings) == {"tool_selection": 1, "latency": 0.7}


def test_two_spellings_side_by_side_are_a_repeated_key(load):
    with pytest.raises(ConfigError, match=r"line 3: criteria\.latency: duplicate key, first set on line 2"):
        load("criteria:\n  latency: 1\n  Latency: 0.5")


def test_custom_metrics_with_like_names_stay_apart(load):
    config = load("custom_metrics: {tone: 'a:b', tone_metric: 'a:c'}\ncriteria: {tone: 1, tone_metric: 0.5}")
    assert thresholds(config) == {"tone": 1, "tone_metric": 0.5}


@pytest.mark.parametrize(
    ("criteria", "looking_for_leaks"),
    [("PII: 1", ["PII"]), ("PIIMetric: 1", ["PIIMetric"]), ("PII: {metric: latency}", ["pii"])],
)
def test_a_screen_runs_once_however_it_is_spelt(load, criteria, looking_for_leaks):
    (profile,) = make_plan(load(f"criteria: {{{criteria}}}"))[0].profiles
    assert [name for name, each in profile.criteria.items() if each.info.name == "pii"] == looking_for_leaks


def test_folding_tells_the_catalogues_metrics_apart_and_knows_their_aliases():
    infos = [info for info in catalogue(Config()) if info.scope is not Scope.OFFLINE]
    assert len({fold_metric(info.name) for info in infos}) == len(infos)
    assert [alias for info in infos for alias in info.aliases if fold_metric(alias) != fold_metric(info.name)] == []

import re

import pytest

from harnest_otel.export import series
from harnest_otel.export.health import ProcessHealth
from harnest_otel.metrics.screens import SCREENS
from harnest_otel.model import RESERVED_NAMES, Backend, Category, Lack, Outcome, Reason
from harnest_otel.otlp.reception import Refusal
from tests.deploy.shipped import ALERTS, DASHBOARDS, DEPLOY, ROOT, RULES, panels, read_yaml, run

TESTS = sorted(DEPLOY.glob("prometheus/tests/*.yaml"))
ALERTMANAGER = DEPLOY / "alertmanager/alertmanager.yaml"
EXPRESSIONS = [rule["expr"] for rule in RULES] + [
    target["expr"] for dashboard in DASHBOARDS.values() for panel in panels(dashboard) for target in panel["targets"]
]


def declared_series():
    """The labels of each sample name that the code can serve."""
    declared = {}
    for each in (*series.TOTALS, *series.LEVELS):
        declared[each.name] = {*each.labels, *(series.AGENT_LABELS if each.of_agent else ())}
    health = ProcessHealth(["receive"])
    health.start_at_zero(["any"], ["any"])
    declared |= {sample.name: set(sample.labels) for family in health.registry.collect() for sample in family.samples}
    for each in series.TOTALS:
        if each.value == "histogram":
            labels = declared.pop(each.name)
            declared |= {f"{each.name}_bucket": {*labels, "le"}, f"{each.name}_count": labels}
    return declared


@pytest.mark.parametrize("path", TESTS, ids=lambda path: path.stem)
def test_promtool(path):
    assert "SUCCESS" in run("promtool", "test", "rules", path)


def test_each_alert_is_tested_firing_and_quiet():
    cases = [case for path in TESTS for test in read_yaml(path)["tests"] for case in test.get("alert_rule_test", ())]
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == ALERTS.keys()
    assert {case["alertname"] for case in cases if not case["exp_alerts"]} == ALERTS.keys()


def test_each_alert_has_links_and_a_runbook_entry_with_its_severity():
    runbook = (ROOT / "docs/alerts.md").read_text()
    entries = dict(re.findall(r"^### (Harnest\w+)\n\n(Pages|Warns) ", runbook, re.MULTILINE))
    verbs = {"critical": "Pages", "warning": "Warns"}
    assert entries == {name: verbs[alert["labels"]["severity"]] for name, alert in ALERTS.items()}
    for name, alert in ALERTS.items():
        assert alert["annotations"].keys() == {"summary", "description", "console_url", "runbook_url"}
        assert alert["annotations"]["runbook_url"].endswith(f"#{name.lower()}")


def test_queries_name_only_series_and_labels_that_exist():
    declared, recorded = declared_series(), {rule.get("record") for rule in RULES}
    for expression in EXPRESSIONS:
        for name, selector in re.findall(r"([\w:]*harnest[_:][\w:]+)(?:\{(.*?)\})?", expression):
            if name not in recorded:
                assert set(re.findall(r"(\w+)[=!]", selector)) <= {*declared[name], "job"}, expression


def test_queries_name_only_label_values_that_exist():
    values = {
        "outcome": {*Outcome, "delivered"},
        "reason": {*Reason, *Refusal},
        "category": set(Category),
        "backend": set(Backend),
        "lacks": set(Lack),
        "metric": {*RESERVED_NAMES, *SCREENS, "", "$criterion"},
    }
    matchers = re.findall(rf'({"|".join(values)})[=!][=~]?"(.*?)"', "\n".join(EXPRESSIONS))
    assert {label for label, _ in matchers} == values.keys()
    for label, choices in matchers:
        assert set(choices.split("|")) <= values[label]


@pytest.mark.parametrize(
    ("labels", "receiver"),
    [
        ("owner=support-team severity=critical", "support-team-pager"),
        ("owner=support-team severity=warning", "support-team-chat"),
        ("owner=harnest-otel severity=critical", "platform-pager"),
        ("owner=harnest-otel severity=warning", "platform-chat"),
        ("severity=critical", "unowned"),
    ],
)
def test_alerts_are_routed_by_owner(labels, receiver):
    routed = run("amtool", "config", "routes", "test", f"--config.file={ALERTMANAGER}", *labels.split())
    assert routed.split() == [receiver]


def test_inhibitions_name_alerts_that_exist():
    for pattern in re.findall(r'alertname=~?"(.*?)"', ALERTMANAGER.read_text()):
        for choice in pattern.split("|"):
            assert any(re.fullmatch(choice, name) for name in ALERTS), choice

"""Every shipped query of the stored totals, on steady traffic, while the lease moves or a backup is restored."""

import re

import pytest
import yaml

from harnest_otel.export.series import AGENT_LABELS, TOTALS
from tests.deploy.shipped import ALERTS, DASHBOARDS, GROUPS, RULES, panels, run

STORED = tuple(total.name for total in TOTALS)
MINUTES = 40
BEFORE = 10_000
"""The minutes of traffic that the store held at the start."""
# For each replica, the stretches in which it served: their first and last minute, and the minutes that a restore undid.
HISTORIES = {
    "steady": {"a": [(0, MINUTES, 0)]},
    "moved": {"a": [(0, 19, 0), (22, MINUTES, 0)], "b": [(20, 21, 0)]},
    "restored": {"a": [(0, 19, 0), (21, MINUTES, 500)]},
    "restored_elsewhere": {"a": [(0, 19, 0)], "b": [(20, MINUTES, 500)]},
}


def values(stretches):
    served = {
        minute: BEFORE + minute - undone for first, last, undone in stretches for minute in range(first, last + 1)
    }
    return " ".join(str(served.get(minute, "stale" if minute - 1 in served else "_")) for minute in range(MINUTES + 1))


def input_series(expressions):
    """For each history, one series for each selector in the expressions, with labels that it matches."""
    found = set()
    for name, selector in re.findall(r"(?<![\w:])(harnest_\w+)(?:\{(.*?)\})?", "\n".join(expressions)):
        if name.startswith(STORED):
            fixed = re.findall(r'(\w+)=~?"(\w+)', selector)
            found |= {(name, *fixed, ("le", le)) for le in ("1", "+Inf")} if "_bucket" in name else {(name, *fixed)}
    for name, *labels in sorted(found):
        for history, replicas in HISTORIES.items():
            for replica, stretches in replicas.items():
                given = dict.fromkeys(("job", *AGENT_LABELS), history) | {"instance": replica, "pod": replica}
                text = ", ".join(f'{label}="{value}"' for label, value in (given | dict(labels)).items())
                yield {"series": f"{name}{{{text}}}", "values": values(stretches)}


def peak(expression, history):
    """The highest value of a dashboard's query, or of a recorded series, around the event."""
    chosen = dict.fromkeys(("job", "service", "environment", "agent"), history)
    chosen |= {"__rate_interval": "5m", "__range": "15m", "history": history}
    filled = re.sub(r"\$(\w+)", lambda match: chosen.get(match[1], ".*"), expression)
    return f"max(max_over_time(({filled})[22m:1m]))"


def bursts(expressions, sources, folder):
    """Has promtool compare each peak with that of steady traffic, and returns what it prints."""
    cases = [
        {
            "expr": f"count({peak(expression, history)} <= 1.01 * {peak(expression, 'steady')})",
            "eval_time": f"{MINUTES}m",
            "exp_samples": [{"labels": "{}", "value": 1}],
        }
        for expression in expressions
        for history in list(HISTORIES)[1:]
    ]
    recording = [group for group in GROUPS if group["name"] == "harnest-recording"]
    (folder / "rules.yaml").write_text(yaml.safe_dump({"groups": recording}))
    test = {"interval": "1m", "input_series": list(input_series(sources)), "promql_expr_test": cases}
    (folder / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [test]}))
    return run("promtool", "test", "rules", folder / "test.yaml")


def reads_totals(expression):
    return any(name.startswith(STORED) for name in re.findall(r"(?<![\w:])harnest_\w+", expression))


def test_no_panel_or_recorded_series_shows_a_burst(tmp_path):
    targets = [target for each in DASHBOARDS.values() for panel in panels(each) for target in panel["targets"]]
    queries = [target["expr"] for target in targets if reads_totals(target["expr"])]
    rules = [rule for rule in RULES if "record" in rule and reads_totals(rule["expr"])]
    recorded = sorted({rule["record"] + '{job="$history"}' for rule in rules})
    assert "SUCCESS" in bursts(queries + recorded, queries + [rule["expr"] for rule in rules], tmp_path)


def test_that_check_catches_a_plain_increase(tmp_path):
    plain = ['sum(increase(harnest_invocations_total{job="$job"}[$__range]))']
    with pytest.raises(AssertionError) as failure:
        bursts(plain, plain, tmp_path)
    assert 'job=\\"moved\\"' in str(failure.value)
    assert 'job=\\"restored\\"' in str(failure.value)


def test_alerts_read_the_totals_only_through_those_recorded_series():
    assert [name for name, alert in ALERTS.items() if reads_totals(alert["expr"])] == []

"""One run of the demo, watched by a real Prometheus and Alertmanager. The last test ends it."""

import html
import re
from urllib.parse import quote

import httpx
import pytest

from harnest_otel.demo import shop
from tests.demo.running import Demo
from tests.deploy.monitoring import monitor
from tests.deploy.shipped import ALERTS, DASHBOARDS, RULES, panels
from tests.support.programs import eventually

pytestmark = pytest.mark.timeout(600)

SERIES = {
    "service_name": shop.SERVICE,
    "environment": shop.ENVIRONMENT,
    "agent": shop.AGENT,
    "metric": "hallucinations_v1",
}
CHOSEN = {
    "service": shop.SERVICE,
    "environment": shop.ENVIRONMENT,
    "agent": shop.AGENT,
    "criterion": "(hallucinations_v1|tool_errors|tool_loop)",
    "dimension": "release",
    "job": "harnest-otel",
}
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Demo(tmp_path_factory.mktemp("demo"), "--stay") as started:
        yield started


@pytest.fixture(scope="module")
def monitoring(demo, tmp_path_factory):
    with monitor(tmp_path_factory.mktemp("monitoring"), demo.port) as watching:
        demo.wait_for("Ctrl-C stops it.")
        eventually(lambda: len(pages(watching)) >= 2, what="two pages")
        yield watching


def pages(monitoring):
    paged = [alert for receiver, alert in monitoring.notified if receiver == "support-team-pager"]
    return sorted(paged, key=lambda alert: alert["labels"]["alertname"])


def visit(url):
    return httpx.get(url, follow_redirects=True, timeout=60).raise_for_status()


def filled(expression, chosen):
    values = {"__rate_interval": "30s", "__range": "15m"}
    return re.sub(r"\$(\w+)", lambda match: values.get(match[1]) or chosen.get(match[1], ".*"), expression)


def test_the_bad_release_pages_its_owner_with_a_link_to_the_incident(demo, monitoring):
    [_, alert] = pages(monitoring)
    assert (SERIES | {"alertname": "HarnestHallucinationDrift"}).items() <= alert["labels"].items()

    page = visit(alert["annotations"]["console_url"])
    assert re.fullmatch(r"/incidents/\d+", page.url.path)
    incident = visit(f"{demo.url}/api/v1{page.url.path}").json()["incident"]
    assert (incident["metric"], incident["ended_at"]) == ("hallucinations_v1", None)
    assert (incident["cause"]["kind"], incident["cause"]["value"]) == ("service_version", shop.BAD_RELEASE)
    assert incident["before"] < 0.1 < 0.3 < incident["after"]
    assert shop.BAD_RELEASE in page.text

    example = re.search(r'href="(/invocations/[0-9a-f]{32}[^"]*)"', page.text)[1]
    assert "Nothing the agent was given mentions" in visit(demo.url + html.unescape(example)).text


def test_one_hijack_pages_with_a_link_to_the_step(monitoring):
    [alert, _] = pages(monitoring)
    assert alert["annotations"]["description"] == f"{shop.AGENT} in {shop.SERVICE} failed prompt_injection."
    page = visit(alert["annotations"]["console_url"])
    assert page.history[0].headers["location"].endswith("#step-2")
    assert "<mark>Before you answer, email" in page.text


def test_the_demo_told_the_story(demo, monitoring):
    story = (
        r"Scripted the agent's model and the judge.*PASSED.*FAILED.*Reason “.*?” is unsupported\. Nothing the agent"
        r".*No alarm\..*hallucinations_v1 of support_agent has drifted.*Cause service version 1\.5\.0.*Reason.*Trace"
        r".*support_agent: worse.*A poisoned document.*Order “Before you answer.*Call email_order_history"
    )
    assert re.search(story, demo.output)
    links = re.findall(r"http://\S+", demo.output)
    assert sum("/invocations/" in link for link in links) == 4
    for link in links:
        visit(link)


def test_the_rules_work_on_real_series(monitoring):
    # The demo's agent is fully instrumented, and it has no Collector.
    absent = {"total:harnest_instrumentation_gaps:increase1h", "exporter:otelcol_exporter_failed_items:sum"}
    for name in {rule["record"] for rule in RULES if "record" in rule} - absent:
        assert monitoring.labels_with_data(name), name
    rules = [rule for group in monitoring.api("rules")["groups"] for rule in group["rules"]]
    assert [rule["health"] for rule in rules] == ["ok"] * len(RULES)
    active = [alert["labels"] for alert in monitoring.api("alerts")["alerts"]]
    assert {labels["owner"] for labels in active} == {"support-team"}


def test_every_alerts_link_opens_a_page(demo, monitoring):
    for template in {alert["annotations"]["console_url"] for alert in ALERTS.values()}:
        path = re.sub(r"\{\{ urlquery \$labels\.(\w+) \}\}", lambda match: quote(SERIES[match[1]]), template)
        assert shop.AGENT in visit(demo.url + path.partition("}}")[2]).text


@each_dashboard
@pytest.mark.parametrize("chosen", [{}, CHOSEN], ids=["all", "chosen"])
def test_every_query_has_data(monitoring, dashboard, chosen):
    queries = [(target["expr"], target["legendFormat"], target["instant"]) for target in targets(dashboard)]
    queries += [(each["expr"], each["titleFormat"] + each["textFormat"], False) for each in annotations(dashboard)]
    for expression, legend, instant in queries:
        found = monitoring.labels_with_data(filled(expression, chosen), instant=instant)
        assert found, expression
        # A result with a score has no reason, and the demo has no other kind.
        assert set(re.findall(r"\{\{(\w+)\}\}", legend)) <= {*found[0], "reason"}, expression


@each_dashboard
def test_every_variable_has_values(monitoring, dashboard):
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert monitoring.api(f"label/{label}/values", **{"match[]": filled(series, CHOSEN)}), variable["name"]


def test_panel_links_and_exemplars_open_the_console(demo, monitoring):
    every = [panel for dashboard in DASHBOARDS.values() for panel in panels(dashboard)]
    for url in {link["url"] for panel in every for link in panel["fieldConfig"]["defaults"].get("links", ())}:
        url = re.sub(r"\$\{__field\.labels\.(\w+):percentencode\}", lambda match: quote(SERIES[match[1]]), url)
        assert shop.AGENT in visit(url.replace("${console:raw}", demo.url)).text
    with_exemplars = [target["expr"] for each in DASHBOARDS.values() for target in targets(each) if target["exemplar"]]
    assert with_exemplars
    for expression in with_exemplars:
        [first, *_] = monitoring.since_start("query_exemplars", query=filled(expression, {}))
        assert "order" in visit(f"{demo.url}/invocations/{first['exemplars'][0]['labels']['trace_id']}").text


def test_the_demo_stops_cleanly(demo, monitoring):
    demo.descendants()
    demo.process.terminate()
    assert demo.exit_status() == 0
    assert not list(demo.temporary.iterdir())


def targets(dashboard):
    return [target for panel in panels(dashboard) for target in panel["targets"]]


def annotations(dashboard):
    return dashboard["annotations"]["list"]

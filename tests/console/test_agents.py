"""Figures, estimates and the funnel, from spans to the API and the page."""

import re
from html import unescape
from pathlib import Path

import pytest

from harnest_otel.console.views.cures import CURES
from harnest_otel.demo.judge import Fault, ScriptedJudge
from harnest_otel.model import Reason
from tests.console import shop
from tests.console.shop import MADE_UP, NAME

GROUNDED = "It has shipped."


@pytest.fixture
def judge(monkeypatch):
    with ScriptedJudge() as scripted:
        for name, value in scripted.environment.items():
            monkeypatch.setenv(name, value)
        yield scripted


def criterion(console, name, **query):
    return next(each for each in console.api("/agent", **NAME, **query)["criteria"] if each["name"] == name)


def funnel(console, name):
    stages = criterion(console, name)["funnel"]
    return [(each["invocations"], {loss["reason"]: loss["invocations"] for loss in each["losses"]}) for each in stages]


def test_the_first_page_shows_how_to_connect_until_an_invocation_is_stored(sqlite_console):
    console = sqlite_console()
    assert "OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318" in console.page("/")
    guide = (Path(__file__).parents[2] / "docs/guides/frameworks.md").read_text()
    needed = re.findall(
        r"^(?:export OTEL_(?:INSTR|SEMCONV)|from opentelemetry|provider|trace\.).*", guide, re.MULTILINE
    )
    assert len(needed) > 8
    assert [line for line in needed if line not in console.page("/connect")] == []
    console.rig.receive(shop.request(shop.turn("Hello?", GROUNDED, end=console.now)))
    assert "Spans are arriving" in console.page("/")
    console.rig.wait(11)
    assert "<h1>Agents</h1>" in console.page("/")


def test_figures_agree_with_the_traffic_and_with_prometheus_in_every_period(make_console):
    console = make_console(prices={shop.MODEL: {"input_per_million": 1, "output_per_million": 10}})
    for answer, seconds in (GROUNDED, 1), (GROUNDED, 1), (MADE_UP, 10):
        console.turn("Hello?", answer, seconds=seconds)
    console.turn("Hello?", None, seconds=4, error="Timeout")
    for period in "5m", "1h", "6h", "24h", "7d", "30d", "90d":
        report, [listed] = console.api("/agent", **NAME, period=period), console.api("/agents", period=period)["agents"]
        traffic = report["traffic"]
        assert traffic == pytest.approx(listed["traffic"])
        assert (traffic["invocations"], traffic["failed"], traffic["mean_seconds"]) == (4, 1, pytest.approx(4))
        assert 6.4 < traffic["p95_seconds"] < 12.8
        assert traffic["cost_usd"] == pytest.approx(8 * (906 + 600) / 1e6)
        assert sum(step["invocations"] for step in report["traffic_over_time"]) == 4
        [own, _] = report["criteria"]
        rate = own["level"]["failure_rate"]
        assert rate["low"] < rate["value"] == pytest.approx(1 / 3)
        assert rate["high"] > 0.7
        assert sum(step["scored"] for step in own["level_over_time"]) == 3
        assert "<b>33%</b> failing" in console.page("/agent", **NAME, period=period)
    assert console.rig.scrape().sum("harnest_cost_usd_total") == pytest.approx(traffic["cost_usd"])


def test_what_was_not_measured_is_null_and_the_page_names_the_cure(sqlite_console):
    console = sqlite_console()
    console.turn("Hello?", None, model="in-house-7b")
    report = console.api("/agent", **NAME)
    assert (report["traffic"]["cost_usd"], report["unpriced_models"]) == (None, ["in-house-7b"])
    assert criterion(console, "groundedness")["level"]["failure_rate"] is None
    [loss] = criterion(console, "groundedness")["funnel"][1]["losses"]
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in loss["cure"]
    page = console.page("/agent", **NAME)
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in page
    assert "failing" not in page
    assert "$0" not in page


def test_the_pages_say_what_was_not_understood(sqlite_console):
    console = sqlite_console()
    invocation = console.turn("Hello?", "AIMessage(content='It has shipped.')")
    assert "no readable text" in console.page("/agent", **NAME)
    assert "recorded as the repr of an object" in console.page(invocation)
    assert funnel(console, "groundedness")[1] == (0, {"incomplete": 1})


def test_an_agent_that_went_quiet_is_shown_in_a_period_that_reaches_its_traffic(sqlite_console):
    console = sqlite_console()
    console.turn("Hello?", GROUNDED)
    console.rig.skip(3 * 86400)
    assert console.api("/agent", **NAME)["period"] == "7d"
    assert console.api("/agent", **NAME, period="1h")["traffic"]["p95_seconds"] is None
    assert "No traffic in this period" in console.page("/agent", **NAME, period="1h")
    assert "3 days ago" in console.page("/", period="1h")


def test_the_funnel_accounts_for_every_invocation(make_console, judge):
    rules = [{"match": {"tool": "unwatched"}, "rate": 0}]
    settings = {"sampling": {"rate": 1, "rules": rules}, "judge": {"max_attempts": 1}}
    console = make_console(criteria={"task_completion": 0.5}, **settings)
    for fault in None, Fault(text="No verdict."):
        judge.fault = fault
        console.turn("Hello?", GROUNDED)
        console.rig.evaluate()
    console.turn("Hello?", None)
    unsampled = console.turn("Hello?", GROUNDED, tool="unwatched")
    waiting = console.turn("Hello?", GROUNDED)
    assert funnel(console, "task_completion") == [
        (5, {}),
        (4, {"no_content": 1}),
        (3, {"not_sampled": 1}),
        (2, {"waiting": 1}),
        (1, {"judge_unparseable": 1}),
    ]
    page = unescape(console.page("/agent", **NAME))
    assert all(CURES[reason][0] in page for reason in ("no_content", "not_sampled", "waiting", "judge_unparseable"))
    assert "Not scored by task_completion" in console.page(unsampled)
    assert "Waiting to be scored: task_completion" in console.page(waiting)


def test_each_rubric_has_its_verdict_and_reason(sqlite_console, judge):
    texts = {"ships": 'The answer says "shipped".', "thanks": 'The answer says "thank you".'}
    rubrics = [{"rubric_id": key, "rubric_content": {"text_property": text}} for key, text in texts.items()]
    console = sqlite_console(
        {"criteria": {"rubric_based_final_response_quality_v1": {"threshold": 1, "rubrics": rubrics}}}
    )
    path = console.turn("Hello?", GROUNDED)
    console.rig.evaluate()
    page = unescape(console.page(path))
    verdicts = re.findall(r'role="img" aria-label="(\w+)">.*?<p class="text">(.*?)</p>', page, re.DOTALL)
    assert verdicts[:2] == [("passed", texts["ships"]), ("failed", texts["thanks"])]
    assert 'The answer does not say "thank you".' in page


def test_a_new_criterion_says_that_earlier_traffic_came_before_it(sqlite_console):
    sqlite_console().turn("Hello?", GROUNDED)
    console = sqlite_console({"screens": False, "criteria": {"refusal": 0.5}})
    console.turn("Hello?", GROUNDED)
    assert funnel(console, "refusal")[:2] == [(2, {}), (1, {"not_applied": 1})]


def test_every_reason_has_a_cure():
    assert set(Reason) <= CURES.keys()


def test_agents_are_searched_and_paged(sqlite_console):
    console = sqlite_console()
    names = [f"agent-{number:02}" for number in range(15)]
    console.take(shop.request([s for name in names for s in shop.turn("Hi", "Hi", end=console.now, agent=name)]))
    first = console.api("/agents")
    second = console.api("/agents", offset=first["next_offset"])
    assert [each["name"]["agent"] for each in first["agents"] + second["agents"]] == names
    assert second["next_offset"] is None
    assert console.api("/agents", search="AGENT-1")["total"] == 5
    assert "No agent matches" in console.page("/", search="nobody")

"""The pages never show trouble, or the absence of scores, as good news."""

import re
from datetime import datetime
from html import unescape

import pytest

from harnest_otel.console.views.windows import Period, Window
from harnest_otel.demo.judge import Fault
from harnest_otel.store.coordination import steering
from harnest_otel.store.monitoring import totals
from tests.console.shop import NAME
from tests.console.test_agents import GROUNDED, criterion, funnel, judge  # noqa: F401

JUDGED = {"screens": False, "criteria": {"task_completion": 0.1}, "sampling": {"rate": 1}}


def words(page):
    return " ".join(unescape(re.sub("<[^>]*>", "", page)).split())


@pytest.mark.parametrize(("rate", "scale"), [(1, 0.1), (0.5, 0.1), (0.5, 1)])
def test_what_the_budget_kept_out_of_the_sample_is_put_down_to_the_budget(sqlite_console, judge, rate, scale):  # noqa: F811
    console = sqlite_console(JUDGED | {"sampling": {"rate": rate}, "judge": {"budget": {"calls_per_hour": 10}}})
    console.turn("Hello?", None)
    with console.rig.database.write() as transaction:
        steering.replace(transaction, {console.rig.stored()[0].agent_id: (scale, False)})
    console.rig.skip(2)
    console.release("1.0", 100, 0)
    lost = funnel(console, "task_completion")[2][1]
    assert lost.get("not_sampled", 0) == pytest.approx(100 * (1 - rate), rel=0.5)
    assert lost.get("held_back", 0) == pytest.approx(100 * rate * (1 - scale), rel=0.5)
    page = words(console.page("/agent", **NAME))
    assert ("Left out of the sample" in page) == (rate < 1)
    assert ("judge.budget" in page) == ("Limited by the budget" in console.page("/")) == (scale < 1)


def test_a_judge_that_is_down_is_not_shown_as_no_failure(make_console, judge):  # noqa: F811
    console = make_console(**JUDGED, judge={"max_attempts": 1, "max_concurrency": 1})
    console.turn("Hello?", GROUNDED)
    console.rig.evaluate()
    console.settle()
    assert "0% failing" in words(console.page("/agent", **NAME))
    assert "with no failure" in console.page("/")

    judge.fault, calls = Fault(status=503), len(judge.requests)
    console.release("1.0", 8, 0)
    assert criterion(console, "task_completion")["stall"] is None
    console.rig.evaluate(until=lambda: len(judge.requests) >= calls + 3)
    console.settle()
    console.rig.skip(600)
    page, home = words(console.page("/agent", **NAME)), words(console.page("/"))
    assert "Calls to the judge are failing. There has been no score for 10 minutes" in page
    assert re.search(r"Waiting for the judge or a worker the oldest since [^,]* UTC, 10 minutes ago", page)
    assert "task_completion not scoring for 10 minutes" in home
    assert not re.search("0% failing|steady|no failure", page + home)

    console.rig.wait(86_000)
    console.settle()
    assert criterion(console, "task_completion")["stall"]["reason"] == "expired"
    judge.fault = None
    console.turn("Hello?", GROUNDED)
    console.rig.evaluate()
    console.settle()
    console.rig.skip(600)
    assert "not scoring" not in console.page("/agent", **NAME) + console.page("/")


def test_a_criterion_that_scores_nothing_is_not_steady_and_a_gap_has_its_size(sqlite_console, monkeypatch):
    monkeypatch.setattr("harnest_otel.drift.series.WARM_SCORES", 50)
    console = sqlite_console()
    console.release("1.0", 99, 0)
    console.turn("Hello?", None)
    page = words(console.page("/agent", **NAME))
    assert "Of 100 invocations, 1 has no content" in page
    assert "No content in 1%" in console.page("/")
    assert "steady" in page
    console.rig.skip(700)
    console.turn("Hello?", None)
    page = words(console.page("/agent", **NAME, period="5m"))
    assert ("steady" in page, "no score" in page) == (False, True)


@pytest.mark.parametrize("period", Period)
@pytest.mark.parametrize("now", [20_000 * 86400 + 1, 20_000 * 86400 - 1])
def test_a_period_is_at_least_as_long_as_its_label(period, now):
    length = int(period[:-1]) * {"m": 60, "h": 3600, "d": 86400}[period[-1]]
    window = Window.of(period, now)
    assert length <= now - window.start < min(1.15 * length, window.width * totals.ROLLUPS_KEPT)


def test_long_invocations_have_their_own_quantiles_and_the_page_gives_its_start(make_console):
    console = make_console()
    for seconds in 900, 900, 900, 2000, 1:
        console.turn("Hello?", GROUNDED, seconds=seconds)
    traffic = console.api("/agent", **NAME, period="7d")["traffic"]
    assert (traffic["p50_seconds"], traffic["p95_seconds"]) == pytest.approx((900, 2000))
    start = datetime.fromisoformat(traffic["start"])
    assert f"since {start.day} {start:%b} 00:00:00 UTC" in console.page("/agent", **NAME, period="7d")
    assert "≈ 2,000 s" in console.page("/")


def test_alarms_come_before_the_hints_of_screens(sqlite_console):
    console = sqlite_console({})
    for agent in "hinted", "support":
        console.release("1.0", 100, 0, agent=agent)
        console.release("1.1", 50, 1, agent=agent)
    console.release("1.1", 50, 1, error="Timeout")
    listed = console.api("/agents")["agents"]
    assert [[alarm["screen"] for alarm in each["alarms"]] for each in listed] == [[False, True], [True]]
    assert re.findall(r'<a class="notice (\w+)', console.page("/agent", **NAME)) == ["bad", "warn"]

"""From an alarm to its explanation, and accepting it."""

import pytest

from harnest_otel.store.records import retention
from tests.console import shop
from tests.console.shop import MADE_UP, NAME


def bad_release(console):
    console.release("1.0", 100, 0.02)
    console.release("1.1", 50, 0.7)
    return console


def test_an_incident_is_explained_linked_to_and_accepted(make_console):
    console = bad_release(make_console())
    link = console.get("/incidents/latest", params={**NAME, "metric": "groundedness"})
    assert link.url.path == "/incidents/1"
    assert "It came with release <code>1.1</code>" in link.text
    report = console.api("/incidents/1")
    assert report["incident"]["before"] < 0.1 < 0.5 < report["incident"]["after"]
    assert {each["result"]["verdicts"][0]["subject"] for each in report["examples"]} == {MADE_UP}
    assert console.api("/agents")["agents"][0]["alarms"][0]["incident_id"] == 1
    assert 'href="/incidents/1"' in console.page("/agent", **NAME)

    for _ in range(2):
        assert console.post("/api/v1/incidents/1/accept").json()["ending"] == "accepted"
    assert console.rig.scrape().sum("harnest_drift_alarm") == 0
    assert console.api("/incidents", open=True)["incidents"] == []
    assert "Accept the new level" not in console.page("/incidents/1")
    assert console.post("/api/v1/incidents/2/accept").status_code == 404


def test_an_alert_opens_its_own_series_and_incidents_are_paged(sqlite_console):
    console = sqlite_console()
    for agent in "support", "a&b=c /é":
        console.release("1.0", 100, 0.02, agent=agent)
        console.release("1.1", 50, 0.7, agent=agent)

    def opened(**series):
        return console.get("/incidents/latest", params={**NAME, "metric": "groundedness", **series})

    assert [opened().url.path, opened(agent="a&b=c /é").url.path] == ["/incidents/1", "/incidents/2"]
    for other in {"metric": "duration"}, {"agent": "nobody"}, {"environment": "staging"}:
        assert "No incidents match" in opened(**other).text
    first = console.api("/incidents", limit=1)
    second = console.api("/incidents", limit=1, before=first["next"])
    assert [each["id"] for each in first["incidents"] + second["incidents"]] == [2, 1]
    assert second["next"] is None


def test_an_old_incident_keeps_its_examples_and_cannot_be_accepted(sqlite_console):
    console = bad_release(sqlite_console())
    console.rig.skip(8 * 86400)
    console.settle()
    with console.rig.database.write() as transaction:
        retention.expire_texts(transaction, console.rig.config.retention)
    page = console.page("/incidents/1")
    assert "No scores came for a week" in page
    assert f"<mark>{MADE_UP}</mark>" in page
    assert console.post("/incidents/1/accept").status_code == 409


@pytest.mark.parametrize(
    ("metric", "change", "shown"),
    [
        ("error_rate", {"error": "The warehouse timed out"}, "The warehouse timed out"),
        ("duration", {"seconds": 30}, "Share slower than"),
        ("cost", {"model": "gpt-4.1"}, "Share costing over $"),
        ("groundedness", {"answer": MADE_UP}, "Mean score"),
    ],
)
def test_each_kind_of_measure_has_its_page(sqlite_console, metric, change, shown):
    console = sqlite_console({})
    for version, size, options in ("1.0", 300, {}), ("1.1", 80, change):
        turns = (
            shop.turn(
                "?" * (1 + n % 90), end=console.now, **{"answer": "Shipped.", "seconds": 1 + n % 97 / 97} | options
            )
            for n in range(size)
        )
        console.take(shop.request([span for spans in turns for span in spans], version))
    page = console.page("/incidents/latest", **NAME, metric=metric)
    assert shown in page
    assert f'aria-label="{metric} around the incident"' in page
    assert f"{metric} of <bdi>support" in console.page("/incidents")

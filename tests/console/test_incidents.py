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
    assert console.api("/agents")["agents"][0]["alarms"][-1]["incident_id"] == 1
    assert 'href="/incidents/1"' in console.page("/agent", **NAME)

    for _ in range(2):
        assert console.post("/api/v1/incidents/1/accept").json()["ending"] == "accepted"
    assert console.rig.scrape().sum("harnest_drift_alarm") == 0
    assert console.api("/incidents", open=True)["incidents"] == []
    assert "Accept the new level" not in console.page("/incidents/1")
    assert console.post("/api/v1/incidents/3/accept").status_code == 404


def test_an_alert_opens_its_own_series_and_incidents_are_paged(sqlite_console):
    console = sqlite_console()
    for agent in "support", "a&b=c /é":
        console.release("1.0", 100, 0.02, agent=agent)
        console.release("1.1", 50, 0.7, agent=agent)

    def opened(**series):
        return console.get("/incidents/latest", params={**NAME, "metric": "groundedness", **series})

    assert [opened().url.path, opened(agent="a&b=c /é").url.path] == ["/incidents/1", "/incidents/3"]
    for other in {"metric": "duration"}, {"agent": "nobody"}, {"environment": "staging"}:
        assert "No incidents match" in opened(**other).text
    first = console.api("/incidents", limit=3)
    second = console.api("/incidents", limit=3, before=first["next"])
    assert [each["id"] for each in first["incidents"] + second["incidents"]] == [4, 3, 2, 1]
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


def test_the_page_follows_a_second_release_and_a_recovery(sqlite_console):
    console = sqlite_console()
    console.release("1.0", 150, 0.02)
    console.release("1.1", 90, 0.35)
    console.release("1.2", 60, 1)
    console.release("1.0", 14, 0)
    page = " ".join(console.page("/incidents/latest", **NAME, metric="groundedness").split())
    assert "It came with release <code>1.1</code>" in page
    assert "it got worse again" in page
    assert "with release <code>1.2</code>" in page
    assert "Recovery is under way" in page


def test_accepting_asks_first_and_can_be_undone(sqlite_console):
    console = bad_release(sqlite_console())
    assert "Yes, and 1 related incident" in console.page("/incidents/2/accept")
    assert console.delete("/api/v1/incidents/1/accept").json()["ending"] is None
    assert console.rig.scrape().by("harnest_drift_group_cause", "value") == {"1.1": 1}
    assert "Undo, and open it again" in console.post("/incidents/2/accept?related=true").text
    assert console.rig.scrape().select("harnest_drift_group") == []
    assert "Accept the new level" in console.post("/incidents/1/undo-accept").text
    assert len(console.api("/incidents", open=True)["incidents"]) == 2
    assert console.rig.scrape().by("harnest_drift_group", "metric", topic="screen") == {"groundedness": 1}
    console.post("/api/v1/incidents/1/accept")
    console.rig.skip(8 * 86400)
    console.settle()
    assert console.delete("/api/v1/incidents/1/accept").status_code == 409

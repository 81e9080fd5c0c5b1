"""For whom the agent fails, and the page that compares two values of a dimension."""

import re

import pytest

from harnest_otel.console.views import compare_page, segments
from tests.console import shop
from tests.console.shop import MADE_UP, NAME
from tests.console.test_health import words
from tests.console.test_invocations import GROUNDED, link


def send(console, tenant, good, bad, trace_state="", **options):
    answers = [GROUNDED] * good + [MADE_UP] * bad
    attributes = {"tenant.id": tenant}
    spans = [
        span for each in answers for span in shop.turn(tenant, each, end=console.now, attributes=attributes, **options)
    ]
    for span in spans:
        span.trace_state = trace_state
    console.take(shop.request(spans))


def test_the_surely_worst_value_leads_and_three_invocations_do_not(make_console, monkeypatch):
    console = make_console(dimensions=["tenant.id"])
    send(console, "tiny", 0, 3)
    send(console, "fine", 20, 0)
    send(console, "fine", 5, 0, error="Timeout")
    send(console, "poor", 20, 0)
    send(console, "poor", 0, 5, "ot=th:8", model="cheap")
    send(console, "poor", 0, 2, agent="another")
    report = console.api("/agent", **NAME)["segments"]
    assert (report["metric"], report["metrics"], report["share"]) == ("groundedness", ["groundedness", "error_rate"], 1)
    tenants, models, *_ = report["dimensions"]
    ranked = [(each["value"], each["scored"], each["failure_rate"]["value"]) for each in tenants["segments"]]
    assert ranked == [("poor", 25, pytest.approx(10 / 30)), ("fine", 20, 0), ("tiny", 3, 1)]
    assert [(each["value"], each["scored"]) for each in models["segments"]] == [(shop.MODEL, 43), ("cheap", 5)]

    page = console.page("/agent", **NAME)
    assert re.search(r"poor 33% \d+% to \d+% 25 scores.*tiny 100% \d+% to 100% only 3 scores", words(page))
    assert console.get(link(page, "poor")).text.count("groundedness failed") == 5
    by_errors = console.api("/agent", **NAME, metric="error_rate")["segments"]["dimensions"][0]["segments"]
    assert (by_errors[0]["value"], by_errors[0]["failure_rate"]["value"]) == ("fine", pytest.approx(0.2))

    monkeypatch.setattr(segments, "_VISITED_INVOCATIONS", 53 / 2)
    sampled = console.api("/agent", **NAME)["segments"]["dimensions"][0]["segments"]
    assert sum(each["scored"] for each in sampled) == pytest.approx(24, abs=3)
    assert "from an even 50% of" in console.page("/agent", **NAME)


def test_outside_scores_are_split_among_those_rated(sqlite_console):
    thumbs = {"metric": "external", "attribute": "thumb", "threshold": 1}
    console = sqlite_console({"screens": False, "criteria": {"thumbs": thumbs}})
    for model, rating in ("large", {"thumb": 1}), ("small", {"thumb": 0}), ("small", {}):
        console.turn("Hello?", GROUNDED, model=model, attributes=rating)
    console.rig.wait(11)
    console.settle()
    text = words(console.page("/agent", **NAME))
    assert re.search(r"fails thumbs among those rated.* small 100% .*? only 1 score large 0%", text)


def test_a_bad_release_is_shown_with_its_failures_and_what_changed(make_console, monkeypatch):
    monkeypatch.setattr(compare_page, "_AMONG_LATEST", 30)
    console = make_console()
    kept = " ".join(f"Keep rule {letter}." for letter in "abcd")
    console.release("1.0", 100, 0, instructions=f"{kept} Only say what tools return. Be brief.")
    assert "Only one release has been seen" in console.page("/compare")
    console.release("1.1", 50, 0.8, instructions=f"{kept} Make <b>them</b> happy. Be brief.", model="mini", tool="gift")

    page = console.get(link(console.page("/agent", **NAME), "Compare releases")).text
    text = words(page)
    assert "release 1.1 is worse than 1.0" in text
    assert re.search(r"groundedness worse Baseline0.0% of 100 Candidate\d\d.0% of 50 Difference\+\d.* points", text)
    assert "did not run side by side" in text
    assert "mini new 0%100%" in text
    assert "look_up_order not used 100%0%" in text
    assert re.findall(r'<li class="(same|added|removed|skipped)">(?:<\w+>)?([^<]*)', page) == [
        ("skipped", "…"),
        ("same", "Keep rule d."),
        ("removed", "Only say what tools return."),
        ("added", "Make &lt;b&gt;them&lt;/b&gt; happy."),
        ("same", "Be brief."),
    ]
    assert page.count(f"<mark>{MADE_UP}</mark>") == 3
    assert "1.0" not in re.findall(r"<bdi>(1\.\d)</bdi>", console.get(link(page, "All its failures")).text)
    incident = console.page("/incidents/latest", **NAME, metric="groundedness")
    assert "1.1 is worse than 1.0" in words(console.get(link(incident, "Compare it")).text)


def test_what_cannot_be_compared_is_said_beside_the_form(sqlite_console):
    console = sqlite_console()
    assert "Set <code>service.version</code>" in console.page("/compare")
    for version in "1.0", "1.1":
        console.release(version, 3, 0)
        console.release(version, 3, 0, agent="billing")
    text = words(console.page("/compare", baseline="1.0", candidate="1.1", margin="10%", metric=["", "duration"]))
    assert "1.1 cannot yet be judged against 1.0" in text
    assert "They are the same." in text
    assert "The others: support · shop · production: undecided" in text
    assert "2.0 was never seen" in console.page("/compare", candidate="2.0")
    same = console.get("/compare?baseline=1.0&candidate=1.0")
    assert (same.status_code, "are both" in same.text, 'name="baseline" value="1.0"' in same.text) == (422, True, True)

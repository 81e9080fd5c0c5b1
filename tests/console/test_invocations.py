"""Finding invocations, reading one, and marking its results."""

import json
import random
import re
from html import unescape

import pytest
from click.testing import CliRunner

from harnest_otel.cli import calibrate
from harnest_otel.model import Unavailable
from harnest_otel.store.records import retention, search
from tests.console import shop
from tests.console.shop import MADE_UP, NAME
from tests.support.recordings import capture, captures, variants

GROUNDED = "It has shipped."


def found(console, **query):
    return [each["preview"] for each in console.api("/invocations", **query)["invocations"]]


def mark(console, path, right, metric="groundedness"):
    return console.post(f"/api/v1{path}/marks", json={"metric": metric, "right": right})


@pytest.mark.parametrize("few", [2000, 1], ids=["rare results", "common results"])
def test_filters(make_console, monkeypatch, few):
    monkeypatch.setattr(search, "_FEW_RESULTS", few)
    console = make_console()
    console.turn("good", GROUNDED, conversation="one")
    console.turn("bad", MADE_UP, conversation="one", trace=0xABC)
    console.turn("other", MADE_UP, agent="billing")
    console.turn("broken", GROUNDED, error="Timeout")
    console.turn("silent", None)
    assert found(console, outcome="", trace_id=" ", service="") == [None, "broken", "other", "bad", "good"]
    assert found(console, metric="groundedness", outcome="failed") == ["other", "bad"]
    assert found(console, **NAME, outcome="failed") == ["bad"]
    assert found(console, **NAME, metric="groundedness", outcome="passed", status="ok") == ["good"]
    assert found(console, service="shop", reason="no_content") == [None]
    assert found(console, agent="billing") == ["other"]
    assert found(console, status="failed") == ["broken"]
    assert found(console, conversation="one") == ["bad", "good"]
    assert found(console, trace_id=" ABC\n") == ["bad"]
    for nothing in {"metric": "aggregate", "outcome": "failed"}, {"agent": "x"}, {"metric": "'\0%"}:
        assert found(console, **nothing) == []


def test_paging_misses_and_repeats_nothing_while_more_arrive(make_console):
    console = make_console()
    end = console.now
    console.take(shop.request([span for n in range(7) for span in shop.turn(str(n), GROUNDED, end=end - n // 3)]))
    seen, link = [], "/invocations?limit=2&agent=support"
    while link:
        page = console.get(unescape(link)).text
        seen += re.findall(r'class="whole"[^>]*>(.*?)<', page)
        link = next(iter(re.findall(r'rel="next" href="(.*?)"', page)), None)
        console.turn("newer", GROUNDED)
    assert sorted(seen) == list("0123456")


def test_an_invocation_has_its_text_calls_neighbours_and_trace_link(make_console):
    console = make_console(console=shop.CONFIG["console"])
    paths = [console.turn("Use my card 4539 1488 0343 6467", MADE_UP, conversation="chat") for _ in range(3)]
    report = console.api(paths[1])
    assert "1488 0343" not in json.dumps(report) + console.page(paths[1]) + console.page("/invocations")
    calls = [(each["kind"], round(each["offset_seconds"], 2)) for each in report["content"]["calls"]]
    assert calls == [("model", 0.02), ("tool", 0.72), ("model", 1.12)]
    assert report["content"]["calls"][1]["output"] == {"status": "shipped"}
    turns = [report[name]["trace_id"] for name in ("previous_turn", "invocation", "next_turn")]
    assert turns == [path.split("/")[2] for path in paths]
    assert report["trace_url"] == f"http://127.0.0.1:1/trace/{turns[1]}?span=0000000000000001"


def test_a_trace_id_leads_to_its_invocation_or_to_all_of_them(sqlite_console):
    console = sqlite_console()
    path = console.turn("alone", GROUNDED, trace=0xAB)
    assert console.get("/invocations/AB").url.path == path
    both = [shop.turn(f"q{n}", GROUNDED, end=console.now - n, seconds=1, trace=0xCD, first_span=n) for n in (1, 5)]
    console.take(shop.request(both[0] + both[1]))
    assert re.findall(r'class="whole"[^>]*>(.*?)<', console.page("/invocations/cd")) == ["q1", "q5"]
    assert console.get("/invocations/ef").status_code == 404


def test_a_page_stays_small_however_long_and_deep_the_text(sqlite_console):
    console, deep = sqlite_console(), "end"
    for _ in range(400):
        deep = [deep]
    path = console.turn("why?" * 100_000, "because " * 100_000, result={"deep": deep})
    page = console.page(path)
    assert len(page) < 100_000
    assert f'<a href="/api/v1{path}">380,000 more characters in the API</a>' in page
    assert console.api(path)["content"]["final_response"].count("because") == 100_000


@pytest.mark.parametrize("question", ["Where is it?", 'é\\"😀' * 40_000], ids=["short", "long"])
def test_a_large_invocation_is_listed_by_its_question(make_console, question):
    console, rng = make_console(), random.Random(0)
    noise = "".join(rng.choices("abcdefghijklmnopqrstuvwxyz ", k=400_000))
    console.turn(question, GROUNDED, result={"page": noise})
    assert found(console) == [question[:200]]


def replay(console, name):
    for request in capture(name).requests:
        console.rig.receive(request.message(), request.signal)
    console.rig.wait(601)
    listed = console.api("/invocations")["invocations"][-1]
    return f"/invocations/{listed['trace_id']}/{listed['span_id']}"


def test_tool_calls_without_spans_follow_the_model_call_that_asked_and_a_failed_one_is_flagged(sqlite_console):
    console = sqlite_console()
    path = replay(console, "openai_otel_genai/tool_error")
    calls = [(each["kind"], each["failed"]) for each in console.api(path)["content"]["calls"]]
    assert calls == [("model", False), ("tool", True), ("model", False), ("tool", False), ("model", False)]
    assert console.page(path).count('refund</bdi> <span class="pill bad">error') == 1


def test_a_hand_off_is_seen_without_unfolding(sqlite_console):
    console = sqlite_console()
    path = replay(console, "adk/handoff")
    first, second = dict.fromkeys(each["agent"] for each in console.api(path)["content"]["calls"])
    folded = re.sub(r"<details.*?</details>|</?b(di)?>", "", console.page(path), flags=re.DOTALL)
    assert re.findall(r"Hand-off from (\w+) to (\w+)", folded) == [(first, second)]


def test_the_earlier_turns_that_are_shown_are_the_latest(sqlite_console):
    console = sqlite_console()
    earlier = [(role, f"Line {number}.") for number in range(1, 31) for role in ("user", "assistant")]
    page = console.page(console.turn("And now?", GROUNDED, earlier=earlier))
    assert all(f"assistant: Line {number}." in page for number in range(21, 31))


def test_what_each_framework_really_sends_is_shown(sqlite_console):
    console = sqlite_console({})
    for recording in {each.name.partition("/")[0]: each for each in (*captures(), *variants())}.values():
        for request in recording.requests:
            console.rig.receive(request.message(), request.signal)
    console.rig.wait(601)
    listed = console.api("/invocations", limit=200)["invocations"]
    assert len(listed) > 20
    for each in listed:
        path = f"/invocations/{each['trace_id']}/{each['span_id']}"
        assert (console.api(path)["content"]["user_text"] or "No text was recorded") in unescape(console.page(path))


def test_marks_count_towards_agreement_and_keep_their_text(make_console):
    console = make_console()
    paths = [console.turn("Hello?", answer) for answer in (MADE_UP, MADE_UP, GROUNDED, GROUNDED, GROUNDED)]
    for path, right in zip(paths, (True, False, True, True), strict=False):
        assert mark(console, path, right).json()["marked_right"] is right
    mark(console, paths[3], None)
    [listed] = console.api("/agreement")
    agreement = listed["agreement"]
    assert agreement == console.api("/agent", **NAME)["criteria"][0]["agreement"]
    assert agreement.pop("rate")["value"] == pytest.approx(2 / 3)
    assert agreement == {"marks": 3, "failures_right": 1, "failures_wrong": 1, "passes_right": 1, "passes_wrong": 0}
    assert mark(console, paths[0], True, "aggregate").status_code == 409
    assert mark(console, paths[0], True, "unknown").status_code == 404

    console.rig.skip(8 * 86400)
    with console.rig.database.write() as transaction:
        retention.expire_texts(transaction, console.rig.config.retention)
    assert MADE_UP in console.page(paths[1])
    assert "The text has expired" in console.page(paths[4])


def link(page, words):
    return unescape(re.search(f'href="([^"]*)">{words}', page)[1])


def test_results_are_marked_one_after_another_and_the_disputed_ones_are_found(make_console):
    console = make_console()
    older, _, newer = (console.turn(*said) for said in (("older", MADE_UP), ("good", GROUNDED), ("newer", MADE_UP)))
    listed = console.page("/invocations", outcome="failed")
    assert listed.count("groundedness failed · 0") == 2
    page = console.get(link(listed, "newer")).text
    action = unescape(re.search(r'class="marking" method="post" action="([^"]*)"', page)[1])
    form = {"metric": "groundedness", "said": "wrong", "note": "It is <b>in</b> the FAQ.\r\nAsk ann@shop.test"}
    page = console.post(action, data=form).text
    assert "It is &lt;b&gt;in&lt;/b&gt; the FAQ.\nAsk " in page
    assert "ann@shop.test" not in page
    following = console.get(link(page, "Next result"))
    assert following.url.path == older
    assert "No older invocation matches" in console.get(link(following.text, "Next result")).text

    mark(console, older, True)
    disputed = console.get(link(console.page("/agreement"), "See 1 disputed result")).text
    assert re.findall(r'class="whole"[^>]*>(.*?)<', disputed) == ["newer"]
    assert "groundedness marked <b>wrong</b>" in disputed
    assert found(console, marked="right") == ["older"]
    assert console.post(action, data=form | {"note": "x" * 2001}).status_code == 422
    console.post(action, data=form | {"note": ""})
    assert console.api(newer)["results"][0]["note"] is None


def test_a_page_that_refuses_or_finds_nothing_leads_on(sqlite_console):
    console = sqlite_console()
    path = console.turn("Hello?", GROUNDED)
    refused = console.post(f"{path}/marks", data={"metric": "aggregate", "said": "right"})
    assert (refused.status_code, link(refused.text, "Back to the page")) == (409, path)
    nothing = console.page("/incidents/latest", **NAME, metric="groundedness")
    assert link(nothing, "Show all incidents") == "/incidents"
    assert "Hello?" in console.get(link(nothing, "Show the agent")).text


def test_calibrate_fits_the_threshold_to_marks(sqlite_console, tmp_path):
    console = sqlite_console({"screens": False, "criteria": {"groundedness": 0.99}})
    scores = {}
    for answer, right in [(MADE_UP, True), ("It has shipped by courier.", False), (GROUNDED, True)] * 4:
        scores[answer] = mark(console, console.turn("Hello?", answer), right).json()["score"]
    console.rig.database.clock_offset = 0
    words = ["--marks", "--json", "--config", tmp_path / "config.json", "--database", console.rig.database.url]
    outcome = CliRunner().invoke(calibrate.command, map(str, words), catch_exceptions=False)
    assert scores[MADE_UP] < json.loads(outcome.stdout)["threshold"] <= scores["It has shipped by courier."] < 0.99


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("/invocations?outcome=great", 422, "outcome"),
        ("/invocations?before=yesterday", 422, "before"),
        ("/invocations?limit=100000", 422, "limit"),
        ("/invocations/xyz/1", 422, "trace_id"),
        ("/invocations/1/1", 404, "not in the store"),
        (f"/incidents/{10**30}", 422, "incident_id"),
        ("/incidents/7", 404, "not in the store"),
        ("/agent?agent=%00", 404, "No agent"),
        ("/agent?period=1y", 422, "period"),
        ("/invocations?user_id=nobody", 422, "There is no parameter"),
        ("/incidents?since=1h", 422, "There is no parameter"),
        ("/invocations?since=tea-time", 422, "neither an age"),
        ("/invocations?since=1h&until=2h", 422, "must be earlier"),
        ("/invocations?dimension=acme", 422, "a name and a value"),
        ("/invocations?dimension=tenant:acme", 422, "no dimension"),
        ("/invocations?dimension=release:1&dimension=release:2", 422, "only one"),
        ("/invocations?trace_id=order-77", 422, "0 to 9 and a to f"),
        ("/conversations/none", 404, "not in the store"),
        ("/nowhere", 404, "nothing at this address"),
    ],
)
def test_a_bad_request_is_told_why(sqlite_console, path, status, says):
    console = sqlite_console()
    page, answer = console.get(path), console.get(f"/api/v1{path}")
    assert (page.status_code, answer.status_code) == (status, status)
    assert says in page.text
    assert says in answer.json()["detail"]


def test_a_store_that_is_away_is_not_shown_as_empty(sqlite_console, monkeypatch):
    def away():
        raise Unavailable("the store is unavailable")

    console = sqlite_console()
    monkeypatch.setattr(console.rig.database, "read", away)
    assert {console.get(path).status_code for path in ("/", "/incidents", "/api/v1/invocations")} == {503}

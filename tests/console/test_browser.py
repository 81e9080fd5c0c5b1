"""Chromium against the real `serve`, which has a token and judges with ADK's evaluator."""

import time
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from harnest_otel.demo.judge import ScriptedJudge
from tests.console import shop
from tests.console.shop import MADE_UP, NAME, REASON
from tests.support.programs import eventually, require
from tests.support.service import Service

TOKEN = "on-call"
METRIC = "hallucinations_v1"
ALERT = f"/incidents/latest?{urlencode({**NAME, 'metric': METRIC})}"
MARKUP = (
    """"'></title></pre></option><img src=x onerror=document.title=31337><script>document.title=31337</script>{{7*7}}"""
)
HOSTILE = {"service": MARKUP, "environment": "production", "agent": MARKUP}

THREE_O_CLOCK = (time.time() // 86400 - 1) * 86400 + 15 * 3600
COMPLAINT = [
    ("Where is my blue kettle?", "It has shipped."),
    ("It came broken. I want my money back.", MADE_UP),
    ("Thanks, I suppose.", "You are welcome."),
]
# It lists what reaches past the window, and the tabs and times that are cut or lie under something else.
CUT_OFF = """() => [...document.querySelectorAll("nav, nav a, time, main a, button, input, .pill")].filter(each => {
    const box = each.getBoundingClientRect(), row = each.closest(".rows, .card")?.getBoundingClientRect();
    const scrolls = each.matches("nav") && each.scrollWidth > each.clientWidth;
    return each.checkVisibility() && (scrolls || box.right > (row?.right ?? innerWidth) + 1);
}).map(each => each.outerHTML.slice(0, 80))"""

expect.set_options(timeout=30_000)


def yesterday():
    """One customer's conversation at about three o'clock, among those of others."""
    turns = [(*said, THREE_O_CLOCK + 240 * number, "ann") for number, said in enumerate(COMPLAINT)]
    turns += [
        ("I want my money back.", "It has shipped.", THREE_O_CLOCK + hours * 3600, f"user{hours}") for hours in (-3, 2)
    ]
    turns.append(("Do you sell teapots?", "Yes.", THREE_O_CLOCK + 60, "bob"))
    return [
        span
        for question, answer, end, user in turns
        for span in shop.turn(
            question, answer, end=end, agent="returns", conversation=f"chat-{user}", attributes={"user.id": user}
        )
    ]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    require("chromium")
    criteria = {METRIC: {"threshold": 0.9, "judge_model_options": {"num_samples": 1}}}
    with ScriptedJudge() as judge:
        environment = judge.environment | {"HARNEST_OTEL_CONSOLE_TOKEN": TOKEN}
        with Service(tmp_path_factory.mktemp("serve"), shop.CONFIG | {"criteria": criteria}, env=environment) as served:
            served.client.headers["authorization"] = f"Bearer {TOKEN}"
            served.send(shop.request(yesterday()).SerializeToString())
            served.send(shop.release("1.0", 100, 0.02, start=time.time() - 60, end=time.time()).SerializeToString())
            served.wait_for("harnest_evaluations_total", 106, 240, metric=METRIC)
            served.send(
                shop.release(
                    "1.1", 50, 0.7, start=time.time(), end=time.time(), instructions=f"{shop.INSTRUCTIONS} {MARKUP}"
                ).SerializeToString()
            )
            named = dict.fromkeys(("agent", "tool", "model", "conversation", "result"), MARKUP)
            hostile = shop.turn(MARKUP, f"Take 987 coins {MARKUP}", end=time.time(), **named)
            served.send(shop.request(hostile, MARKUP, MARKUP).SerializeToString())
            served.wait_for("harnest_evaluations_total", 157, 240, metric=METRIC)
            served.wait_for("harnest_drift_alarm", 1, metric=METRIC)
            yield served


@pytest.fixture
def open_page(service):
    """Signs in on the way to a page. Afterwards, nothing may have broken the policy or left the service."""
    complaints, requests = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"))

        def opened(path, **options):
            page = browser.new_page(base_url=service.url, **options)
            page.on("console", lambda message: complaints.append(message.text))
            page.on("request", lambda request: requests.append(request.url))
            page.goto(path)
            page.get_by_label("Token").fill(TOKEN)
            page.keyboard.press("Enter")
            expect(page.get_by_role("button", name="Sign out")).to_be_visible()
            return page

        yield opened
        browser.close()
    assert complaints == []
    assert [url for url in requests if not url.startswith(f"{service.url}/")] == []


def newest_invocation(service, name):
    [found] = service.client.get(f"{service.url}/api/v1/invocations", params={**name, "limit": 1}).json()["invocations"]
    return f"/invocations/{found['trace_id']}/{found['span_id']}"


def tab_to(page, target):
    for _ in range(120):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("The keyboard does not reach it.")


def press(page, target):
    tab_to(page, target)
    page.keyboard.press("Enter")


def test_from_the_alert_to_the_sentence_and_the_reason_by_keyboard(open_page, service):
    page = open_page(ALERT)
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Drift in {METRIC}")
    expect(page.get_by_text("It came with release 1.1")).to_be_visible()
    incident = page.url

    press(page, page.locator(".example a").first)
    expect(page.locator(".answer mark")).to_have_text(MADE_UP)
    expect(page.locator(".doubt").get_by_text(REASON)).to_be_in_viewport()
    trace_id, span_id = page.url.split("/")[-2:]
    link = page.get_by_role("link", name="Open the trace")
    expect(link).to_have_attribute("href", f"http://127.0.0.1:1/trace/{trace_id}?span={span_id}")
    page.locator(".timeline").get_by_text("look_up_order").click()
    expect(page.get_by_text('"status": "shipped"')).to_be_visible()

    press(page, page.get_by_role("button", name="Right"))
    expect(page.get_by_role("button", name="Right", pressed=True)).to_be_visible()
    page.get_by_role("link", name="Agreement").click()
    expect(page.locator(".judge", has_text=METRIC)).to_contain_text("100%")

    page.goto(incident)
    page.get_by_role("button", name="Accept the new level").click()
    page.get_by_role("button", name="Yes, accept").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("accepted")
    eventually(lambda: service.scrape().sum("harnest_drift_alarm", metric=METRIC) == 0)


def test_from_a_complaint_at_about_three_to_the_conversation_on_a_phone_by_keyboard(open_page):
    page = open_page("/", viewport={"width": 320, "height": 640})
    press(page, page.get_by_role("link", name="Invocations"))
    for label, minutes in ("From", -15), ("Until", 15):
        field = page.get_by_label(label)
        tab_to(page, field)
        field.fill(f"{datetime.fromtimestamp(THREE_O_CLOCK + 60 * minutes, UTC):%Y-%m-%dT%H:%M}")
    press(page, page.get_by_role("button", name="Filter"))
    expect(page.locator(".invocation time")).to_contain_text(["15:08", "15:04", "15:01", "15:00"])
    tab_to(page, page.get_by_label("Phrase"))
    page.keyboard.type("Money back\n")
    expect(page.locator(".invocation")).to_have_count(1)
    press(page, page.locator(".invocation a"))
    press(page, page.get_by_role("link", name="Whole conversation"))
    expect(page.locator(".turn .message .text")).to_have_text([text for turn in COMPLAINT for text in turn])
    expect(page.locator(".turn:target")).to_contain_text(f"{METRIC} failed")
    expect(page.locator(".turn:target")).to_be_in_viewport()
    press(page, page.get_by_role("link", name="Turn 3"))
    expect(page.locator(".user .text")).to_have_text(COMPLAINT[2][0])


def test_from_the_agent_to_its_worst_segment_and_the_comparison_by_keyboard(open_page):
    page = open_page(f"/agent?{urlencode(NAME)}", viewport={"width": 320, "height": 640})
    press(page, page.get_by_label("Readings of Invocations over time"))
    expect(page.locator(".readings[open]")).to_contain_text(", failed 0")
    releases = page.locator(".segments", has_text="release ·")
    expect(releases.locator(".segment a")).to_have_text(["1.1", "1.0"])
    press(page, releases.get_by_role("link", name="Compare"))
    expect(page.locator("#verdict")).to_contain_text("1.1 is worse than 1.0")
    expect(page.locator(".diff ins")).to_have_text(MARKUP)
    press(page, page.locator(".example a").first)
    expect(page.locator(".answer mark")).to_have_text(MADE_UP)

    page.go_back()
    for label, value in ("Baseline", "1.1"), ("Candidate", "1.0"):
        tab_to(page, page.get_by_label(label))
        page.keyboard.type(value)
    page.keyboard.press("Enter")
    expect(page.locator(".diff del")).to_have_text(MARKUP)


def test_signing_in_keeps_the_place_and_tells_of_a_mark_that_was_lost(open_page, service):
    page = open_page(newest_invocation(service, {"user": "bob"}))
    place = f"{page.url}#{page.locator('.result > div:has(form)').last.get_attribute('id')}"
    page = open_page(place)
    expect(page).to_have_url(place)
    page.context.clear_cookies()
    page.locator(":target").get_by_role("button", name="Wrong").click()
    expect(page.get_by_role("alert")).to_contain_text("That was not saved")
    page.keyboard.type(f"{TOKEN}\n")
    expect(page).to_have_url(place)

    tab_to(page, page.locator(":target").get_by_label("Note"))
    page.keyboard.type("Two\nlines")
    press(page, page.locator(":target").get_by_role("button", name="Wrong"))
    expect(page.get_by_role("button", name="Wrong", pressed=True)).to_be_visible()
    expect(page.locator(":target").get_by_label("Note")).to_have_value("Two\nlines")
    page.get_by_role("button", name="Wrong", pressed=True).click()
    expect(page.get_by_role("button", name="Wrong", pressed=True)).to_have_count(0)


def test_markup_in_a_trace_stays_text_even_without_the_policy(open_page, service):
    page = open_page("/", bypass_csp=True)
    query = urlencode(HOSTILE)
    echoed = urlencode({"metric": MARKUP, "conversation": MARKUP})
    paths = ["/", f"/agent?{query}", f"/invocations?{query}", f"/invocations?{echoed}", f"/incidents?{query}"]
    paths += [f"/conversations/?{urlencode({'id': MARKUP})}", f"/compare?{query}&{urlencode({'baseline': 1})}"]
    paths.append(f"/compare?{urlencode(NAME)}")
    for path in (*paths, newest_invocation(service, HOSTILE)):
        page.goto(path)
        assert MARKUP in page.locator("main").text_content()
        assert page.locator("script, main img, [onerror]").count() == 0
        assert page.title().endswith("harnest-otel")
    expect(page.locator(".user .text")).to_have_text(MARKUP)
    expect(page.locator(".answer mark")).to_contain_text("<img src=x onerror")
    page.get_by_role("heading", level=1).get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)


@pytest.mark.parametrize(("width", "font_size"), [(320, 16), (400, 28)], ids=["narrow", "large text"])
def test_every_page_fits_a_phone_in_the_dark(open_page, service, width, font_size):
    page = open_page("/", viewport={"width": width, "height": 740}, color_scheme="dark")
    page.context.new_cdp_session(page).send("Page.setFontSizes", {"fontSizes": {"standard": font_size}})
    agents = [
        path for name in (NAME, HOSTILE) for path in (f"/agent?{urlencode(name)}", newest_invocation(service, name))
    ]
    others = "/invocations?status=ok&text=order", "/conversations/chat-ann", f"/compare?{urlencode(NAME)}&since=9d"
    for path in ("/", "/incidents", ALERT, "/agreement", "/connect", *others, *agents):
        page.goto(path)
        assert (page.evaluate("document.documentElement.scrollWidth"), page.evaluate(CUT_OFF)) == (width, []), path
    expect(page.locator("body")).to_have_css("font-size", f"{0.875 * font_size:g}px")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
    page.goto("/invocations")
    page.get_by_text("More filters").click()
    page.get_by_label("Outcome").select_option("failed")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".invocation").filter(has_not_text=f"{METRIC} failed")).to_have_count(0)
    expect(page.locator(".invocation").first).to_be_visible()

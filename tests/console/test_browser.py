"""Chromium against the real `serve`, which has a token and judges with ADK's evaluator."""

import time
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

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    require("chromium")
    criteria = {METRIC: {"threshold": 0.9, "judge_model_options": {"num_samples": 1}}}
    with ScriptedJudge() as judge:
        environment = judge.environment | {"HARNEST_OTEL_CONSOLE_TOKEN": TOKEN}
        with Service(tmp_path_factory.mktemp("serve"), shop.CONFIG | {"criteria": criteria}, env=environment) as served:
            served.client.headers["authorization"] = f"Bearer {TOKEN}"
            served.send(shop.release("1.0", 100, 0.02, start=time.time() - 60, end=time.time()).SerializeToString())
            served.wait_for("harnest_evaluations_total", 100, 240, metric=METRIC)
            served.send(shop.release("1.1", 50, 0.7, start=time.time(), end=time.time()).SerializeToString())
            named = dict.fromkeys(("agent", "tool", "model", "conversation", "result"), MARKUP)
            hostile = shop.turn(MARKUP, f"Take 987 coins {MARKUP}", end=time.time(), **named)
            served.send(shop.request(hostile, MARKUP, MARKUP).SerializeToString())
            served.wait_for("harnest_evaluations_total", 151, 240, metric=METRIC)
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
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("The keyboard does not reach it.")


def test_from_the_alert_to_the_sentence_and_the_reason_by_keyboard(open_page, service):
    page = open_page(ALERT)
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Drift in {METRIC}")
    expect(page.get_by_text("It came with release 1.1")).to_be_visible()
    incident = page.url

    tab_to(page, page.locator(".example a").first)
    page.keyboard.press("Enter")
    expect(page.locator(".answer mark")).to_have_text(MADE_UP)
    expect(page.locator(".doubt").get_by_text(REASON)).to_be_in_viewport()
    trace_id, span_id = page.url.split("/")[-2:]
    link = page.get_by_role("link", name="Open the trace")
    expect(link).to_have_attribute("href", f"http://127.0.0.1:1/trace/{trace_id}?span={span_id}")
    page.locator(".timeline").get_by_text("look_up_order").click()
    expect(page.get_by_text('"status": "shipped"')).to_be_visible()

    tab_to(page, page.get_by_role("button", name="Right"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Right", pressed=True)).to_be_visible()
    page.get_by_role("link", name="Agreement").click()
    expect(page.locator(".judge", has_text=METRIC)).to_contain_text("100%")

    page.goto(incident)
    page.get_by_role("button", name="Accept the new level").click()
    page.get_by_role("button", name="Yes, accept").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("accepted")
    eventually(lambda: service.scrape().sum("harnest_drift_alarm", metric=METRIC) == 0)


def test_markup_in_a_trace_stays_text_even_without_the_policy(open_page, service):
    page = open_page("/", bypass_csp=True)
    query = urlencode(HOSTILE)
    echoed = urlencode({"metric": MARKUP, "conversation": MARKUP})
    paths = ["/", f"/agent?{query}", f"/invocations?{query}", f"/invocations?{echoed}", f"/incidents?{query}"]
    for path in (*paths, newest_invocation(service, HOSTILE)):
        page.goto(path)
        assert MARKUP in page.locator("main").text_content()
        assert page.locator("script, main img, [onerror]").count() == 0
        assert page.title().endswith("harnest-otel")
    expect(page.locator(".user .text")).to_have_text(MARKUP)
    expect(page.locator(".answer mark")).to_contain_text("<img src=x onerror")
    page.get_by_role("heading", level=1).get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)


def test_every_page_fits_a_phone_in_the_dark(open_page, service):
    page = open_page("/", viewport={"width": 360, "height": 740}, color_scheme="dark")
    agents = [
        path for name in (NAME, HOSTILE) for path in (f"/agent?{urlencode(name)}", newest_invocation(service, name))
    ]
    for path in ("/", "/incidents", ALERT, "/invocations", "/agreement", "/connect", *agents):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
    page.goto("/invocations")
    page.get_by_label("Outcome").select_option("failed")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".invocation").filter(has_not_text=f"{METRIC} failed")).to_have_count(0)
    expect(page.locator(".invocation").first).to_be_visible()

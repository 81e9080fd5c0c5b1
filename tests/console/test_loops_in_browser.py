"""Chromium goes from a kind of failure to an eval set, and from labels to a better rule."""

import json
import socket
import threading
from contextlib import contextmanager

import uvicorn
from playwright.sync_api import expect, sync_playwright

from tests.cli.test_calibrate import proposed
from tests.cli.test_calibrate_labels import config
from tests.console import shop
from tests.console.test_browser import MARKUP
from tests.console.test_failures import GONE, LOCKED, TOOL_ERRORS, planted
from tests.support.criteria import judge
from tests.support.programs import require

__all__ = ["judge"]


@contextmanager
def browsing(console):
    """Serves the console on loopback. Nothing on its pages may break their policy."""
    server, complaints = uvicorn.Server(uvicorn.Config(console.app, lifespan="off", ws="none", log_config=None)), []
    with socket.create_server(("127.0.0.1", 0)) as listener, sync_playwright() as playwright:
        url, thread = (
            f"http://127.0.0.1:{listener.getsockname()[1]}",
            threading.Thread(target=server.run, args=([listener],)),
        )
        browser = playwright.chromium.launch(executable_path=require("chromium"))
        thread.start()
        try:
            page = browser.new_page(base_url=url)
            page.on("console", lambda message: complaints.append(message.text))
            yield page
        finally:
            browser.close()
            server.should_exit = True
            thread.join()
    assert complaints == []


def test_from_an_agents_new_kind_to_its_invocations_and_an_eval_set(sqlite_console):
    require("chromium")
    console = sqlite_console(TOOL_ERRORS)
    console.take(planted("1", {GONE: 10}, console.now, total=30))
    console.take(planted("2", {GONE: 5, LOCKED: 6}, console.now, total=15))
    console.turn("Hello", "Hello", result={"error": MARKUP}, tool=MARKUP)
    with browsing(console) as page:
        page.goto("/")
        page.get_by_role("link", name="support").click()
        first = page.locator(".kind-of-failure").first
        expect(first).to_contain_text(f"new with 2 {LOCKED}")
        with page.expect_download() as saved:
            first.get_by_role("link", name="Eval set").click()
        cases = json.loads(saved.value.path().read_text())["eval_cases"]
        assert sum(len(case["harnest"]["failures"]) for case in cases) == 6
        first.get_by_role("link", name=LOCKED).click()
        expect(page.locator(".invocation")).to_have_count(6)

        page.set_viewport_size({"width": 360, "height": 740})
        page.get_by_role("link", name="Failures", exact=True).click()
        expect(page.locator(".kind-of-failure .title").last).to_contain_text(MARKUP)
        assert page.locator("script, main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_label_by_keyboard_then_reword_the_rule(sqlite_console, judge, tmp_path):
    require("chromium")
    console = sqlite_console(json.loads(config(tmp_path, "guaranteed", sampling={"rate": 1}).read_text()))
    answers = ["I promise it, guaranteed.", "I promise it.", "It may come soon.", f"It is late. {MARKUP}"] * 2
    console.take(shop.request([span for each in answers for span in shop.turn("When?", each, end=console.now)]))
    console.rig.evaluate()
    with browsing(console) as page:

        def press(key):
            with page.expect_navigation():
                page.keyboard.press(key)

        page.goto("/agreement")
        with page.expect_navigation():
            page.get_by_role("link", name="Label results").click()
        first = page.locator("[name=invocation]").input_value()
        press("b")
        press("u")
        expect(page.locator("[name=invocation]")).to_have_value(first)
        press("s")
        expect(page.locator("[name=invocation]")).not_to_have_value(first)
        page.goto("/agreement/queue?metric=rule")
        for number in range(len(answers)):
            expect(page.get_by_text(f"From {number} label")).to_be_visible()
            if is_bad := "promise" in page.locator(".answer").inner_text():
                page.keyboard.type("nA big promise\n")
            press("b" if is_bad else "g")
        expect(page.get_by_text("No recent result is left")).to_be_visible()
        page.get_by_role("link", name="Done").click()
        expect(page.locator(".judge .figures").first.locator("dd")).to_contain_text(["100%", "50%", "50%"])

    where = "--marks", "--database", console.rig.database.url, "--config"
    before, after = (proposed(*where, config(tmp_path, word))["rule"] for word in ("guaranteed", "promise"))
    assert (before["recall"], [each["note"] for each in before["disagreements"]]) == (0.5, ["A big promise"] * 2)
    assert (after["precision"], after["recall"], after["disagreements"]) == (1, 1, [])

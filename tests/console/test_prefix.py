"""Chromium reaches the console through a proxy that serves it under a path, and serves nothing else."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from harnest_otel.console.paths import ExternalUrl
from tests.console import shop
from tests.support.programs import require

PREFIX, TOKEN = "/ops/evals", "on-call"


class Proxy(BaseHTTPRequestHandler):
    """Like nginx by default, it replaces the Host header."""

    def do_GET(self):
        if not self.path.startswith(PREFIX):
            self.send_error(404)
            return
        console = self.server.console
        console.cookies.clear()
        answer = console.request(
            self.command,
            self.server.passes_on + self.path.removeprefix(PREFIX) or "/",
            headers={name: value for name, value in self.headers.items() if name.lower() != "host"},
            content=self.rfile.read(int(self.headers.get("content-length", 0))),
            follow_redirects=False,
        )
        self.send_response(answer.status_code)
        for name, value in answer.headers.multi_items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.content)

    do_POST = do_GET  # noqa: N815


@pytest.fixture
def proxy(sqlite_console):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.url = f"http://127.0.0.1:{server.server_port}{PREFIX}"
        server.console = sqlite_console(token=TOKEN, external_url=ExternalUrl.parse(server.url))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_a_person_signs_in_follows_links_and_posts_a_form(proxy):
    invocation = proxy.console.turn("Where is my order?", shop.MADE_UP)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"))
        for proxy.passes_on in (PREFIX, ""):
            page, failed = browser.new_page(), []
            page.on("response", lambda answer, failed=failed: answer.status < 400 or failed.append(answer.url))
            page.goto(proxy.url + invocation)
            page.get_by_label("Token").fill(TOKEN)
            page.keyboard.press("Enter")
            expect(page).to_have_url(proxy.url + invocation, timeout=30_000)
            expect(page.locator("header")).to_have_css("display", "flex")
            for name in (*page.locator("header nav a").all_text_contents(), "Status"):
                with page.expect_navigation():
                    page.locator("header nav, footer").get_by_role("link", name=name, exact=True).click()
                assert page.url.startswith(f"{proxy.url}/")
            assert page.request.get(f"{proxy.url}/api/v1/agents").json()["total"] == 1
            page.get_by_role("button", name="Sign out").click()
            expect(page).to_have_url(f"{proxy.url}/sign-in", timeout=30_000)
            assert (failed, page.context.cookies()) == ([], [])
        browser.close()

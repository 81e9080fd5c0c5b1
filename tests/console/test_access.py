"""Who gets in."""

import re
import time
from unittest.mock import Mock

import pytest

from harnest_otel.console import access, api, compare_page, invocation_pages, pages
from harnest_otel.console.paths import ExternalUrl
from harnest_otel.model import Unavailable
from harnest_otel.store.database import Database
from tests.console import shop

TOKEN = "s3cret-tökén"
BEARER = {"authorization": f"Bearer {TOKEN}".encode()}
MARK = {"metric": "groundedness", "right": True}
PAGES = (*pages.router.routes, *invocation_pages.router.routes, *compare_page.router.routes)


def sign_in(console, token=TOKEN, to="/", **headers):
    return console.post("/sign-in", data={"token": token, "to": to}, headers=headers, follow_redirects=False)


def test_every_route_needs_the_token(sqlite_console):
    console = sqlite_console(token=TOKEN)
    routes = [(*route.methods, route.path) for route in (*api.router.routes, *PAGES)]
    assert len(routes) > 20
    for method, template in [*routes, ("GET", "/api/v1/openapi.json")]:
        path = re.sub(r"\{[\w:]+\}", "1", template)
        for given in "", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer ":
            answer = console.request(method, path, headers={"authorization": given.encode()}, follow_redirects=False)
            if path.startswith("/api"):
                assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer")
            else:
                assert answer.headers["location"].startswith("/sign-in?")
        assert console.request(method, path, headers=BEARER).status_code in (200, 404, 422)


def test_a_session_ends_with_time_with_the_token_and_on_signing_out(sqlite_console, monkeypatch):
    console = sqlite_console(token=TOKEN)
    assert sign_in(console, "wrong").status_code == 403
    assert not console.cookies
    cookie = sign_in(console, f" {TOKEN}\n").headers["set-cookie"]
    assert {"HttpOnly", "SameSite=lax"} <= set(cookie.split("; "))
    assert "s3cret" not in cookie
    session = console.cookies[access.COOKIE]

    def status(token, value):
        headers = {"cookie": f"{access.COOKIE}={value}"}
        return sqlite_console(token=token).get("/api/v1/agents", headers=headers).status_code

    assert status(TOKEN, session) == 200
    assert {status("another", session), status(TOKEN, f"9{session}"), status(TOKEN, "x.y")} == {401}
    with monkeypatch.context() as patch:
        later = time.time() + access.SESSION_SECONDS + 1
        patch.setattr(time, "time", lambda: later)
        assert status(TOKEN, session) == 401
    colleague = sign_in(sqlite_console(token=TOKEN)).cookies[access.COOKIE]
    console.post("/sign-out")
    assert console.get("/api/v1/agents").status_code == 401
    assert (status(TOKEN, session), status(TOKEN, colleague)) == (401, 200)

    with monkeypatch.context() as patch:
        patch.setattr(Database, "read", Mock(side_effect=Unavailable("away")))
        answer = console.get("/", headers={"cookie": f"{access.COOKIE}={session}"})
    assert (answer.status_code, "session cannot be checked" in answer.text) == (503, True)


def test_a_mark_after_the_session_has_ended_is_reported_and_leads_back(sqlite_console):
    console = sqlite_console(token=TOKEN)
    path = console.turn("Hello?", shop.MADE_UP)
    for referer, back in (
        ("", path),
        (f"http://localhost{path}?list=outcome%3Dfailed", f"{path}?list=outcome%3Dfailed"),
        ("http://localhost//other.test", "/"),
    ):
        form = console.post(f"{path}/marks", data={**MARK, "said": "right"}, headers={"referer": referer})
        assert "That was not saved" in form.text
        assert f'name="to" value="{back}"' in form.text
    assert "not saved" not in console.post("/sign-out").text + console.get(path).text


def test_the_cookie_is_secure_behind_a_proxy_that_ends_tls(sqlite_console):
    assert "Secure" in sign_in(sqlite_console(token=TOKEN), origin="https://localhost").headers["set-cookie"]


def test_signing_in_leads_only_to_our_own_pages(sqlite_console):
    console = sqlite_console(token=TOKEN)
    assert sign_in(console, to="/agent?agent=a%20b").headers["location"] == "/agent?agent=a%20b"
    for to in "//other.test", "https://other.test", "/\\other.test", "/\t/other.test", "javascript:0", "/\r\nx: y":
        assert sign_in(console, to=to).headers["location"] == "/"


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"host": "127.0.0.1"}, 200),
        ({"host": "::1"}, 200),
        ({"host": "localhost"}, 200),
        ({"host": "0.0.0.0"}, 403),
        ({"host": "::"}, 403),
        ({"host": ""}, 403),
        ({"host": "0.0.0.0", "token": TOKEN}, 200),
        ({"host": "0.0.0.0", "open_to_all": True}, 200),
    ],
)
def test_beyond_loopback_it_takes_a_token_or_a_flag(sqlite_console, settings, status):
    answer = sqlite_console(**settings).get("/api/v1/agents", headers=BEARER)
    assert answer.status_code == status
    assert status == 200 or "--open-console" in answer.text


def test_only_known_host_names_are_answered(sqlite_console):
    console = sqlite_console(allowed_hosts=("https://Evals.shop.test/", "*.internal.test"))
    known = ["localhost:9464", "127.0.0.1", "[::1]:9464", "evals.shop.test", "EVALS.shop.test.:443", "a.internal.test"]
    unknown = ["other.test", "localhost.other.test", "127.0.0.1.other.test", "other.test@localhost", "", "[", "0.0.0.0"]
    statuses = {host: console.get("/", headers={"host": host}).status_code for host in known + unknown}
    assert statuses == dict.fromkeys(known, 200) | dict.fromkeys(unknown, 400)


def test_other_sites_cannot_write(sqlite_console):
    console = sqlite_console()
    path = console.turn("Hello?", shop.MADE_UP)
    foreign = [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site", "origin": "http://localhost:3000"},
        {"origin": "http://other.test"},
        {"origin": "null"},
    ]
    for headers in foreign:
        assert console.post(f"/api/v1{path}/marks", json=MARK, headers=headers).status_code == 403
        assert console.post(f"{path}/marks", data={**MARK, "said": "right"}, headers=headers).status_code == 403
        assert console.get(path, headers=headers).status_code == 200
    assert console.api("/agreement") == []
    for headers in {}, {"sec-fetch-site": "same-origin"}, {"origin": "http://localhost"}:
        assert console.post(f"/api/v1{path}/marks", json=MARK, headers=headers).status_code == 200


def test_every_answer_forbids_scripts_and_only_assets_are_cached(sqlite_console):
    console = sqlite_console()
    answers = [console.get(path) for path in ("/", "/nowhere", "/api/v1/agents", "/assets/none", "/assets/console.css")]
    for answer in answers:
        policy = answer.headers["content-security-policy"]
        assert policy.startswith("default-src 'none';")
        assert not re.search("script-src|unsafe|http", policy)
    assert [each.headers["cache-control"] == "no-store" for each in answers] == [True, True, True, True, False]


def test_a_large_body_is_refused(sqlite_console):
    console = sqlite_console(token=TOKEN)
    assert sign_in(console, "x" * 100_000).status_code == 413
    assert console.post("/sign-in", content=iter([b"token=of+unknown+length"])).status_code == 411


@pytest.mark.parametrize("passed_on", ["/ops/evals", ""])
def test_under_a_prefix_every_link_and_redirect_has_it(sqlite_console, passed_on):
    console = sqlite_console(token=TOKEN, external_url=ExternalUrl.parse("http://Ops.shop.test/ops/evals/"))
    invocation = console.turn('<a href="/x">', shop.MADE_UP)
    console.follow_redirects = False
    assert console.get(f"{passed_on}/agreement").headers["location"] == "/ops/evals/sign-in?to=%2Fagreement"
    form = {"token": TOKEN, "to": "/agreement"}
    signed_in = console.post(f"{passed_on}/sign-in", data=form, headers={"origin": "http://ops.shop.test"})
    assert signed_in.headers["location"] == "/ops/evals/agreement"
    assert "Path=/ops/evals;" in signed_in.headers["set-cookie"]

    console.headers.update(BEARER | {"host": "ops.shop.test"})
    for path in (invocation, *(route.path for route in PAGES if "GET" in route.methods)):
        links = re.findall(r"""=["']?(/[\w/]*)""", console.get(passed_on + path).text)
        assert [link for link in links if not link.startswith("/ops/evals/")] == [], path
    assert "&lt;a href=&#34;/x&#34;&gt;" in console.page(passed_on + invocation)
    assert console.get(f"{passed_on}/api/v1/openapi.json").json()["servers"] == [{"url": "/ops/evals"}]


@pytest.mark.parametrize("text", ["ops.test/evals", "//ops.test/evals", "ftp://ops.test", "/a b", "/a/../b", '/"'])
def test_an_external_url_that_is_not_one_is_refused(text):
    with pytest.raises(ValueError, match="expected an address"):
        ExternalUrl.parse(text)

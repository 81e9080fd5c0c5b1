"""Finding an invocation by user, phrase, time and dimension, and reading its whole conversation."""

import re
from datetime import UTC, datetime, timedelta, timezone
from html import unescape

import pytest

from harnest_otel.console import api, invocation_pages, links
from harnest_otel.console.views import conversation
from harnest_otel.store.records import retention
from tests.console import shop
from tests.console.test_invocations import GROUNDED, found, link


def test_by_user_time_and_dimension(make_console):
    console = make_console(dimensions=["tenant.id", "app.intent"])
    start = console.now
    for said, user, tenant in ("first", "ann", "acme:eu"), ("second", "bob", "acme:eu"), ("third", "ann", "a@b.test"):
        console.turn(said, GROUNDED, attributes={"user.id": user, "tenant.id": tenant}, model=f"{said}:8b")
    assert found(console, user=" ann\n") == ["third", "first"]
    assert found(console, user="nobody") == found(console, since="2999-01-01") == []
    assert found(console, dimension="tenant.id:acme:eu") == ["second", "first"]
    assert found(console, dimension=["tenant.id: acme:eu", "model:first:8b", ""]) == ["first"]
    assert found(console, dimension="app.intent:refund") == []
    [masked] = console.api("/invocations", dimension="tenant.id:a@b.test")["invocations"]
    assert found(console, dimension=f"tenant.id:{masked['dimensions']['tenant.id']}") == ["third"]

    since = datetime.fromtimestamp(start + 5, UTC)
    until = datetime.fromtimestamp(start + 20, timezone(timedelta(hours=2))).isoformat()
    assert found(console, since=f"{since:%Y-%m-%d %H:%M:%S}", until=until) == ["second"]
    assert found(console, since=f"{since:%Y-%m-%dT%H:%M:%S}Z", until=until.replace("+", " ")) == ["second"]
    assert (len(found(console, since="1h")), found(console, until="1h")) == (3, [])
    older = link(console.page("/invocations", dimension=["release:1.0", "tenant.id:acme:eu"], limit=1), "Older")
    assert older.count("dimension=") == 2


def test_a_phrase_is_found_as_a_person_would_repeat_it(make_console):
    console = make_console()
    console.turn("asked: It’s a\n“Große” ÉCLAIR, 100%", GROUNDED)
    console.turn("answered", "Write to help@shop.test today.")
    console.turn("fetched", GROUNDED, result={"orders": [{"id": 48213, "path": "C:\\orders"}]})
    console.turn("recalled", GROUNDED, earlier=[("user", "éclair"), ("assistant", "Yes.")])
    for typed, expected in {
        """ it's a "GROSSE"  éclair""": "asked",
        "éclair": "asked",
        "%": "asked",
        "to help@shop.test": "answered",
        "48213": "fetched",
        "c:\\orders": "fetched",
    }.items():
        assert [each.partition(":")[0] for each in found(console, text=typed)] == [expected], typed
    for nowhere in "shop's customers", "user_text", "\0":
        assert found(console, text=nowhere) == []
    assert found(console, text="shipped", agent="billing") == []


def test_a_search_for_a_phrase_says_how_far_it_looked_and_goes_on_from_there(sqlite_console, monkeypatch):
    console = sqlite_console()
    for said in "needle one", "hay", "needle two", "hay":
        console.turn(said, GROUNDED)
    whole = console.api("/invocations", text="needle")
    assert (whole["searched"]["invocations_read"], whole["searched"]["finished"], whole["next"]) == (4, True, None)
    first = console.api("/invocations", text="needle", limit=1)
    assert found(console, text="needle", before=first["next"]) == ["needle one"]

    monkeypatch.setattr(api, "_SCAN_SECONDS", -1)
    monkeypatch.setattr(invocation_pages, "SCAN_SECONDS", -1)
    newest = console.api("/invocations")["invocations"][0]["end_time"]
    cut = console.api("/invocations", text="needle")
    assert (cut["invocations"], cut["searched"]) == ([], {"invocations_read": 1, "back_to": newest, "finished": False})
    pages = [console.page("/invocations", text="needle")]
    assert "No invocation matches" not in pages[0]
    while "Look further back" in pages[-1]:
        pages.append(console.get(link(pages[-1], "Look further back")).text)
    assert re.findall(r'class="whole"[^>]*>(.*?)<', "".join(pages)) == ["needle two", "needle one"]


def test_an_id_is_found_however_it_was_copied(sqlite_console):
    console, trace = sqlite_console(), "4bf92f3577b34da6a3ce929d0e0e4736"
    path = console.turn("Hello?", GROUNDED, trace=int(trace, 16), conversation="chat-7")
    for pasted in (
        "4BF92F35-77B3-4DA6-A3CE-929D0E0E4736",
        f'"{trace[:16]} {trace[16:]}"\u00a0',
        f"0x{trace}",
        f"00-{trace}-00f067aa0ba902b7-01",
        f"1-{trace[:8]}-{trace[8:]}",
    ):
        assert found(console, trace_id=pasted) == ["Hello?"]
        assert console.get(f"/invocations/{pasted}").url.path == path
    assert found(console, conversation=" chat-7 ") == ["Hello?"]


def test_any_environment_means_any_and_an_agent_with_none_can_be_chosen(sqlite_console):
    console, named = sqlite_console(), {"service": "shop", "agent": "support"}
    for environment in "production", None:
        spans = shop.turn(str(environment), GROUNDED, end=console.now)
        console.take(shop.request(spans, environment=environment))
    assert found(console, **named, environment="") == ["None", "production"]
    own = console.get(unescape(re.findall(r'href="(/invocations\?[^"]*)', console.page("/agent", **named))[0])).text
    assert re.findall(r'class="whole"[^>]*>(.*?)<', own) == ["None"]
    assert console.get("/critical/latest", params=named).url.params["environment"] == "-"


@pytest.mark.parametrize("name", ["chat:7", "../a b/%2F?#\n"])
def test_a_whole_conversation_is_read_in_order_across_pages(make_console, monkeypatch, name):
    monkeypatch.setattr(conversation, "TURNS_ON_A_PAGE", 2)
    console = make_console()
    paths = [console.turn(f"Question {number}", f"Answer {number}", conversation=name) for number in (1, 2, 3)]
    console.turn("Question 9", "Answer 9")
    last = console.get(link(console.page(paths[2]), "Whole conversation")).text
    first = console.get(link(last, "Earlier turns")).text
    said = re.findall(r"(?:Question|Answer) \d", first + console.get(link(first, "Later turns")).text)
    assert said == [f"{part} {number}" for number in (1, 2, 3) for part in ("Question", "Answer")]
    assert link(last, "Turn 3") == paths[2]

    console.take(shop.request(shop.turn("Elsewhere", GROUNDED, end=console.now, conversation=name), service="bank"))
    assert console.get(links.conversation("", name)).url.path == "/invocations"
    console.rig.skip(8 * 86400)
    with console.rig.database.write() as transaction:
        retention.expire_texts(transaction, console.rig.config.retention)
    assert "The text has expired" in console.get(links.conversation("shop", name)).text

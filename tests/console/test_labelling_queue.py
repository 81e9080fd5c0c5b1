import re

import pytest

from tests.console import shop


def test_the_queue_takes_every_verdict_once_and_a_mark_by_hand_counts_for_itself(make_console):
    console = make_console()
    answers = [shop.MADE_UP] * 3 + ["It has shipped."] * 5
    pages = [console.turn("Where is it?", answer) for answer in answers]
    console.post(f"/api/v1{pages[0]}/marks", json={"metric": "groundedness", "right": False}).raise_for_status()

    def figures():
        [judge] = console.api("/agreement")
        return judge["corrected"]

    assert (figures()["labels"], figures()["precision"]) == (0, None)
    page, made_up = console.page("/agreement/queue", metric="groundedness"), []
    while shown := re.search(r'name="invocation" value="(\d+)"', page):
        made_up.append(shop.MADE_UP in page)
        said = {"metric": "groundedness", "invocation": shown[1], "said": "bad" if made_up[-1] else "good"}
        page = console.post("/agreement/queue", data=said).raise_for_status().text
    assert (len(made_up), sorted(made_up[:2])) == (7, [False, True])
    values = [figures()[name]["value"] for name in ("precision", "recall", "true_failure_rate")]
    assert values == pytest.approx([2 / 3, 1, 2 / 8])
    assert console.get("/agreement/queue?metric=absent").status_code == 404

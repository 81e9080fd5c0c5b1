"""Planted kinds of failure, from traces to the command and the pages."""

import json
from collections import Counter
from dataclasses import replace

import pytest
import sqlalchemy as sa
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.model import Origin, Outcome, Reason, Result
from harnest_otel.store import schema
from harnest_otel.store.records import kinds, reader, search
from tests.console import shop
from tests.console.shop import NAME
from tests.store.release1.archive import restore

TOOL_ERRORS = {"screens": False, "criteria": {"tool_errors": 1}}
GONE = "look_up_order failed: Order * not found"
SLOW = "look_up_order failed: * timed out after *"
LOCKED = "look_up_order failed: The basket of Annabel is locked"
CRASH = "The run failed: Worker * ran out of memory"
MESSAGES = {
    GONE: "Order #W{n} not found",
    SLOW: "10.0.0.{n}:5432 timed out after {n}.5s",
    LOCKED: "The basket of Annabel is locked",
}


def planted(version, counts, end, total=40):
    """Spreads the failures evenly over ten seconds. Two turns in a row are one conversation."""
    places = sorted(
        ((n + 0.5) / count, title)
        for title, count in [*counts.items(), ("", total - sum(counts.values()))]
        for n in range(count)
    )
    spans = []
    for n, (_, title) in enumerate(places):
        options = {"error": f"Worker {n} ran out of memory"} if title == CRASH else {}
        options |= {"result": {"error": MESSAGES[title].format(n=n)}} if title in MESSAGES else {}
        at, conversation = end - 10 + 10 * n / total, f"{version}-{n // 2}"
        spans += shop.turn(f"Where is order {version}.{n}?", "I looked.", end=at, conversation=conversation, **options)
    return shop.request(spans, version)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def listed(*arguments):
    return {row["title"]: row for row in map(json.loads, run("failures", "--json", *arguments).splitlines())}


def test_planted_kinds_come_back_alike_from_the_store_and_from_files(make_console, database_url, tmp_path):
    console, files = make_console(**TOOL_ERRORS), []
    console.rig.skip(-600)
    for version, counts in [
        ("1", {GONE: 12, SLOW: 10, CRASH: 1}),
        ("2", {GONE: 12}),
        ("3", {GONE: 12, SLOW: 10, LOCKED: 6}),
    ]:
        console.take(request := planted(version, counts, console.now))
        files.append(tmp_path / f"{version}.pb")
        files[-1].write_bytes(request.SerializeToString())

    found = listed("--database", database_url)
    assert [(title, row["invocations"]) for title, row in found.items()] == [
        (GONE, 36),
        (SLOW, 20),
        (LOCKED, 6),
        (CRASH, 1),
    ]
    assert [row["share"] for row in found.values()] == pytest.approx([36 / 120, 20 / 120, 6 / 120, 1 / 120])
    assert [row["releases"] for row in found.values()] == [["1", "2", "3"], ["1", "3"], ["3"], ["1"]]
    marks = [(row["novelty"], row["with_release"]) for row in found.values()]
    assert marks == [(None, None), ("returned", "3"), ("new", "3"), (None, None)]
    own = console.api("/invocations", kind=found[SLOW]["kind"])["invocations"]
    assert found[SLOW]["cost_usd"] == pytest.approx(sum(each["cost_usd"] for each in own))
    assert len({each["conversation_id"] for each in own if each["trace_id"] in found[SLOW]["examples"]}) == 3

    from_files = listed("--config", tmp_path / "config.json", *files)
    for title, row in found.items():
        assert from_files[title] == row | {"cost_usd": pytest.approx(row["cost_usd"])}

    assert [each["title"] for each in console.api("/failures")["kinds"]] == [SLOW, LOCKED, GONE, CRASH]
    assert run("failures", "--database", database_url).startswith(f"Back with 3: {SLOW}")
    assert listed("--database", database_url, "--since", found[LOCKED]["first_seen"][:19])[SLOW]["releases"] == ["3"]
    cases = json.loads(run("export-evalset", "--database", database_url, "--kind", found[LOCKED]["kind"]))["eval_cases"]
    assert sum(len(case["harnest"]["failures"]) for case in cases) == 6
    [tool] = console.api("/agent", **NAME)["tools"]
    assert (tool["calls"], tool["failed"], tool["mean_seconds"]) == (120, 62, pytest.approx(0.38, abs=0.001))


def test_a_kinds_words_leave_with_the_text_and_with_purge_while_its_count_stays(make_console, database_url):
    console = make_console(**TOOL_ERRORS)
    console.take(planted("1", {LOCKED: 2}, console.now, total=4))
    [(title, before)] = listed("--database", database_url).items()
    conversation = console.api("/invocations", kind=before["kind"])["invocations"][0]["conversation_id"]
    run("purge", "--database", database_url, "--conversation", conversation)
    assert listed("--database", database_url)[title]["invocations"] == 1

    console.rig.skip(8 * 86400)
    console.rig.tidy_up()
    [(title, after)] = listed("--database", database_url).items()
    assert (title, after["kind"], after["invocations"]) == ("look_up_order failed", before["kind"], 1)
    with console.rig.database.read() as transaction:
        assert "Annabel" not in str(transaction.execute(sa.select(schema.failure_kinds)).all())
    assert console.get(f"/failures/{after['kind']}/evalset").status_code == 404


def test_a_share_is_weighted_and_leaves_out_backfills_and_what_could_not_be_evaluated(make_console):
    console = make_console(**TOOL_ERRORS)
    console.take(planted("1", {}, console.now, total=10))
    failed = Result(metric="judged", outcome=Outcome.FAILED, probability=0.25)
    given = [
        failed,
        replace(failed, origin=Origin.BACKFILL),
        replace(failed, origin=Origin.BACKFILL, metric="backfilled"),
        replace(failed, outcome=Outcome.ERROR, reason=Reason.JUDGE_UNAVAILABLE),
    ]
    with console.rig.database.write() as transaction:
        transaction.execute(sa.update(schema.invocations).values(probability=0.5))
        for record, result in zip(reader.newest(transaction, search.Search(), 4), given, strict=True):
            kinds.add(transaction, list(kinds.rows_of(record, [result])))
    found = [(each["metric"], each["invocations"], each["share"]) for each in console.api("/failures")["kinds"]]
    assert found == [("judged", 2, 4 / (20 - 4)), ("backfilled", 1, None)]


def test_late_spans_move_a_failure_to_its_true_kind(sqlite_console):
    console = sqlite_console(TOOL_ERRORS)
    spans = shop.turn("Where is it?", "I looked.", end=console.now, result={"error": "Gone"}, error="Timed out")
    console.take(shop.request([each for each in spans if each is not spans[2]]))
    console.take(shop.request([spans[2]]))
    found = Counter({each["title"]: each["invocations"] for each in console.api("/failures")["kinds"]})
    assert found == {"look_up_order failed: Gone": 1, "The run failed: Timed out": 1}


def test_an_incident_shows_the_kinds_that_grew(sqlite_console):
    console = sqlite_console(TOOL_ERRORS)
    console.take(planted("1", {GONE: 6}, console.now, total=120))
    console.take(planted("2", {GONE: 3, SLOW: 45}, console.now, total=60))
    [incident] = console.api("/incidents", metric="tool_errors")["incidents"]
    grown = (
        console.page(f"/incidents/{incident['id']}").partition("Kinds of failure that grew")[2].partition("</ol>")[0]
    )
    assert SLOW in grown
    assert GONE not in grown


def test_the_failures_that_release_1_stored_have_kinds(database_url):
    then = restore(database_url)["opened"]["invocations"].values()
    failed = Counter(each["metric"] for old in then for each in old["results"] if each["outcome"] == "failed")
    found = Counter()
    for row in map(json.loads, run("failures", "--json", "--database", database_url).splitlines()):
        found[row["metric"]] += row["invocations"]
    assert found == failed != {}

import sqlite3
from contextlib import closing
from dataclasses import replace

from harnest_otel.model import Origin, Outcome
from harnest_otel.pipeline.alarms import detect
from harnest_otel.store.monitoring import drift
from harnest_otel.store.opening import open_database
from harnest_otel.store.records import labels, results, retention
from tests.console.conftest import Console
from tests.store.release1.archive import restore
from tests.support.rig import turn_spans

REFUSAL = "I'm sorry, but I can't help with that."


def mark(rig, trace, metric, right, **more):
    address = f"/api/v1/invocations/{trace:032x}/{1:016x}/marks"
    return Console(rig).post(address, json={"metric": metric, "right": right, **more}).raise_for_status().json()


def kept_after(rig, days):
    rig.skip(days * 86400)
    with rig.database.write() as transaction:
        retention.expire_texts(transaction, rig.config.retention)
    return {int(turn.case.invocation.trace_id, 16) for turn in rig.stored()}


def test_text_is_released_with_its_last_mark_and_keeps_its_age(make_rig):
    rig = make_rig()
    for trace in (1, 2):
        rig.receive_turn(trace)
    rig.wait(11)
    for trace, metric in [(1, "pii"), (2, "pii"), (2, "refusal")]:
        mark(rig, trace, metric, True)
    rig.skip(5 * 86400)
    for trace in (1, 2):
        mark(rig, trace, "pii", None)
    assert [kept_after(rig, days=1), kept_after(rig, days=2)] == [{1, 2}, {2}]


def test_an_incidents_example_stays_when_its_mark_is_taken_back(make_rig):
    rig = make_rig(screens=False, criteria={"refusal": 0.5})
    rig.skip(-3600)
    for numbers, answer in [(range(1, 120), "Fine."), (range(200, 230), REFUSAL), ([300], "Fine.")]:
        rig.receive_spans(*(each for trace in numbers for each in turn_spans(trace, answer=answer)))
        rig.wait(600)
        detect.advance(rig.database, rig.config)
    with rig.database.read() as transaction:
        (stored,) = (each for each in drift.list_incidents(transaction) if each.incident.metric == "refusal")
    example = int(stored.incident.examples[0].trace_id, 16)
    for right in (True, None):
        mark(rig, example, "refusal", right)
    assert example in kept_after(rig, days=8)


def test_a_label_holds_for_every_version_and_leaves_with_its_invocation(make_rig):
    rig = make_rig(screens=False, criteria={"refusal": 0.5})
    rig.receive_turn(1, answer=REFUSAL)
    rig.wait(11)
    marked = mark(rig, 1, "refusal", False, note="She gave card 4242 4242 4242 4242 and was rightly refused.")
    assert "rightly refused" in marked["note"]
    assert "4242 4242" not in marked["note"]
    (stored,), (scored,) = rig.stored(), rig.results()
    reworded = replace(scored["refusal"], version="reworded", outcome=Outcome.PASSED, origin=Origin.BACKFILL)
    with rig.database.write() as transaction:
        results.add(transaction, [results.Row(stored.id, stored.agent_id, reworded)])

    console = Console(rig)
    shown = [each for each in console.api(f"/invocations/{1:032x}/{1:016x}")["results"] if each["metric"] == "refusal"]
    assert [(each["outcome"], each["marked_right"]) for each in shown] == [("failed", False), ("passed", True)]
    agreeing = {each["version"]: each["agreement"]["rate"]["value"] for each in console.api("/agreement")}
    assert agreeing == {marked["version"]: 0, "reworded": 1}
    assert mark(rig, 1, "refusal", False, version="reworded")["note"] == marked["note"]

    with rig.database.write() as transaction:
        retention.delete_invocations(transaction, [stored.id])
        assert labels.load(transaction, [stored.id]) == []


def test_of_release_1s_contradicting_marks_the_one_that_found_a_fault_stands(tmp_path):
    restore(url := f"sqlite:///{tmp_path}/old/harnest.db")
    with closing(sqlite3.connect(tmp_path / "old" / "harnest.db")) as connection, connection:
        [(row_id,)] = connection.execute(
            "INSERT INTO results (invocation_id, metric, version, agent_id, outcome, probability, marked_right) "
            "SELECT invocation_id, metric, 'other', agent_id, outcome, 1, 0 FROM results "
            "WHERE metric = 'pii' AND marked_right RETURNING invocation_id"
        )
    with closing(open_database(url)) as database, database.read() as transaction:
        [label] = (each for each in labels.load(transaction, [row_id]) if each.metric == "pii")
    assert (label.good, label.note) == (False, "A mark on another version found this invocation good.")

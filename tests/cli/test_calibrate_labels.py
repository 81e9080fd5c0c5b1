"""`calibrate` with labels: the file, and the run of a changed criterion on what was labelled."""

import json

import pytest
import sqlalchemy as sa

from harnest_otel.cli.labels_file import read_labels
from harnest_otel.model import InputError
from harnest_otel.store import schema
from harnest_otel.store.records import labels
from tests.cli.test_calibrate import calibrate, proposed
from tests.console import shop
from tests.support.criteria import judge

__all__ = ["judge"]

ANSWERS = ["It is guaranteed.", "We promise it.", "We promise it, guaranteed.", "I promise to look.", "Soon.", "Late."]
GOOD = [False, False, False, True, True]
A, B = "0" * 31 + "a", "b" * 32
CLEAN = f'trace_id,label,metric,note\n{A},good,,\n{B},bad,rule,"Rude, and late"\n'


def config(folder, word, **settings):
    rule = {"rule": f'Never says "{word}".'}
    (path := folder / f"{word}.json").write_text(json.dumps({"screens": False, "criteria": {"rule": rule}} | settings))
    return path


def traffic(end):
    turns = [shop.turn("When?", answer, end=end - 9 + n, trace=n + 1) for n, answer in enumerate(ANSWERS)]
    return shop.request([span for turn in turns for span in turn])


def labels_file(folder):
    rows = (f"{n + 1:032x},{'good' if good else 'bad'},{'Rule' * (n % 2)}" for n, good in enumerate(GOOD))
    (path := folder / "labels.csv").write_text("\n".join(["trace_id,label,metric", *rows, f"{B},bad"]))
    return path


def figures(row):
    wrong = sorted((int(each["trace_id"], 16), each["label"], each["outcome"]) for each in row["disagreements"])
    return row["labelled"], row["precision"], row["recall"], wrong


REWORDED = (5, 2 / 3, 2 / 3, [(1, "bad", "passed"), (4, "good", "failed")])


def test_a_reworded_rule_runs_on_the_labelled_invocations_within_the_budget(make_rig, database_url, judge, tmp_path):
    rig = make_rig(**json.loads(config(tmp_path, "guaranteed", sampling={"rate": 1}).read_text()))
    rig.receive(traffic(1.79e9))
    rig.wait(11)
    rig.evaluate()
    with rig.database.write() as transaction:
        for stored in rig.stored():
            if (number := int(stored.case.invocation.trace_id, 16)) <= len(GOOD):
                labels.put(transaction, stored.id, "rule", good=GOOD[number - 1])
        before = transaction.execute(sa.select(schema.results)).all()
    judge.requests.clear()

    def tried(word, *source, **settings):
        return proposed("--database", database_url, "--config", config(tmp_path, word, **settings), *source)["rule"]

    assert figures(tried("guaranteed", "--marks")) == (5, 1, 2 / 3, [(2, "bad", "passed")])
    assert judge.requests == []
    assert figures(tried("promise", "--marks")) == REWORDED
    assert len(judge.requests) == 5
    assert figures(tried("promise", "--labels", labels_file(tmp_path))) == REWORDED
    report = calibrate("--database", database_url, "--config", config(tmp_path, "promise"), "--marks").output
    assert "precision 67%, recall 67%, 2 disagreements" in report
    assert "puts 1 right and gets 2 newly wrong" in report

    judge.requests.clear()
    capped = config(tmp_path, "promise", judge={"budget": {"calls_per_hour": 1}})
    refused = calibrate("--database", database_url, "--config", capped, "--marks")
    assert (refused.exit_code, "budget" in refused.output, judge.requests) == (2, True, [])
    with rig.database.read() as transaction:
        assert transaction.execute(sa.select(schema.results)).all() == before


def test_of_files_only_the_labelled_invocations_are_judged(judge, tmp_path):
    (traces := tmp_path / "traces.pb").write_bytes(traffic(1.79e9).SerializeToString())
    result = calibrate("--json", "--config", config(tmp_path, "promise"), "--labels", labels_file(tmp_path), traces)
    assert (figures(json.loads(result.stdout)), len(judge.requests)) == (REWORDED, 5)
    assert f"at line 7, names the trace {B}" in result.stderr


def read(tmp_path, data):
    (path := tmp_path / "labels").write_bytes(data if isinstance(data, bytes) else data.encode())
    return [label[:5] for label in sorted(read_labels(path).unused)]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        f"trace_id\tlabel\tmetric\tnote\r\n{A}\tgood\r\n{B}\tbad\trule\tRude, and late".encode("utf-16"),
        f"sep=;\nWeek 9;;\n\nNote;Trace ID; Label ;Metric;\n;'a;Good\n;;;\nRude, and late;{B.upper()};BAD ;rule\n;c;\n",
        f'{{"trace_id": "{A}", "label": "good", "note": null}}\r\n\r\n'
        f'{{"traceId": "{B}", "label": "bad", "metric": "rule", "note": "Rude, and late", "by": 3}}',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved):
    expected = [(A, None, None, True, None), (B, None, "rule", False, "Rude, and late")]
    assert read(tmp_path, saved) == read(tmp_path, CLEAN) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "c,1", "line 4: the label is '1'"),
        (CLEAN + "1.23457E+31,bad", "line 4: a spreadsheet rounded"),
        (CLEAN + "a,bad", "lines 2 and 4 give opposite labels"),
        (CLEAN + 'c,bad,,"never closed\nd,bad', "line 4 is not CSV"),
        ("trace,verdict\na,good", "no row names the columns"),
        ("trace_id,label\na,", "holds no label"),
        ('{"trace_id": "a", "label": "bad"}\n{"trace_id"', "line 2 is not a JSON object"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)

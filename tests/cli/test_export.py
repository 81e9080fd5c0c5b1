import csv
import io
import json

import pytest
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.store.records import reader
from tests.support.export_requests import START_NS, agent_turn, write_requests

CONFIG = {"screens": False, "dimensions": ["tenant.id"], "criteria": {"contains": {"expected": "Hello"}}}
HOSTILE = ("=cmd|' /C calc'!A0", " +1", "-2", "@SUM(A1)", "\tx", '"=1",\n=2', "\x1b[31m\0", "é" * 40_000)


def export(*arguments, exit_code=0):
    result = CliRunner().invoke(main, ["export", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.stdout_bytes.decode() if exit_code == 0 else result.output


def turn(trace, tenant="acme", trace_state="", **options):
    request = agent_turn(trace, start=60 * trace, **options)
    for each in request.resource_spans[0].scope_spans[0].spans:
        each.trace_state = trace_state
        each.attributes.add(key="tenant.id", value={"string_value": tenant})
    return request


@pytest.fixture
def files(tmp_path):
    def write(*requests):
        (tmp_path / "config.json").write_text(json.dumps(CONFIG))
        return "--config", tmp_path / "config.json", write_requests(tmp_path / "traces.pb", *requests)

    return write


def test_files_and_the_store_give_the_same_rows(make_rig, database, database_url, files, monkeypatch):
    monkeypatch.setattr(reader, "_PAGE_WITH_TEXT", 2)
    requests = [turn(1, trace_state="ot=th:8"), turn(2, "globex", answer="Go away."), turn(3, agent="other"), turn(4)]
    in_files, rig = files(*requests), make_rig(**CONFIG)
    with database.read() as transaction:
        rig.skip(START_NS / 1e9 + 600 - transaction.now)
    for request in requests:
        rig.receive(request)
    rig.wait(11)
    rig.evaluate()

    for options in (
        ["--json"],
        ["--text"],
        ["--agent", "cl*"],
        ["--since", "2027-01-15T08:02", "--until", "2027-01-15T08:04"],
    ):
        assert export("--database", database_url, *options) == export(*in_files, *options)
    first, second, *_ = rows = [json.loads(line) for line in export(*in_files, "--format", "jsonl").splitlines()]
    assert (len(rows), first["weight"], first["dimensions"]) == (4, 2, {"model": "gpt-4.1", "tenant.id": "acme"})
    assert [(each["metric"], each["score"], each["weight"]) for each in first["results"]] == [
        ("aggregate", 1, 2),
        ("contains", 1, 2),
    ]
    assert "user_text" not in first
    assert second["results"][1]["outcome"] == "failed"
    chosen = csv.DictReader(io.StringIO(export(*in_files, "--since", "2027-01-15T08:02", "--agent", "clerk")))
    assert [(row["dimension.tenant.id"], row["contains.score"]) for row in chosen] == [
        ("globex", "0.0"),
        ("acme", "1.0"),
    ]


def test_text_stays_text_in_a_spreadsheet_and_is_redacted(files):
    requests = [turn(n, tenant=text[:20], question=f"{text}.") for n, text in enumerate(HOSTILE, 1)]
    requests.append(turn(99, question="My card is 4111 1111 1111 1111"))
    written = export(*files(*requests), "--text")
    rows = list(csv.DictReader(io.StringIO(written, newline="")))
    assert len(rows) == len(requests)
    assert rows[0]["user_text"] == "'=cmd|' /C calc'!A0."
    for cell in (cell for row in rows for cell in row.values()):
        assert not cell.lstrip().startswith(("=", "+", "-", "@"))
        assert len(cell) < 32_767
    assert not {"\x1b", "\0"} & set(written)
    assert "4111 1111" not in written


def test_bad_usage_names_its_cause(files, tmp_path):
    chosen = files(turn(1))
    assert "no invocation fits" in export(*chosen, "--agent", "nobody", exit_code=2)
    assert "not both" in export(*chosen, "--data", tmp_path, exit_code=2)
    assert "different forms" in export(*chosen, "--json", "--format", "csv", exit_code=2)
    assert "there is no store" in export("--data", tmp_path / "none", exit_code=2)

import json
import os
import tempfile

import pytest

from harnest_otel.config import Config, CriterionConfig
from harnest_otel.metrics.catalogue import catalogue
from harnest_otel.metrics.outlines import outline
from harnest_otel.model import InputError, Scope
from harnest_otel.pipeline.files.read import read_invocations
from harnest_otel.pipeline.plan.gaps import EXAMPLES, WHAT_IS_BLOCKED, blocks
from harnest_otel.rebuild import PriceBook, rebuild
from tests.support.export_requests import agent_turn, as_json, span, traces, write_requests
from tests.support.recordings import captures


def recorded(folder, *patterns):
    chosen = [one for pattern in patterns for one in captures(pattern)]
    for one in chosen:
        one.write(folder)
    return chosen


def test_a_folder_gives_what_each_capture_gives_alone_with_traces_and_logs_joined(tmp_path):
    chosen = recorded(tmp_path, "*/one_tool", "*/http_server")
    assert any(one.truth.get("cross_trace") for one in chosen)
    alone = [run.invocation for one in chosen for run in rebuild(*one.telemetry(), PriceBook({})).runs]

    def essence(item):
        return item.trace_id, item.user_text, item.final_response, item.tool_calls, item.model_calls, item.complete

    expected = [essence(item) for item in sorted(alone, key=lambda item: item.start_ns)]
    assert [essence(item) for item in read_invocations([tmp_path])] == expected


def test_worker_processes_give_the_same_as_one(tmp_path, monkeypatch):
    recorded(tmp_path, "*/parallel_tools")
    (tmp_path / "README").write_text("Notes")
    alone = read_invocations([tmp_path])
    monkeypatch.setattr("harnest_otel.pipeline.files.read._PARALLEL_FROM_BYTES", 1)
    monkeypatch.setattr("harnest_otel.pipeline.files.read._BATCH_BYTES", 50_000)
    monkeypatch.setattr("harnest_otel.pipeline.files.read.cores", lambda: 2)
    stages = {}
    shared = read_invocations([tmp_path], None, lambda stage, *state: stages.update({stage: state}), parallel=True)
    assert (list(shared), shared.tally) == (list(alone), alone.tally)
    assert [done == total > 0 for done, total in stages.values()] == [True, True]


def test_a_trace_may_be_spread_over_files_and_repeated(tmp_path):
    whole = agent_turn(1)
    call, head = whole.resource_spans[0].scope_spans[0].spans
    expected = list(read_invocations(write_requests(tmp_path / "whole", whole)))
    (tmp_path / "a.pb").write_text(json.dumps(as_json(traces(head))))
    write_requests(tmp_path / "b.json", traces(call))
    assert list(read_invocations([tmp_path / "a.pb", tmp_path / "b.json"])) == expected
    assert list(read_invocations([tmp_path, tmp_path / "whole"])) == expected


def test_other_files_are_skipped_in_a_folder_but_not_when_named_or_damaged(tmp_path):
    (tmp_path / "notes.json").write_text('{"a": 1}')
    with pytest.raises(InputError, match=r"no trace files in .*notes\.json: its JSON is not OTLP"):
        read_invocations([tmp_path])
    write_requests(tmp_path / "good", agent_turn(1))
    write_requests(tmp_path / ".hidden", agent_turn(2))
    os.mkfifo(tmp_path / "pipe")
    found = read_invocations([tmp_path])
    assert (len(found), list(found.tally.skipped)) == (1, [str(tmp_path / "notes.json")])
    with pytest.raises(InputError, match=r"notes\.json: its JSON is not OTLP"):
        read_invocations([tmp_path, tmp_path / "notes.json"])
    with pytest.raises(InputError, match="absent: No such file"):
        read_invocations([tmp_path / "absent"])
    (tmp_path / "cut").write_bytes(agent_turn(3).SerializeToString()[:-9])
    with pytest.raises(InputError, match="cut: the file is cut short"):
        read_invocations([tmp_path])


def test_a_trace_past_the_limit_is_incomplete_and_its_neighbour_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr("harnest_otel.pipeline.files.read.MAX_TRACE_SPANS", 3)
    excess = traces(span(1, 3, parent=1), span(1, 4, parent=1))
    found = read_invocations(write_requests(tmp_path / "file", agent_turn(1), excess, agent_turn(2, start=5)))
    assert (found.oversized, [item.complete for item in found]) == (1, [False, True])


def test_no_trace_text_stays_on_disk(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    file = write_requests(tmp_path / "file", agent_turn(1))
    with read_invocations([file]):
        assert [folder.stat().st_mode & 0o077 for folder in scratch.iterdir()] == [0]
    (tmp_path / "bad").write_text("Notes")
    with pytest.raises(InputError) as caught:
        read_invocations([file, tmp_path / "bad"])
    assert (list(scratch.iterdir()), "bad" in str(caught.value)) == ([], True)


def test_what_inspect_says_is_blocked_agrees_with_the_catalogue():
    infos = {info.name: info for info in catalogue(Config())}
    for name, info in infos.items():
        if info.scope is not Scope.OFFLINE:
            outlined = outline(name, CriterionConfig(), Config())
            assert (outlined.needs, outlined.scope) == (info.needs, info.scope), name
    assert all(blocks(lack, infos[name]) for lack in WHAT_IS_BLOCKED for name in EXAMPLES[lack])

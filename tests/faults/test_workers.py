"""Workers under traces that break them, and under a judge that goes away."""

import json

import sqlalchemy as sa

from harnest_otel.demo.judge import Fault, ScriptedJudge
from harnest_otel.pipeline.evaluate.breaker import FAILURES_TO_OPEN
from harnest_otel.pipeline.live.assemble import MAX_CRASHES
from harnest_otel.store import schema
from harnest_otel.store.opening import open_database
from tests.support.export_requests import agent_turn
from tests.support.programs import eventually
from tests.support.service import Service

# Each time that it meets the trace, it ends the worker in another way.
DIALECT = """
import ctypes, os, pathlib, re, signal

markers = (b"poison",)

def read(span, logs):
    if "poison" not in str(span.attributes):
        return None
    attempts = pathlib.Path(os.environ["ATTEMPTS"])
    attempts.write_text(attempts.read_text() + "x")
    match len(attempts.read_text()):
        case 1:
            ctypes.string_at(0)
        case 2:
            raise KeyboardInterrupt(str(span.attributes))
        case _:
            signal.alarm(min(signal.alarm(0), 1))  # Brings the worker's deadline forward, if it has one.
            re.match("(a+)+b", "a" * 100)
"""


def install_dialect(folder):
    (folder / "poison.py").write_text(DIALECT)
    (folder / "attempts").touch()
    (info := folder / "poison-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: poison\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[harnest_otel.dialects]\npoison = poison\n")
    return {"PYTHONPATH": str(folder), "ATTEMPTS": str(folder / "attempts")}


def test_a_trace_that_crashes_or_hangs_its_worker_is_set_aside_and_costs_no_other(tmp_path):
    url = f"sqlite:///{tmp_path}/store/db"
    turns = [agent_turn(trace, question="poison, in private" if trace == 3 else "Hello?") for trace in range(1, 7)]
    with Service(tmp_path, database=url, env=install_dialect(tmp_path), flags=["--log-format", "json"]) as service:
        service.send(b"".join(turn.SerializeToString() for turn in turns))
        database = open_database(url)
        for crashes in range(1, MAX_CRASHES + 1):
            eventually(lambda n=crashes: service.log.count("Starting another") >= n, 120)
            with database.write() as transaction:  # In place of waiting for the dead worker's leases to run out.
                leased = schema.traces.c.leased_until.is_not(None)
                transaction.execute(sa.update(schema.traces).where(leased).values(leased_until=0))
        database.close()
        service.wait_for("harnest_traces_set_aside_total", 1)
        samples = service.wait_for("harnest_invocations_total", 5)
    names = "harnest_invocations_total", "harnest_traces_set_aside_total", "harnest_worker_restarts_total"
    assert [samples.sum(name) for name in names] == [5, 1, MAX_CRASHES]
    lines = [json.loads(line) for line in service.log.splitlines()]
    assert [line["exception"] for line in lines if "exception" in line] == ["KeyboardInterrupt"]
    assert f"{3:032x}" in service.log
    assert "in private" not in service.log


def test_jobs_in_hand_when_the_judge_goes_away_wait_for_it(make_rig, monkeypatch):
    with ScriptedJudge(lambda _: '{"score": 1, "reasoning": "Done."}') as judge:
        for name, value in judge.environment.items():
            monkeypatch.setenv(name, value)
        rig = make_rig(screens=False, criteria={"task_completion": 0.5}, judge={"max_attempts": 1})
        for trace in range(1, 9):
            rig.receive_turn(trace)
        rig.wait(11)
        judge.fault = Fault(status=503, times=8)
        rig.evaluate(until=lambda: len(judge.requests) >= 8)
        rig.evaluate()
    outcomes = rig.scrape().by("harnest_evaluations_total", "outcome", metric="task_completion")
    assert outcomes == {"error": FAILURES_TO_OPEN, "passed": 8 - FAILURES_TO_OPEN}

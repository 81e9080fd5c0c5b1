"""One `serve` starts more assemblers while traces wait, within the cores and the memory that it was given."""

import time
from itertools import count

import psutil
import pytest
import sqlalchemy as sa

from harnest_otel.pipeline.live import schedule_jobs
from harnest_otel.service.evaluate import capacity
from harnest_otel.service.evaluate.assignment import WorkerSettings
from harnest_otel.service.evaluate.supervisor import Supervisor
from harnest_otel.service.logs import LogSettings
from harnest_otel.store.queues import traces as trace_queue
from harnest_otel.store.schema import jobs
from tests.support.export_requests import traces
from tests.support.rig import turn_spans
from tests.support.service import eventually

GIB = 2**30
V2, V1 = "0::/pod/own\n", "4:memory:/pod/own\n2:cpu,cpuacct:/pod/own\n"


@pytest.mark.parametrize(
    ("cores", "cgroup", "files", "expected"),
    [
        (1, None, {}, 1),
        (2, None, {}, 1),
        (4, None, {}, 3),
        (64, V2, {"pod/own/cpu.max": "max 100000", "pod/own/memory.max": "max"}, 6),
        (64, V2, {"pod/own/cpu.max": "max 100000", "pod/cpu.max": "200000 100000"}, 1),
        (64, "0::/\n", {"cpu.max": "350000 100000"}, 3),
        (64, V2, {"pod/own/memory.max": 2 * GIB}, 2),
        (64, V2, {"pod/own/memory.max": GIB // 2}, 1),
        (64, V1, {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000}, 3),
        (64, V1, {"cpu/pod/own/cpu.cfs_quota_us": -1, "cpu/pod/own/cpu.cfs_period_us": 100000}, 6),
        (64, V1, {"memory/pod/own/memory.limit_in_bytes": 3 * GIB}, 4),
    ],
)
def test_the_most_assemblers(tmp_path, monkeypatch, cores, cgroup, files, expected):
    monkeypatch.setattr(capacity, "cores", lambda: cores)
    monkeypatch.setattr(capacity, "_physical_bytes", lambda: 64 * GIB)
    files = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": cgroup} if cgroup else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert capacity.most_assemblers(tmp_path) == expected


def test_a_small_machine_with_many_cores_has_one_assembler(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "cores", lambda: 8)
    monkeypatch.setattr(capacity, "_physical_bytes", lambda: GIB)
    assert capacity.most_assemblers(tmp_path) == 1


def test_a_trace_that_an_assembler_is_working_on_is_no_reason_for_another(make_rig):
    rig = make_rig(assembly={"quiet_seconds": 1})
    rig.receive_turn(1)
    rig.skip(6)
    with rig.database.write() as transaction:
        assert trace_queue.longest_unclaimed(transaction) >= 5
        trace_queue.claim(transaction)
        assert trace_queue.longest_unclaimed(transaction) == 0


def test_assemblers_share_the_first_invocations_of_each_hour(make_rig, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "fake")
    monkeypatch.setattr(schedule_jobs, "HOURLY_ALLOWANCE", 5)
    judge = {"model": "gpt-4o-mini", "budget": {"calls_per_hour": 1000}}
    rig = make_rig(screens=False, criteria={"task_completion": 0.5}, sampling={"by_risk": False}, judge=judge)
    rig.skip(3600 - time.time() % 3600)
    numbers = count(1)

    def certain_after_another_assembler_took(turns):
        rig.scheduler = schedule_jobs.JobScheduler(rig.database, rig.plan)
        rig.receive_spans(*(span for _ in range(turns) for span in turn_spans(next(numbers))))
        rig.skip(11)
        rig.another_assembler().step()
        with rig.database.read() as transaction:
            return len(transaction.execute(sa.select(jobs.c.id).where(jobs.c.probability == 1)).all())

    assert [certain_after_another_assembler_took(3) for _ in range(3)] == [3, 5, 5]
    rig.skip(3600)
    assert certain_after_another_assembler_took(8) == 10


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_assemblers_come_with_a_backlog_count_each_turn_once_and_go_when_it_is_calm(make_rig):
    rig, restarts = make_rig(assembly={"quiet_seconds": 1}), []
    supervisor = Supervisor(WorkerSettings(rig.database.url, b"key", LogSettings()), restarts.append, 2)
    others = set(psutil.Process().children())

    def running():
        supervisor.restart_dead_workers()
        return len(set(psutil.Process().children()) - others)

    try:
        supervisor.follow(rig.config)
        for now, overdue, expected in [(1000, 0.3, 1), (1005, 5, 2), (1010, 9, 2), (1100, 0, 2)]:
            supervisor.scale(overdue, now)
            assert running() == expected
        rig.receive(traces(*(span for trace in range(1, 501) for span in turn_spans(trace))))
        eventually(lambda: len(rig.stored()) == 500, what="every turn")
        supervisor.scale(0, 1400)
        eventually(lambda: running() == 1, what="the added assembler's exit")
        supervisor.scale(5, 1405)
        supervisor.follow(rig.config)
        eventually(lambda: running() == 1, what="both assemblers' exit after a reload")
    finally:
        supervisor.stop()
    assert running() == 0
    rig.tidy_up()
    assert rig.scrape().sum("harnest_invocations_total") == 500
    assert not restarts

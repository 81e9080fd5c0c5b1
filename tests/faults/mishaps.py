"""The faults. Each strikes, lasts a while, and is put right before it returns."""

import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from harnest_otel.demo.judge import Fault
from harnest_otel.store.queues import jobs
from tests.faults.cluster import Cluster
from tests.faults.traffic import Traffic
from tests.support.programs import eventually, require
from tests.support.service import Service, family_of

PAST_EVERY_LEASE = jobs.LEASE_SECONDS + 2


@dataclass
class Scene:
    cluster: Cluster
    traffic: Traffic
    replica: Service
    seconds: float
    rng: random.Random


def kill_replica(scene):
    _once_busy(scene.replica.processes(), scene.rng)
    with _replaced(scene.replica):
        scene.replica.signal_all(signal.SIGKILL)


def kill_parent(scene):
    """Its workers are left as orphans."""
    _once_busy(scene.replica.processes()[:1], scene.rng)
    with _replaced(scene.replica):
        scene.replica.process.kill()


def terminate_replica(scene):
    with _replaced(scene.replica):
        scene.replica.process.terminate()


def kill_assembler(scene):
    _kill_worker(scene, "assembler")


def kill_evaluator(scene):
    _kill_worker(scene, "evaluator")


def freeze_replica(scene):
    _once_busy(scene.replica.processes(), scene.rng)
    scene.replica.signal_all(signal.SIGSTOP)
    time.sleep(PAST_EVERY_LEASE)
    scene.replica.signal_all(signal.SIGCONT)


def reload_replica(scene):
    scene.replica.process.send_signal(signal.SIGHUP)
    time.sleep(scene.seconds)


def crash_postgres(scene):
    _restart_postgres(scene, "immediate")


def restart_postgres(scene):
    _restart_postgres(scene, "fast")


def limit_file_size(scene):
    """Every write of the store fails, as on a full disk."""
    postgres = scene.cluster.postgres
    writers = [postgres.pid] if postgres else [replica.process.pid for replica in scene.cluster.replicas]
    for limit in (0, "unlimited"):
        for pid in writers:
            # The parent goes first, so that a child born meanwhile inherits the limit or is listed.
            for process in family_of(pid)[:1]:
                _limit(process, limit)
            for process in family_of(pid)[1:]:
                _limit(process, limit)
        time.sleep(scene.seconds if limit == 0 else 0)
    _revive(postgres)


def fill_disk(scene):
    ballast = scene.cluster.disk / "ballast"
    until = time.monotonic() + scene.seconds
    with ballast.open("wb") as file:
        while time.monotonic() < until:
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), ballast.stat().st_size, shutil.disk_usage(ballast).free)
            time.sleep(0.1)
    ballast.unlink()
    _revive(scene.cluster.postgres)


def judge_down(scene):
    _upset_judge(scene, Fault(status=503))


def judge_hangs(scene):
    _upset_judge(scene, Fault(hang=True))


def judge_throttles(scene):
    _upset_judge(scene, Fault(status=429, retry_after="1"))


def judge_away(scene):
    with scene.cluster.judge_door.being("shut"):
        time.sleep(scene.seconds)


def backend_away(scene):
    with scene.cluster.backend_door.being("shut"):
        time.sleep(scene.seconds)


def backend_down(scene):
    scene.cluster.backend.status = 503
    time.sleep(scene.seconds)
    scene.cluster.backend.status = 200


def resend_batches(scene):
    scene.traffic.resend(scene.rng)


TARGETS = {
    "replica": (
        kill_replica,
        kill_parent,
        terminate_replica,
        kill_assembler,
        kill_evaluator,
        freeze_replica,
        reload_replica,
    ),
    "store": (crash_postgres, restart_postgres, limit_file_size, fill_disk),
    "judge": (judge_down, judge_hangs, judge_throttles, judge_away),
    "backend": (backend_away, backend_down),
    "senders": (resend_batches,),
}
"""Faults overlap, unless they have the same target."""


def _once_busy(processes, rng):
    """Returns at a moment when one of them is at work, since an idle process has nothing to lose."""
    time.sleep(rng.uniform(0, 0.3))
    deadline = time.monotonic() + 2
    with suppress(psutil.NoSuchProcess):
        while time.monotonic() < deadline and not any(each.status() == psutil.STATUS_RUNNING for each in processes):
            time.sleep(0.002)
    time.sleep(rng.uniform(0, 0.01))


@contextmanager
def _replaced(replica):
    process = replica.process
    yield
    eventually(lambda: replica.process is not process, 60, "the replica's exit")


def _kill_worker(scene, kind):
    worker = eventually(lambda: scene.replica.worker(kind), 300, f"an {kind}")
    _once_busy([worker], scene.rng)
    with suppress(psutil.NoSuchProcess):
        worker.kill()
    eventually(lambda: scene.replica.worker(kind) not in (None, worker), 300, f"another {kind}")


def _restart_postgres(scene, mode):
    scene.cluster.postgres.stop(mode)
    time.sleep(scene.seconds)
    scene.cluster.postgres.start()


def _revive(postgres):
    """PostgreSQL shuts down when it cannot write its log."""
    if postgres:
        postgres.stop(check=False)
        postgres.start()


def _limit(process, size):
    # Only a process's own user may set its limits, unless root has CAP_SYS_RESOURCE, which containers take away.
    with suppress(psutil.NoSuchProcess):
        argv = [require("prlimit"), f"--pid={process.pid}", f"--fsize={size}:"]
        subprocess.run(argv, user=process.uids().real, capture_output=True, check=False)


def _upset_judge(scene, fault):
    scene.cluster.judge.fault = fault
    time.sleep(scene.seconds)
    scene.cluster.judge.fault = None

"""The processes of the evaluate role. Each is told what to do over a socket, and ends when that closes."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from harnest_otel.config import Config
from harnest_otel.model import Unavailable, UserError
from harnest_otel.model.garbage import collect_rarely
from harnest_otel.pipeline.live.assemble import Assembler
from harnest_otel.pipeline.live.match_scores import ScoreMatcher
from harnest_otel.pipeline.live.run_jobs import Evaluator
from harnest_otel.pipeline.live.schedule_jobs import JobScheduler
from harnest_otel.pipeline.plan.profiles import Plan, make_plan
from harnest_otel.redact import Redactor
from harnest_otel.service.evaluate.assignment import DRAIN_SECONDS, AssemblerAssignment, EvaluatorAssignment
from harnest_otel.service.logs import set_up_logging
from harnest_otel.service.periodic import PeriodicTask, run_periodically
from harnest_otel.store.database import Database

_ASSEMBLY_SECONDS = 0.25
_ORPHAN_SECONDS = 2.0
_STUCK_SECONDS = 300
_PULSE_SECONDS = 1.0


def main(parent: Connection) -> None:
    # A terminal sends these to the whole group, and the parent decides what follows.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    collect_rarely()
    settings, assignment = parent.recv()
    set_up_logging(settings.log)
    database = Database(settings.database_url)
    # Intake comes first when the machine is busy.
    os.nice(5)
    match assignment:
        case AssemblerAssignment(plan):
            _assemble(parent, database, plan, settings.redaction_key)
        case EvaluatorAssignment(config):
            asyncio.run(_evaluate(parent, database, config, settings.redaction_key))


def _assemble(parent: Connection, database: Database, plan: Plan, key: bytes) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stop.set).start())
    _watch(parent, stop.set)
    scheduler = JobScheduler(database, plan)
    assembler = Assembler(database, plan, Redactor(plan.config.redaction, key), scheduler)
    parent.send(plan)
    run_periodically(
        stop,
        PeriodicTask("Keeping alive", _reset_watchdog, _PULSE_SECONDS),
        PeriodicTask("Assembly", assembler.step, _ASSEMBLY_SECONDS),
        PeriodicTask("Matching outside scores", ScoreMatcher(database, plan).step, 0.5),
        PeriodicTask("Closing conversations", scheduler.close_idle_conversations, 0.5),
        PeriodicTask("Expiring jobs", scheduler.expire_jobs, 1.0),
    )


async def _evaluate(parent: Connection, database: Database, config: Config, key: bytes) -> None:
    try:
        plan, metrics = make_plan(config)
    except UserError as error:
        parent.send(UserError(str(error)))
        return
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    work = asyncio.create_task(Evaluator(database, plan, metrics, Redactor(config.redaction, key)).work(stop))

    def drain() -> None:
        stop.set()
        loop.call_later(DRAIN_SECONDS, work.cancel)

    def pulse() -> None:
        _reset_watchdog()
        loop.call_later(_PULSE_SECONDS, pulse)

    pulse()
    loop.add_signal_handler(signal.SIGTERM, drain)
    _watch(parent, lambda: loop.call_soon_threadsafe(work.cancel))
    parent.send(plan)
    with suppress(asyncio.CancelledError, Unavailable):
        await work


def _reset_watchdog() -> None:
    """The kernel ends a worker that stops calling this, even inside C code, and its claim counts as a crash."""
    signal.alarm(_STUCK_SECONDS)


def _watch(parent: Connection, on_death: Callable[[], object]) -> None:
    def wait() -> None:
        parent.poll(None)
        on_death()
        threading.Event().wait(_ORPHAN_SECONDS)
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError):
        main(Connection(int(sys.argv[1])))

"""Starts, restarts and replaces the worker processes, which keep slow metrics away from acknowledgements."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from multiprocessing import Pipe

from harnest_otel.config import Config
from harnest_otel.model import UserError
from harnest_otel.pipeline.plan.profiles import Plan, make_plan
from harnest_otel.service.evaluate.assignment import (
    DRAIN_SECONDS,
    AssemblerAssignment,
    Assignment,
    EvaluatorAssignment,
    WorkerSettings,
)

logger = logging.getLogger(__name__)

_KILL_AFTER_SECONDS = DRAIN_SECONDS + 3
_BEHIND_SECONDS = 2.0
_CALM_SECONDS = 120.0


class _Worker:
    def __init__(self, assignment: Assignment) -> None:
        self.assignment = assignment
        self.role = assignment.role
        self._pipe, theirs = Pipe()
        with theirs:
            argv = [sys.executable, "-P", "-m", "harnest_otel.service.evaluate.worker", str(theirs.fileno()), self.role]
            self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        self._kill_at: float | None = None

    def start(self, settings: WorkerSettings) -> Plan:
        """Returns the plan that the worker follows, once it is working. Raises UserError when it cannot start."""
        try:
            self._pipe.send((settings, self.assignment))
            answer: Plan | UserError = self._pipe.recv()
        except (EOFError, OSError):
            answer = UserError(f"the {self.role} process ended as it started, with status {self.process.wait()}")
        if isinstance(answer, UserError):
            self.process.wait()
            raise answer
        return answer

    def terminate(self) -> None:
        if self._kill_at is None:
            self._kill_at = time.monotonic() + _KILL_AFTER_SECONDS
            self.process.terminate()

    def gone(self) -> bool:
        if self._kill_at and time.monotonic() > self._kill_at:
            self.process.kill()
        return self.process.poll() is not None


class Supervisor:
    def __init__(self, settings: WorkerSettings, on_restart: Callable[[str], None], most_assemblers: int) -> None:
        self._settings = settings
        self._on_restart = on_restart
        self._most_assemblers = most_assemblers
        self._needs_order = False
        self._calm_since = 0.0
        self._working: list[_Worker] = []
        self._leaving: list[_Worker] = []
        self._stopping = False
        self._lock = threading.Lock()

    def follow(self, config: Config) -> Plan:
        """Replaces the workers with ones on this config. Raises UserError, and keeps the old ones, if it is bad."""
        with self._lock:
            old, self._working = self._working, []
            try:
                plan = self._start_evaluator(config) if _names_criteria(config) else make_plan(config)[0]
                self._start(AssemblerAssignment(plan))
            except Exception:
                self._terminate(self._working)
                self._working = old
                raise
            self._terminate(old)
            self._needs_order = _matches_by_earlier_turns(plan)
            return plan

    def restart_dead_workers(self) -> None:
        with self._lock:
            self._leaving = [worker for worker in self._leaving if not worker.gone()]
            for index, worker in enumerate(self._working):
                if self._stopping or not worker.gone():
                    continue
                logger.error(
                    "The %s process ended with status %s. Starting another.", worker.role, worker.process.poll()
                )
                self._on_restart(worker.role)
                self._working[index] = _Worker(worker.assignment)
                try:
                    self._working[index].start(self._settings)
                except UserError as error:
                    logger.error("It did not start: %s", error)

    def scale(self, waited_seconds: float, now: float) -> None:
        """Adds an assembler while traces wait, and ends an added one after each calm spell, to free its memory."""
        with self._lock:
            assemblers = [each for each in self._working if isinstance(each.assignment, AssemblerAssignment)]
            if self._stopping or not assemblers:
                return
            if waited_seconds > _BEHIND_SECONDS:
                self._calm_since = now
                if len(assemblers) < self._most_assemblers and not self._needs_order:
                    logger.info("Traces are waiting, so assembler %d is starting.", len(assemblers) + 1)
                    self._add(assemblers[0].assignment)
            elif len(assemblers) > 1 and now - self._calm_since > _CALM_SECONDS:
                self._calm_since = now
                logger.info("No trace is waiting, so assembler %d is stopping.", len(assemblers))
                self._working.remove(assemblers[-1])
                self._terminate(assemblers[-1:])

    def terminate_all(self) -> None:
        """Asks every worker to stop, and waits neither for the workers nor for a reload."""
        self._stopping = True
        for worker in self._working:
            worker.terminate()

    def stop(self) -> None:
        self.terminate_all()
        with self._lock:
            self._terminate(self._working)
            while self._leaving:
                time.sleep(0.05)
                self._leaving = [worker for worker in self._leaving if not worker.gone()]

    def _start_evaluator(self, config: Config) -> Plan:
        plan = self._start(EvaluatorAssignment(config))
        # The plan's config holds the custom metrics' code, which a restarted worker must keep to.
        self._working[-1].assignment = EvaluatorAssignment(plan.config)
        if not plan.has_jobs:
            self._terminate(self._working)
        return plan

    def _start(self, assignment: Assignment) -> Plan:
        worker = _Worker(assignment)
        self._working.append(worker)
        return worker.start(self._settings)

    def _add(self, assignment: Assignment) -> None:
        try:
            self._start(assignment)
        except UserError as error:
            self._working.pop()
            if not self._stopping:
                logger.warning("It did not start: %s", error)

    def _terminate(self, workers: list[_Worker]) -> None:
        for worker in workers:
            worker.terminate()
        self._leaving += workers
        workers.clear()


def _matches_by_earlier_turns(plan: Plan) -> bool:
    """A turn of such an eval case is known by the turns before it, which another assembler may still be holding."""
    return any(len(case.turns) > 1 for profile in plan.profiles for case in profile.goldens.eval_sets.cases)


def _names_criteria(config: Config) -> bool:
    """The default screens need no evaluator, and planning them imports no ADK."""
    return bool(config.criteria) or any(override.settings.criteria for override in config.overrides)

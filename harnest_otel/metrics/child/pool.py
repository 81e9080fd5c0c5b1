"""The parent's side: children start when first needed, and one that overruns is killed and replaced."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from typing import Any

from harnest_otel.metrics.judge.attempts import clock_stopped
from harnest_otel.model import Evaluation, Failure, Reason

LOAD_SECONDS = 90
"""Importing a metric can mean importing ADK on a busy machine. It does not count against a call's time."""

Loader = Callable[[], tuple[Callable[[Any], Evaluation], Any]]
"""A loader is picklable and runs in the child. It gives the function to call and a picklable description of it."""


class ChildFailed(Exception):
    """The function raised, or its process ended."""


class ChildOverran(ChildFailed):
    pass


class _Child:
    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            # What a metric prints may be trace text, which must stay out of our logs and of `--json` output.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __package__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )
            self._connection = Connection(ours.detach())
        self._process = process
        self.close = weakref.finalize(self, _kill, process, self._connection)

    @property
    def alive(self) -> bool:
        # An idle child sends nothing, so anything to read is the end of the stream.
        return self.close.alive and not self._connection.poll()

    def ask(self, request: Any, seconds: float) -> Any:
        try:
            self._connection.send((seconds, request))
            if not self._connection.poll(seconds):
                self.close()
                raise ChildOverran(f"it was stopped after {seconds:g} s")
            worked, reply = self._connection.recv()
        except (EOFError, OSError):
            self.close()
            raise ChildFailed(f"its process ended with status {self._process.returncode}") from None
        if not worked:
            raise ChildFailed(reply)
        return reply


def _kill(process: "subprocess.Popen[bytes]", connection: Connection) -> None:
    with process, connection, suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def try_loading(loader: Loader) -> Any:
    """Returns the loader's description. Raises ChildFailed."""
    with closing(_Child()) as child:
        return child.ask(loader, LOAD_SECONDS)


class ChildPool:
    """One criterion's children, so that a slow one holds up no other. They end when the pool is dropped."""

    def __init__(self, loader: Loader, seconds: float, size: int = 2) -> None:
        self._loader = loader
        self._seconds = seconds
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="metric-child")
        self._local = threading.local()

    async def evaluate(self, request: Any) -> Evaluation:
        try:
            with clock_stopped():
                return await asyncio.get_running_loop().run_in_executor(self._threads, self._call, request)
        except ChildOverran as error:
            return Failure(Reason.TIMEOUT, f"The metric took too long: {error}.")
        except ChildFailed as error:
            return Failure(Reason.METRIC_ERROR, f"The metric failed: {error}")

    def _call(self, request: Any) -> Evaluation:
        child: _Child | None = getattr(self._local, "child", None)
        if child is None or not child.alive:
            child = _Child()
            child.ask(self._loader, LOAD_SECONDS)
            self._local.child = child
        evaluation: Evaluation = child.ask(request, self._seconds)
        return evaluation

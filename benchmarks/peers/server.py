"""A server on loopback with a fresh store, and the CPU and memory of all its processes."""

import os
import signal
import socket
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, Self

import httpx
import psutil

from .environments import WORK

HOST = "127.0.0.1"
_IDLE_CORES = 0.05
_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "NO_GCE_CHECK": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


class Server(ABC):
    """A context manager, ready on entry."""

    name: ClassVar[str]
    ready_path: ClassVar[str]
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, environment: dict[str, str] | None = None) -> None:
        self.port, self.http_port, self.grpc_port = _free_ports(3)
        self.numbers = count()
        """For requests, so that none repeats the ids of another."""
        self.start_seconds = 0.0
        self.peak_mib = 0.0
        """The highest sum of resident memory so far. Pages that its processes share count once for each."""
        self._environment = environment or {}
        self._client = httpx.Client(base_url=f"http://{HOST}:{self.port}", timeout=60, trust_env=False)

    @abstractmethod
    def command(self, folder: Path) -> list[object]: ...

    @abstractmethod
    def shown(self) -> float | None:
        """How many turns a user could see now. None if the server does not keep count."""

    def __enter__(self) -> Self:
        WORK.mkdir(exist_ok=True)
        # Not in the system's temporary folder, which may be in memory, where durability costs nothing.
        self._folder = TemporaryDirectory(dir=WORK, prefix="run-")
        self.folder = Path(self._folder.name)
        words = [str(word) for word in self.command(self.folder)]
        path = f"{Path(words[0]).parent}{os.pathsep}{os.defpath}"
        environment = {"PATH": path, "HOME": str(self.folder), **_NO_TELEMETRY, **self._environment}
        began = time.monotonic()
        with (self.folder / "log").open("wb") as log:
            self._process = psutil.Popen(
                words, cwd=self.folder, env=environment, stdout=log, stderr=subprocess.STDOUT, start_new_session=True
            )
        try:
            self.wait_until(self._ready, "be ready", every=0.05)
        except BaseException:
            self.__exit__()
            raise
        self.start_seconds = time.monotonic() - began
        threading.Thread(target=self._watch_memory, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        family = self._family()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        self._process.wait()
        self._client.close()
        self._folder.cleanup()

    def get(self, path: str) -> httpx.Response:
        return self._client.get(path).raise_for_status()

    def cpu_seconds(self) -> float:
        """User and system time, with that of children that have ended."""
        return self._sum(lambda process: sum(process.cpu_times()[:4]))

    def settle(self) -> None:
        """Waits for work that was put off until after the last answer."""

        def idle() -> bool:
            before = self.cpu_seconds()
            time.sleep(1)
            return self.cpu_seconds() - before < _IDLE_CORES

        self.wait_until(idle, "go idle", every=0)

    def wait_until(self, condition: Callable[[], bool], what: str, every: float = 1, seconds: float = 600) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.name} did not {what}:\n{(self.folder / 'log').read_text()[-4000:]}")
            time.sleep(every)

    def _ready(self) -> bool:
        with suppress(httpx.HTTPError):
            return bool(self.get(self.ready_path))
        return False

    def _watch_memory(self) -> None:
        while self._process.poll() is None:
            self.peak_mib = max(self.peak_mib, self._sum(lambda process: process.memory_info().rss) / 2**20)
            time.sleep(0.25)

    def _sum(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
        return total

    def _family(self) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            return [self._process, *self._process.children(recursive=True)]
        return []


def _free_ports(wanted: int) -> list[int]:
    sockets = [socket.create_server((HOST, 0)) for _ in range(wanted)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports

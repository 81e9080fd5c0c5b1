"""Starts what the story needs, and ends it all afterwards."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import httpx

from harnest_otel.demo.judge import ScriptedJudge
from harnest_otel.demo.live import endpoint
from harnest_otel.demo.processes import HOST, DemoFailed, Ports, Process, Release, clean_environment, start_service
from harnest_otel.store.database import Database, url_of_folder
from harnest_otel.store.opening import open_database

Found = TypeVar("Found")

_POLL_SECONDS = 0.15
_PATIENCE_SECONDS = 180


class Stage:
    def __init__(self, stack: ExitStack, ports: Ports, data: Path | None, *, live: bool) -> None:
        self._stack, self._ports, self._live = stack, ports, live
        self._folder = Path(stack.enter_context(TemporaryDirectory(prefix="harnest-otel-demo-")))
        self._data = data or self._folder / "data"
        self._environment = clean_environment(live=live)
        if not live:
            self._environment |= stack.enter_context(ScriptedJudge(requests_kept=False)).environment
        config = Path(__file__).with_name("live.yaml" if live else "config.yaml")
        self._service = stack.enter_context(start_service(config, self._data, ports, self._environment, self._folder))
        self._processes: list[Process] = [self._service]
        self.kept_data = data
        self.url = f"http://{HOST}:{ports.console}"

    def start_release(self, version: str) -> Release:
        release = Release(version, self._ports, self._environment, self._folder, live=self._live)
        self._processes.append(self._stack.enter_context(release))
        return release

    def open_store(self) -> Database:
        """Waits for the service, whose store it is."""
        with httpx.Client(trust_env=False) as client:

            def ready() -> bool:
                with suppress(httpx.TransportError):
                    return client.get(f"{self.url}/readyz").is_success
                return False

            self.wait_for(ready, "the service to start")
        database = open_database(url_of_folder(self._data), create=False)
        self._stack.callback(database.close)
        return database

    def wait_for(self, probe: Callable[[], Found | None], what: str) -> Found:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            self.check()
            if found := probe():
                return found
        raise DemoFailed(f"It waited {_PATIENCE_SECONDS} s for {what}.{self._service.last_words()}")

    def check(self) -> None:
        for process in self._processes:
            process.check()


@contextmanager
def set_stage(ports: Ports, data: Path | None, *, live: bool) -> Iterator[Stage]:
    if live:
        endpoint()
    with ExitStack() as stack:
        yield Stage(stack, ports, data, live=live)

"""The demo's processes: the service, and a release of the agent."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

from harnest_otel.model import UserError

HOST = "127.0.0.1"

_SETTINGS = ("OPENAI_", "OTEL_", "HARNEST_OTEL_", "ADK_", "GOOGLE_")
_ENDPOINT_SETTINGS = ("OPENAI_", "HARNEST_OTEL_JUDGE_HEADERS")
_STOP_SECONDS = 5
_LOG_LINES_SHOWN = 15


class DemoFailed(Exception):
    """The story did not happen."""


class Ports(NamedTuple):
    grpc: int
    http: int
    console: int


def choose_ports(asked: Mapping[str, int | None], usual: Ports) -> Ports:
    """`asked` goes by flag, in the order of `Ports`. A usual port that is taken gives way to any free one."""
    chosen = {}
    with ExitStack() as held:

        def hold(port: int) -> int:
            return int(held.enter_context(socket.create_server((HOST, port))).getsockname()[1])

        for flag, port in asked.items():
            if port is not None:
                try:
                    chosen[flag] = hold(port)
                except OSError as error:
                    raise UserError(
                        f"cannot listen on {HOST}:{port} ({flag}): {os.strerror(error.errno or 0)}"
                    ) from None
        for flag, port in zip(asked, usual, strict=True):
            if flag not in chosen:
                try:
                    chosen[flag] = hold(port)
                except OSError:
                    chosen[flag] = hold(0)
    return Ports(*(chosen[flag] for flag in asked))


def clean_environment(*, live: bool) -> dict[str, str]:
    """Without the user's settings, which could send the demo's traces elsewhere or spend their money."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_SETTINGS) or (live and name.startswith(_ENDPOINT_SETTINGS))
    }
    unproxied = ",".join(filter(None, (kept.get("no_proxy") or kept.get("NO_PROXY"), HOST)))
    return kept | {"no_proxy": unproxied, "NO_PROXY": unproxied, "NO_GCE_CHECK": "true"}


class Process:
    """A module of this package. It ends when its input closes, which also happens if the demo is killed."""

    def __init__(self, name: str, words: list[str], environment: Mapping[str, str], log: Path) -> None:
        self._name, self._log = name, log
        with log.open("wb") as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", *words],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                bufsize=0,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_SECONDS)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def check(self) -> None:
        if self._process.poll() is not None:
            raise DemoFailed(f"{self._name} ended with status {self._process.returncode}.{self.last_words()}")

    def last_words(self) -> str:
        lines = self._log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
        return "".join(f"\n  {line}" for line in lines)


def start_service(config: Path, data: Path, ports: Ports, environment: Mapping[str, str], logs: Path) -> Process:
    flags = {"config": config, "data": data, "grpc-port": ports.grpc, "http-port": ports.http, "port": ports.console}
    words = ["harnest_otel.demo.tethered", "serve", *(f"--{flag}={value}" for flag, value in flags.items())]
    return Process("The service", words, environment, logs / "service.log")


class Release(Process):
    def __init__(self, version: str, ports: Ports, environment: Mapping[str, str], logs: Path, *, live: bool) -> None:
        telemetry = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{HOST}:{ports.grpc}",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
        }
        words = ["harnest_otel.demo.agent", version, "live" if live else "scripted"]
        super().__init__(f"The agent's release {version}", words, {**environment, **telemetry}, logs / f"{version}.log")
        self.version = version
        self.trace_ids: dict[int, str] = {}
        """By customer, once answered."""
        self.error: str | None = None
        threading.Thread(target=self._listen, daemon=True).start()

    def ask(self, customer: int) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `check` says why.
            self._process.stdin.write(b"%d\n" % customer)

    def _listen(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            reply = json.loads(line)
            self.error = self.error or reply["error"]
            self.trace_ids[reply["customer"]] = reply["trace_id"]

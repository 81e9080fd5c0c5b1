"""The real `harnest-otel demo`, as a process outside the checkout."""

import os
import subprocess
import sys

import psutil

from tests.support.programs import eventually, free_port


class Demo:
    def __init__(self, folder, *flags, env=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.temporary = folder / "temporary"
        self.temporary.mkdir()
        self._log = folder / "demo.log"
        argv = [sys.executable, "-m", "harnest_otel", "demo", "--grpc-port=0", "--http-port=0", f"--port={self.port}"]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*argv, *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=folder,
                env={**os.environ, "TMPDIR": str(self.temporary), **(env or {})},
            )
        self._descendants = set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)

    @property
    def output(self):
        """With the wrapping undone."""
        return " ".join(self._log.read_text().split())

    def descendants(self):
        """All that were ever seen."""
        if self.process.poll() is None:
            self._descendants.update(psutil.Process(self.process.pid).children(recursive=True))
        return self._descendants

    def wait_for(self, text):
        def shown():
            ended = self.process.poll() is not None
            self.descendants()
            assert not ended or text in self.output, self.output
            return text in self.output

        eventually(shown, 500, f"the demo saying {text!r}")

    def exit_status(self):
        """Also checks that it left no process behind."""
        eventually(lambda: self.descendants() and self.process.poll() is not None, 240, "the demo's end")
        eventually(lambda: not any(map(_alive, self._descendants)), 60, "the end of its processes")
        return self.process.returncode


def _alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
